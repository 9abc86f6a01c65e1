/* The views that have all of an array's elements, under other axes. */
#include "bind/array/view.h"

static int push_permuted(lua_State *L, cgl_State *S, const cg_Array *a,
                         const int *order) {
  cg_Layout layout = a->layout;
  cg_permute(&layout, order);
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int swap_axes(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  const cg_Array *a = cgl_array(L, S);
  int order[CG_MAX_RANK] = {0, 1, 2, 3, 4, 5, 6, 7};
  int i = cgl_axis(L, 2, a->layout.shape.rank);
  int j = cgl_axis(L, 3, a->layout.shape.rank);
  order[i] = j;
  order[j] = i;
  return push_permuted(L, S, a, order);
}

static int transpose(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  while (lua_isnil(L, -1)) lua_pop(L, 1);
  if (lua_gettop(L) == 3) return swap_axes(L);
  if (lua_gettop(L) > 1)
    cgl_raise(L, "transpose takes no axes, or the two to swap; to put all the "
                 "axes in a new order, use permute");
  cg_Layout layout = a->layout;
  cg_transpose(&layout);
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int permute(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  int order[CG_MAX_RANK] = {0}, rank = a->layout.shape.rank;
  bool is_list = lua_gettop(L) == 2 && lua_istable(L, 2);
  int count = is_list ? cgl_axes(L, 2, rank, order) : lua_gettop(L) - 1;
  if (count != rank)
    cgl_raise(L, "permute takes each of the %d axes as an argument, got %d",
              rank, count);
  if (!is_list) {
    cgl_pack_list(L, lua_gettop(L));
    cgl_axes(L, 2, rank, order);
  }
  return push_permuted(L, S, a, order);
}

static int moveaxis(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  const cg_Array *a = cgl_array(L, S);
  int from[CG_MAX_RANK], to[CG_MAX_RANK], order[CG_MAX_RANK] = {0};
  int rank = a->layout.shape.rank, count = cgl_axes(L, 2, rank, from);
  unsigned moved = 0, taken = 0;
  if (cgl_axes(L, 3, rank, to) != count)
    cgl_raise(L, "moveaxis takes as many new places as axes to move");
  for (int i = 0; i < count; i++) {
    order[to[i]] = from[i];
    moved |= 1U << from[i];
    taken |= 1U << to[i];
  }
  for (int place = 0, axis = 0; place < rank; place++) {
    if (taken >> place & 1) continue;
    while (moved >> axis & 1) axis++;
    order[place] = axis++;
  }
  return push_permuted(L, S, a, order);
}

static int squeeze(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  cgl_unwrap_option(L, 2, "axis");
  unsigned set = cgl_axis_set(L, 2, layout.shape.rank);
  for (int axis = layout.shape.rank; axis-- > 0;) {
    if (!(set >> axis & 1)) continue;
    if (layout.shape.extent[axis] == 1)
      cg_select(&layout, axis, 0);
    else if (!lua_isnil(L, 2))
      cgl_raise(L, "cannot squeeze axis %d of shape %s, as its extent is not 1",
                axis + 1, cg_shape_text(&a->layout.shape).text);
  }
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int unsqueeze(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout l = a->layout;
  cgl_unwrap_option(L, 2, "axis");
  int axis = cgl_axis(L, 2, l.shape.rank + 1);
  int64_t outer =
      axis < l.shape.rank ? l.shape.extent[axis] * l.stride[axis] : 1;
  cgl_add_axis(L, &l, axis, 1, outer);
  cgl_push_view(L, S, a, &l);
  return 1;
}

/* One extent of -1 stands for whatever is left over. */
static cg_Shape infer(lua_State *L, const cg_Shape *given, int64_t size) {
  cgl_State *S = cgl_state(L);
  cg_Shape shape = *given;
  int open = -1;
  for (int i = 0; i < shape.rank; i++) {
    if (shape.extent[i] >= 0) continue;
    if (open >= 0) cgl_raise(L, "only one extent may be -1");
    shape.extent[open = i] = 1;
  }
  cgl_try(L, S, cg_shape_check(&shape, &S->err));
  int64_t known = cg_shape_size(&shape);
  if (open >= 0 && known > 0) shape.extent[open] = size / known;
  return shape;
}

static int reshape(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  while (lua_isnil(L, -1)) lua_pop(L, 1);
  int top = lua_gettop(L);
  bool has_options = top > 2 && (lua_istable(L, top) || lua_istable(L, 2));
  if (top > 2) cgl_pack_list(L, top - has_options);
  bool may_copy =
      has_options && cgl_options(L, 3, "copy") && cgl_flag(L, 3, "copy", false);
  cg_Layout layout = a->layout;
  cg_Shape given = {0};
  int64_t size = cg_shape_size(&layout.shape);
  given.rank = cgl_integers(L, 2, "the shape", -1, given.extent, CG_MAX_RANK);
  cg_Shape shape = infer(L, &given, size);
  bool fits = cg_shape_size(&shape) == size;
  if (fits && cg_reshape(&layout, &shape)) {
    cgl_push_view(L, S, a, &layout);
    return 1;
  }
  if (!fits || !may_copy)
    cgl_raise(L, "cannot reshape %s to %s: %s",
              cg_shape_text(&layout.shape).text, cg_shape_text(&given).text,
              fits ? "this view would have to be copied; reshape its copy(), "
                     "or pass {copy = true}"
                   : "the counts of elements differ");
  lua_getfield(L, 1, "copy");
  lua_pushvalue(L, 1);
  lua_call(L, 1, 1);
  layout = cg_dense(&shape);
  cgl_push_view(L, S, lua_touserdata(L, -1), &layout)->is_result = true;
  return 1;
}

static int broadcast_to(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  if (lua_gettop(L) > 2) cgl_pack_list(L, lua_gettop(L));
  cg_Shape shape = cgl_shape(L, 2);
  cg_Layout layout = a->layout;
  if (shape.rank < layout.shape.rank || !cg_broadcast(&layout, &shape))
    cgl_raise(L, "cannot broadcast shape %s to %s",
              cg_shape_text(&a->layout.shape).text, cg_shape_text(&shape).text);
  cgl_push_view(L, S, a, &layout)->repeats = true;
  return 1;
}

/* Counts a layout in elements of 'to' bytes, in place of those of 'from'. Gives
 * why that cannot be done, or NULL. */
static const char *recount(cg_Layout *l, int64_t from, int64_t to) {
  int last = l->shape.rank - 1;
  if (from == to) return NULL;
  if (last < 0) return "it has no axis";
  if (l->shape.extent[last] * from % to)
    return "the bytes of a row are no whole count of the new elements";
  l->shape.extent[last] = l->shape.extent[last] * from / to;
  if (cg_shape_size(&l->shape) == 0) {
    cg_make_dense(l);
    return NULL;
  }
  if (l->stride[last] != 1 && l->shape.extent[last] * to != from)
    return "the elements of its rows are not neighbours; reinterpret its "
           "copy()";
  l->stride[last] = 1;
  bool is_aligned = l->offset * from % to == 0;
  l->offset = l->offset * from / to;
  for (int i = 0; i < last; i++) {
    is_aligned &= l->shape.extent[i] == 1 || l->stride[i] * from % to == 0;
    l->stride[i] = l->stride[i] * from / to;
  }
  return is_aligned ? NULL : "its rows are not aligned; reinterpret its copy()";
}

/* core.part(a, is_imaginary) gives a view of one part of a complex array. */
static int part(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  for (int i = 0; i < layout.shape.rank; i++) layout.stride[i] *= 2;
  layout.offset = 2 * layout.offset + lua_toboolean(L, 2);
  cgl_push_view(L, S, a, &layout)->dtype = cg_part_of(a->dtype);
  return 1;
}

/* Fusion passes on values and not bytes, so a noted result is stored first. */
static int reinterpret(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_UNTYPED);
  if (dtype == CG_UNTYPED) cgl_raise(L, "reinterpret takes a dtype");
  if (cg_pending(a->storage)) cgl_catch_up(L, S, a, false);
  cg_Layout layout = a->layout;
  int64_t size = cg_dtypes[dtype].size;
  const char *problem = recount(&layout, cg_dtypes[a->dtype].size, size);
  if (!problem && a->storage->address % (CUdeviceptr)size)
    problem = "its memory is not aligned; reinterpret its copy()";
  if (problem)
    cgl_raise(L, "cannot reinterpret %s %s as %s: %s", cg_dtypes[a->dtype].name,
              cg_shape_text(&a->layout.shape).text, cg_dtypes[dtype].name,
              problem);
  cgl_try(L, S, cg_shape_check(&layout.shape, &S->err));
  cgl_push_view(L, S, a, &layout)->dtype = dtype;
  return 1;
}

const luaL_Reg cgl_axes_exports[] = {{"array:transpose", transpose},
                                     {"array:swap_axes", swap_axes},
                                     {"array:permute", permute},
                                     {"array:moveaxis", moveaxis},
                                     {"array:squeeze", squeeze},
                                     {"array:unsqueeze", unsqueeze},
                                     {"array:reshape", reshape},
                                     {"array:broadcast_to", broadcast_to},
                                     {"array:reinterpret", reinterpret},
                                     {"core.part", part},
                                     {NULL, NULL}};
