/* Making the steps of a recipe, from the views that the Lua half gives. A step
 * keeps its kernel alive in its user value. */
#include <string.h>

#include "bind/base/collector.h"
#include "bind/device/device.h"
#include "bind/ops/ops.h"
#include "libs/blas.h"

/* These tables are our own, and so need few checks. */
static int number_field(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  int n = (int)lua_tointeger(L, -1);
  lua_pop(L, 1);
  return n;
}

static int read_sizes(lua_State *L, int index, const char *key,
                      cg_Position sizes[CG_MAX_RANK]) {
  lua_getfield(L, index, key);
  int count = (int)lua_rawlen(L, -1);
  if (count > CG_MAX_RANK) cgl_raise(L, "a view has too many axes");
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    sizes[i] = (cg_Position)lua_tointeger(L, -1);
  }
  return count;
}

cg_Blank cgl_read_blank(lua_State *L, int index) {
  if (!lua_istable(L, index))
    return (cg_Blank){CG_COUNT_BLANK,
                      .size = (cg_Position)lua_tointeger(L, index)};
  int top = lua_gettop(L);
  cg_Blank b = {CG_NUMBER_BLANK, .source = number_field(L, index, "source"),
                .bound = number_field(L, index, "bound")};
  lua_getfield(L, index, "dtype");
  lua_getfield(L, index, "fits");
  b.dtype = cgl_dtype(L, top + 1, CG_UNTYPED);
  b.fits = cgl_dtype(L, top + 2, b.dtype);
  if (cgl_option(L, index, "shape")) {
    b.kind =
        cgl_option(L, index, "is_address") ? CG_ADDRESS_BLANK : CG_ARRAY_BLANK;
    b.size = (cg_Position)number_field(L, index, "offset");
    b.rank = read_sizes(L, index, "shape", b.extent);
    read_sizes(L, index, "strides", b.stride);
  }
  lua_settop(L, top);
  return b;
}

/* Takes the blanks from argument 'first' on. */
static cg_Step *push_step(lua_State *L, int first) {
  int count = lua_gettop(L) - first + 1;
  size_t size = sizeof(cg_Step) + count * sizeof(cg_Blank);
  cg_Step *step = memset(lua_newuserdata(L, size), 0, size);
  for (; step->count < count; step->count++)
    step->blanks[step->count] = cgl_read_blank(L, first + step->count);
  return step;
}

/* core.launch_step(kernel, device, threads, ...) */
static int launch_step(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Step *step = push_step(L, 4);
  step->kernel = cgl_self(L, S, CGL_GENERIC);
  step->threads = (cg_Position)lua_tointeger(L, 3);
  step->launch.device = cgl_device(L, S, 2);
  step->launch.plan = (cg_Plan){{1, 1, 1}, {CG_STEP_BLOCK, 1, 1}, {0}};
  lua_getuservalue(L, 1); /* A kernel's user value holds the kernel. */
  lua_setuservalue(L, -2);
  return 1;
}

/* core.job_step(routine, option, device, ...) */
static int job_step(lua_State *L) {
  cg_Step *step = push_step(L, 4);
  step->routine = (cg_Routine)lua_tointeger(L, 1);
  step->option = lua_toboolean(L, 2);
  step->launch.device = cgl_device(L, cgl_live_state(L), 3);
  return 1;
}

/* A plan's tables count against the memory limit, so garbage may be in the way.
 */
void cgl_prepare_step(lua_State *L, cgl_State *S, const cg_Step *step,
                      const cg_Call *c, size_t *work) {
  if (cg_prepare_step(step, c, work, &S->err)) return;
  if (S->err.code != CU_OUT_OF_MEMORY) cgl_fail(L, S);
  cgl_collect(L);
  cgl_try(L, S, cg_prepare_step(step, c, work, &S->err));
}

const cg_Variant *cgl_compile_step(lua_State *L, cgl_State *S, int index,
                                   const cg_Call *c) {
  cg_Step *step = lua_touserdata(L, index);
  cg_Signature signature;
  const cg_Variant *v;
  while (!(v = cg_match_step(&signature, step, c)))
    cgl_compile(L, S, step->kernel, index, step->launch.device, &signature,
                false);
  return v;
}

/* Argument 2 has the values of the sizes, from position 0. */
static void read_sizes_of(lua_State *L, cg_Call *call) {
  for (int i = 0; i < CG_MAX_SIZES; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, 2, i);
    call->sizes[i] = (int64_t)lua_tonumber(L, -1);
  }
}

/* core.scratch_for(step, sizes) gives the bytes of a job's scratch. */
static int scratch_for(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Call call = {.count = 0};
  size_t bytes;
  read_sizes_of(L, &call);
  cgl_prepare_step(L, S, lua_touserdata(L, 1), &call, &bytes);
  cgl_push_integer(L, (int64_t)bytes);
  return 1;
}

/* core.can_fail(step, sizes) */
static int can_fail(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Step *step = lua_touserdata(L, 1);
  cg_Call call = {.count = 0};
  read_sizes_of(L, &call);
  const cg_Variant *v = step->kernel ? cgl_compile_step(L, S, 1, &call) : NULL;
  lua_pushboolean(L, v && v->kernel->module->messages.size > 0);
  return 1;
}

/* core.cublas() gives its path, or nil and why the current device has none. */
static int open_cublas(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  const char *path = cg_blas_open(cgl_stream(L, S)->device, &S->err);
  cgl_try(L, S, path || !S->err.code);
  lua_pushstring(L, path);
  lua_pushstring(L, path ? NULL : S->err.text);
  return 2;
}

const luaL_Reg cgl_step_exports[] = {
    {"core.launch_step", launch_step}, {"core.job_step", job_step},
    {"core.scratch_for", scratch_for}, {"core.can_fail", can_fail},
    {"core.cublas", open_cublas},      {NULL, NULL}};
