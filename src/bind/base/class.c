/* Making metatables, and looking up the members of objects. */
#include "bind/base/class.h"

void *cgl_self(lua_State *L, cgl_State *S, cgl_Type type) {
  void *object = cgl_test(L, S, 1, type);
  if (object) return object;
  cg_Text given = cgl_describe(L, 1);
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatable_ref[type]);
  lua_getfield(L, -1, "__name");
  cgl_raise(L, "a method of %s was called on %s; write ':' before it, not '.'",
            lua_tostring(L, -1), given.text);
}

static const char *class_name(lua_State *L) {
  return luaL_getmetafield(L, 1, "__name") ? lua_tostring(L, -1) : "object";
}

static _Noreturn void refuse_member(lua_State *L) {
  const char *class = class_name(L);
  lua_pushvalue(L, lua_upvalueindex(2));
  lua_pushfstring(L, "%s has no field or method %s", class,
                  cgl_describe(L, 2).text);
  cgl_misnamed(L, 2);
}

/* Upvalue 2 maps a name to a method, or to the luaL_Reg of a field's getter. */
int cgl_index(lua_State *L) {
  lua_pushvalue(L, 2);
  lua_rawget(L, lua_upvalueindex(2));
  int type = lua_type(L, -1);
  if (type == LUA_TFUNCTION) return 1;
  if (type == LUA_TNIL) refuse_member(L);
  const luaL_Reg *field = lua_touserdata(L, -1);
  lua_settop(L, 1);
  return field->func(L);
}

static int refuse_assignment(lua_State *L) {
  cgl_raise(L, "cannot assign to a field of %s", class_name(L));
}

void cgl_export(lua_State *L, int table, const luaL_Reg *functions) {
  for (; functions && functions->name; functions++) {
    lua_pushvalue(L, CGL_STATE);
    lua_pushcclosure(L, functions->func, 1);
    lua_setfield(L, table, functions->name);
  }
}

void cgl_extend(lua_State *L, const char *name, const luaL_Reg *methods) {
  lua_getfield(L, CGL_PRIVATE, name);
  lua_getfield(L, -1, "members");
  cgl_export(L, lua_gettop(L), methods);
  lua_pop(L, 2);
}

/* The Lua half finds the metatable as core[name], and its methods in there. */
void cgl_define(lua_State *L, cgl_Type type, const cgl_Class *class) {
  cgl_State *S = lua_touserdata(L, CGL_STATE);
  lua_newtable(L);
  int metatable = lua_gettop(L), members = metatable + 1;
  lua_pushfstring(L, "cudagrid.%s", class->name);
  lua_pushvalue(L, -1);
  lua_setfield(L, metatable, "__name");
  lua_setfield(L, metatable, "__metatable");
  lua_newtable(L);
  cgl_export(L, members, class->methods);
  for (const luaL_Reg *f = class->fields; f && f->name; f++) {
    lua_pushlightuserdata(L, (void *)f);
    lua_setfield(L, members, f->name);
  }
  const luaL_Reg defaults[] = {
      {"__index", cgl_index}, {"__newindex", refuse_assignment}, {NULL, NULL}};
  const luaL_Reg *lists[] = {defaults, class->metamethods};
  for (int i = 0; i < 2; i++)
    for (const luaL_Reg *m = lists[i]; m->name; m++) {
      lua_pushvalue(L, CGL_STATE);
      lua_pushvalue(L, members);
      lua_pushcclosure(L, m->func, 2);
      lua_setfield(L, metatable, m->name);
    }
  lua_setfield(L, metatable, "members");
  lua_pushvalue(L, metatable);
  lua_setfield(L, CGL_PRIVATE, class->name);
  S->metatable[type] = lua_topointer(L, metatable);
  S->metatable_ref[type] = luaL_ref(L, LUA_REGISTRYINDEX);
}
