/* Loading the modules of the Lua half, which are built in. */
#include "bind/base/import.h"

#include <string.h>

#include "bind/base/class.h"
#include "bind/base/collector.h"
#include "bind/base/convert.h"

const cgl_Source *cgl_find_source(const char *name) {
  const cgl_Source *s = cgl_sources;
  while (s->name && strcmp(s->name, name) != 0) s++;
  return s->name ? s : NULL;
}

/* A finalizer may use the library, and LuaJIT 2.1 can spin for ever in a trace
 * that one enters. So each chunk that is listed in the table of loaded modules
 * is kept from the JIT. A finalizer may not ask for that, and the chunks that
 * it loads stay in the list until a later import. */
static void keep_from_jit(lua_State *L, int loaded) {
  int top = lua_gettop(L);
  for (int last; (last = (int)lua_rawlen(L, loaded)) > 0; lua_settop(L, top)) {
    lua_getfield(L, LUA_REGISTRYINDEX, "_LOADED");
    if (lua_istable(L, -1) && cgl_option(L, -1, "jit") && lua_istable(L, -1) &&
        cgl_option(L, -1, "off")) {
      lua_rawgeti(L, loaded, last);
      lua_pushboolean(L, true);
      if (lua_pcall(L, 2, 0, 0)) break;
    }
    lua_pushnil(L);
    lua_rawseti(L, loaded, last);
  }
  lua_settop(L, top);
}

/* Takes a module's name, and the table of loaded modules. */
static int load_module(lua_State *L) {
  const cgl_Source *s = cgl_find_source(lua_tostring(L, 1));
  if (!s) cgl_raise(L, "there is no module '%s'", lua_tostring(L, 1));
  if (luaL_loadbuffer(L, (const char *)s->text, s->size,
                      lua_pushfstring(L, "=%s", s->name)))
    return lua_error(L);
  lua_pushvalue(L, -1);
  lua_rawseti(L, 2, (int)lua_rawlen(L, 2) + 1);
  keep_from_jit(L, 2);
  lua_getfield(L, 2, "require");
  lua_call(L, 1, 1);
  if (cgl_option(L, 2, s->name)) return 1; /* A finalizer has loaded it. */
  lua_pushvalue(L, -1);
  lua_setfield(L, 2, s->name);
  return 1;
}

/* The Lua half's own 'require', which keeps its modules out of package.loaded.
 * Upvalue 2 holds those that are loaded, and 3 is load_module. Garbage
 * collection is paused meanwhile, except on Lua 5.1, or a finalizer could ask
 * for a module that is half made. */
static int import(lua_State *L) {
  keep_from_jit(L, lua_upvalueindex(2));
  lua_getfield(L, lua_upvalueindex(2), luaL_checkstring(L, 1));
  if (!lua_isnil(L, -1)) return 1;
  lua_pushvalue(L, lua_upvalueindex(3));
  lua_pushvalue(L, 1);
  lua_pushvalue(L, lua_upvalueindex(2));
  bool paused = cgl_pause_collector(L);
  int failed = lua_pcall(L, 2, 1, 0);
  cgl_resume_collector(L, paused);
  return failed ? lua_error(L) : 1;
}

/* Replaces a table of loaded modules by a 'require' that adds to it. */
static void make_importer(lua_State *L, int state) {
  lua_pushvalue(L, state);
  lua_pushvalue(L, -2);
  lua_pushcfunction(L, load_module);
  lua_pushcclosure(L, import, 3);
  lua_pushvalue(L, -1);
  lua_setfield(L, -3, "require");
  lua_remove(L, -2);
}

/* core.importer() gives a 'require' that loads its own copy of each module. */
static int importer(lua_State *L) {
  lua_newtable(L);
  make_importer(L, lua_upvalueindex(1));
  return 1;
}

const luaL_Reg cgl_import_exports[] = {{"core.importer", importer},
                                       {NULL, NULL}};

void cgl_run_lua_half(lua_State *L) {
  lua_newtable(L);
  lua_pushvalue(L, CGL_PRIVATE);
  lua_setfield(L, -2, "cudagrid.core");
  make_importer(L, CGL_STATE);
  lua_pushstring(L, "cudagrid.init");
  lua_call(L, 1, 0);
}
