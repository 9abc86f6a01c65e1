/* The methods that give another view of an array's memory. */
#include <inttypes.h>

#include "bind/array/array.h"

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

/* Applies the {first, last, step} at 'index'. */
static void narrow(lua_State *L, int index, cg_Layout *layout, int axis) {
  if (!lua_istable(L, index))
    cgl_refuse(L, index, "a slice", "a number or {first, last, step}", "");
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    cgl_integer(L, -2, "a key of {first, last, step}", 1, 3);
  int64_t n = layout->shape.extent[axis], step = bound(L, index, 3, 1);
  if (step == 0) cgl_raise(L, "a slice's step cannot be 0");
  int64_t sign = step > 0 ? 1 : -1;
  int64_t given_first = bound(L, index, 1, sign);
  int64_t given_last = bound(L, index, 2, -sign);
  int64_t first = from_start(given_first, n), last = from_start(given_last, n);
  /* A range that stops just before it starts may touch either end. */
  int64_t margin = last == first - sign;
  if (first < 1 - margin || first > n + margin || last < 1 - margin ||
      last > n + margin)
    cgl_raise(L,
              "slice {%" PRId64 ", %" PRId64 "} is outside axis %d, which runs "
              "from 1 to %" PRId64,
              given_first, given_last, index - 1, n);
  int64_t count = (last - first) * sign < 0 ? 0 : (last - first) / step + 1;
  cg_narrow(layout, axis, first - 1, count, step);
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
      narrow(L, axis + 2, &layout, axis);
    }
  }
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int transpose(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  cg_transpose(&layout);
  cgl_push_view(L, S, a, &layout);
  return 1;
}

static int permute(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  const cg_Array *a = cgl_array(L, S);
  int order[CG_MAX_RANK] = {0}, rank = a->layout.shape.rank;
  bool seen[CG_MAX_RANK] = {0};
  if (lua_gettop(L) - 1 != rank)
    cgl_raise(L, "permute takes each of the %d axes as an argument, got %d",
              rank, lua_gettop(L) - 1);
  for (int i = 0; i < rank; i++) {
    order[i] = (int)cgl_integer(L, i + 2, "an axis", 1, rank) - 1;
    if (seen[order[i]]) cgl_raise(L, "axis %d is given twice", order[i] + 1);
    seen[order[i]] = true;
  }
  cg_Layout layout = a->layout;
  cg_permute(&layout, order);
  cgl_push_view(L, S, a, &layout);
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
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_array(L, S);
  cg_Layout layout = a->layout;
  cg_Shape given = {0};
  int64_t size = cg_shape_size(&layout.shape);
  given.rank = cgl_integers(L, 2, "the shape", -1, given.extent, CG_MAX_RANK);
  cg_Shape shape = infer(L, &given, size);
  bool fits = cg_shape_size(&shape) == size;
  if (!fits || !cg_reshape(&layout, &shape))
    cgl_raise(L, "cannot reshape %s to %s: %s",
              cg_shape_text(&layout.shape).text, cg_shape_text(&given).text,
              fits ? "this view would have to be copied; reshape its copy()"
                   : "the counts of elements differ");
  cgl_push_view(L, S, a, &layout);
  return 1;
}

const luaL_Reg cgl_view_exports[] = {{"array:slice", slice},
                                     {"array:transpose", transpose},
                                     {"array:permute", permute},
                                     {"array:reshape", reshape},
                                     {NULL, NULL}};
