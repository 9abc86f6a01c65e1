/* The arithmetic of base/shape.h, lent to the recipe writers. */
#include "bind/ops/ops.h"

/* These lists are our own, and cgl_integers's checks would slow every new
 * shape. */
static int read_list(lua_State *L, int index, int64_t out[CG_MAX_RANK]) {
  int count = (int)lua_rawlen(L, index);
  if (count > CG_MAX_RANK) cgl_raise(L, "a view has too many axes");
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, index, i + 1);
    out[i] = (int64_t)lua_tonumber(L, -1);
  }
  return count;
}

cg_Layout cgl_read_layout(lua_State *L, int shape, int strides) {
  cg_Layout l = {0};
  l.shape.rank = read_list(L, shape, l.shape.extent);
  if (strides) read_list(L, strides, l.stride);
  return l;
}

/* Takes a shape, its strides and a new shape. Gives the new strides, or nil. */
static int change(lua_State *L, bool (*how)(cg_Layout *, const cg_Shape *)) {
  cg_Layout l = cgl_read_layout(L, 1, 2), to = cgl_read_layout(L, 3, 0);
  if (!how(&l, &to.shape)) return 0;
  cgl_push_list(L, l.stride, l.shape.rank);
  return 1;
}

static int dense_strides(lua_State *L) {
  cg_Layout given = cgl_read_layout(L, 1, 0), l = cg_dense(&given.shape);
  cgl_push_list(L, l.stride, l.shape.rank);
  return 1;
}

static int broadcast(lua_State *L) {
  return change(L, cg_broadcast);
}

static int reshape(lua_State *L) {
  return change(L, cg_reshape);
}

static int unravel(lua_State *L) {
  cg_Shape shape = cgl_shape(L, 2);
  int64_t index[CG_MAX_RANK];
  cg_unravel(&shape, cgl_integer(L, 1, "a position", 1, CG_MAX_SIZE) - 1,
             index);
  for (int i = 0; i < shape.rank; i++) cgl_push_integer(L, index[i] + 1);
  return shape.rank;
}

const luaL_Reg cgl_layout_exports[] = {{"core.broadcast", broadcast},
                                       {"core.reshape", reshape},
                                       {"core.dense_strides", dense_strides},
                                       {"core.unravel", unravel},
                                       {NULL, NULL}};
