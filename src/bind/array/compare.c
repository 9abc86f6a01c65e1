/* The scan behind cg.compare. The Lua half words its findings. */
#include <math.h>
#include <string.h>

#include "bind/array/array.h"
#include "memory/guard.h"
#include "verify/compare.h"

enum { GOT = 1, WANT, RTOL, ATOL, EQUAL_NAN, SCREENING };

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

/* What verify/screen.lua has left to be judged, if it has run. */
typedef struct {
  bool has_run;
  double largest;
  const char *pages; /* A byte for each page, which is 0 if it is settled. */
  int64_t *doubts;
  size_t npages, ndoubts;
} Screening;

static int64_t read_count(lua_State *L, const char *key) {
  lua_getfield(L, SCREENING, key);
  int64_t count = (int64_t)lua_tonumber(L, -1);
  lua_pop(L, 1);
  return count;
}

static void read_index(lua_State *L, const char *key, int64_t *index) {
  lua_getfield(L, SCREENING, key);
  for (int i = 0; lua_istable(L, -1) && i < CG_MAX_RANK; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    index[i] = (int64_t)lua_tonumber(L, -1) - 1;
  }
  lua_pop(L, 1);
}

/* The mismatches that the device has found go to 'c'. What the result points to
 * stays on the stack. */
static Screening read_screening(lua_State *L, cg_Comparison *c) {
  Screening s = {.has_run = lua_istable(L, SCREENING), .largest = NAN};
  if (!s.has_run) return s;
  c->count = read_count(L, "count");
  c->zeros = read_count(L, "zeros");
  c->poisoned = read_count(L, "poisoned");
  c->first.position = read_count(L, "first");
  c->worst.position = read_count(L, "worst");
  read_index(L, "low", c->low);
  read_index(L, "high", c->high);
  lua_getfield(L, SCREENING, "largest");
  s.largest = lua_tonumber(L, -1);
  lua_getfield(L, SCREENING, "pages");
  s.pages = luaL_optlstring(L, -1, "", &s.npages);
  lua_getfield(L, SCREENING, "doubts");
  size_t bytes;
  const char *doubts = luaL_optlstring(L, -1, "", &bytes);
  s.doubts = memcpy(lua_newuserdata(L, bytes), doubts, bytes);
  s.ndoubts = bytes / sizeof *s.doubts;
  return s;
}

/* A value that is not finite earns no tolerance, just as 0 does. */
static double size_of(cg_Value v) {
  double size = cg_magnitude(v);
  return isfinite(size) ? size : 0;
}

static void search(cg_Samples *got, cg_Samples *want, cg_Tolerance *t,
                   const Screening *s, cg_Comparison *c) {
  int64_t size = cg_shape_size(&got->layout.shape);
  int64_t pages =
      s->has_run ? (int64_t)s->npages : (size + CG_PAGE - 1) / CG_PAGE;
  if (c->count > 0) cg_read_mismatches(got, want, t, c);
  cg_compare_doubts(got, want, t, s->doubts, s->ndoubts, c);
  for (int64_t page = 0; page < pages; page++)
    if (!s->has_run || s->pages[page]) cg_compare_page(got, want, t, page, c);
  want->by_lines = true; /* Only the first and the worst are left. */
}

/* core.compare(got, want, rtol, atol, equal_nan, screening), where the last is
 * what verify/screen.lua has found, if it has run. Gives a report, whether the
 * first mismatch had another atol than the worst, and the rounding of the
 * largest wanted value if no mismatch of the default atol exceeds it. After a
 * screening, a true 'transposed' in the report rests on two elements alone, and
 * the caller must confirm it. */
static int compare(lua_State *L) {
  cgl_State *S = cgl_begin(L, SCREENING);
  lua_settop(L, SCREENING);
  double rtol = luaL_optnumber(L, RTOL, NAN),
         atol = luaL_optnumber(L, ATOL, NAN);
  cg_Comparison c = {0};
  const Screening screening = read_screening(L, &c);
  double largest = screening.largest;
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
  if (agree) search(&got, &want, &t, &screening, &c);
  atol = t.atol;
  if (c.count > 0 && t.rule) {
    atol = cg_own_atol(&t, &want, c.worst.position, NAN);
    /* Part of an atol is a share of |want|, so where those differ, the atols
     * are taken to differ without a second search. */
    uneven = size_of(c.first.want) != size_of(c.worst.want) ||
             atol != cg_own_atol(&t, &want, c.first.position, NAN);
  }
  bool same = agree && c.count == 0;
  bool transposed =
      !same && cg_is_transposed(&got, &want, &t, &c, !screening.has_run);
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
 * gives the rtol and the atol that every element has at least, and then those
 * that none exceeds. */
static int bound_tolerance(lua_State *L) {
  cg_Dtype got = cgl_dtype(L, GOT, CG_F32);
  cg_Tolerance t = cg_tolerance_for(
      got, cgl_dtype(L, WANT, CG_F32), lua_tonumber(L, ATOL + 1),
      luaL_optnumber(L, RTOL, NAN), luaL_optnumber(L, ATOL, NAN));
  lua_pushnumber(L, t.rtol);
  lua_pushnumber(L, t.rule ? 0 : t.atol);
  double rtol, atol;
  cg_widest_tolerance(&t, got, &rtol, &atol);
  lua_pushnumber(L, rtol);
  lua_pushnumber(L, atol);
  return 4;
}

/* core.poison(dtype) gives the byte that fills new arrays in checking mode. */
static int poison(lua_State *L) {
  lua_pushinteger(L, cg_poison(cgl_dtype(L, 1, CG_F32)));
  return 1;
}

static int in_system_memory(lua_State *L) {
  const cg_Array *a = cgl_array(L, cgl_begin(L, 1));
  lua_pushboolean(L, a->storage->device->cu->in_system_memory);
  return 1;
}

const luaL_Reg cgl_compare_exports[] = {
    {"core.compare", compare},
    {"core.tolerance", bound_tolerance},
    {"core.poison", poison},
    {"core.in_system_memory", in_system_memory},
    {NULL, NULL}};
