/* Reading an element's neighbours, and describing them. */
#include "verify/neighbours.h"

/* A crowd's largest member is at most this times its least. */
enum { BAND = 16 };

static int64_t lesser(int64_t a, int64_t b) {
  return a < b ? a : b;
}

cg_Line cg_line_along(const cg_Shape *shape, int64_t position, int axis) {
  int64_t step = 1, extent = shape->extent[axis];
  while (++axis < shape->rank) step *= shape->extent[axis];
  int64_t index = position / step % extent;
  return (cg_Line){position, step, index, extent - 1 - index};
}

cg_Line cg_diagonal(const cg_Shape *shape, int64_t position, int64_t *across) {
  cg_Line line = {position, 0, INT64_MAX, INT64_MAX};
  int axes = 0;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (shape->extent[axis] <= CG_MANY) continue;
    cg_Line a = cg_line_along(shape, position, axis);
    bool forwards = a.after >= a.before;
    *across = forwards ? a.step : -a.step;
    line.step += *across;
    line.before = lesser(line.before, forwards ? a.before : a.after);
    line.after = lesser(line.after, forwards ? a.after : a.before);
    axes++;
  }
  return axes > 1 ? line : (cg_Line){.position = position};
}

cg_Line cg_nearest(cg_Line line, int64_t stride) {
  int64_t before = line.before / stride, after = line.after / stride;
  before = lesser(before, CG_NEIGHBOURS - lesser(after, CG_NEIGHBOURS / 2));
  return (cg_Line){line.position, line.step * stride, before,
                   lesser(after, CG_NEIGHBOURS - before)};
}

void cg_expect_neighbours(cg_Samples *s, int64_t position) {
  const cg_Shape *shape = &s->layout.shape;
  if (!s->by_lines || shape->rank < 2) return;
  cg_samples_expect_square(
      s, cg_nearest(cg_line_along(shape, position, shape->rank - 2), 1),
      cg_nearest(cg_line_along(shape, position, shape->rank - 1), 1));
}

void cg_look_along(cg_Samples *s, cg_Line line, int64_t stride, cg_Window *w) {
  line = cg_nearest(line, stride);
  cg_samples_expect(s, line);
  w->count = (int)(line.before + 1 + line.after), w->own = (int)line.before;
  for (int i = 0; i < w->count; i++) {
    w->position[i] = line.position + (i - line.before) * line.step;
    w->value[i] = cg_finite_at(s, w->position[i]);
  }
}

void cg_look_everywhere(cg_Samples *s, cg_Window *w) {
  int64_t size = cg_shape_size(&s->layout.shape), total = 0;
  s->by_lines = false;
  for (int64_t i = 0; i < size; i++) total += cg_finite_at(s, i) != 0;
  w->count = 0, w->own = -1;
  for (int64_t i = 0, seen = 0; i < size && w->count < CG_NEIGHBOURS; i++) {
    double x = cg_finite_at(s, i);
    if (x == 0 || seen++ < w->count * total / CG_NEIGHBOURS) continue;
    w->value[w->count] = x, w->position[w->count++] = i;
  }
}

static double top_around(const cg_Window *w, int middle, int places) {
  double top = 0;
  int first = middle < places ? 0 : middle - places;
  for (int i = first; i <= middle + places && i < w->count; i++)
    top = cg_greater(top, fabs(w->value[i]));
  return top;
}

double cg_top_near(const cg_Window *w, int places) {
  return top_around(w, w->own, places);
}

int cg_count_above(const cg_Window *w, double floor) {
  int count = 0;
  for (int i = 0; i < w->count; i++)
    count += i != w->own && fabs(w->value[i]) > floor;
  return count;
}

/* The magnitudes of the neighbours that are above 'floor', from the least. */
static int sort_sizes(const cg_Window *w, double floor, double *sizes) {
  int count = 0;
  for (int i = 0; i < w->count; i++) {
    double size = fabs(w->value[i]);
    if (i == w->own || size <= floor) continue;
    int at = count++;
    for (; at > 0 && sizes[at - 1] > size; at--) sizes[at] = sizes[at - 1];
    sizes[at] = size;
  }
  return count;
}

double cg_median_above(const cg_Window *w, double floor) {
  double sizes[CG_NEIGHBOURS] = {0};
  return sizes[sort_sizes(w, floor, sizes) / 2];
}

/* A second difference may be 0.6 of the values around it, as in a sine with
 * eight points to its period. It is quartered, so that it cannot overflow. */
bool cg_is_smooth(const cg_Window *w) {
  const double *v = w->value;
  for (int i = 1; i + 1 < w->count; i++)
    if (fabs(v[i - 1] / 4 - v[i] / 2 + v[i + 1] / 4) >
        0.6 / 4 * top_around(w, i, 3))
      return false;
  return w->count >= 5;
}

/* The third difference must be under a quarter of the next value. */
bool cg_is_foretold(const cg_Window *w) {
  const double *v = &w->value[w->own];
  int64_t k = w->own + 3 < w->count ? 1 : -1;
  return w->own + 3 * k >= 0 &&
         fabs(v[0] / 8 - v[3 * k] / 8 + 3 * (v[2 * k] / 8 - v[k] / 8)) <
             fabs(v[k]) / 8 / 4;
}

/* Of independent numbers, the squares of the differences add up to twice those
 * of the deviations. That is tried on the values, and then on their steps. */
cg_Course cg_course(const cg_Window *w) {
  double top = cg_top_near(w, CG_NEIGHBOURS), sum = 0, squares = 0;
  double steps = 0, bends = 0, last_step = 0;
  for (int i = 0; i < w->count; i++) {
    double x = w->value[i] / top, step = x - w->value[i ? i - 1 : 0] / top;
    sum += x, squares += x * x, steps += step * step;
    if (i > 1) bends += (step - last_step) * (step - last_step);
    last_step = step;
  }
  if (steps >= 1.5 * (squares - sum * sum / w->count)) return CG_NOISE;
  return bends > steps / 2 ? CG_WALK : CG_CURVE;
}

cg_Crowd cg_find_crowd(const cg_Window *w, double floor) {
  double sizes[CG_NEIGHBOURS] = {0};
  int n = sort_sizes(w, floor, sizes), fringe = 0;
  if (n == 0) return (cg_Crowd){0};
  cg_Crowd c = {
      .least = sizes[(n - 1) / 4], .low = INFINITY, .high = -INFINITY};
  for (int i = 0; i < w->count; i++) {
    double x = w->value[i];
    if (i == w->own || fabs(x) < c.least) continue;
    if (fabs(x) == c.least) c.position = w->position[i];
    if (fabs(x) > BAND * c.least)
      c.larger++;
    else
      c.count++, c.low = fmin(c.low, x), c.high = cg_greater(c.high, x);
  }
  while (sizes[fringe] < c.least / BAND) fringe++;
  c.common = c.count >= 2 && 3 * c.count >= cg_count_above(w, 0);
  c.scattered = (c.low < 0 && c.high > 0) ||
                cg_greater(c.high, -c.low) / 2 >= sizes[fringe];
  /* Among normal random numbers, either is seen about once in 10^10 windows. */
  c.rivalled = (n > 2 && sizes[2] < 0x1p-16 * c.least) ||
               (n > 5 && sizes[5] < 0x1p-8 * c.least);
  return c;
}
