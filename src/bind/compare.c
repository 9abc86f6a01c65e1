/* The scan behind cg.compare. The Lua half words its findings. */
#include "core/compare.h"

#include "bind/bind.h"

enum { GOT = 1, WANT, RTOL, ATOL, EQUAL_NAN };

/* Brings one side to the host. 'like' is the shape that a function takes. */
static cg_Samples fetch(lua_State *L, cgl_State *S, int index,
                        const cg_Shape *like) {
  const cg_Array *a = cgl_to_array(L, S, index);
  if (a) {
    void *data = cgl_scratch(L, &a->layout.shape, a->dtype);
    cgl_try(L, S, cg_read(a, data, &S->err));
    return (cg_Samples){data, a->dtype, cg_dense(&a->layout.shape)};
  }
  cg_Value value;
  bool is_function = like && lua_isfunction(L, index);
  if (!is_function && !lua_istable(L, index) &&
      !cgl_to_element(L, index, &value))
    cgl_raise(L, "%s must be an array, a table%s or a number, got %s",
              like ? "'want'" : "'got'", like ? ", a function" : "",
              cgl_describe(L, index).text);
  cg_Shape shape = is_function ? *like : cgl_nested_shape(L, index, like);
  return (cg_Samples){cgl_gather(L, index, &shape, CG_UNTYPED), CG_UNTYPED,
                      cg_dense(&shape)};
}

/* Whether 'got', read straight through, is 'want' with its axes reversed. */
static bool is_transposed(cg_Samples got, cg_Samples want,
                          const cg_Tolerance *tolerance) {
  bool same = cg_shape_equal(&got.layout.shape, &want.layout.shape);
  cg_transpose(&want.layout);
  if (want.layout.shape.rank < 2 ||
      !(same || cg_shape_equal(&got.layout.shape, &want.layout.shape)))
    return false;
  got.layout = cg_dense(&want.layout.shape);
  return cg_compare(&got, &want, tolerance).count == 0;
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
  lua_newtable(L);
  set_index(L, "index", m->index, got->layout.shape.rank);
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

/* A tolerance that is tighter than its default would be undone by the other's
 * default, so that one becomes 0. */
static cg_Tolerance choose_tolerance(lua_State *L, cg_Tolerance usual) {
  double rtol = luaL_optnumber(L, RTOL, usual.rtol);
  double atol = luaL_optnumber(L, ATOL, usual.atol);
  if (lua_isnil(L, ATOL) && rtol < usual.rtol) atol = 0;
  if (lua_isnil(L, RTOL) && !lua_isnil(L, ATOL) &&
      (atol < usual.atol || atol == 0))
    rtol = 0;
  return (cg_Tolerance){rtol, atol, lua_toboolean(L, EQUAL_NAN)};
}

static int compare(lua_State *L) {
  cgl_State *S = cgl_begin(L, EQUAL_NAN);
  lua_settop(L, EQUAL_NAN);
  cg_Samples got = fetch(L, S, GOT, NULL);
  const cg_Shape *shape = &got.layout.shape;
  cg_Samples want = fetch(L, S, WANT, shape);
  cg_Tolerance tolerance = {0}; /* the default takes a pass over the data */
  if (lua_isnil(L, RTOL) || lua_isnil(L, ATOL))
    tolerance = cg_default_tolerance(&got, &want);
  tolerance = choose_tolerance(L, tolerance);
  if (want.layout.shape.rank == 0) cg_broadcast(&want.layout, shape);

  lua_newtable(L);
  cgl_push_shape(L, S, shape);
  lua_setfield(L, -2, "shape");
  cgl_set_integer(L, "size", cg_shape_size(shape));
  lua_pushnumber(L, tolerance.rtol);
  lua_setfield(L, -2, "rtol");
  lua_pushnumber(L, tolerance.atol);
  lua_setfield(L, -2, "atol");
  bool same = cg_shape_equal(shape, &want.layout.shape);
  if (same) {
    cg_Comparison c = cg_compare(&got, &want, &tolerance);
    set_findings(L, &c, &got, &want);
    same = c.count == 0;
  } else {
    cgl_set_integer(L, "count", cg_shape_size(shape));
    cgl_push_shape(L, S, &want.layout.shape);
    lua_setfield(L, -2, "wanted_shape");
  }
  if (!same)
    cgl_set_boolean(L, "transposed", is_transposed(got, want, &tolerance));
  cgl_free_scratch(L);
  return 1;
}

/* core.tolerance(got's dtype, want's dtype, rtol, atol, largest finite |want|)
 */
static int tolerance_for(lua_State *L) {
  cg_Tolerance t = choose_tolerance(
      L, cg_tolerance_for(cgl_dtype(L, GOT, CG_F32), cgl_dtype(L, WANT, CG_F32),
                          lua_tonumber(L, ATOL + 1)));
  lua_pushnumber(L, t.rtol);
  lua_pushnumber(L, t.atol);
  return 2;
}

static int in_host_memory(lua_State *L) {
  const cg_Array *a = cgl_array(L, cgl_begin(L, 1));
  lua_pushboolean(L, a->storage->device->cu->in_host_memory);
  return 1;
}

void cgl_open_compare(lua_State *L) {
  static const luaL_Reg functions[] = {{"compare", compare},
                                       {"tolerance", tolerance_for},
                                       {"in_host_memory", in_host_memory},
                                       {NULL, NULL}};
  cgl_export(L, CGL_PRIVATE, functions);
}
