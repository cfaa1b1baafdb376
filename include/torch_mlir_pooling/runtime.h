/* The run-time support of JIT-compiled code. Python calls it through ctypes. */

#ifndef TORCH_MLIR_POOLING_RUNTIME_H
#define TORCH_MLIR_POOLING_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { POOLING_OK = 0, POOLING_OUT_OF_MEMORY = -1 };

/* A function as MLIR's ExecutionEngine exposes it: it takes a pointer to each argument. */
typedef void (*PoolingFunction)(void **arguments);

/* A kernel bound to one shape. The kernel's arguments are
     sizes, source, companion, result, indices, scratch, status, first, last.
   It computes the units of work in [first, last), and may set *status to a positive code. */
typedef struct {
  PoolingFunction kernel;
  const int64_t *sizes;
  int64_t units;
  int64_t useful_threads;
  int64_t scratch_bytes; /* for each thread */
  int64_t result_bytes, index_bytes;
} PoolingLaunch;

/* A launch with its buffers. The companion is a scatter's indices, or fractional samples. */
typedef struct {
  const PoolingLaunch *launch;
  int64_t threads;
  const void *source, *companion;
  void *result, *indices;
} PoolingCall;

/* Spreads a call over at most `threads` OpenMP threads, and returns its status. */
int32_t pooling_launch(const PoolingCall *call);

/* Calls `function(arguments)` such that pooling_fail returns here, with its code. What the function
   allocates, its results among it, lives until this thread calls pooling_release. */
int32_t pooling_call_guarded(PoolingFunction function, void **arguments);
void pooling_fail(int32_t code);
void pooling_release(void);

/* The allocator that MLIR's `use-generic-functions` lowering calls. */
void *_mlir_memref_to_llvm_alloc(size_t bytes);
void _mlir_memref_to_llvm_free(void *memory);

/* The bfloat16 is in the low bits of the result, since it is returned in a float register. */
float __truncsfbf2(float value);
float __truncdfbf2(double value);

#ifdef __cplusplus
}
#endif

#endif
