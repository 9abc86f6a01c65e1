/* The constructors of arrays. */
#include <inttypes.h>
#include <math.h>

#include "bind/bind.h"

static cg_Array *push_array(lua_State *L, const cg_Shape *shape,
                            cg_Dtype dtype) {
  cgl_State *S = cgl_state(L);
  return cgl_push_array(L, S, cgl_stream(L, S)->device, shape, dtype);
}

/* Uploads the scratch on top of the stack to the array below it. */
static int finish(lua_State *L, const cg_Array *a, const void *data) {
  cgl_State *S = cgl_state(L);
  cgl_try(L, S, cg_write(a, data, &S->err));
  cgl_free_scratch(L);
  lua_pop(L, 1);
  return 1;
}

static int empty(lua_State *L) {
  cgl_begin(L, 2);
  cg_Shape shape = cgl_shape(L, 1);
  push_array(L, &shape, cgl_dtype(L, 2, CG_F32));
  return 1;
}

static int full(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_F32);
  char element[8];
  cgl_encode(L, 2, dtype, element, "the value"); /* before any allocation */
  const cg_Array *a = push_array(L, &shape, dtype);
  cgl_fill(L, S, a, &a->layout, 2);
  return 1;
}

static int full_of(lua_State *L, int value) {
  cgl_begin(L, 2);
  lua_settop(L, 2);
  lua_pushinteger(L, value);
  lua_insert(L, 2);
  return full(L);
}

static int zeros(lua_State *L) {
  return full_of(L, 0);
}

static int ones(lua_State *L) {
  return full_of(L, 1);
}

static int identity(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  int64_t n = cgl_integer(L, 1, "the size", 0, CG_MAX_SIZE);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_F32);
  cg_Shape shape = {2, {n, n}};
  char zero[8] = {0};
  cgl_try(L, S, cg_shape_check(&shape, &S->err));
  const cg_Array *a = push_array(L, &shape, dtype);
  cgl_try(L, S, cg_fill(a, zero, &S->err));
  lua_pushinteger(L, 1);
  cgl_fill(L, S, a, &(cg_Layout){{1, {n}}, {n + 1}, 0}, lua_gettop(L));
  lua_pop(L, 1);
  return 1;
}

static int array(lua_State *L) {
  cgl_begin(L, 2);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_F32);
  int type = lua_type(L, 1);
  if (type != LUA_TTABLE && type != LUA_TNUMBER && type != LUA_TBOOLEAN)
    cgl_raise(L, "cg.array takes nested tables or a number, got %s",
              cgl_describe(L, 1).text);
  cg_Shape shape = cgl_nested_shape(L, 1, NULL);
  const cg_Array *a = push_array(L, &shape, dtype);
  return finish(L, a, cgl_gather(L, 1, &shape, dtype));
}

static int from_function(lua_State *L) {
  cgl_begin(L, 3);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_F32);
  if (!lua_isfunction(L, 2))
    cgl_raise(L, "cg.from_function takes a function of the indices, got %s",
              cgl_describe(L, 2).text);
  const cg_Array *a = push_array(L, &shape, dtype);
  return finish(L, a, cgl_gather(L, 2, &shape, dtype));
}

static int from_bytes(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_F32);
  size_t length, size = cg_dtypes[dtype].size;
  if (lua_type(L, 1) != LUA_TSTRING)
    cgl_raise(L, "cg.from_bytes takes a string, got %s",
              cgl_describe(L, 1).text);
  const char *data = lua_tolstring(L, 1, &length);
  cg_Shape shape = {1, {(int64_t)(length / size)}};
  if (!lua_isnoneornil(L, 2)) shape = cgl_shape(L, 2);
  size_t wanted = (size_t)cg_shape_size(&shape) * size;
  if (wanted != length)
    cgl_raise(L, "shape %s of %s takes %zu bytes, but the string has %zu",
              cg_shape_text(&shape).text, cg_dtypes[dtype].name, wanted,
              length);
  cgl_try(L, S, cg_write(push_array(L, &shape, dtype), data, &S->err));
  return 1;
}

/* Evenly spaced values. A long double holds every integer exactly. */

static long double finite_number(lua_State *L, int index, const char *what) {
  cg_Value v;
  if (!cgl_to_value(L, index, &v) || v.kind == CG_LOGICAL ||
      (v.kind == CG_FLOAT && !isfinite(v.f)))
    cgl_raise(L, "%s must be a finite number, got %s", what,
              cgl_describe(L, index).text);
  return cg_widen(v);
}

static cg_Value narrowed(long double x) {
  if (fabsl(x) < 0x1p53) return (cg_Value){CG_FLOAT, .f = (double)x};
  if (x < 0 && x >= -0x1p63) return (cg_Value){CG_SIGNED, .i = (int64_t)x};
  if (x > 0 && x < 0x1p64) return (cg_Value){CG_UNSIGNED, .u = (uint64_t)x};
  return (cg_Value){CG_FLOAT, .f = (double)x};
}

static int push_sequence(lua_State *L, long double first, long double step,
                         long double last, int64_t count, cg_Dtype dtype) {
  cg_Shape shape = {1, {count}};
  const cg_Array *a = push_array(L, &shape, dtype);
  char *data = cgl_scratch(L, &shape, dtype);
  for (int64_t i = 0; i < count; i++) {
    cg_Value v = narrowed(i > 0 && i == count - 1 ? last : first + i * step);
    if (!cg_encode(dtype, v, data + i * cg_dtypes[dtype].size))
      cgl_raise(L, "element %" PRId64 " must be %s, got %s", i + 1,
                cg_dtype_text(dtype).text, cg_value_text(v, CG_F64, 17).text);
  }
  return finish(L, a, data);
}

static int range(lua_State *L) {
  cgl_begin(L, 4);
  long double first = finite_number(L, 1, "the first value");
  long double last = finite_number(L, 2, "the last value");
  long double step =
      lua_isnoneornil(L, 3) ? 1 : finite_number(L, 3, "the step");
  if (step == 0) cgl_raise(L, "the step cannot be 0");
  bool whole =
      first == floorl(first) && last == floorl(last) && step == floorl(step);
  cg_Dtype dtype = cgl_dtype(L, 4, whole ? CG_I64 : CG_F32);
  /* Rounding must not cost range(0, 0.3, 0.1) its last element. */
  long double slack = whole ? 0 : 0x1p-51 * (fabsl(first) + fabsl(last));
  slack = fminl(slack, fabsl(step) / 2);
  long double steps = floorl((last - first) / step + slack / fabsl(step));
  if (steps >= CG_MAX_SIZE)
    cgl_raise(L, "the range is past the limit of 2^53 elements");
  long double end = first + steps * step;
  return push_sequence(L, first, step, fabsl(end - last) <= slack ? last : end,
                       steps < 0 ? 0 : (int64_t)steps + 1, dtype);
}

static int linspace(lua_State *L) {
  cgl_begin(L, 4);
  long double first = finite_number(L, 1, "the first value");
  long double last = finite_number(L, 2, "the last value");
  int64_t count = cgl_integer(L, 3, "the count", 0, CG_MAX_SIZE);
  return push_sequence(L, first, count > 1 ? (last - first) / (count - 1) : 0,
                       last, count, cgl_dtype(L, 4, CG_F32));
}

void cgl_open_construct(lua_State *L) {
  static const luaL_Reg functions[] = {{"empty", empty},
                                       {"zeros", zeros},
                                       {"ones", ones},
                                       {"full", full},
                                       {"identity", identity},
                                       {"array", array},
                                       {"range", range},
                                       {"from_function", from_function},
                                       {"linspace", linspace},
                                       {"from_bytes", from_bytes},
                                       {NULL, NULL}};
  cgl_export(L, CGL_PUBLIC, functions);
}
