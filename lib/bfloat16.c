/* LLVM calls these to round a scalar to bfloat16, and libgcc has them only from version 13 on. */

#include "torch_mlir_pooling/runtime.h"

#include <string.h>

float __truncsfbf2(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  bits = value != value ? 0x7FC0 : (bits + 0x7FFF + (bits >> 16 & 1)) >> 16;
  memcpy(&value, &bits, sizeof bits);
  return value;
}

float __truncdfbf2(double value) { return __truncsfbf2((float)value); }
