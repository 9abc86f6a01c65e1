/* The values around an element, and the patterns in them that tolerance.c goes
 * by. Zeros say nothing about sizes and are passed over, so a value that is not
 * finite is read as 0. */
#ifndef CG_NEIGHBOURS_H
#define CG_NEIGHBOURS_H

#include <math.h>

#include "verify/samples.h"

enum {
  CG_NEIGHBOURS = 64, /* The most that one window holds. */
  CG_MANY = 8         /* A line with fewer neighbours says little. */
};

static inline double cg_finite_at(cg_Samples *s, int64_t position) {
  double x = cg_approximate(cg_sample(s, position));
  return isfinite(x) ? x : 0;
}

/* Unlike fmax, this compiles to one instruction. */
static inline double cg_greater(double a, double b) {
  return a > b ? a : b;
}

/* Positions at equal steps: one, and so many before and after it. */
typedef struct {
  int64_t position, step, before, after;
} cg_Line;

cg_Line cg_line_along(const cg_Shape *shape, int64_t position, int axis);

/* Moves along all the long axes at once, each towards its farther end. It has
 * no length unless there are several. 'across' takes the part of a step that is
 * along the last of them. */
cg_Line cg_diagonal(const cg_Shape *shape, int64_t position, int64_t *across);

/* The nearest of every 'stride'th position. Where the line ends nearby, more of
 * them are on the other side. */
cg_Line cg_nearest(cg_Line line, int64_t stride);

/* An element and its neighbours, in order. */
typedef struct {
  double value[CG_NEIGHBOURS + 1];
  int64_t position[CG_NEIGHBOURS + 1];
  int count;
  int own; /* The element's place, or -1 if there are only neighbours. */
} cg_Window;

void cg_look_along(cg_Samples *s, cg_Line line, int64_t stride, cg_Window *w);

/* Takes nonzero values from all over the array, at equal steps among those. */
void cg_look_everywhere(cg_Samples *s, cg_Window *w);

/* The largest magnitude within so many places of the element. */
double cg_top_near(const cg_Window *w, int places);

/* These two take the neighbours whose magnitude is above 'floor'. */
int cg_count_above(const cg_Window *w, double floor);
double cg_median_above(const cg_Window *w, double floor);

/* Whether the values bend gently. */
bool cg_is_smooth(const cg_Window *w);

/* Whether the next three values lead straight to the element. */
bool cg_is_foretold(const cg_Window *w);

/* How the values follow one another: not at all; by random steps, as in a
 * running sum; or by steps that are themselves alike. One must be nonzero. */
typedef enum { CG_NOISE, CG_WALK, CG_CURVE } cg_Course;

cg_Course cg_course(const cg_Window *w);

/* Neighbours of one magnitude: from their lower quartile up to 16 times that.
 * A few huge neighbours lie above it, and a few tiny ones below. */
typedef struct {
  int count;
  int larger;       /* The neighbours that lie above it. */
  bool common;      /* It is two or more, and a third of the nonzero ones. */
  bool scattered;   /* It has both signs, or sizes that differ twofold. */
  bool rivalled;    /* Too many lie far below it for that to be chance. */
  double least;     /* The magnitude of its smallest member. */
  int64_t position; /* Of that member. */
  double low, high; /* Its least and greatest values. */
} cg_Crowd;

/* Among the neighbours whose magnitude is above 'floor'. */
cg_Crowd cg_find_crowd(const cg_Window *w, double floor);

#endif
