/* Tolerances: those that the user gives, and the default that follows the
 * wanted values near each element. tolerance.c explains the rule. */
#ifndef CG_TOLERANCE_H
#define CG_TOLERANCE_H

#include "verify/neighbours.h"

typedef struct {
  double rtol, atol;
  bool equal_nan;
  /* If not NULL, each element has its own atol, by this rule. 'atol' is then
   * the least that the largest element has. */
  const struct cg_Rule *rule;
  double largest;   /* The largest finite |want|. */
  double underflow; /* What the rule allows for rounding among subnormals. */
  /* Wanted values from all over, for elements that have few neighbours. It is
   * empty until one of those needs it. */
  cg_Window everywhere;
} cg_Tolerance;

/* 'rtol' and 'atol' are NaN where the user gave none. */
cg_Tolerance cg_tolerance_for(cg_Dtype got, cg_Dtype want, double largest,
                              double rtol, double atol);

/* The atol of the element at a position. The search ends as soon as it is plain
 * on which side of 'enough' the answer lies, and gives some value on that side.
 * With NaN for 'enough', it never ends early. */
double cg_own_atol(cg_Tolerance *t, cg_Samples *want, int64_t position,
                   double enough);

#endif
