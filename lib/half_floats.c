/* LLVM calls these where the processor cannot convert a 16-bit float. Only recent versions of
   libgcc have them. */

#include "torch_mlir_pooling/runtime.h"

#include <string.h>

static uint32_t bits_of(float value) {
  uint32_t bits;
  memcpy(&bits, &value, sizeof bits);
  return bits;
}

static float with_bits(uint32_t bits) {
  float value;
  memcpy(&value, &bits, sizeof value);
  return value;
}

/* Drops the low `count` bits, rounding to the nearest and ties to even. */
static uint32_t round_off(uint32_t bits, int count) {
  return (bits + (1u << (count - 1)) - 1 + (bits >> count & 1)) >> count;
}

/* A float's exponent is biased by this much more than a half's, and its fraction is 13 bits longer. */
enum { EXTRA_BIAS = (127 - 15) << 23, EXTRA_BITS = 13 };

float __extendhfsf2(float half) {
  uint32_t sign = (bits_of(half) & 0x8000) << 16, magnitude = bits_of(half) & 0x7FFF;
  if (magnitude < 0x0400) /* subnormal */
    return with_bits(sign | bits_of(magnitude * 0x1p-24f));
  if (magnitude >= 0x7C00) /* infinity or NaN */
    return with_bits(sign | 0x7F800000 | magnitude << EXTRA_BITS);
  return with_bits(sign | ((magnitude << EXTRA_BITS) + EXTRA_BIAS));
}

float __truncsfhf2(float value) {
  uint32_t sign = bits_of(value) >> 16 & 0x8000, magnitude = bits_of(value) & 0x7FFFFFFF;
  float size = with_bits(magnitude);
  if (size != size)
    return with_bits(sign | 0x7E00);
  if (size >= 0x1p16f)
    return with_bits(sign | 0x7C00);
  /* The last place of a float near 1/2 is that of a subnormal half, so the addition rounds. */
  if (size < 0x1p-14f)
    return with_bits(sign | (bits_of(size + 0.5f) - bits_of(0.5f)));
  return with_bits(sign | round_off(magnitude - EXTRA_BIAS, EXTRA_BITS));
}

float __truncsfbf2(float value) {
  return with_bits(value != value ? 0x7FC0 : round_off(bits_of(value), 16));
}

/* Like PyTorch, these round a double to a float first. */
float __truncdfhf2(double value) { return __truncsfhf2((float)value); }
float __truncdfbf2(double value) { return __truncsfbf2((float)value); }
