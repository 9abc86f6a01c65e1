/* An operation is a function whose work is a plan: arrays to make, steps to
 * queue and results to give. The Lua half writes a plan for each kind of call,
 * never seeing an address or a number's value; later such calls stay in C. */
#ifndef CG_BIND_OPERATION_H
#define CG_BIND_OPERATION_H

#include "bind/kernel/kernel.h"
#include "libs/blas.h"
#include "ops/recipe.h"

enum { CGL_MAX_OPERANDS = CG_FROM_OUT, CGL_MAX_SOURCES = 65 };

/* A source's address is a multiple of this; what is left over is an offset. */
enum { CGL_ALIGNMENT = 16 };

typedef struct {
  const char *name;
  cg_Device *device;
  int count, out;                          /* 'out' is a stack index, or 0 */
  const cg_Array *arrays[CGL_MAX_SOURCES]; /* NULL for other sources */
  CUdeviceptr addresses[CGL_MAX_SOURCES];
  cg_Value numbers[CGL_MAX_OPERANDS];
  uint64_t site; /* The caller's line, if the plan cites it; see core/site.h. */
} cgl_Call;

/* step.c */

typedef struct cgl_Step cgl_Step;

/* It allocates nothing unless it raises. */
void cgl_run_step(lua_State *L, cgl_State *S, const cgl_Step *step,
                  const cgl_Call *call, bool watched);

/* plan.c */

typedef struct cgl_Recipe cgl_Recipe;

/* Replaces the Lua half's table, on top of the stack, by a userdata. */
const cgl_Recipe *cgl_read_plan(lua_State *L, const uint64_t *key, int length);
bool cgl_plan_serves(const cgl_Recipe *plan, const uint64_t *key, int length);

/* Pushes the results, and gives their count. */
int cgl_run_plan(lua_State *L, cgl_State *S, const cgl_Recipe *plan,
                 cgl_Call *call);

#endif
