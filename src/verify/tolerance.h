/* An element passes if |got - want| <= atol + rtol * |want|. The user may give
 * both tolerances. By default, each element has an atol of its own, from the
 * wanted values near it; tolerance.c explains the rule. */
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
  /* Wanted values from all over the array, for elements that have few
   * neighbours. The window is empty until such an element needs it. There
   * is one for the real parts, and one for the imaginary parts. */
  cg_Window everywhere[2];
} cg_Tolerance;

/* Fills in the defaults. 'rtol' and 'atol' are NaN where the user gave none. */
cg_Tolerance cg_tolerance_for(cg_Dtype got, cg_Dtype want, double largest,
                              double rtol, double atol);

/* Gives a tolerance beyond which any element fails, whatever its neighbours. */
void cg_widest_tolerance(const cg_Tolerance *t, cg_Dtype got, double *rtol,
                         double *atol);

/* Gives the atol of the element at a position. The search ends once it is plain
 * on which side of 'enough' the atol lies, and gives some value on that side.
 * With NaN for 'enough', the search never ends early. A complex element gets
 * the larger of what its two parts earn, each among the same parts of others.
 */
double cg_own_atol(cg_Tolerance *t, cg_Samples *want, int64_t position,
                   double enough);

#endif
