/* Evenly spaced values. A long double holds every integer exactly. */
#include <inttypes.h>
#include <math.h>

#include "bind/bind.h"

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

/* Below this, the host is done before a kernel could be compiled. */
enum { LONG_SEQUENCE = 1 << 20 };

/* The ends show whether every element fits; if not, the host finds which. With
 * fractions, the kernel would round some f64 the other way. */
static bool suits_kernel(long double first, long double step, long double last,
                         cg_Dtype dtype) {
  char bytes[8];
  return fmaxl(fabsl(first), fabsl(last)) < 0x1p61 && dtype != CG_BOOL &&
         ((cg_dtypes[dtype].kind == CG_FLOAT && dtype != CG_F64) ||
          (first == floorl(first) && step == floorl(step))) &&
         cg_encode(dtype, narrowed(first), bytes) &&
         cg_encode(dtype, narrowed(last), bytes);
}

static void push_two_floats(lua_State *L, long double x) {
  lua_pushnumber(L, (double)x);
  lua_pushnumber(L, (double)(x - (double)x));
}

/* Fills the array on top of the stack. */
static int fill_by_kernel(lua_State *L, const cg_Array *a, long double first,
                          long double step, long double last) {
  cgl_State *S = cgl_state(L);
  cg_Layout end = a->layout;
  char bytes[8];
  cgl_push_private(L, S, "sequence");
  push_two_floats(L, first);
  push_two_floats(L, step);
  lua_newtable(L);
  lua_pushvalue(L, -7);
  lua_setfield(L, -2, "out");
  lua_call(L, 5, 0);
  cg_select(&end, 0, end.shape.extent[0] - 1);
  cg_Array element = cg_view(a, &end);
  cg_encode(a->dtype, narrowed(last), bytes);
  cgl_try(L, S, cg_fill(&element, bytes, &S->err));
  return 1;
}

static int push_sequence(lua_State *L, long double first, long double step,
                         long double last, int64_t count, cg_Dtype dtype) {
  cgl_State *S = cgl_state(L);
  cg_Shape shape = {1, {count}};
  const cg_Array *a =
      cgl_push_array(L, S, cgl_stream(L, S)->device, &shape, dtype);
  bool pays = count >= LONG_SEQUENCE && !a->storage->device->cu->in_host_memory;
  if (count == 0) return 1;
  if ((pays || S->session.recording) && suits_kernel(first, step, last, dtype))
    return fill_by_kernel(L, a, first, step, last);
  char *data = cgl_scratch(L, &shape, dtype);
  for (int64_t i = 0; i < count; i++) {
    cg_Value v = narrowed(i > 0 && i == count - 1 ? last : first + i * step);
    if (!cg_encode(dtype, v, data + i * cg_dtypes[dtype].size))
      cgl_raise(L, "element %" PRId64 " must be %s, got %s", i + 1,
                cg_dtype_text(dtype).text, cg_value_text(v, CG_F64, 17).text);
  }
  return cgl_upload(L, a, data);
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

void cgl_open_sequence(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"range", range}, {"linspace", linspace}, {NULL, NULL}};
  cgl_export(L, CGL_PUBLIC, functions);
}
