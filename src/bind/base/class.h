/* Classes of userdata, and the functions that the binding gives to Lua. */
#ifndef CG_BIND_BASE_CLASS_H
#define CG_BIND_BASE_CLASS_H

#include "bind/base/error.h"

/* Gives argument 1 of a method, or raises if that is not of the type. */
void *cgl_self(lua_State *L, cgl_State *S, cgl_Type type);

/* Looks argument 2 up among the methods and fields of argument 1. */
int cgl_index(lua_State *L);

/* The rest runs while the library opens. The stack then holds the state, cg and
 * cudagrid.core. */
enum { CGL_STATE = 1, CGL_PUBLIC, CGL_PRIVATE };

/* Makes each type's metatable. The Lua half finds it as core[name], with the
 * methods in its 'members'. */
void cgl_define_classes(lua_State *L);

/* Adds a file's functions under the names that Lua uses: "cg.zeros",
 * "core.raise", the methods "array:fill" and "array:__gc", or the field
 * "array.shape", whose function gets the object and gives the value. */
void cgl_export(lua_State *L, const luaL_Reg *exports);

#endif
