/* Reads the values around an element, and finds the patterns in them from which
 * tolerance.c sets the element's tolerance. Zeros say nothing about sizes and
 * are passed over, so a value that is not finite is read as 0. */
#ifndef CG_NEIGHBOURS_H
#define CG_NEIGHBOURS_H

#include <math.h>

#include "verify/samples.h"

enum { CG_MANY = 8 }; /* A line with fewer neighbours says little. */

static inline double cg_finite_at(cg_Samples *s, int64_t position) {
  cg_Value v = cg_sample(s, position);
  double x = s->imaginary ? v.im : cg_approximate(v);
  return isfinite(x) ? x : 0;
}

/* Unlike fmax, this compiles to one instruction. */
static inline double cg_greater(double a, double b) {
  return a > b ? a : b;
}

cg_Line cg_line_along(const cg_Shape *shape, int64_t position, int axis);

/* Gives a line that moves along all the long axes at once, each towards its
 * farther end. The line is empty unless there are several such axes. 'across'
 * is set to the part of a step that is along the last of them. */
cg_Line cg_diagonal(const cg_Shape *shape, int64_t position, int64_t *across);

/* Keeps every 'stride'th position of a line, up to the CG_NEIGHBOURS nearest.
 * Where the line ends nearby, more of them are on the other side. */
cg_Line cg_nearest(cg_Line line, int64_t stride);

/* Announces reads of an element's nearest neighbours in the last two axes. */
void cg_expect_neighbours(cg_Samples *s, int64_t position);

/* An element and its neighbours, in order. */
typedef struct {
  double value[CG_NEIGHBOURS + 1];
  int64_t position[CG_NEIGHBOURS + 1];
  int count;
  int own; /* The element's place, or -1 if there are only neighbours. */
} cg_Window;

void cg_look_along(cg_Samples *s, cg_Line line, int64_t stride, cg_Window *w);

/* Fills a window with nonzero values that are spread evenly over the array. */
void cg_look_everywhere(cg_Samples *s, cg_Window *w);

/* Gives the largest magnitude within 'places' of the window's element. */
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

/* A crowd is the neighbours of one magnitude: from their lower quartile up to
 * 16 times that. A few huge ones lie above the crowd, and tiny ones below. */
typedef struct {
  int count;
  int larger; /* How many neighbours lie above the crowd. */
  /* It has two members or more, and a third of the nonzero neighbours. */
  bool common;
  bool scattered;   /* It has both signs, or sizes that differ twofold. */
  bool rivalled;    /* Too many lie far below it for that to be chance. */
  double least;     /* The magnitude of its smallest member. */
  int64_t position; /* The position of that member. */
  double low, high; /* Its least and greatest values. */
} cg_Crowd;

/* Finds the crowd among the neighbours whose magnitude is above 'floor'. */
cg_Crowd cg_find_crowd(const cg_Window *w, double floor);

#endif
