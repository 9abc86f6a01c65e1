/* Converting and rounding between doubles and the narrower floats. */
#include "cpu/isa/number.h"

#include <math.h>

enum { FRACTION = 52, BIAS = 1023 }; /* of a double */

static int bias_of(cpu_Type t) {
  return (1 << (t.exponent - 1)) - 1;
}

/* e4m3 has no infinity, and uses those codes for numbers, but for one NaN. */
static uint64_t first_special(cpu_Type t) {
  return t.exponent == 4 ? 0x7F : cpu_ones(t.exponent) << t.fraction;
}

double cpu_value(cpu_Type t, uint32_t flags, uint64_t bits) {
  uint64_t size = bits & (cpu_sign(t) - 1), unit = 1ULL << t.fraction;
  double x;
  if (flags & CPU_FTZ && size < unit) bits &= ~size, size = 0;
  if (t.bits == 64) return cpu_double(bits);
  if (t.exponent == 8) return cpu_single(bits << (32 - t.bits));
  if (size >= first_special(t))
    x = size & (unit - 1)
            ? cpu_double(0x7FFULL << FRACTION |
                         size << (FRACTION - t.fraction) | 1ULL << 51)
            : INFINITY;
  else
    x = cpu_double(size << (FRACTION - t.fraction)) *
        cpu_double((uint64_t)(2 * BIAS - bias_of(t)) << FRACTION);
  return bits & cpu_sign(t) ? -x : x;
}

static bool rounds_up(cpu_Rounding rounding, bool negative, bool odd,
                      uint64_t rest, uint64_t half) {
  switch (rounding) {
  case CPU_NEAREST: return rest > half || (rest == half && odd);
  case CPU_TO_ZERO: return false;
  default: return rest && negative == (rounding == CPU_DOWN);
  }
}

/* The exponent and fraction of a finite size. The leading 1, and any carry from
 * rounding, add to the exponent. */
static uint64_t narrow(cpu_Type t, uint32_t flags, cpu_Rounding rounding,
                       bool negative, uint64_t size) {
  int exponent = (int)(size >> FRACTION) - BIAS + bias_of(t);
  int shift = FRACTION - t.fraction;
  uint64_t digits = size & cpu_ones(FRACTION);
  if (size >> FRACTION) digits |= 1ULL << FRACTION;
  /* Flushing looks at the result as if exponents had no lower limit. */
  int lowest = flags & CPU_FTZ ? 0 : 1;
  if (exponent < lowest && flags & CPU_FTZ) return 0;
  if (exponent < lowest) shift += lowest - exponent, exponent = lowest;
  if (shift > 60) shift = 60;
  uint64_t kept = digits >> shift;
  kept += rounds_up(rounding, negative, kept & 1, digits & cpu_ones(shift),
                    1ULL << (shift - 1));
  kept += ((uint64_t)exponent << t.fraction) - (1ULL << t.fraction);
  if (flags & CPU_FTZ && !(kept >> t.fraction)) return 0;
  if (kept < first_special(t)) return kept;
  return first_special(t) - !rounds_up(rounding, negative, true, 1, 1);
}

uint64_t cpu_bits(cpu_Type t, uint32_t flags, cpu_Rounding rounding, double x) {
  if (flags & CPU_SAT) x = x > 1 ? 1 : x > 0 ? x : 0;
  if (flags & CPU_RELU && x <= 0) x = 0;
  if (t.bits == 64) return cpu_double_bits(x);
  if (t.fraction == 23 && !rounding && !(flags & CPU_FTZ))
    return cpu_single_bits((float)x);
  unsigned padding = t.bits - 1 - t.exponent - t.fraction; /* of tf32 */
  if (isnan(x)) return (cpu_sign(t) - 1) >> padding << padding;
  uint64_t size = isinf(x) ? first_special(t)
                           : narrow(t, flags, rounding, signbit(x),
                                    cpu_double_bits(fabs(x)));
  if (flags & CPU_FINITE && size == first_special(t)) size--;
  return size << padding | (signbit(x) ? cpu_sign(t) : 0);
}

/* The product is exact. An inexact sum is made odd, so that it cannot pass for
 * a tie. */
double cpu_narrow_fma(double a, double b, double c) {
  double product = a * b, sum = product + c;
  double part = sum - product, error = (product - (sum - part)) + (c - part);
  if (!isfinite(sum) || error == 0 || cpu_double_bits(sum) & 1) return sum;
  return nextafter(sum, error > 0 ? INFINITY : -INFINITY);
}

uint64_t cpu_extreme(cpu_Type t, uint32_t flags, bool is_max, uint64_t a,
                     uint64_t b) {
  double x = cpu_value(t, flags, a), y = cpu_value(t, flags, b);
  if (flags & CPU_ABS) x = fabs(x), y = fabs(y);
  bool less = x < y || (x == y && signbit(x));
  double result = less == is_max ? y : x;
  if (isnan(x) || isnan(y)) result = flags & CPU_NAN ? NAN : isnan(x) ? y : x;
  if (flags & CPU_XORSIGN && (a ^ b) & cpu_sign(t)) result = -result;
  return cpu_bits(t, 0, CPU_NEAREST, result);
}
