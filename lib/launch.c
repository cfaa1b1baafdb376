/* Runs a native kernel on the OpenMP pool. */

#include "torch_mlir_pooling/runtime.h"

#include <stdlib.h>
#include <sys/mman.h>

#ifdef _OPENMP
#include <omp.h>
#else
static int omp_get_num_threads(void) { return 1; }
static int omp_get_thread_num(void) { return 0; }
#endif

enum { CACHE_LINE = 64, HUGE_PAGE = 2 << 20 };

/* A large result is often fresh memory, and faulting it in page by page costs more than pooling. */
static void ask_for_huge_pages(void *buffer, int64_t bytes) {
#ifdef MADV_HUGEPAGE
  if (bytes < 2 * HUGE_PAGE)
    return;
  uintptr_t skipped = -(uintptr_t)buffer % HUGE_PAGE;
  madvise((char *)buffer + skipped, (bytes - skipped) / HUGE_PAGE * HUGE_PAGE, MADV_HUGEPAGE);
#endif
}

static int32_t run_share(const PoolingCall *call, int64_t share, int64_t shares) {
  const PoolingLaunch *launch = call->launch;
  void *scratch = NULL;
  if (launch->scratch_bytes && posix_memalign(&scratch, CACHE_LINE, launch->scratch_bytes))
    return POOLING_OUT_OF_MEMORY;
  ask_for_huge_pages(scratch, launch->scratch_bytes);
  const int64_t *sizes = launch->sizes;
  void *const *buffers = call->buffers;
  int32_t status;
  launch->task((void *[]){&sizes, &buffers, &scratch, &share, &shares, &status});
  free(scratch);
  return status;
}

int32_t pooling_launch(const PoolingCall *call) {
  const PoolingLaunch *launch = call->launch;
  for (int64_t buffer = 0; buffer < launch->buffers; ++buffer)
    ask_for_huge_pages(call->buffers[buffer], launch->written_bytes[buffer]);
  if (call->threads <= 1 || launch->useful_shares <= 1)
    return run_share(call, 0, 1);
  int32_t status = POOLING_OK;
  /* Always the whole team: libgomp ends and restarts threads when a team's size changes. */
#pragma omp parallel num_threads(call->threads) reduction(| : status)
  {
    int64_t shares = omp_get_num_threads();
    if (shares > launch->useful_shares)
      shares = launch->useful_shares;
    if (omp_get_thread_num() < shares)
      status = run_share(call, omp_get_thread_num(), shares);
  }
  return status;
}
