/* Opening and closing the library in one Lua state. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>
#include <time.h>

#include "bind/bind.h"
#include "bind/sources.h"
#include "core/generic.h"
#include "cudagrid.h"

#define REGISTRY_KEY "cudagrid"

/* The registry holds the state, so only lua_close gets here. */
static int close_state(lua_State *L) {
  cgl_State *S = lua_touserdata(L, 1);
  if (!S->closed && !cg_session_close(&S->session, &S->err))
    fprintf(stderr, "cudagrid: %s\n", S->err.text);
  for (; S->lasting; S->lasting = S->lasting->next)
    cg_generic_close(S->lasting, true);
  S->closed = true;
  return 0;
}

static void push_state(lua_State *L) {
  const char *check = getenv("CUDAGRID_CHECK");
  cgl_State *S = memset(lua_newuserdata(L, sizeof *S), 0, sizeof *S);
  S->session.checking = check && *check && strcmp(check, "0") != 0;
  lua_newtable(L);
  lua_pushcfunction(L, close_state);
  lua_setfield(L, -2, "__gc");
  lua_setmetatable(L, -2);
}

static const cgl_Source *find_source(const char *name) {
  const cgl_Source *s = cgl_sources;
  while (s->name && strcmp(s->name, name) != 0) s++;
  return s->name ? s : NULL;
}

static int embedded(lua_State *L) {
  const cgl_Source *s = find_source(luaL_checkstring(L, 1));
  if (s) lua_pushlstring(L, (const char *)s->text, s->size);
  return s != NULL;
}

/* A finalizer may use the library, and LuaJIT 2.1 can spin for ever in a trace
 * that one enters. The chunk is on top of the stack. */
static void keep_from_jit(lua_State *L) {
  int chunk = lua_gettop(L);
  lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
  if (lua_istable(L, -1) && cgl_option(L, -1, "jit") && lua_istable(L, -1) &&
      cgl_option(L, -1, "off")) {
    lua_pushvalue(L, chunk);
    lua_pushboolean(L, true);
    lua_call(L, 2, 0);
  }
  lua_settop(L, chunk);
}

/* (name, the table of loaded modules) */
static int load_module(lua_State *L) {
  const cgl_Source *s = find_source(lua_tostring(L, 1));
  if (!s) cgl_raise(L, "there is no module '%s'", lua_tostring(L, 1));
  if (luaL_loadbuffer(L, (const char *)s->text, s->size,
                      lua_pushfstring(L, "=%s", s->name)))
    return lua_error(L);
  keep_from_jit(L);
  lua_getfield(L, 2, "require");
  lua_call(L, 1, 1);
  if (cgl_option(L, 2, s->name)) return 1; /* a finalizer came first */
  lua_pushvalue(L, -1);
  lua_setfield(L, 2, s->name);
  return 1;
}

/* The Lua half's own 'require', which keeps its modules out of package.loaded.
 * Upvalue 2 holds those that are loaded, and 3 is load_module. The collector
 * rests meanwhile if it can, or a finalizer could ask for a module that is half
 * made. */
static int import(lua_State *L) {
  lua_getfield(L, lua_upvalueindex(2), luaL_checkstring(L, 1));
  if (!lua_isnil(L, -1)) return 1;
  bool running = cgl_collector_runs(L);
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_pushvalue(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  if (running) lua_gc(L, LUA_GCSTOP, 0);
  int failed = lua_pcall(L, 2, 1, 0);
  if (running) lua_gc(L, LUA_GCRESTART, 0);
  return failed ? lua_error(L) : 1;
}

static void run_lua_half(lua_State *L) {
  lua_newtable(L);
  lua_pushvalue(L, CGL_PRIVATE);
  lua_setfield(L, -2, "cudagrid.core");
  lua_pushvalue(L, CGL_STATE);
  lua_pushvalue(L, -2);
  lua_pushcfunction(L, load_module);
  lua_pushcclosure(L, import, 3);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "require");
  lua_pushstring(L, "cudagrid.init");
  lua_call(L, 1, 0);
}

/* The binding's checks and errors, lent to the Lua half. */

static int raise_error(lua_State *L) {
  cgl_raise(L, "%s", luaL_checkstring(L, 1));
}

static int describe(lua_State *L) {
  lua_pushstring(L, cgl_describe(L, 1).text);
  return 1;
}

static int options(lua_State *L) {
  cgl_options(L, 1, luaL_checkstring(L, 2));
  return 0;
}

static int integer(lua_State *L) {
  cgl_push_integer(L, cgl_integer(L, 1, luaL_checkstring(L, 2),
                                  (int64_t)luaL_checknumber(L, 3),
                                  (int64_t)luaL_checknumber(L, 4)));
  return 1;
}

static int dtype(lua_State *L) {
  cg_Dtype named = cgl_dtype(L, 1, CG_UNTYPED);
  if (named != CG_UNTYPED) lua_pushstring(L, cg_dtypes[named].name);
  return named != CG_UNTYPED;
}

static int shape(lua_State *L) {
  cg_Shape checked = cgl_shape(L, 1);
  cgl_push_shape(L, cgl_state(L), &checked);
  return 1;
}

/* A seed of 48 bits that differs between states and runs. */
static int entropy(lua_State *L) {
  uint64_t bits = (uint64_t)time(NULL) ^ (uintptr_t)L;
  if (getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0)
    bits += (uint64_t)clock();
  cgl_push_integer(L, (int64_t)(bits & 0xFFFFFFFFFFFF));
  return 1;
}

static int nothing_more(lua_State *L) {
  cgl_begin(L, 0);
  return 0;
}

__attribute__((visibility("default"))) int luaopen_cudagrid(lua_State *L) {
  static const luaL_Reg helpers[] = {
      {"raise", raise_error}, {"describe", describe},
      {"options", options},   {"nothing_more", nothing_more},
      {"integer", integer},   {"dtype", dtype},
      {"to_shape", shape},    {"entropy", entropy},
      {"embedded", embedded}, {NULL, NULL}};
  lua_getfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
  if (lua_istable(L, -1)) return 1;
  lua_settop(L, 0);
  push_state(L);
  lua_newtable(L);
  lua_newtable(L);
  cgl_State *S = lua_touserdata(L, CGL_STATE);
  lua_pushvalue(L, CGL_PRIVATE);
  S->private_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_pushvalue(L, CGL_PUBLIC);
  lua_setfield(L, CGL_PRIVATE, "public");
  lua_pushstring(L, CUDAGRID_VERSION);
  lua_setfield(L, CGL_PRIVATE, "version");
  cgl_export(L, CGL_PRIVATE, helpers);
  cgl_open_device(L);
  cgl_open_event(L);
  cgl_open_data(L);
  cgl_open_array(L);
  cgl_open_view(L);
  cgl_open_copy(L);
  cgl_open_construct(L);
  cgl_open_sequence(L);
  cgl_open_module(L);
  cgl_open_kernel(L);
  cgl_open_generic(L);
  cgl_open_argument(L);
  cgl_open_compare(L);
  cgl_open_operation(L);
  cgl_open_step(L);
  run_lua_half(L);
  lua_settop(L, CGL_PUBLIC);
  lua_pushvalue(L, CGL_PUBLIC);
  lua_setfield(L, LUA_REGISTRYINDEX, REGISTRY_KEY);
  return 1;
}
