/* The scan behind cg.compare. The Lua half words its findings. */
#include <math.h>

#include "bind/array/array.h"
#include "verify/compare.h"

enum { GOT = 1, WANT, RTOL, ATOL, EQUAL_NAN, LARGEST, DOUBTS };

/* Enough pages of 'want' for all the neighbours of an element, and those of the
 * elements that follow it. */
enum { PAGES_OF_WANT = 1024 };

/* 'like' is the shape that a function takes. An array is read later, by pages,
 * unless 'now' is set. */
static cg_Samples fetch(lua_State *L, cgl_State *S, int index,
                        const cg_Shape *like, bool now) {
  const cg_Array *a = cgl_to_array(L, S, index);
  if (a) cgl_catch_up(L, S, a, false);
  if (a && !now && cg_shape_size(&a->layout.shape) > 1)
    return (cg_Samples){a->dtype, a->layout, .array = a,
                        .kept = like ? PAGES_OF_WANT : 1, .err = &S->err};
  if (a) {
    void *data = cgl_scratch(L, &a->layout.shape, a->dtype);
    cgl_try(L, S, cgl_read(L, S, a, data));
    return (cg_Samples){a->dtype, cg_dense(&a->layout.shape), .data = data,
                        .dense = true};
  }
  cg_Value value;
  bool is_function = like && lua_isfunction(L, index);
  if (!is_function && !lua_istable(L, index) &&
      !cgl_to_element(L, index, &value))
    cgl_refuse(L, index, like ? "'want'" : "'got'",
               like ? "an array, a table, a function or a number"
                    : "an array, a table or a number",
               "");
  cg_Shape shape = is_function ? *like : cgl_nested_shape(L, index, like);
  return (cg_Samples){CG_UNTYPED, cg_dense(&shape),
                      .data = cgl_gather(L, index, &shape, CG_UNTYPED),
                      .dense = true};
}

static void set_index(lua_State *L, const char *key, const int64_t *index,
                      int rank) {
  int64_t from_one[CG_MAX_RANK] = {0};
  for (int i = 0; i < rank; i++) from_one[i] = index[i] + 1;
  cgl_push_list(L, from_one, rank);
  lua_setfield(L, -2, key);
}

static void set_value(lua_State *L, const char *key, cg_Value v,
                      cg_Dtype dtype) {
  cgl_set_string(
      L, key, cg_value_text(v, dtype == CG_UNTYPED ? CG_F64 : dtype, 17).text);
}

static void set_mismatch(lua_State *L, const char *key, const cg_Mismatch *m,
                         const cg_Samples *got, const cg_Samples *want) {
  int64_t index[CG_MAX_RANK];
  cg_unravel(&got->layout.shape, m->position, index);
  lua_newtable(L);
  set_index(L, "index", index, got->layout.shape.rank);
  set_value(L, "got", m->got, got->dtype);
  set_value(L, "want", m->want, want->dtype);
  lua_setfield(L, -2, key);
}

static void set_findings(lua_State *L, const cg_Comparison *c,
                         const cg_Samples *got, const cg_Samples *want) {
  cgl_set_integer(L, "count", c->count);
  if (c->count == 0) return;
  set_mismatch(L, "first", &c->first, got, want);
  set_mismatch(L, "worst", &c->worst, got, want);
  lua_newtable(L);
  set_index(L, "first", c->low, got->layout.shape.rank);
  set_index(L, "last", c->high, got->layout.shape.rank);
  lua_setfield(L, -2, "box");
  if (got->dtype != CG_UNTYPED && c->zeros + c->poisoned == c->count)
    cgl_set_string(L, "unwritten", c->poisoned ? "poison" : "zeros");
}

/* core.compare(got, want, rtol, atol, equal_nan, largest, doubts), where the
 * last two are what verify/screen.lua has found, if it has run. Gives a report,
 * whether the first mismatch had another atol than the worst, and the rounding
 * of the largest wanted value if no mismatch of the default atol exceeds it. */
static int compare(lua_State *L) {
  cgl_State *S = cgl_begin(L, DOUBTS);
  lua_settop(L, DOUBTS);
  double rtol = luaL_optnumber(L, RTOL, NAN),
         atol = luaL_optnumber(L, ATOL, NAN),
         largest = luaL_optnumber(L, LARGEST, NAN);
  size_t listed = 0;
  const char *doubts = luaL_optlstring(L, DOUBTS, NULL, &listed);
  /* A function might change the array that it is the reference for. */
  cg_Samples got = fetch(L, S, GOT, NULL, lua_isfunction(L, WANT));
  const cg_Shape *shape = &got.layout.shape;
  cg_Samples want = fetch(L, S, WANT, shape, false);
  const cg_Shape wanted_shape = want.layout.shape;
  if (got.array) cgl_check_live(L, got.array);
  if (want.array) cgl_check_live(L, want.array);

  /* Nothing may raise from here until the pages are released. */
  if (isnan(largest))
    largest = isnan(rtol) || isnan(atol) ? cg_largest_finite(&want) : 0;
  cg_Tolerance t =
      cg_tolerance_for(cg_are_whole(&got, &want) ? CG_I64 : got.dtype,
                       want.dtype, largest, rtol, atol);
  t.equal_nan = lua_toboolean(L, EQUAL_NAN);
  want.single = wanted_shape.rank == 0;
  if (want.single) cg_broadcast(&want.layout, shape);
  bool agree = cg_shape_equal(shape, &want.layout.shape), uneven = false;
  int64_t size = cg_shape_size(shape);
  int64_t pages = doubts ? (int64_t)listed : (size + CG_PAGE - 1) / CG_PAGE;
  cg_Comparison c = {0};
  for (int64_t page = 0; agree && page < pages; page++)
    if (!doubts || doubts[page]) cg_compare_page(&got, &want, &t, page, &c);
  atol = t.atol;
  if (c.count > 0 && t.rule) {
    atol = cg_own_atol(&t, &want, c.worst.position, NAN);
    uneven = atol != cg_own_atol(&t, &want, c.first.position, NAN);
  }
  bool same = agree && c.count == 0;
  bool transposed = !same && cg_is_transposed(&got, &want, &t);
  cg_samples_release(&got);
  cg_samples_release(&want);
  cgl_try(L, S, !got.failed && !want.failed);

  lua_newtable(L);
  cgl_push_shape(L, S, shape);
  lua_setfield(L, -2, "shape");
  cgl_set_integer(L, "size", size);
  lua_pushnumber(L, t.rtol);
  lua_setfield(L, -2, "rtol");
  lua_pushnumber(L, atol);
  lua_setfield(L, -2, "atol");
  if (agree) {
    set_findings(L, &c, &got, &want);
  } else {
    cgl_set_integer(L, "count", size);
    cgl_push_shape(L, S, &wanted_shape);
    lua_setfield(L, -2, "wanted_shape");
  }
  if (!same) cgl_set_boolean(L, "transposed", transposed);
  cgl_free_scratch(L);
  lua_pushboolean(L, uneven);
  if (!t.rule || c.count == 0 || c.worst.error > t.atol) return 2;
  lua_pushnumber(L, t.atol);
  return 3;
}

/* core.tolerance(got's dtype, want's dtype, rtol, atol, largest finite |want|)
 * gives the rtol and the atol that every element has at least. */
static int least_tolerance(lua_State *L) {
  cg_Tolerance t =
      cg_tolerance_for(cgl_dtype(L, GOT, CG_F32), cgl_dtype(L, WANT, CG_F32),
                       lua_tonumber(L, ATOL + 1), luaL_optnumber(L, RTOL, NAN),
                       luaL_optnumber(L, ATOL, NAN));
  lua_pushnumber(L, t.rtol);
  lua_pushnumber(L, t.rule ? 0 : t.atol);
  return 2;
}

static int in_system_memory(lua_State *L) {
  const cg_Array *a = cgl_array(L, cgl_begin(L, 1));
  lua_pushboolean(L, a->storage->device->cu->in_system_memory);
  return 1;
}

const luaL_Reg cgl_compare_exports[] = {
    {"core.compare", compare},
    {"core.tolerance", least_tolerance},
    {"core.in_system_memory", in_system_memory},
    {NULL, NULL}};
