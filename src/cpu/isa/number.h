/* Converts between the bits of each float format and a double, which holds any
 * of them exactly. */
#ifndef CPU_NUMBER_H
#define CPU_NUMBER_H

#include <string.h>

#include "cpu/opcode.h"

static inline float cpu_single(uint64_t bits) {
  uint32_t low = (uint32_t)bits;
  float x;
  memcpy(&x, &low, sizeof x);
  return x;
}

static inline double cpu_double(uint64_t bits) {
  double x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* Every NaN becomes the only one that a GPU's f32 arithmetic gives. */
static inline uint64_t cpu_single_bits(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return x == x ? bits : 0x7FFFFFFF;
}

static inline uint64_t cpu_double_bits(double x) {
  uint64_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}

static inline uint64_t cpu_sign(cpu_Type t) {
  return 1ULL << (t.bits - 1);
}

/* From bits to a value, and back. Both heed CPU_FTZ in 'flags', and cpu_bits
 * also heeds CPU_SAT, CPU_RELU and CPU_FINITE. */
double cpu_value(cpu_Type t, uint32_t flags, uint64_t bits);
uint64_t cpu_bits(cpu_Type t, uint32_t flags, cpu_Rounding rounding, double x);

/* a * b + c of floats below 64 bits, as a double that rounds correctly. */
double cpu_narrow_fma(double a, double b, double c);

/* PTX's min or max: a number beats a NaN, and -0 is below 0. */
uint64_t cpu_extreme(cpu_Type t, uint32_t flags, bool is_max, uint64_t a,
                     uint64_t b);

#endif
