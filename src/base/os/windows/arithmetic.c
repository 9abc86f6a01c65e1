/* What the C library of MinGW gets wrong in arithmetic. Its fma and fmaf round
 * more than once, and the CPU device needs a GPU's very bits. The functions
 * here are linked in their place. */
#include <fenv.h>
#include <math.h>
#include <string.h>
#include <xmmintrin.h>

#include "base/os/windows/arithmetic.h"

#include "base/os.h"

/* Code from Microsoft's compiler never uses this unit, so the setting can stay.
 */
void os_use_long_doubles(void) {
  enum { ALL_BITS = 0x300 };
  uint16_t control;
  __asm__ volatile("fnstcw %0" : "=m"(control));
  if ((control & ALL_BITS) == ALL_BITS) return;
  control |= ALL_BITS;
  __asm__ volatile("fldcw %0" : : "m"(control));
}

/* MinGW's fesetenv leaves out the unit that computes with float and double. */
void os_use_default_floats(void) {
  fesetenv(FE_DFL_ENV);
  _mm_setcsr(_MM_MASK_MASK);
}

__extension__ typedef __float128 Quad;
__extension__ typedef unsigned __int128 Bits;

/* The product is exact in 113 bits. Rounding the sum twice in one direction
 * does no harm, but rounding it twice to the nearest may make a false tie. So a
 * sum that is not exact moves to its neighbour whose last bit is 1, which is
 * none. */
static Quad wide_fma(double a, double b, double c) {
  Quad product = (Quad)a * b, sum = product + c;
  if (fegetround() != FE_TONEAREST || sum - sum != 0) return sum;
  Quad part = sum - product, error = (product - (sum - part)) + (c - part);
  Bits bits;
  memcpy(&bits, &sum, sizeof bits);
  if (error != 0 && !(bits & 1))
    bits = (error > 0) == (sum > 0) ? bits + 1 : bits - 1;
  memcpy(&sum, &bits, sizeof sum);
  return sum;
}

double win_slow_fma(double a, double b, double c) {
  return (double)wide_fma(a, b, c);
}

float win_slow_fmaf(float a, float b, float c) {
  return (float)wide_fma(a, b, c);
}

double fma(double a, double b, double c) {
  if (!__builtin_cpu_supports("fma")) return win_slow_fma(a, b, c);
  __asm__ volatile("vfmadd231sd %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}

float fmaf(float a, float b, float c) {
  if (!__builtin_cpu_supports("fma")) return win_slow_fmaf(a, b, c);
  __asm__ volatile("vfmadd231ss %2, %1, %0" : "+x"(c) : "x"(a), "x"(b));
  return c;
}
