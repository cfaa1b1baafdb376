/* The run-time support of JIT-compiled code. Python calls it through ctypes. */

#ifndef TORCH_MLIR_POOLING_RUNTIME_H
#define TORCH_MLIR_POOLING_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

enum { POOLING_OK = 0, POOLING_OUT_OF_MEMORY = -1 };

/* A function as MLIR's ExecutionEngine exposes it: it takes a pointer to each argument, and then
   one to the result. */
typedef void (*PoolingFunction)(void **arguments);

/* Work that can be shared out, bound to one shape. Its task is the function
     int32_t task(sizes, buffers, scratch, int64_t share, int64_t shares),
   which does one share and returns POOLING_OK or a positive code. What the sizes and the buffers
   mean is the task's own affair. */
typedef struct {
  PoolingFunction task;
  const int64_t *sizes;
  int64_t useful_shares;
  int64_t scratch_bytes; /* for each share */
  int64_t buffers;
  const int64_t *written_bytes; /* for each buffer */
} PoolingLaunch;

typedef struct {
  const PoolingLaunch *launch;
  int64_t threads;
  void *buffers[];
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

/* A 16-bit float travels in the low bits of a float, since it is passed in a float register. */
float __extendhfsf2(float half);
float __truncsfhf2(float value);
float __truncdfhf2(double value);
float __truncsfbf2(float value);
float __truncdfbf2(double value);

#ifdef __cplusplus
}
#endif

#endif
