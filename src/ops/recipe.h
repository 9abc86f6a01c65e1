/* A recipe is what an operation does for one kind of call: the arrays to make,
 * the steps to queue and the results to give. It serves the calls that have its
 * key, and for whose sizes its formulas hold. The Lua half writes one where
 * none serves, and all other calls stay in C. */
#ifndef CG_RECIPE_H
#define CG_RECIPE_H

#include "ops/key.h"
#include "ops/step.h"

/* The mailbox is a little page-locked memory that kernels write small results
 * to, so that those need no transfer. An operation that uses it waits for its
 * kernels, and then reads the results at once. */
enum { CG_MAILBOX_CELLS = 8, CG_CELL = CG_LARGEST_ELEMENT /* bytes */ };

typedef struct {
  cg_Blank blank;
  bool scratch; /* It is no result, and so is dropped after the call. */
} cg_NewArray;

/* One block holds the recipe, its key and then its lists. */
typedef struct cg_Recipe {
  struct cg_Recipe *next; /* The next of its operation's recipes. */
  int length;             /* The words of its key. */
  const char *name;       /* Its operation's. */
  uint64_t serial;        /* No other recipe of the session has had it. */
  int anchor;             /* Where the binding keeps it for a tape, or 0. */
  int nterms, narrays, nsteps, nresults, nvalues;
  bool claims, cites;       /* A step uses CG_FROM_CLAIM, or CG_FROM_SITE. */
  bool has_out;             /* Its calls have the option 'out'. */
  bool fuses;               /* The Lua half has a rule for fusing it. */
  bool multiplies;          /* That rule is a matrix product's. */
  bool may_fail;            /* It cites its line, or runs a user's function. */
  bool at_once;             /* A fused function must not put it off. */
  bool tests_numbers;       /* One of its numbers may not fit its dtype. */
  int results[CG_MAX_RANK]; /* The sources of the arrays that it gives. */
  cg_Dtype values[CG_MAILBOX_CELLS]; /* The numbers it leaves in the mailbox. */
  cg_Term *terms;
  cg_Step **steps;
  cg_NewArray *arrays;
  uint64_t key[];
} cg_Recipe;

/* An operation's recipes are a list, with the one that it used last in front.
 * This finds one that serves a call, and computes the call's sizes. */
cg_Recipe *cg_find_recipe(cg_Recipe **list, const cg_Key *key, cg_Call *call);

/* Gives the recipe that had to leave a full list, or NULL. */
cg_Recipe *cg_add_recipe(cg_Recipe **list, cg_Recipe *recipe);

/* Refuses a number that does not fit its dtype, as queueing the steps would. */
bool cg_check_numbers(const cg_Recipe *recipe, cg_Call *call, cg_Error *err);

/* A call runs these three in turn. The first orders the work with other uses of
 * the call's arrays, the new ones included. The last waits if there are values,
 * and in checking mode. */
bool cg_begin_recipe(const cg_Recipe *recipe, cg_Call *call, cg_Error *err);
bool cg_queue_steps(const cg_Recipe *recipe, int first, int end, cg_Call *call,
                    cg_Error *err);
bool cg_end_recipe(const cg_Recipe *recipe, cg_Call *call, cg_Error *err);

#endif
