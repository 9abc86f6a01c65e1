/* Making userdata, and recognising values. */
#include "bind/base/state.h"

#include <string.h>

void *cgl_new(lua_State *L, cgl_State *S, cgl_Type type, size_t size) {
  void *object = memset(lua_newuserdata(L, size), 0, size);
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatable_ref[type]);
  lua_setmetatable(L, -2);
  return object;
}

/* Compares addresses, where luaL_testudata would look a name up each time. */
void *cgl_test(lua_State *L, cgl_State *S, int index, cgl_Type type) {
  void *object = lua_touserdata(L, index);
  if (!object || !lua_getmetatable(L, index)) return NULL;
  const void *metatable = lua_topointer(L, -1);
  bool same = metatable == S->metatable[type] ||
              (type == CGL_ARRAY && metatable == S->fusion.metatable);
  lua_pop(L, 1);
  return same ? object : NULL;
}

void cgl_push_private(lua_State *L, cgl_State *S, const char *key) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->private_ref);
  lua_getfield(L, -1, key);
  lua_remove(L, -2);
}

bool cgl_to_value(lua_State *L, int index, cg_Value *value) {
  if (lua_isinteger(L, index))
    *value = (cg_Value){CG_SIGNED, .i = lua_tointeger(L, index)};
  else if (lua_type(L, index) == LUA_TNUMBER)
    *value = (cg_Value){CG_FLOAT, .f = lua_tonumber(L, index)};
  else if (lua_isboolean(L, index))
    *value = (cg_Value){CG_LOGICAL, .i = lua_toboolean(L, index)};
  else
    return false;
  return true;
}

static bool read_part(lua_State *L, int table, const char *name, double *x) {
  lua_pushstring(L, name);
  lua_rawget(L, table);
  bool is_number = lua_type(L, -1) == LUA_TNUMBER;
  *x = lua_tonumber(L, -1);
  lua_pop(L, 1);
  return is_number;
}

bool cgl_to_complex(lua_State *L, int index, cg_Value *value) {
  int table = index < 0 ? lua_gettop(L) + 1 + index : index;
  if (!lua_istable(L, table) || !lua_getmetatable(L, table)) return false;
  bool is_complex = lua_topointer(L, -1) == cgl_state(L)->complex;
  lua_pop(L, 1);
  value->kind = CG_COMPLEX;
  return is_complex && read_part(L, table, "re", &value->f) &&
         read_part(L, table, "im", &value->im);
}
