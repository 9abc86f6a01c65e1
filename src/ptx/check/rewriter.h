/* What the rewriter's files share. Its own registers begin with "%$", and its
 * labels with "$$". It adds no line break to the code that it copies. */
#ifndef CG_PTX_REWRITER_H
#define CG_PTX_REWRITER_H

#include "ptx/check/check.h"
#include "ptx/flow/graph.h"

typedef struct ptx_Member {
  struct ptx_Member *next;
  ptx_Note note;
} ptx_Member;

/* One test, for the accesses of a straight run of code whose addresses differ
 * by constants. Offsets count from the address of the first. */
typedef struct {
  const ptx_Step *step;
  ptx_Access access;
  int64_t low, high; /* The bytes that they cover. */
  int64_t anchor;    /* The offset of the widest access. */
  unsigned align;    /* Its width. */
  ptx_Member *members, **last;
  unsigned site;    /* The first one's note. */
  unsigned segment; /* Other accesses may join while this lasts. */
  bool is_doomed;   /* One of them writes to a constant. */
  bool is_hoisted;  /* The loop that is being written has been tested ahead. */
  int pending;      /* Its place among the writer's, from 1; or 0. */
} ptx_Test;

/* Gives what the widest access's offset from its base is a multiple of. */
static inline unsigned ptx_known_alignment(const ptx_Test *t) {
  unsigned bits = (unsigned)t->anchor | 1U << t->access.address->fact.zeros;
  return bits & -bits;
}

/* What is added to a step. */
typedef struct {
  ptx_Test *tests[2];
  unsigned site; /* The note of a call, a trap or an assertion. */
  bool polls;    /* It closes a loop that may wait for a failed thread. */
  bool is_untraced;
  const ptx_Step *loop_end; /* It begins a loop that has no other branch. */
} ptx_Extra;

typedef struct {
  ptx_Graph *graph;
  ptx_Extra *extras;
  bool is_plain;   /* It must stay as it is; see find_plain in rewrite.c. */
  bool is_checked; /* It gets checks, and the parameters that they need. */
  bool polls;
  bool may_wait; /* It or a callee may depend on another thread. */
  ptx_Gaps gaps;
} ptx_Plan;

typedef struct {
  ptx_Flow *flow;
  const ptx_Request *request;
  ptx_Plan *plans; /* By ptx_Function.id. */
  /* A barrier that counts its threads would wait for ever for a warp that has
   * ended. If there is one, threads linger: each skips the step that fails,
   * and goes on. */
  bool lingers;
  ptx_Text kernels, bounds, notes, text;
  ptx_Text body, cold; /* The parts of the function that is being written. */
} ptx_Rewriter;

/* A test is pending from when it sets its predicate until a branch acts on
 * that. Several share one branch; see test.c. */
enum { PTX_MOST_PENDING = 32 };

typedef struct {
  ptx_Rewriter *rewriter;
  ptx_Plan *plan;
  ptx_Graph *graph;
  ptx_Text *out;
  const char *done; /* The text up to here has been copied. */
  unsigned labels, nbounds;
  unsigned resumed; /* The label that ptx_end_step must write, or 0. */
  int npending;
  const char *all; /* The predicate that holds if all of them have passed. */
  bool records;    /* The pending tests note a failure at once; see test.c. */
  struct {
    ptx_Test *test;
    const char *at; /* The register that has its address. */
    unsigned bounds, slack;
  } pending[PTX_MOST_PENDING];
  struct ptx_Motion *motions; /* See loop.c. */
} ptx_Writer;

#define ptx_emit(w, ...) ptx_print((w)->out, __VA_ARGS__)

/* plan.c */

/* Whether a function has a barrier that expects a given number of threads, or a
 * product that needs all the threads of a warpgroup. */
bool ptx_counts_threads(const ptx_Graph *graph);

void ptx_plan(ptx_Rewriter *r, ptx_Plan *plan);

/* Needs the plans of all functions, and the gaps of this one's callees. */
void ptx_find_gaps(ptx_Rewriter *r, ptx_Plan *plan);

unsigned ptx_add_note(ptx_Rewriter *r, ptx_Note note);

/* Gives the plan of the function that a step calls, or NULL. */
ptx_Plan *ptx_plan_of(const ptx_Rewriter *r, const ptx_Step *step);

/* bounds.c
 *
 * Bounds are held in the registers %$first, %$last and %$name, followed by one
 * number. The lowest numbers are the slots, whose bounds the caller passes. The
 * shadows come next, which follow the registers whose base varies. */

/* Gives the number of bounds that are free for a moment. Those below
 * PTX_MOST_PENDING belong to the pending tests. */
unsigned ptx_spare_bounds(ptx_Writer *w, unsigned n);

/* Sets bounds to those of a value, if a guard such as "@%p " holds. */
void ptx_put_bounds(ptx_Writer *w, const char *guard, unsigned to,
                    const ptx_Value *value);

/* Keeps the shadow of the register that a value is written to. */
void ptx_keep_shadow(ptx_Writer *w, const ptx_Value *value);

/* Gives the operand that has the note which names some bounds' base. */
const char *ptx_name_of(ptx_Writer *w, unsigned bounds, ptx_Base *base);

/* Sets the registers of the ptx_Context, which a kernel does only at need. */
void ptx_emit_context(ptx_Writer *w);

unsigned ptx_base_note(ptx_Writer *w, ptx_Base *base);
void ptx_emit_size(ptx_Writer *w, const char *to, const ptx_Variable *v);

/* Gives "@!%p " or the like for a step's guard, or else "". */
const char *ptx_guard(ptx_Writer *w, const ptx_Step *step);

/* Gives a text that lasts as long as the flow. Names may be of any length. */
CG_PRINTF(2) const char *ptx_format(ptx_Writer *w, const char *format, ...);

/* Gives the operand that a value was read from. */
const char *ptx_spell(ptx_Writer *w, const ptx_Value *value);

/* test.c */

/* Whether a test compares 32-bit offsets in one variable. */
bool ptx_is_narrow(const ptx_Test *test);

/* Whether a test must look at alignment as well as at bounds. */
bool ptx_may_be_misaligned(const ptx_Test *test);

/* Sets the predicate %$ok<n>, for the next n that is free, to whether the test
 * passes with that operand as its address. */
void ptx_emit_test(ptx_Writer *w, ptx_Test *test, const char *address);

/* Tests a step's access, which stays pending until ptx_settle branches. */
void ptx_begin_test(ptx_Writer *w, ptx_Test *test);
void ptx_settle(ptx_Writer *w);

/* Ends a step, where a thread that lingers goes on after a failure in it. */
void ptx_end_step(ptx_Writer *w);

/* Branches, under a guard, to an ending that reports a note. */
void ptx_emit_failure(ptx_Writer *w, const char *guard, unsigned site);

/* loop.c */

/* Marks the tests of a loop that can be made ahead of it, and writes code that
 * goes to the label 'slow' unless they hold on every trip. Gives false, and
 * writes nothing, if there are none. */
bool ptx_hoist(ptx_Writer *w, const ptx_Step *first, const ptx_Step *last,
               const char *slow);

/* function.c */

void ptx_write_function(ptx_Rewriter *r, ptx_Plan *plan, const ptx_Item *item);

#endif
