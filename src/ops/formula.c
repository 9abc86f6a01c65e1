/* Computing a call's sizes. */
#include "ops/formula.h"

/* Most divisors are powers of two, and a shift is many times faster. */
static int64_t divide(int64_t n, int64_t divisor) {
  return divisor & (divisor - 1) ? n / divisor
                                 : n >> __builtin_ctzll((uint64_t)divisor);
}

static int64_t value_of(const cg_Term *t, const int64_t *sizes) {
  if (t->operation == CG_CONSTANT) return t->constant;
  int64_t a = sizes[t->a], b = sizes[t->b], product;
  switch (t->operation) {
  case CG_PLUS: return a + b;
  case CG_TIMES:
    return __builtin_mul_overflow(a, b, &product) ? INT64_MAX : product;
  case CG_FLOOR: return divide(a, b);
  case CG_CEIL: return divide(a + b - 1, b);
  case CG_LESS: return a < b;
  case CG_EQUAL: return a == b;
  default: return divide(b, a) * a == b;
  }
}

static int clamp(int64_t n) {
  return n > 1 ? 2 : n < -1 ? -2 : (int)n;
}

bool cg_evaluate(const cg_Term *terms, int count, int64_t *sizes, int inputs) {
  for (int i = 0; i < count; i++) {
    int64_t n = sizes[inputs + i] = value_of(&terms[i], sizes);
    if (clamp(n) != terms[i].clamped || n > CG_MAX_SIZE || n < -CG_MAX_SIZE)
      return false;
  }
  return true;
}
