/* Compares computed values ('got') with wanted ones, for cg.verify. Every
 * close verdict is made here, on the CPU. A GPU only deals with the elements
 * that plainly pass or plainly fail (see lua/cudagrid/verify/screen.lua). */
#ifndef CG_COMPARE_H
#define CG_COMPARE_H

#include "verify/tolerance.h"

typedef struct {
  int64_t position;
  cg_Value got, want;
  long double error;
} cg_Mismatch;

typedef struct {
  int64_t count; /* How many elements do not match. */
  /* How many of those hold 0 in 'got', and how many a new array's poison. */
  int64_t zeros, poisoned;
  cg_Mismatch first, worst;
  /* The range of the mismatches' indices along each axis. */
  int64_t low[CG_MAX_RANK], high[CG_MAX_RANK];
} cg_Comparison;

double cg_largest_finite(cg_Samples *s);

/* Tells whether 'got' is Lua numbers, and both sides hold only integers. */
bool cg_are_whole(cg_Samples *got, cg_Samples *want);

/* These add mismatches to 'c': those on one page, and those among a list of
 * positions, which is sorted in place. Both sides have the same shape. */
void cg_compare_page(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                     int64_t page, cg_Comparison *c);
void cg_compare_doubts(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                       int64_t *doubts, size_t count, cg_Comparison *c);

/* Fills in the first and the worst mismatch, from their positions. */
void cg_read_mismatches(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                        cg_Comparison *c);

/* Tells whether 'got', read in row-major order, matches 'want' with its axes
 * reversed. Unless it looks 'thoroughly', it tries only the first and the worst
 * mismatch. It may leave the axes of 'want' reversed. */
bool cg_is_transposed(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                      const cg_Comparison *c, bool thoroughly);

#endif
