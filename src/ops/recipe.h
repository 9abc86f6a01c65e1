/* A recipe is what an operation does for one kind of call: the arrays to make,
 * the steps to queue and the results to give. The Lua half writes one for each
 * new key, and later calls with that key stay in C. */
#ifndef CG_RECIPE_H
#define CG_RECIPE_H

#include "ops/key.h"
#include "ops/step.h"

/* The mailbox is a little page-locked memory that kernels write small results
 * to, so that those need no transfer. An operation that uses it waits for its
 * kernels, and then reads the results at once. */
enum { CG_MAILBOX_CELLS = 8, CG_CELL = 8 /* bytes */ };

typedef struct {
  cg_Shape shape;
  cg_Dtype dtype;
  bool scratch; /* It is no result, and so is dropped after the call. */
} cg_NewArray;

/* One block holds the recipe, its key and then its lists. */
typedef struct {
  int length; /* The words of its key. */
  int narrays, nsteps, nresults, nvalues;
  bool claims, cites;       /* A step uses CG_FROM_CLAIM, or CG_FROM_SITE. */
  int results[CG_MAX_RANK]; /* The sources of the arrays that it gives. */
  cg_Dtype values[CG_MAILBOX_CELLS]; /* The numbers it leaves in the mailbox. */
  cg_NewArray *arrays;
  const cg_Step **steps;
  uint64_t key[];
} cg_Recipe;

bool cg_recipe_serves(const cg_Recipe *recipe, const cg_Key *key);

/* Orders the work with other uses of the call's arrays, the new ones included,
 * and queues the steps. It waits if there are values, and in checking mode. */
bool cg_run_recipe(const cg_Recipe *recipe, cg_Call *call, cg_Error *err);

#endif
