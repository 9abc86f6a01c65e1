/* The few differences between Lua 5.1 to 5.5 and LuaJIT that matter here. */
#ifndef CG_COMPAT_H
#define CG_COMPAT_H

#include <lauxlib.h>
#include <lua.h>

#define CGL_HAS_INTEGERS (LUA_VERSION_NUM >= 503)

/* A module for Lua 5.1 may be loaded by LuaJIT, which knows this request. Lua
 * 5.1 itself answers -1, as does Lua 5.4 inside a finalizer. */
#ifndef LUA_GCISRUNNING
#define LUA_GCISRUNNING 9
#endif

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#endif

#if CGL_HAS_INTEGERS
#define cgl_dump(L, writer, data) lua_dump(L, writer, data, 0)
#define cgl_may_yield lua_isyieldable
#else
#define lua_isinteger(L, index) 0
#define cgl_dump lua_dump
#define cgl_may_yield(L) (!lua_pushthread(L) && (lua_pop(L, 1), 1))
#endif

/* In Lua 5.1, just to push a C function may raise. */
#if LUA_VERSION_NUM == 501
#define cgl_cpcall lua_cpcall
#else
#define cgl_cpcall(L, f, data)                                                 \
  (lua_pushcfunction(L, f), lua_pushlightuserdata(L, data),                    \
   lua_pcall(L, 1, 0, 0))
#endif

/* Later versions have a function's globals among its upvalues. */
#if LUA_VERSION_NUM == 501
#define cgl_push_environment lua_getfenv
#define cgl_set_environment lua_setfenv
#else
#define cgl_push_environment(L, index) lua_pushnil(L)
#define cgl_set_environment(L, chunk) lua_setupvalue(L, chunk, 1)
#endif

#endif
