/* Lets a whole compiled graph fail a check without ending the process or leaking its buffers. */

#include "torch_mlir_pooling/runtime.h"

#include <setjmp.h>
#include <stdlib.h>

/* The header of an allocation, in a list of those that are live on this thread. */
typedef struct Block {
  _Alignas(max_align_t) struct Block *previous;
  struct Block *next;
} Block;

static _Thread_local Block *newest;
static _Thread_local jmp_buf escape;
static _Thread_local int32_t failure;

int32_t pooling_call_guarded(PoolingFunction function, void **arguments) {
  failure = POOLING_OK;
  if (!setjmp(escape))
    function(arguments);
  return failure;
}

void pooling_fail(int32_t code) {
  failure = code;
  longjmp(escape, 1);
}

void pooling_release(void) {
  while (newest)
    _mlir_memref_to_llvm_free(newest + 1);
}

void *_mlir_memref_to_llvm_alloc(size_t bytes) {
  Block *block = bytes < PTRDIFF_MAX ? malloc(sizeof(Block) + bytes) : NULL;
  if (!block)
    pooling_fail(POOLING_OUT_OF_MEMORY);
  *block = (Block){.previous = newest, .next = NULL};
  if (newest)
    newest->next = block;
  newest = block;
  return block + 1;
}

void _mlir_memref_to_llvm_free(void *memory) {
  if (!memory)
    return;
  Block *block = (Block *)memory - 1;
  if (block->previous)
    block->previous->next = block->next;
  if (block->next)
    block->next->previous = block->previous;
  else
    newest = block->previous;
  free(block);
}
