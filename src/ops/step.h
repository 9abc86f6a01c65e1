/* A step of a recipe is a launch or a matrix product. It is complete but for
 * the addresses and the numbers of a call, which its patches fill in. */
#ifndef CG_STEP_H
#define CG_STEP_H

#include "kernel/variant.h"
#include "libs/blas.h"
#include "ops/call.h"

typedef struct {
  int slot, source; /* Which argument it sets, and from what. */
  bool is_number;
  cg_Dtype dtype; /* A number's, or CG_UNTYPED if the number stays plain. */
  cg_Dtype fits;  /* The dtype that a number must fit, which may be narrower. */
  /* This is 1 if a number is an upper bound, -1 if a lower one, or else 0. */
  int bound;
  int64_t offset; /* An array's, in bytes. */
} cg_Patch;

typedef struct {
  const cg_Generic *kernel; /* NULL for a product. The recipe keeps it alive. */
  const cg_Variant *variant;
  cg_Launch launch;
  cg_Product product;
  char *values; /* The packed arguments, which lie after the patches. */
  int npatches;
  cg_Patch patches[];
} cg_Step;

bool cg_run_step(const cg_Step *step, cg_Call *call, cg_Error *err);

#endif
