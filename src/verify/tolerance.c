/* The default tolerance. A result in which terms cancel is small, but has the
 * error of its terms, whose size only shows in the results around it. So an
 * element is allowed a share of the spread of its neighbours. Large neighbours
 * alone prove nothing, though. They count in full only as a "crowd": many
 * values of one magnitude, among which a small one may well turn up by chance.
 *
 * An element's atol is made from wanted values alone. So one wrong element
 * never excuses another, and no error passes where a smaller one fails.
 *
 * The tail of a curve gets nothing from the curve's top, although a formula
 * such as 1 + tanh(x) has errors of that size. The same wanted values come from
 * 2 / (1 + exp(-2x)), in whose tail such an error is a wrong result. */
#include "verify/tolerance.h"

typedef struct cg_Rule {
  double rtol;
  double own;    /* The share of |want| in an element's atol. */
  double spread; /* The share of its neighbours' spread. */
  double gain; /* Without a crowd, the spread counts up to this times |want|. */
  double depth; /* A crowd counts up to this times the element. */
  double least; /* The smallest subnormal number. */
  /* A wanted 0 has no size that tells whether its neighbours are huge. So its
   * atol has fixed limits, so that no error of ordinary size passes. */
  double lone_zero, crowded_zero; /* Without a crowd, and with one. */
} Rule;

/* Sums of 16-bit floats are made in f32, and so cancel as deeply. */
static const Rule rules[CG_UNTYPED + 1] = {
    [CG_F16] = {2e-3, 5e-4, 7.5e-4, 2, 1e10, 0x1p-24, 2e-3, 0.5},
    [CG_BF16] = {1.6e-2, 4e-3, 6e-3, 2, 1e10, 0x1p-133, 1.6e-2, 4},
    [CG_F32] = {1e-5, 2e-6, 6e-6, 32, 1e10, 0x1p-149, 2e-4, 0.5},
    [CG_F64] = {1e-12, 1e-13, 3e-13, 32, 1e20, 0x1p-1074, 1e-8, 1e-3},
    [CG_UNTYPED] = {1e-12, 1e-13, 3e-13, 32, 1e20, 0x1p-1074, 1e-8, 1e-3}};

/* Where the true value is 0, a reference in f64 holds its own rounding, as in
 * sin(pi). Such a "rounded 0" is at most this times the terms behind it. */
static const double ROUNDED_ZERO = 0x1p-44;

/* Farther neighbours are every 16th element of a line, and then every 256th. */
enum { FARTHER = 16, FARTHEST = 256 };

cg_Tolerance cg_tolerance_for(cg_Dtype got, cg_Dtype want, double largest,
                              double rtol, double atol) {
  got = cg_part_of(got), want = cg_part_of(want);
  bool exact = rules[got].rtol == 0;
  const Rule *rule =
      &rules[!exact && rules[want].rtol > rules[got].rtol ? want : got];
  cg_Tolerance t = {.rtol = isnan(rtol) ? rule->rtol : rtol,
                    .atol = rule->own * largest,
                    .largest = largest};
  /* A tolerance that is tighter than its default would be undone by the other's
   * default, so that one becomes 0. */
  if (!isnan(atol)) {
    if (isnan(rtol) && (atol < t.atol || atol == 0)) t.rtol = 0;
    t.atol = atol;
  } else if (t.rtol < rule->rtol) {
    t.atol = 0;
  } else if (!exact) {
    t.rule = rule;
    t.underflow = fmin(2 * fmax(rules[got].least, rules[want].least), t.atol);
  }
  return t;
}

/* Besides cg_own_atol's bound, this allows for a wanted value that the dtype of
 * 'got' can only round. */
void cg_widest_tolerance(const cg_Tolerance *t, cg_Dtype got, double *rtol,
                         double *atol) {
  *rtol = t->rtol + (t->rule ? t->rule->own : 0);
  *atol = !t->rule ? t->atol
                   : 2 * t->rule->spread * t->largest + t->underflow +
                         rules[got].least;
}

/* The element that is judged. */
typedef struct {
  const Rule *rule;
  cg_Samples *samples;
  const cg_Shape *shape;
  int64_t position;
  double want;
  /* This is 0 unless the element is being tried as a rounded 0. Then it is the
   * size below which its neighbours are taken for rounded zeros too. */
  double nil;
  double enough; /* The atol at which the search may end; see cg_own_atol. */
} Element;

static cg_Line along(const Element *e, int axis) {
  return cg_line_along(e->shape, e->position, axis);
}

/* What any neighbours earn an element, crowd or not. Nearly all honest elements
 * need no more, and the first neighbour or two are enough for them. */
static double near_atol(const Element *e) {
  double share = e->rule->spread, atol = 0;
  double most = share * e->rule->gain * fabs(e->want);
  if (most < e->enough) return 0;
  for (int64_t stride = 1; stride <= FARTHEST; stride *= FARTHER) {
    for (int axis = e->shape->rank; axis-- > 0;) {
      cg_Line line = cg_nearest(along(e, axis), stride);
      cg_samples_expect(e->samples, line);
      for (int64_t i = -line.before; i <= line.after; i++) {
        double x = cg_finite_at(e->samples, e->position + i * line.step);
        if (x != 0) atol = cg_greater(atol, fabs(share * x - share * e->want));
        if (atol >= most) return most;
        if (atol >= e->enough) return atol;
      }
    }
  }
  return atol;
}

/* Neighbours that the element dwarfs are left out: it is not one of them. */
static cg_Crowd crowd_in(const Element *e, const cg_Window *w) {
  return cg_find_crowd(w, cg_greater(fabs(e->want) / 8, e->nil));
}

/* The spread is that of the crowd and the element together. The share is taken
 * of each end, since their distance may overflow. */
static double crowd_atol(const Element *e, const cg_Crowd *c) {
  return e->rule->spread * fmax(c->high, e->want) -
         e->rule->spread * fmin(c->low, e->want);
}

/* How far a curve rises from the element, within three places. */
static double rise(const Element *e, const cg_Window *w) {
  return cg_top_near(w, 3) - fabs(e->want);
}

/* Whether terms of this size can cancel down to the element, which may be at
 * most 'deepest' times smaller unless it is a rounded 0. A wanted 0 counts as
 * 1, so that huge terms must be as many to excuse either. */
static bool may_cancel(const Element *e, double size, double deepest) {
  double depth = e->want == 0 ? size : size / fabs(e->want);
  if (e->nil > 0) return depth <= rules[CG_F64].depth;
  return depth <= fmin(e->rule->depth, deepest);
}

/* Whether the element may be a member of the crowd in which terms cancelled. */
static bool may_belong(const Element *e, const cg_Crowd *c, bool smooth) {
  if (!c->common) return false;
  if (e->nil > 0 && fabs(e->want) > ROUNDED_ZERO * c->least) return false;
  if (smooth) return may_cancel(e, c->least, INFINITY);
  /* Each member makes a cancellation believable that is 16 times as deep. */
  return c->scattered && !c->rivalled &&
         may_cancel(e, c->least, ldexp(1, 4 * (c->count - c->larger / 2)));
}

/* Values that are few or all alike show no cancellation. They still earn a
 * wanted 0 a little, for the sake of results such as an identity matrix. */
static double lone_zero_atol(const Element *e, const cg_Crowd *c) {
  if (e->want != 0 || c->count == 0) return 0;
  return fmin(crowd_atol(e, c), e->rule->lone_zero);
}

/* A rounded 0 is limited like a true one, unless a curve leads to it. One that
 * is too large for terms within that limit is a value in its own right. */
static double off_curve(const Element *e, double atol) {
  if (e->nil == 0) return atol;
  double most = e->rule->crowded_zero;
  if (fabs(e->want) > ROUNDED_ZERO * most / e->rule->spread) return 0;
  return fmin(atol, most);
}

static double median_along(const Element *e, int64_t position, int axis) {
  cg_Window w;
  cg_look_along(e->samples, cg_line_along(e->shape, position, axis), 1, &w);
  return cg_median_above(&w, e->nil);
}

/* An element that is small for its column has not cancelled if its whole row is
 * small. This gives the factor, at most 1, by which that is so. It compares the
 * lines that cross 'axis' at the element and at a member of the crowd. */
static double discount(const Element *e, int axis, const cg_Crowd *c) {
  double factor = 1, slack = fmax(e->rule->gain, 8);
  for (int other = 0; other < e->shape->rank; other++) {
    if (other == axis) continue;
    double own = median_along(e, e->position, other);
    double theirs = median_along(e, c->position, other) / slack;
    if (own > 0 && own < theirs) factor = fmin(factor, own / theirs);
  }
  return factor;
}

/* How plainly a curve has a zero in the window: 1 if it crosses, less if the
 * line ends in one, as sin(x) does at pi but also a range at 0, and else 0. */
static double zero_weight(const Element *e, cg_Line line, int64_t stride,
                          const cg_Window *w) {
  for (int i = 1; i < w->count; i++)
    if ((w->value[i] < 0) != (w->value[0] < 0)) return 1;
  for (int sign = -1; sign <= 1; sign += 2) {
    int64_t length = sign < 0 ? line.before : line.after;
    int64_t end = line.position + sign * length * line.step;
    if (length <= stride * CG_NEIGHBOURS / 2 &&
        fabs(cg_finite_at(e->samples, end)) <
            0x1p-10 * fabs(cg_finite_at(e->samples, end - sign * line.step)))
      return 0.25;
  }
  return 0;
}

/* A curve or a running sum is small all around a zero, so the size of its terms
 * only shows farther away. Each look may raise the atol by the rule's gain. */
static double far_atol(const Element *e, cg_Line line, cg_Course course,
                       double near) {
  double atol = near, most = near;
  for (int64_t stride = FARTHER; stride <= FARTHEST; stride *= FARTHER) {
    cg_Window w;
    cg_look_along(e->samples, line, stride, &w);
    cg_Crowd c = crowd_in(e, &w);
    if (!c.common) break;
    double far = crowd_atol(e, &c);
    /* A running sum also gathers errors, the more the farther it wanders. */
    far *= course == CG_WALK ? fmin(far / near, 4)
                             : zero_weight(e, line, stride, &w);
    most *= e->rule->gain;
    atol = cg_greater(atol, fmin(far, most));
  }
  return atol;
}

/* What the line along an axis earns an element, where 'w' is its window. */
static double line_atol(const Element *e, int axis, const cg_Window *w) {
  double share = e->rule->spread, gain = e->rule->gain, atol = 0;
  if (2 * share * gain * gain * cg_top_near(w, CG_NEIGHBOURS) < e->enough)
    return 0;
  bool smooth = cg_is_smooth(w);
  cg_Crowd c = crowd_in(e, w);
  bool on_curve =
      smooth && cg_is_foretold(w) && may_cancel(e, rise(e, w), INFINITY);
  if (on_curve) atol = share * rise(e, w);
  if (may_belong(e, &c, smooth)) atol = cg_greater(atol, crowd_atol(e, &c));
  cg_Course course = atol > 0 ? cg_course(w) : CG_NOISE;
  if (cg_count_above(w, 0) >= CG_MANY)
    atol = cg_greater(atol, lone_zero_atol(e, &c));
  if (atol == 0 || (atol < e->enough && course == CG_NOISE)) return atol;
  double factor = smooth ? 1 : discount(e, axis, &c);
  bool settled = factor * atol >= e->enough || course == CG_NOISE;
  if (!settled) atol = far_atol(e, along(e, axis), course, atol);
  return on_curve ? atol : off_curve(e, factor * atol);
}

/* What its diagonal earns an element. Estimates earn it no more than 'most'. */
static double diagonal_atol(const Element *e, double most) {
  int64_t across = 0;
  cg_Window w;
  cg_Line line = cg_nearest(cg_diagonal(e->shape, e->position, &across), 1);
  cg_look_along(e->samples, line, 1, &w);
  /* Where two zeros of a surface cross, each axis runs along one of them. */
  if (cg_is_smooth(&w)) {
    double size = rise(e, &w), atol = e->rule->spread * size;
    if (cg_is_foretold(&w) && may_cancel(e, size, INFINITY)) return atol;
    if (e->nil > 0 && fabs(e->want) <= ROUNDED_ZERO * size)
      return off_curve(e, atol);
  }
  if (most < e->enough) return 0;
  /* Where rows and columns both have scales of their own, no line has a crowd.
   * But three corners of a rectangle give an estimate of the fourth. */
  line.step -= across;
  cg_samples_expect(e->samples, line);
  line.step = across;
  cg_samples_expect(e->samples, line);
  for (int i = 0; i < w.count; i++) {
    int64_t aside = (i - w.own) * across;
    double estimate = cg_finite_at(e->samples, w.position[i] - aside) /
                      w.value[i] *
                      cg_finite_at(e->samples, e->position + aside);
    w.value[i] = isfinite(estimate) ? estimate : 0;
  }
  cg_Crowd c = crowd_in(e, &w);
  if (c.count < CG_MANY || !may_belong(e, &c, false)) return 0;
  return off_curve(e, fmin(crowd_atol(e, &c), most));
}

/* In a small or a sparse array, the neighbours come from all over it. */
static double lonely_atol(const Element *e, cg_Window *everywhere) {
  if (everywhere->count == 0) cg_look_everywhere(e->samples, everywhere);
  everywhere->own = -1;
  for (int i = 0; i < everywhere->count; i++)
    if (everywhere->position[i] == e->position) everywhere->own = i;
  cg_Crowd c = crowd_in(e, everywhere);
  double atol =
      may_belong(e, &c, false) ? crowd_atol(e, &c) : lone_zero_atol(e, &c);
  return atol > 0 ? off_curve(e, atol * discount(e, -1, &c)) : 0;
}

/* The most that any of the above earns an element. */
static double earned_atol(const Element *e, cg_Window *everywhere) {
  cg_expect_neighbours(e->samples, e->position);
  double atol = near_atol(e);
  double top = INFINITY; /* The least top of the lines with many neighbours. */
  for (int axis = e->shape->rank; axis-- > 0;) {
    if (atol >= e->enough) return atol;
    cg_Window w;
    cg_look_along(e->samples, along(e, axis), 1, &w);
    if (cg_count_above(&w, e->nil) >= CG_MANY)
      top = fmin(top, cg_top_near(&w, CG_NEIGHBOURS));
    atol = cg_greater(atol, line_atol(e, axis, &w));
  }
  if (atol >= e->enough) return atol;
  atol = cg_greater(atol, diagonal_atol(e, 2 * e->rule->spread * top));
  return isinf(top) ? cg_greater(atol, lonely_atol(e, everywhere)) : atol;
}

static double atol_of_part(cg_Tolerance *t, cg_Samples *want, int64_t position,
                           double enough) {
  cg_Window *everywhere = &t->everywhere[want->imaginary];
  Element e = {.rule = t->rule,
               .samples = want,
               .shape = &want->layout.shape,
               .position = position,
               .want = cg_finite_at(want, position)};
  double own = t->rule->own * fabs(e.want) + t->underflow;
  /* No spread is wider than this, so gross errors are known without a search.
   */
  double most = 2 * t->rule->spread * t->largest;
  if (e.want == 0) most = fmin(most, t->rule->crowded_zero);
  e.enough = enough - own;
  if (e.enough <= 0 || e.enough > most || most == 0) return own;
  double atol = earned_atol(&e, everywhere);
  if (atol >= e.enough) return own + atol;
  if (e.want != 0 && fabs(e.want) <= ROUNDED_ZERO * t->largest) {
    e.nil = 0x1p20 * fabs(e.want);
    atol = cg_greater(atol, earned_atol(&e, everywhere));
  }
  return own + fmin(atol, most);
}

double cg_own_atol(cg_Tolerance *t, cg_Samples *want, int64_t position,
                   double enough) {
  double atol = atol_of_part(t, want, position, enough);
  if (atol >= enough || cg_sample(want, position).kind != CG_COMPLEX)
    return atol;
  want->imaginary = true;
  atol = cg_greater(atol, atol_of_part(t, want, position, enough));
  want->imaginary = false;
  return atol;
}
