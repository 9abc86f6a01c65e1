/* Comparing computed values with wanted ones. Every verdict is made here, on
 * the host. A GPU only tells which pages need none (see ops/screen.lua). */
#ifndef CG_COMPARE_H
#define CG_COMPARE_H

#include "verify/tolerance.h"

typedef struct {
  int64_t position;
  cg_Value got, want;
  long double error;
} cg_Mismatch;

typedef struct {
  int64_t count;
  int64_t zeros, poisoned; /* of those, where 'got' looks unwritten */
  cg_Mismatch first, worst;
  int64_t low[CG_MAX_RANK], high[CG_MAX_RANK]; /* the box around them */
} cg_Comparison;

double cg_largest_finite(cg_Samples *s);

/* Whether both sides count as integers, though 'got' is Lua's numbers. */
bool cg_are_whole(cg_Samples *got, cg_Samples *want);

/* Adds the mismatches on one page to 'c'. Both sides have the same shape, and
 * pages are taken in order. */
void cg_compare_page(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                     int64_t page, cg_Comparison *c);

/* Whether 'got', read straight through, is 'want' with its axes reversed. It
 * may leave the axes of 'want' so. */
bool cg_is_transposed(cg_Samples *got, cg_Samples *want, cg_Tolerance *t);

#endif
