/* Decides whether an element passes, and searches for those that do not. */
#include "verify/compare.h"

#include <math.h>
#include <stdlib.h>

#include "memory/guard.h"

/* Reading the lines around so many elements takes as long as reading a page and
 * the pages around it. */
enum { FEW_DOUBTS = 16 };

double cg_largest_finite(cg_Samples *s) {
  double largest = 0;
  for (int64_t i = 0, n = cg_shape_size(&s->layout.shape); i < n; i++) {
    double x = cg_magnitude(cg_sample(s, i));
    if (x > largest && isfinite(x)) largest = x;
  }
  return largest;
}

/* Lua numbers count as integers if all are whole and exact, on any Lua. An f64
 * array holds the same numbers, and is taken alike. */
static bool holds_integers(cg_Samples *s) {
  if (s->dtype != CG_UNTYPED && s->dtype != CG_F64)
    return cg_dtypes[s->dtype].kind < CG_FLOAT;
  for (int64_t i = 0, n = cg_shape_size(&s->layout.shape); i < n; i++) {
    cg_Value v = cg_sample(s, i);
    bool is_whole = fabs(v.f) <= 0x1p53 && v.f == floor(v.f);
    if (v.kind == CG_COMPLEX || (v.kind == CG_FLOAT && !is_whole)) return false;
  }
  return true;
}

bool cg_are_whole(cg_Samples *got, cg_Samples *want) {
  return got->dtype == CG_UNTYPED && holds_integers(got) &&
         holds_integers(want);
}

/* Tells whether a double holds the value exactly, as it would on every Lua. */
static bool is_double(cg_Value v) {
  return v.kind >= CG_FLOAT || fabs(cg_approximate(v)) < 0x1p53;
}

/* Whether 'got' is the nearest value to 'want' that its array can hold. */
static bool rounds_to(cg_Value want, cg_Value got, cg_Dtype dtype) {
  char bytes[CG_LARGEST_ELEMENT];
  if (dtype == CG_UNTYPED || got.kind < CG_FLOAT || !is_double(want) ||
      !cg_encode(dtype, want, bytes))
    return false;
  cg_Value rounded = cg_decode(dtype, bytes);
  return rounded.f == got.f && rounded.im == got.im;
}

static bool is_finite(cg_Value v) {
  return isfinite(cg_approximate(v)) && isfinite(v.im);
}

static bool is_nan(cg_Value v) {
  return isnan(cg_approximate(v)) || isnan(v.im);
}

static long double distance(long double re, long double im) {
  return im == 0 ? fabsl(re) : hypotl(re, im);
}

/* Tells whether the element at m->position passes, and otherwise fills in 'm'.
 * A long double holds any element, and no difference overflows one. */
static bool passes(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                   cg_Mismatch *m) {
  cg_Value a = cg_sample(got, m->position), b = cg_sample(want, m->position);
  double g = cg_approximate(a), w = cg_approximate(b);
  /* Doubles are much faster, and settle all that is well within rtol. */
  double gap = fabs(g - w) + fabs(a.im - b.im);
  double size = cg_greater(fabs(w), fabs(b.im));
  if (is_double(a) && is_double(b) &&
      ((g == w && a.im == b.im) ||
       (gap < 0.99 * t->rtol * size && isfinite(size))))
    return true;
  m->got = a, m->want = b, m->error = INFINITY;
  if (!is_finite(a) || !is_finite(b))
    return t->equal_nan && is_nan(a) && is_nan(b);
  long double error =
      distance(cg_widen(a) - cg_widen(b), (long double)a.im - b.im);
  long double excess = error - t->rtol * distance(cg_widen(b), b.im);
  /* A GPU must find the same worst element, and it has only doubles. */
  bool is_plain =
      is_double(a) && is_double(b) && isfinite(g - w) && a.im == b.im;
  m->error = is_plain ? fabs(g - w) : error;
  if (excess <= 0 ||
      excess <= (t->rule ? cg_own_atol(t, want, m->position, (double)excess)
                         : t->atol))
    return true;
  /* A Lua number has no dtype, so even a given tolerance lets it be rounded. */
  return (t->rule || want->dtype == CG_UNTYPED) && rounds_to(b, a, got->dtype);
}

static bool is_poison(cg_Samples *s, int64_t position) {
  if (s->dtype == CG_UNTYPED) return false;
  const unsigned char *bytes = cg_sample_bytes(s, position);
  for (unsigned i = 0; i < cg_dtypes[s->dtype].size; i++)
    if (bytes[i] != cg_poison(s->dtype)) return false;
  return true;
}

static void note(cg_Comparison *c, const cg_Mismatch *m, cg_Samples *got) {
  int64_t index[CG_MAX_RANK];
  bool first = c->count++ == 0;
  if (first || m->position < c->first.position) c->first = *m;
  if (first || m->error > c->worst.error ||
      (m->error == c->worst.error && m->position < c->worst.position))
    c->worst = *m;
  cg_unravel(&got->layout.shape, m->position, index);
  for (int i = 0; i < got->layout.shape.rank; i++) {
    if (first || index[i] < c->low[i]) c->low[i] = index[i];
    if (first || index[i] > c->high[i]) c->high[i] = index[i];
  }
  c->zeros += cg_magnitude(m->got) == 0;
  c->poisoned += is_poison(got, m->position);
}

void cg_compare_page(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                     int64_t page, cg_Comparison *c) {
  int64_t end = cg_shape_size(&got->layout.shape);
  if (end > (page + 1) * CG_PAGE) end = (page + 1) * CG_PAGE;
  cg_Mismatch m = {.position = page * CG_PAGE};
  for (; m.position < end && !got->failed && !want->failed; m.position++)
    if (!passes(got, want, t, &m)) note(c, &m, got);
}

static int by_position(const void *a, const void *b) {
  int64_t p = *(const int64_t *)a, q = *(const int64_t *)b;
  return (p > q) - (p < q);
}

void cg_compare_doubts(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                       int64_t *doubts, size_t count, cg_Comparison *c) {
  if (count) qsort(doubts, count, sizeof *doubts, by_position);
  for (size_t i = 0, end; i < count; i = end) {
    for (end = i; end < count && doubts[end] / CG_PAGE == doubts[i] / CG_PAGE;)
      end++;
    got->by_lines = want->by_lines = end - i <= FEW_DOUBTS;
    for (size_t k = i; k < end && !got->failed && !want->failed; k++) {
      cg_Mismatch m = {.position = doubts[k]};
      if (!passes(got, want, t, &m)) note(c, &m, got);
    }
  }
}

void cg_read_mismatches(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                        cg_Comparison *c) {
  got->by_lines = want->by_lines = true;
  passes(got, want, t, &c->first);
  if (t->rule) cg_expect_neighbours(want, c->worst.position);
  passes(got, want, t, &c->worst);
}

bool cg_is_transposed(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                      const cg_Comparison *c, bool thoroughly) {
  const cg_Shape *shape = &got->layout.shape;
  bool fits = cg_shape_equal(shape, &want->layout.shape);
  if (want->layout.shape.rank < 2) return false;
  cg_samples_release(want);
  cg_transpose(&want->layout);
  want->dense = false, t->everywhere[0].count = t->everywhere[1].count = 0;
  if (!fits && !cg_shape_equal(shape, &want->layout.shape)) return false;
  cg_Mismatch first = c->first, worst = c->worst, m = {0};
  got->by_lines = want->by_lines = true;
  if (c->count > 0 &&
      !(passes(got, want, t, &first) && passes(got, want, t, &worst)))
    return false;
  got->by_lines = want->by_lines = false;
  for (int64_t size = cg_shape_size(shape); thoroughly && m.position < size;
       m.position++)
    if (!passes(got, want, t, &m)) return false;
  return true;
}
