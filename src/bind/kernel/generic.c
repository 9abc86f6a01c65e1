/* Kernels that are written in Lua, and their launchers. The user value of one
 * has its definition, which the Lua half made, at "definition". */
#include <stdio.h>

#include "bind/kernel/kernel.h"

static bool read_flag(lua_State *L, const char *key) {
  lua_getfield(L, 1, key);
  return lua_toboolean(L, -1);
}

static unsigned read_axes(lua_State *L, const char *key) {
  lua_getfield(L, 1, key);
  return (unsigned)lua_tointeger(L, -1);
}

/* core.generic(definition, options) */
static int define(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Generic g = {.indexed = read_flag(L, "indexed"),
                  .needs_shape = read_flag(L, "needs_shape"),
                  .has_copies = read_flag(L, "check"),
                  .traits = {.tid = read_axes(L, "thread_idx"),
                             .ctaid = read_axes(L, "block_idx"),
                             .ntid = read_axes(L, "block_dim"),
                             .shared = read_flag(L, "shared"),
                             .collective = read_flag(L, "collective"),
                             .atomics = read_flag(L, "atomics")}};
  lua_getfield(L, 1, "name");
  snprintf(g.name, sizeof g.name, "%s", lua_tostring(L, -1));
  cgl_read_triple(L, 2, "block", g.block);
  cg_Request trial = {.block = {g.block[0], g.block[1], g.block[2]}};
  cgl_try(L, S, cg_plan(&trial, &cg_any_kernel, &(cg_Plan){0}, &S->err));
  bool lasting = read_flag(L, "lasting");
  cg_Generic *kernel = cgl_new_kernel(L, S, CGL_GENERIC, sizeof g);
  *kernel = g;
  if (lasting) {
    lua_pushvalue(L, -1);
    luaL_ref(L, LUA_REGISTRYINDEX);
    kernel->lasting = true;
    kernel->next = S->lasting;
    S->lasting = kernel;
  }
  lua_getuservalue(L, -1);
  lua_pushvalue(L, 1);
  lua_setfield(L, -2, "definition");
  lua_pop(L, 1);
  return 1;
}

static int get_name(lua_State *L) {
  const cg_Generic *g = cgl_self(L, cgl_begin(L, 1), CGL_GENERIC);
  lua_pushstring(L, g->name);
  return 1;
}

static int call_definition(lua_State *L, const char *method) {
  cgl_self(L, cgl_begin(L, 1), CGL_GENERIC);
  cgl_push_definition(L, method);
  lua_call(L, 0, 1);
  return 1;
}

static int get_params(lua_State *L) {
  return call_definition(L, "params");
}

static int text(lua_State *L) {
  return call_definition(L, "text");
}

static void plan(lua_State *L, cgl_State *S, cgl_Launcher *l,
                 cg_Device *device) {
  l->fitted = NULL;
  cgl_try(L, S, cg_generic_plan(&l->launch, l->kernel, device, &S->err));
}

/* Such a launcher has a user value of its own, with the function to run. */
static int push_sliced(lua_State *L, cgl_State *S, const cg_Request *request) {
  cgl_new_launcher(L, S, CGL_GENERIC_LAUNCHER, request, plan)->sliced = true;
  lua_newtable(L);
  lua_pushvalue(L, 1);
  lua_setfield(L, -2, "kernel");
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "definition");
  lua_setfield(L, -3, "definition");
  lua_pop(L, 1);
  cgl_push_definition(L, "slicer");
  lua_pushvalue(L, 3);
  lua_call(L, 1, 1);
  lua_setfield(L, -2, "run");
  lua_setuservalue(L, -2);
  return 1;
}

static int over(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Request request = {0};
  bool has_options = lua_istable(L, 3);
  cgl_self(L, S, CGL_GENERIC);
  cgl_request_over(L, S, 2, "block axes slice_ms progress", &request);
  if (has_options && (cgl_option(L, 3, "slice_ms") ||
                      (cgl_option(L, 3, "progress") && lua_toboolean(L, -1))))
    return push_sliced(L, S, &request);
  return cgl_push_launcher(L, S, CGL_GENERIC_LAUNCHER, &request, plan);
}

static int with(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cgl_self(L, S, CGL_GENERIC);
  cgl_request_with(L, 2, "grid block", &request);
  return cgl_push_launcher(L, S, CGL_GENERIC_LAUNCHER, &request, plan);
}

static const cg_Variant *compile_ahead(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Generic *g = cgl_self(L, S, CGL_GENERIC);
  cgl_stream(L, S);
  cg_Variant *v = cgl_variant(L, S, g, NULL);
  cg_Device *device = S->session.current->device;
  cgl_try(L, S, cg_kernel_on(v->kernel, device, &S->err));
  if (v->kernel->module->messages_size)
    cgl_try(L, S, cg_failures(S->session.current, &S->err));
  return v;
}

static int prepare(lua_State *L) {
  compile_ahead(L);
  lua_settop(L, 1);
  return 1;
}

static int ptx(lua_State *L) {
  lua_pushstring(L, compile_ahead(L)->kernel->module->ptx->text);
  return 1;
}

static int collect(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Generic *g = cgl_self(L, S, CGL_GENERIC);
  if (!g->lasting) cg_generic_close(g, S->closed);
  return 0;
}

/* A negative count means all the blocks. */
static void launch_blocks(lua_State *L, cgl_State *S, cgl_Launcher *l,
                          int64_t first, int64_t count) {
  const cg_Variant *v = cgl_variant(L, S, l->kernel, &l->launch);
  cg_Stream *stream = S->session.current;
  if (l->launch.device != stream->device) plan(L, S, l, stream->device);
  if (l->fitted != v) {
    cgl_try(L, S, cg_launch_fit(&l->launch, v->kernel, v->shared, &S->err));
    l->fitted = v;
  }
  if (count < 0) count = cg_plan_blocks(&l->launch.plan);
  cgl_try(L, S, cg_launch_blocks(&l->launch, v, stream, first, count, &S->err));
  if (S->session.checking) cgl_check_launch(L, S, v->kernel);
}

static int launch(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cgl_Launcher *l = lua_touserdata(L, 1);
  if (((cg_Generic *)l->kernel)->has_copies) {
    cgl_push_definition(L, "check");
    lua_call(L, 0, 0);
  }
  if (!l->sliced) {
    launch_blocks(L, S, l, 0, -1);
    return 0;
  }
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "run");
  lua_insert(L, 1);
  lua_pop(L, 1);
  lua_call(L, lua_gettop(L) - 1, 0);
  return 0;
}

/* core.launch_blocks(first, count, launcher, ...) */
static int launch_slice(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  int64_t first = cgl_integer(L, 1, "first", 0, CG_MAX_SIZE);
  int64_t count = cgl_integer(L, 2, "count", 0, CG_MAX_SIZE);
  lua_remove(L, 1);
  lua_remove(L, 1);
  launch_blocks(L, S, cgl_self(L, S, CGL_GENERIC_LAUNCHER), first, count);
  return 0;
}

static int launcher_text(lua_State *L) {
  const cgl_Launcher *l = cgl_self(L, cgl_begin(L, 1), CGL_GENERIC_LAUNCHER);
  return cgl_launcher_text(L, l, ((cg_Generic *)l->kernel)->name);
}

void cgl_open_generic(lua_State *L) {
  static const luaL_Reg metamethods[] = {{"__call", cgl_refuse_call},
                                         {"__tostring", text},
                                         {"__gc", collect},
                                         {NULL, NULL}};
  static const luaL_Reg methods[] = {{"over", over},
                                     {"with", with},
                                     {"prepare", prepare},
                                     {"ptx", ptx},
                                     {NULL, NULL}};
  static const luaL_Reg fields[] = {
      {"name", get_name}, {"params", get_params}, {NULL, NULL}};
  static const luaL_Reg private[] = {
      {"generic", define}, {"launch_blocks", launch_slice}, {NULL, NULL}};
  cgl_define(L, CGL_GENERIC,
             &(cgl_Class){"lua_kernel", metamethods, methods, fields});
  cgl_define_launcher(L, CGL_GENERIC_LAUNCHER, "lua_launcher", launch,
                      launcher_text);
  cgl_export(L, CGL_PRIVATE, private);
}
