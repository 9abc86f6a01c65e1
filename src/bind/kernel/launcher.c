/* A launcher is a kernel with a prepared launch, as kernel:over and kernel:with
 * give it. It has no finalizer, which makes it cheap: it keeps its kernel alive
 * through a table that both have as their user value. That table also holds the
 * kernel's recent launchers, so that asking for one again only finds it. */
#include "bind/device/device.h"
#include "bind/kernel/kernel.h"
#include "kernel/launch.h"

enum { RECENT = 7 };

/* One of the first two points to the kernel's userdata, and the other is NULL.
 */
typedef struct {
  cg_Kernel *const *foreign;
  cg_Generic *generic;
  bool sliced;
  cg_Launch launch;
} Launcher;

void *cgl_new_kernel(lua_State *L, cgl_State *S, cgl_Type type, size_t size) {
  void *kernel = cgl_new(L, S, type, size);
  lua_createtable(L, RECENT + 1, 0);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, RECENT + 1);
  lua_setuservalue(L, -2);
  return kernel;
}

static void prepare(lua_State *L, cgl_State *S, Launcher *l,
                    cg_Device *device) {
  cgl_try(L, S,
          l->foreign
              ? cg_launch_prepare(&l->launch, cgl_live_kernel(L, l->foreign),
                                  device, &S->err)
              : cg_generic_prepare(&l->launch, l->generic, device, &S->err));
}

static Launcher *push_new(lua_State *L, cgl_State *S,
                          const cg_Request *request) {
  Launcher *l = cgl_new(L, S, CGL_LAUNCHER, sizeof *l);
  l->foreign = cgl_test(L, S, 1, CGL_KERNEL);
  l->generic = l->foreign ? NULL : lua_touserdata(L, 1);
  l->launch.request = *request;
  lua_getuservalue(L, 1);
  lua_setuservalue(L, -2);
  prepare(L, S, l, cgl_stream(L, S)->device);
  return l;
}

static int push_recent(lua_State *L, cgl_State *S, const cg_Request *request) {
  cg_Device *device = cgl_stream(L, S)->device;
  int slot = 1 + (int)(cg_request_hash(request) % RECENT);
  lua_getuservalue(L, 1);
  lua_rawgeti(L, -1, slot);
  const Launcher *l = lua_touserdata(L, -1);
  if (l && l->launch.device == device &&
      cg_request_equal(&l->launch.request, request))
    return 1;
  push_new(L, S, request);
  lua_pushvalue(L, -1);
  lua_rawseti(L, -4, slot);
  return 1;
}

/* Such a launcher has a user value of its own, with the function to run. */
static int push_sliced(lua_State *L, cgl_State *S, const cg_Request *request) {
  push_new(L, S, request)->sliced = true;
  lua_newtable(L);
  lua_pushvalue(L, 1);
  lua_setfield(L, -2, "kernel");
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "definition");
  lua_setfield(L, -3, "definition");
  lua_pop(L, 1);
  cgl_push_definition(L, 1, "slicer");
  lua_pushvalue(L, 3);
  lua_call(L, 1, 1);
  lua_setfield(L, -2, "run");
  lua_setuservalue(L, -2);
  return 1;
}

/* Raises if argument 1 is no kernel at all. */
static bool is_in_lua(lua_State *L, cgl_State *S) {
  if (cgl_test(L, S, 1, CGL_KERNEL)) return false;
  return cgl_test(L, S, 1, CGL_GENERIC) || cgl_self(L, S, CGL_KERNEL);
}

int cgl_over(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Request request = {0};
  bool in_lua = is_in_lua(L, S), may_slice = in_lua && lua_istable(L, 3);
  cgl_request_over(L, S, 2,
                   in_lua ? "block axes slice_ms progress"
                          : "block axes shared cooperative",
                   &request);
  if (may_slice && (cgl_option(L, 3, "slice_ms") ||
                    (cgl_option(L, 3, "progress") && lua_toboolean(L, -1))))
    return push_sliced(L, S, &request);
  return push_recent(L, S, &request);
}

int cgl_with(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cgl_request_with(L, 2,
                   is_in_lua(L, S) ? "grid block"
                                   : "grid block shared cluster cooperative",
                   &request);
  return push_recent(L, S, &request);
}

int cgl_refuse_call(lua_State *L) {
  cgl_raise(L, "a kernel needs a grid: write kernel:over(shape)(...) or "
               "kernel:with{grid = , block = }(...)");
}

/* The arguments are 2 and on. The current stream is read only after compiling,
 * which runs finalizers that may change it. This gives false, and launches
 * nothing, if the arguments have textures and those are not yet 'filled'. */
static bool try_launch(lua_State *L, cgl_State *S, Launcher *l,
                       const cg_Blocks *blocks, bool filled) {
  if (!l->generic && cgl_has_tape(S))
    cgl_catch_up_arguments(L, S, cgl_live_kernel(L, l->foreign));
  const cg_Variant *v =
      l->generic ? cgl_variant(L, S, l->generic, &l->launch) : NULL;
  cg_Kernel *k = v ? v->kernel : cgl_live_kernel(L, l->foreign);
  cg_Stream *stream = S->session.current;
  if (l->launch.device != stream->device) prepare(L, S, l, stream->device);
  if (!v && cgl_pack(L, S, k) && !filled) return false;
  if (v && l->launch.fitted != k)
    cgl_try(L, S, cg_launch_fit(&l->launch, k, v->shared, &S->err));
  cgl_try(
      L, S,
      cgl_span(L, S, stream->device, k->entry.name,
               blocks ? blocks->count > 0 : !cg_plan_is_empty(&l->launch.plan),
               cg_launch(&l->launch, k, stream, blocks, &S->err)));
  if (!S->session.checking || S->session.recording) return true;
  cgl_try(L, S, cg_sync(stream, &S->err));
  cgl_check_guards(L, S, k, v ? v->signature.layout : 0);
  return true;
}

/* Filling textures may run Lua, so the arguments are packed again after it. */
static int run(lua_State *L, cgl_State *S, Launcher *l,
               const cg_Blocks *blocks) {
  if (try_launch(L, S, l, blocks, false)) return 0;
  int count = lua_gettop(L) - 1;
  cg_end_overwrites(l->launch.device, false);
  cgl_copy_textures(L, S, count, false);
  try_launch(L, S, l, blocks, true);
  cgl_copy_textures(L, S, count, true);
  return 0;
}

static int call(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  Launcher *l = lua_touserdata(L, 1); /* Scripts cannot get the metatable. */
  if (l->generic && l->generic->has_copies) {
    cgl_push_definition(L, 1, "check");
    lua_call(L, 0, 0);
  }
  if (!l->sliced) return run(L, S, l, NULL);
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "run");
  lua_insert(L, 1);
  lua_pop(L, 1);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

/* core.launch_blocks(first, count, launcher, ...) */
static int run_slice(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Blocks blocks = {cgl_integer(L, 1, "first", 0, CG_MAX_SIZE),
                      cgl_integer(L, 2, "count", 0, CG_MAX_SIZE)};
  lua_remove(L, 1);
  lua_remove(L, 1);
  return run(L, S, cgl_self(L, S, CGL_LAUNCHER), &blocks);
}

/* core.identify(launcher, ...) gives a string that stands for the code which
 * those arguments would run, and for its grid. A launch of no blocks compiles a
 * Lua kernel. A launcher in slices has no such string, as it runs Lua too. */
static int identify(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  Launcher *l = cgl_self(L, S, CGL_LAUNCHER);
  const cg_Launch *launch = &l->launch;
  if (l->sliced) return 0;
  if (l->generic) run(L, S, l, &(cg_Blocks){0, 0});
  const cg_Kernel *k =
      l->generic ? launch->fitted : cgl_live_kernel(L, l->foreign);
  const uint64_t *digest = cg_module_digest(k->module);
  uint64_t facts[] = {digest[0],           digest[1],
                      digest[2],           launch->shared,
                      launch->cooperative, k->module->is_checked};
  luaL_Buffer text;
  luaL_buffinit(L, &text);
  luaL_addlstring(&text, (const char *)facts, sizeof facts);
  luaL_addstring(&text, k->entry.symbol);
  luaL_addstring(&text,
                 cg_text(" %s %s %s %s", cg_triple_text(launch->plan.grid).text,
                         cg_triple_text(launch->plan.block).text,
                         cg_triple_text(launch->request.cluster).text,
                         cg_shape_text(&launch->request.shape).text)
                     .text);
  luaL_pushresult(&text);
  return 1;
}

static int get_plan(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const Launcher *l = cgl_self(L, S, CGL_LAUNCHER);
  cgl_push_plan(L, S, &l->launch.request, &l->launch.plan);
  return 1;
}

static int text(lua_State *L) {
  const Launcher *l = cgl_self(L, cgl_begin(L, 1), CGL_LAUNCHER);
  lua_pushfstring(L, "launcher of %s: %s blocks of %s threads",
                  l->generic ? l->generic->name
                             : cgl_live_kernel(L, l->foreign)->entry.name,
                  cg_triple_text(l->launch.plan.grid).text,
                  cg_triple_text(l->launch.plan.block).text);
  return 1;
}

const luaL_Reg cgl_launcher_exports[] = {
    {"launcher:__call", call},   {"launcher:__tostring", text},
    {"launcher.plan", get_plan}, {"core.launch_blocks", run_slice},
    {"core.identify", identify}, {NULL, NULL}};
