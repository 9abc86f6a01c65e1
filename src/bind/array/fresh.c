/* The results that a fused function has just noted, which are called fresh.
 *
 * A finalizer would cost as much as all the rest of noting an operation, and
 * most results are released before they have any memory. So a fresh array has a
 * metatable without one, and the state holds on to it instead. It is adopted,
 * and becomes an ordinary array, before the tape runs. */
#include "bind/array/array.h"

/* This waits for the first need, since the Lua half adds to the metatable. */
static void copy_metatable(lua_State *L, cgl_State *S) {
  lua_newtable(L);
  S->fusion.fresh_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  lua_newtable(L);
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatable_ref[CGL_ARRAY]);
  for (lua_pushnil(L); lua_next(L, -2); lua_rawset(L, -5)) {
    lua_pushvalue(L, -2);
    lua_insert(L, -2);
  }
  lua_pop(L, 1);
  lua_pushnil(L);
  lua_setfield(L, -2, "__gc");
  const void *metatable = lua_topointer(L, -1);
  S->fusion.metatable_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  S->fusion.metatable = metatable;
}

/* The list may go on holding an array that has let go of its storage, which
 * costs little. */
void cgl_adopt_fresh(lua_State *L, cgl_State *S) {
  if (S->fusion.nfresh == 0) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->fusion.fresh_ref);
  for (int i = S->fusion.nfresh; i > 0; i--) {
    cg_Array *a = S->fusion.fresh[i - 1];
    if (!a->storage) {
      *cgl_known(S, a) = NULL;
      continue;
    }
    lua_rawgeti(L, -1, i);
    lua_rawgeti(L, LUA_REGISTRYINDEX, S->metatable_ref[CGL_ARRAY]);
    lua_setmetatable(L, -2);
    lua_pushboolean(L, false);
    lua_rawseti(L, -3, i);
    lua_pop(L, 1);
  }
  S->fusion.nfresh = 0;
  lua_pop(L, 1);
}

cg_Array *cgl_push_promise(lua_State *L, cgl_State *S, cg_Device *device,
                           const cg_Shape *shape, cg_Dtype dtype) {
  cgl_Fusion *f = &S->fusion;
  if (!f->metatable) copy_metatable(L, S);
  cg_Array *a = lua_newuserdata(L, sizeof *a);
  cg_zero(a, sizeof *a);
  a->dtype = dtype;
  a->dense = a->owner = true;
  for (int i = 0; i < shape->rank; i++)
    a->layout.shape.extent[i] = shape->extent[i];
  a->layout.shape.rank = shape->rank;
  cg_make_dense(&a->layout);
  lua_rawgeti(L, LUA_REGISTRYINDEX, f->metatable_ref);
  lua_setmetatable(L, -2);
  if (f->nfresh == CGL_MAX_FRESH) cgl_adopt_fresh(L, S);
  lua_rawgeti(L, LUA_REGISTRYINDEX, f->fresh_ref);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, f->nfresh + 1);
  lua_pop(L, 1);
  *cgl_known(S, a) = f->fresh[f->nfresh++] = a;
  a->storage = cg_storage_new(device, CG_POOLED, cg_array_bytes(a), &S->err);
  cgl_try(L, S, a->storage);
  a->storage->promised = true;
  a->storage->noted.handle = a;
  return a;
}

cg_Array *cgl_push_result(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype) {
  return (cgl_is_noting(L, S) ? cgl_push_promise
                              : cgl_push_output)(L, S, device, shape, dtype);
}
