/* Kernels that are written in Lua, as Lua objects. A kernel's user value has
 * the definition that the Lua half made of it, at "definition". */
#include <stdio.h>

#include "bind/kernel/kernel.h"
#include "runtime/failure.h"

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
                  .tiles = read_flag(L, "tiles"),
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
  cgl_push_definition(L, 1, method);
  lua_call(L, 0, 1);
  return 1;
}

static int get_params(lua_State *L) {
  return call_definition(L, "params");
}

static int text(lua_State *L) {
  return call_definition(L, "text");
}

static const cg_Variant *compile_ahead(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cg_Generic *g = cgl_self(L, S, CGL_GENERIC);
  cgl_stream(L, S);
  const cg_Variant *v = cgl_variant(L, S, g, NULL);
  cg_Device *device = S->session.current->device;
  cgl_try(L, S, cg_kernel_on(v->kernel, device, &S->err));
  if (v->kernel->module->messages.size)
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

const luaL_Reg cgl_generic_exports[] = {{"lua_kernel:__call", cgl_refuse_call},
                                        {"lua_kernel:__tostring", text},
                                        {"lua_kernel:__gc", collect},
                                        {"lua_kernel:over", cgl_over},
                                        {"lua_kernel:with", cgl_with},
                                        {"lua_kernel:prepare", prepare},
                                        {"lua_kernel:ptx", ptx},
                                        {"lua_kernel.name", get_name},
                                        {"lua_kernel.params", get_params},
                                        {"core.generic", define},
                                        {NULL, NULL}};
