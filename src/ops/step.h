/* A step of a recipe is a launch or a library's job. Its arguments are blanks,
 * which each call fills in with its own addresses, numbers and sizes. */
#ifndef CG_STEP_H
#define CG_STEP_H

#include "libs/jobs/job.h"
#include "ops/call.h"

enum { CG_STEP_BLOCK = 256 }; /* The threads in each block of a step. */

typedef enum {
  CG_ARRAY_BLANK,
  CG_NUMBER_BLANK, /* It takes an operand that is a number, or the site. */
  CG_COUNT_BLANK,  /* It takes one of the sizes. */
  CG_ADDRESS_BLANK /* It takes an array's address, as a u64. */
} cg_BlankKind;

typedef struct {
  cg_BlankKind kind;
  int source;     /* Where an array or a number comes from; see call.h. */
  cg_Dtype dtype; /* It is CG_UNTYPED for a number that stays plain. */
  cg_Dtype fits;  /* The dtype that a number must fit, which may be narrower. */
  /* This is 1 if a number is an upper bound, -1 if a lower one, or else 0. */
  int bound;
  int rank;
  cg_Position size; /* The count, or an array's offset in bytes. */
  cg_Position extent[CG_MAX_RANK], stride[CG_MAX_RANK];
} cg_Blank;

typedef struct {
  cg_Generic *kernel;  /* NULL for a job. The recipe keeps it alive. */
  cg_Launch launch;    /* Each call sets its grid. */
  cg_Position threads; /* They are rounded up to whole blocks. */
  cg_Routine routine;  /* This and the option are a job's. */
  bool option;
  int count;
  cg_Blank blanks[];
} cg_Step;

/* Sets the layout of an array's blank, but for its offset. */
void cg_fill_layout(const cg_Blank *blank, const int64_t *sizes,
                    cg_Layout *layout);

/* Does cg_prepare_job for a step. Of the call it needs only the sizes. */
bool cg_prepare_step(const cg_Step *step, const cg_Call *call, size_t *work,
                     cg_Error *err);

/* Works like cg_match. Of the call it needs only the sizes and the operands. */
const cg_Variant *cg_match_step(cg_Signature *signature, cg_Step *step,
                                const cg_Call *call);

/* Checks a step's numbers. If 'v' is NULL, it checks only those that have a
 * dtype, since the others' types depend on the variant. */
bool cg_check_step(const cg_Step *step, const cg_Variant *v, cg_Call *call,
                   cg_Error *err);

/* The variant is what cg_match_step gave, and is NULL for a job. */
bool cg_run_step(cg_Step *step, const cg_Variant *variant, cg_Call *call,
                 cg_Error *err);

#endif
