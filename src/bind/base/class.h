/* Classes of userdata, and the functions that the binding gives to Lua. */
#ifndef CG_BIND_BASE_CLASS_H
#define CG_BIND_BASE_CLASS_H

#include "bind/base/error.h"

/* A field's function gets only the object, and gives the field's value. */
typedef struct {
  const char *name;
  const luaL_Reg *metamethods, *methods, *fields;
} cgl_Class;

/* Gives argument 1 of a method, or raises if that is not of the type. */
void *cgl_self(lua_State *L, cgl_State *S, cgl_Type type);

/* Looks argument 2 up among the methods and fields of argument 1. */
int cgl_index(lua_State *L);

/* The next three, and each file's cgl_open function, run while the library
 * opens. The stack then holds the state, cg and cudagrid.core. */
enum { CGL_STATE = 1, CGL_PUBLIC, CGL_PRIVATE };
void cgl_export(lua_State *L, int table, const luaL_Reg *functions);
void cgl_define(lua_State *L, cgl_Type type, const cgl_Class *class);

/* Adds methods to a class that is already defined. */
void cgl_extend(lua_State *L, const char *name, const luaL_Reg *methods);

#endif
