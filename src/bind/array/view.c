/* The views that pick some of an array's elements, and the readers of axes that
 * all views share. */
#include "bind/array/view.h"

#include <inttypes.h>

int cgl_axis(lua_State *L, int index, int rank) {
  if (rank == 0)
    cgl_raise(L, "the axis is %s, but an array of rank 0 has none",
              cgl_describe(L, index).text);
  int axis = (int)cgl_integer(L, index, "an axis", -rank, rank);
  if (axis == 0) cgl_raise(L, "the axis is 0, but axes count from 1");
  return axis < 0 ? rank + axis : axis - 1;
}

int cgl_axes(lua_State *L, int index, int rank, int *axes) {
  int64_t given[CG_MAX_RANK];
  unsigned seen = 0;
  int count =
      cgl_integers(L, index, "the axes", -CG_MAX_SIZE, given, CG_MAX_RANK);
  for (int i = 0; i < count; i++, lua_pop(L, 1)) {
    cgl_push_integer(L, given[i]);
    axes[i] = cgl_axis(L, lua_gettop(L), rank);
    if (seen >> axes[i] & 1)
      cgl_raise(L, "axis %d is given twice", axes[i] + 1);
    seen |= 1U << axes[i];
  }
  return count;
}

void cgl_add_axis(lua_State *L, cg_Layout *l, int axis, int64_t extent,
                  int64_t stride) {
  if (l->shape.rank == CG_MAX_RANK)
    cgl_raise(L, "an array has at most %d axes, and shape %s has them already",
              CG_MAX_RANK, cg_shape_text(&l->shape).text);
  for (int i = l->shape.rank++; i > axis; i--) {
    l->shape.extent[i] = l->shape.extent[i - 1];
    l->stride[i] = l->stride[i - 1];
  }
  l->shape.extent[axis] = extent;
  l->stride[axis] = stride;
}

unsigned cgl_axis_set(lua_State *L, int index, int rank) {
  int axes[CG_MAX_RANK];
  unsigned set = 0;
  if (lua_isnoneornil(L, index)) return (1U << rank) - 1;
  for (int i = cgl_axes(L, index, rank, axes); i-- > 0;) set |= 1U << axes[i];
  return set;
}

void cgl_pack_list(lua_State *L, int last) {
  if (last == 2) return;
  lua_createtable(L, last - 1, 0);
  for (int i = last; i > 1; i--) {
    if (lua_isnil(L, i))
      cgl_refuse(L, i, cg_text("argument #%d", i - 1).text, "a number", "");
    lua_pushvalue(L, i);
    lua_rawseti(L, -2, i - 1);
    lua_remove(L, i);
  }
  lua_insert(L, 2);
}

void cgl_unwrap_option(lua_State *L, int index, const char *key) {
  lua_settop(L, index);
  if (!lua_istable(L, index) || lua_rawlen(L, index) > 0) return;
  cgl_options(L, index, key);
  lua_getfield(L, index, key);
  lua_replace(L, index);
}

static int64_t from_start(int64_t index, int64_t extent) {
  return index < 0 ? extent + 1 + index : index;
}

static int64_t bound(lua_State *L, int index, int item, int64_t fallback) {
  static const char *const names[] = {"a slice's first", "a slice's last",
                                      "a slice's step"};
  lua_rawgeti(L, index, item);
  int64_t n = lua_isnil(L, -1) ? fallback
                               : cgl_integer(L, -1, names[item - 1],
                                             -CG_MAX_SIZE, CG_MAX_SIZE);
  lua_pop(L, 1);
  return n;
}

/* Gives the end of the refusal of a value that should be a position. */
static const char *advice_for(lua_State *L, int index) {
  return cgl_to_array(L, cgl_state(L), index)
             ? "; a view cannot follow an array of indices, so use take or put"
             : "";
}

/* The ends count from 1, or from the end of the axis if negative. */
static void keep_range(lua_State *L, cg_Layout *layout, int axis,
                       int64_t given_first, int64_t given_last, int64_t step) {
  int64_t n = layout->shape.extent[axis], sign = step > 0 ? 1 : -1;
  int64_t first = from_start(given_first, n), last = from_start(given_last, n);
  /* A range that stops just before it starts may touch either end. */
  int64_t margin = last == first - sign;
  if (first < 1 - margin || first > n + margin || last < 1 - margin ||
      last > n + margin)
    cgl_raise(L,
              "slice {%" PRId64 ", %" PRId64 "} is outside axis %d, which runs "
              "from 1 to %" PRId64,
              given_first, given_last, axis + 1, n);
  int64_t count = (last - first) * sign < 0 ? 0 : (last - first) / step + 1;
  cg_narrow(layout, axis, first - 1, count, step);
}

/* Applies the {first, last, step} at 'index'. */
static void apply_range(lua_State *L, int index, cg_Layout *layout, int axis) {
  if (!lua_istable(L, index))
    cgl_refuse(L, index, "a slice", "a number or {first, last, step}",
               advice_for(L, index));
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    cgl_integer(L, -2, "a key of {first, last, step}", 1, 3);
  int64_t step = bound(L, index, 3, 1), sign = step > 0 ? 1 : -1;
  if (step == 0) cgl_raise(L, "a slice's step cannot be 0");
  int64_t first = bound(L, index, 1, sign);
  keep_range(L, layout, axis, first, bound(L, index, 2, -sign), step);
}

static int slice(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  int given = lua_gettop(L) - 1;
  if (given > layout.shape.rank)
    cgl_raise(L, "an array of shape %s takes at most %d slices, got %d",
              cg_shape_text(&layout.shape).text, layout.shape.rank, given);
  for (int axis = given; axis-- > 0;) { /* An index removes its axis. */
    int64_t n = layout.shape.extent[axis];
    if (lua_type(L, axis + 2) == LUA_TNUMBER) {
      int64_t i = cgl_integer(L, axis + 2, "the index", -n, n);
      if (i == 0) cgl_raise(L, "the index is 0, but indices count from 1");
      cg_select(&layout, axis, from_start(i, n) - 1);
    } else if (!lua_isnil(L, axis + 2)) {
      apply_range(L, axis + 2, &layout, axis);
    }
  }
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int64_t end_of_range(lua_State *L, int index, const char *what) {
  if (lua_type(L, index) != LUA_TNUMBER)
    cgl_refuse(L, index, what, "a whole number", advice_for(L, index));
  return cgl_integer(L, index, what, -CG_MAX_SIZE, CG_MAX_SIZE);
}

static int narrow(lua_State *L) {
  cgl_State *S = cgl_begin(L, 4);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  int axis = cgl_axis(L, 2, layout.shape.rank);
  int64_t first = end_of_range(L, 3, "the first index");
  int64_t last = end_of_range(L, 4, "the last index");
  int64_t n = layout.shape.extent[axis];
  if (from_start(last, n) < from_start(first, n) - 1)
    cgl_raise(
        L,
        "narrow takes a first and a last index, and not a length; got %" PRId64
        " and %" PRId64,
        first, last);
  keep_range(L, &layout, axis, first, last, 1);
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int flip(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  if (lua_gettop(L) > 2) cgl_pack_list(L, lua_gettop(L));
  cgl_unwrap_option(L, 2, "axis");
  unsigned set = cgl_axis_set(L, 2, layout.shape.rank);
  for (int axis = 0; axis < layout.shape.rank; axis++) {
    int64_t n = layout.shape.extent[axis];
    if (set >> axis & 1) cg_narrow(&layout, axis, n - 1, n, -1);
  }
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int diagonal(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout l = a->layout;
  int row = l.shape.rank - 2, column = row + 1;
  if (row < 0)
    cgl_raise(L,
              "a diagonal needs two axes, got shape %s; to make a matrix "
              "from a vector, copy it into the diagonal of cg.zeros",
              cg_shape_text(&l.shape).text);
  cgl_unwrap_option(L, 2, "k");
  int64_t k = lua_isnil(L, 2) ? 0 : end_of_range(L, 2, "k");
  int64_t down = k < 0 ? -k : 0, right = k > 0 ? k : 0;
  int64_t rows = l.shape.extent[row] - down;
  int64_t columns = l.shape.extent[column] - right;
  int64_t count = rows < columns ? rows : columns;
  if (count < 0) count = 0;
  cg_narrow(&l, row, down, count, 1);
  l.stride[row] += l.stride[column];
  cg_select(&l, column, count ? right : 0);
  cgl_push_view(L, S, a, &l);
  return 1;
}

/* The axis keeps the windows' starts, and a new last axis runs through each. */
static int windows(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout l = a->layout;
  cgl_unwrap_option(L, 3, "axis");
  if (lua_isnil(L, 3)) lua_pushinteger(L, -1);
  int axis = cgl_axis(L, lua_gettop(L), l.shape.rank);
  int64_t size = cgl_integer(L, 2, "a window's size", 1, l.shape.extent[axis]);
  l.shape.extent[axis] -= size - 1;
  cgl_add_axis(L, &l, l.shape.rank, size, l.stride[axis]);
  cgl_try(L, S, cg_shape_check(&l.shape, &S->err));
  cgl_push_view(L, S, a, &l)->repeats = true;
  return 1;
}

const luaL_Reg cgl_view_exports[] = {
    {"array:slice", slice},     {"array:narrow", narrow},
    {"array:flip", flip},       {"array:diagonal", diagonal},
    {"array:windows", windows}, {NULL, NULL}};
