/* Default tolerances, and the search for mismatches. */
#include "core/compare.h"

#include <math.h>

#include "core/fence.h"

/* 'rtol' allows for a value's own rounding, and 'scale', times the largest
 * value, for the cancellation in a sum of a few thousand terms. */
static const struct {
  double rtol, scale;
} defaults[CG_UNTYPED + 1] = {[CG_F16] = {2e-3, 5e-4},
                              [CG_BF16] = {1.6e-2, 4e-3},
                              [CG_F32] = {1e-5, 2e-6},
                              [CG_F64] = {1e-12, 1e-13},
                              [CG_UNTYPED] = {1e-12, 1e-13}};

static const unsigned char *element(const cg_Samples *s, int64_t offset) {
  return (const unsigned char *)s->data + offset * cg_dtypes[s->dtype].size;
}

static cg_Value sample(const cg_Samples *s, int64_t offset) {
  if (s->dtype == CG_UNTYPED) return ((const cg_Value *)s->data)[offset];
  return cg_decode(s->dtype, element(s, offset));
}

static double largest_finite(const cg_Samples *s) {
  double largest = 0;
  for (int64_t i = cg_shape_size(&s->layout.shape); i-- > 0;) {
    cg_Value v = sample(s, i);
    double x = fabs(v.kind == CG_FLOAT ? v.f : (double)cg_widen(v));
    if (x > largest && isfinite(x)) largest = x;
  }
  return largest;
}

/* Lua numbers count as integers if all are whole and exact, on any Lua. */
static bool holds_integers(const cg_Samples *s) {
  if (s->dtype != CG_UNTYPED) return cg_dtypes[s->dtype].kind != CG_FLOAT;
  for (int64_t i = cg_shape_size(&s->layout.shape); i-- > 0;) {
    cg_Value v = sample(s, i);
    if (v.kind == CG_FLOAT && !(fabs(v.f) <= 0x1p53 && v.f == floor(v.f)))
      return false;
  }
  return true;
}

cg_Tolerance cg_tolerance_for(cg_Dtype got, cg_Dtype want, double largest) {
  if (defaults[got].rtol == 0) return (cg_Tolerance){0};
  cg_Dtype coarser = defaults[want].rtol > defaults[got].rtol ? want : got;
  return (cg_Tolerance){.rtol = defaults[coarser].rtol,
                        .atol = defaults[coarser].scale * largest};
}

cg_Tolerance cg_default_tolerance(const cg_Samples *got,
                                  const cg_Samples *want) {
  if (holds_integers(got) && (got->dtype != CG_UNTYPED || holds_integers(want)))
    return (cg_Tolerance){0};
  return cg_tolerance_for(got->dtype, want->dtype, largest_finite(want));
}

/* A Lua number also matches the nearest value that the array can hold. */
static bool rounds_to(cg_Value want, cg_Value got, cg_Dtype dtype) {
  char bytes[8];
  return dtype != CG_UNTYPED && got.kind == CG_FLOAT &&
         cg_encode(dtype, want, bytes) && cg_decode(dtype, bytes).f == got.f;
}

/* How far off a value is: 0 if close enough, and infinite if beyond compare. */
static double excess(cg_Value got, cg_Value want, const cg_Tolerance *t) {
  if (got.kind == CG_FLOAT && want.kind == CG_FLOAT) {
    if (got.f == want.f || (t->equal_nan && isnan(got.f) && isnan(want.f)))
      return 0;
    if (isfinite(want.f) &&
        fabs(got.f - want.f) <= t->atol + t->rtol * fabs(want.f))
      return 0;
  }
  long double error = fabsl(cg_widen(got) - cg_widen(want));
  if (!isfinite(error)) return INFINITY;
  return error <= t->atol + t->rtol * fabsl(cg_widen(want)) ? 0 : (double)error;
}

static bool is_poison(const cg_Samples *s, int64_t offset) {
  if (s->dtype == CG_UNTYPED) return false;
  for (unsigned i = 0; i < cg_dtypes[s->dtype].size; i++)
    if (element(s, offset)[i] != cg_poison(s->dtype)) return false;
  return true;
}

static void note(cg_Comparison *c, const cg_Mismatch *m, int rank) {
  bool first = c->count++ == 0;
  if (first) c->first = *m;
  if (first || m->error > c->worst.error) c->worst = *m;
  for (int i = 0; i < rank; i++) {
    if (first || m->index[i] < c->low[i]) c->low[i] = m->index[i];
    if (first || m->index[i] > c->high[i]) c->high[i] = m->index[i];
  }
  c->zeros += cg_widen(m->got) == 0;
}

cg_Comparison cg_compare(const cg_Samples *got, const cg_Samples *want,
                         const cg_Tolerance *tolerance) {
  const cg_Shape *shape = &got->layout.shape;
  cg_Comparison c = {0};
  cg_Mismatch m = {0};
  if (cg_shape_size(shape) == 0) return c;
  do {
    int64_t offset = cg_offset_of(&got->layout, m.index);
    m.got = sample(got, offset);
    m.want = sample(want, cg_offset_of(&want->layout, m.index));
    m.error = excess(m.got, m.want, tolerance);
    if (m.error == 0 ||
        (want->dtype == CG_UNTYPED && rounds_to(m.want, m.got, got->dtype)))
      continue;
    note(&c, &m, shape->rank);
    c.poisoned += is_poison(got, offset);
  } while (cg_next_index(m.index, shape, shape->rank));
  return c;
}
