/* Making metatables, and looking up the members of objects. */
#include "bind/base/class.h"

#include <string.h>

void *cgl_self(lua_State *L, cgl_State *S, cgl_Type type) {
  void *object = cgl_test(L, S, 1, type);
  if (object) return object;
  cg_Text given = cgl_describe(L, 1);
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatable_ref[type]);
  lua_getfield(L, -1, "__name");
  cgl_raise(
      L, "a method of %s was called on %s; write ':' before it, not '.'%s",
      lua_tostring(L, -1), given.text,
      type == CGL_ARRAY && lua_istable(L, 1) ? ", or upload it with cg.array"
                                             : "");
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

static void push_closure(lua_State *L, lua_CFunction f, int members) {
  lua_pushvalue(L, CGL_STATE);
  if (members) lua_pushvalue(L, members);
  lua_pushcclosure(L, f, members ? 2 : 1);
}

void cgl_define_classes(lua_State *L) {
  static const char *const names[CGL_NTYPES] = {
      "array",  "device",     "stream",   "event",    "graph",   "module",
      "kernel", "lua_kernel", "launcher", "argument", "scratch", "world"};
  cgl_State *S = lua_touserdata(L, CGL_STATE);
  int metatable = lua_gettop(L) + 1, members = metatable + 1;
  for (int type = 0; type < CGL_NTYPES; type++) {
    lua_newtable(L);
    lua_pushfstring(L, "cudagrid.%s", names[type]);
    lua_pushvalue(L, -1);
    lua_setfield(L, metatable, "__name");
    lua_setfield(L, metatable, "__metatable");
    lua_newtable(L);
    push_closure(L, cgl_index, members);
    lua_setfield(L, metatable, "__index");
    push_closure(L, refuse_assignment, 0);
    lua_setfield(L, metatable, "__newindex");
    lua_setfield(L, metatable, "members");
    lua_pushvalue(L, metatable);
    lua_setfield(L, CGL_PRIVATE, names[type]);
    S->metatable[type] = lua_topointer(L, metatable);
    S->metatable_ref[type] = luaL_ref(L, LUA_REGISTRYINDEX);
  }
}

static void add_member(lua_State *L, const luaL_Reg *f, const char *key) {
  int metatable = lua_gettop(L) + 1, members = metatable + 1;
  bool is_metamethod = key[0] == '_';
  lua_pushlstring(L, f->name, (size_t)(key - 1 - f->name));
  lua_rawget(L, CGL_PRIVATE);
  lua_getfield(L, metatable, "members");
  if (key[-1] == '.')
    lua_pushlightuserdata(L, (void *)f);
  else
    push_closure(L, f->func, is_metamethod ? members : 0);
  lua_setfield(L, is_metamethod ? metatable : members, key);
  lua_pop(L, 2);
}

void cgl_export(lua_State *L, const luaL_Reg *f) {
  for (; f->name; f++) {
    const char *key = strpbrk(f->name, ".:") + 1;
    bool is_public = strncmp(f->name, "cg.", 3) == 0;
    if (is_public || strncmp(f->name, "core.", 5) == 0) {
      push_closure(L, f->func, 0);
      lua_setfield(L, is_public ? CGL_PUBLIC : CGL_PRIVATE, key);
    } else {
      add_member(L, f, key);
    }
  }
}
