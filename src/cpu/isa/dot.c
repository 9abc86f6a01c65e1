/* The arithmetic inside an H100's tensor core.
 *
 * For floats below 64 bits it is not IEEE's. The products are exact, and are
 * added to C in one step. Each term is first cut to a multiple of 2^(e - 25),
 * where e is the greatest exponent among the terms, or -133 if that is more. A
 * product's exponent is the sum of its factors', even if its significand is
 * then 2 or more. A sum of f64 is a plain chain of fused multiply-adds. */
#include <math.h>

#include "cpu/isa/number.h"
#include "cpu/isa/tensor.h"

enum { KEPT_BITS = 25, LEAST_EXPONENT = -133 };

/* These exponents make a product with a zero lose to every other term, and one
 * with an infinity or a NaN win, even if its other factor is a zero. */
enum { OF_ZERO = -1000, OF_SPECIAL = 4000, LEAST_SPECIAL = 1000 };

static int exponent_of(cpu_Type t, uint64_t bits) {
  uint64_t size = bits & (cpu_sign(t) - 1);
  int field = (int)(size >> (t.bits - 1 - t.exponent));
  int bias = (1 << (t.exponent - 1)) - 1;
  if (field > 2 * bias) return OF_SPECIAL;
  return size ? (field ? field : 1) - bias : OF_ZERO;
}

void cpu_set_factor(cpu_Factors *line, unsigned k, cpu_Type t, uint64_t bits) {
  if (t.kind != CPU_FLOAT) {
    line->value[k] = (double)cpu_signed(t, bits);
    return;
  }
  /* The low 13 bits of a tf32 are ignored. */
  bits &= ~cpu_ones(t.bits - 1 - t.exponent - t.fraction);
  line->value[k] = cpu_value(t, 0, bits);
  line->exponent[k] = (int16_t)exponent_of(t, bits);
}

static double power_of_two(int exponent) {
  return cpu_double((uint64_t)(1023 + exponent) << 52);
}

static double fused_sum(const cpu_Factors *a, const cpu_Factors *b,
                        unsigned depth, double sum) {
  for (unsigned k = 0; k < depth; k++) sum = fma(a->value[k], b->value[k], sum);
  return sum;
}

/* It is inlined for each depth, so that its loops become vector code. A scaled
 * product is below 2^27, so sixteen of them fit in 32 bits. */
__attribute__((always_inline)) static inline double
aligned_sum(const cpu_Factors *a, const cpu_Factors *b, unsigned depth,
            double c, int c_exponent) {
  int16_t top =
      (int16_t)(c_exponent > LEAST_EXPONENT ? c_exponent : LEAST_EXPONENT);
  for (unsigned k = 0; k < depth; k++) {
    int16_t exponent = (int16_t)(a->exponent[k] + b->exponent[k]);
    if (exponent > top) top = exponent;
  }
  if (top >= LEAST_SPECIAL) return fused_sum(a, b, depth, c);
  double scale = power_of_two(KEPT_BITS - top);
  int32_t sum = 0;
  for (unsigned k = 0; k < depth; k++)
    sum += (int32_t)(a->value[k] * b->value[k] * scale);
  return (double)(sum + (int64_t)(c * scale)) * power_of_two(top - KEPT_BITS);
}

/* An f32 is cut toward zero, yet overflows to an infinity. An f16 is rounded to
 * the nearest. Neither is ever -0. */
static uint64_t rounded(cpu_Type t, double sum) {
  bool cuts = t.bits == 32 && fabs(sum) < 0x1p128;
  uint64_t bits = cpu_bits(t, 0, cuts ? CPU_TO_ZERO : CPU_NEAREST, sum);
  return bits == cpu_sign(t) ? 0 : bits;
}

static uint64_t integer_sum(const cpu_Opcode *code, const cpu_Factors *a,
                            const cpu_Factors *b, int64_t sum) {
  for (unsigned k = 0; k < code->k; k++)
    sum += (int32_t)(a->value[k] * b->value[k]);
  return code->flags & CPU_FINITE ? cpu_clamp(code->type[0], sum)
                                  : (uint64_t)sum;
}

uint64_t cpu_dot(const cpu_Opcode *code, const cpu_Factors *a,
                 const cpu_Factors *b, uint64_t c) {
  cpu_Type t = code->type[0];
  if (t.kind != CPU_FLOAT) return integer_sum(code, a, b, cpu_signed(t, c));
  double x = cpu_value(t, 0, c);
  if (t.bits == 64) return cpu_double_bits(fused_sum(a, b, code->k, x));
  int exponent = exponent_of(t, c);
  return rounded(t, code->k == 16  ? aligned_sum(a, b, 16, x, exponent)
                    : code->k == 8 ? aligned_sum(a, b, 8, x, exponent)
                                   : aligned_sum(a, b, 4, x, exponent));
}
