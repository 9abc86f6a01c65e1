/* The few differences between Lua 5.1 to 5.5 and LuaJIT that matter here. */
#ifndef CG_COMPAT_H
#define CG_COMPAT_H

#include <lauxlib.h>
#include <lua.h>

#define CGL_HAS_INTEGERS (LUA_VERSION_NUM >= 503)

#if LUA_VERSION_NUM == 501
#define lua_rawlen lua_objlen
#define lua_getuservalue lua_getfenv
#define lua_setuservalue lua_setfenv
#endif

/* Lua 5.1 cannot say, and a collector that a host has stopped must stay so. */
#ifdef LUA_GCISRUNNING
#define cgl_collector_runs(L) (lua_gc(L, LUA_GCISRUNNING, 0) > 0)
#else
#define cgl_collector_runs(L) 0
#endif

#if !CGL_HAS_INTEGERS
#define lua_isinteger(L, index) 0
#endif

#endif
