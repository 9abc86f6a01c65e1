/* Evenly spaced values. A long double holds every integer exactly. */
#include <inttypes.h>
#include <math.h>

#include "bind/array/array.h"

static long double finite_number(lua_State *L, int index, const char *what) {
  cg_Value v;
  if (!cgl_to_value(L, index, &v) || v.kind == CG_LOGICAL ||
      (v.kind == CG_FLOAT && !isfinite(v.f)))
    cgl_refuse(L, index, what, "a finite number", "");
  return cg_widen(v);
}

static cg_Value narrowed(long double x) {
  if (fabsl(x) < 0x1p53) return (cg_Value){CG_FLOAT, .f = (double)x};
  if (x < 0 && x >= -0x1p63) return (cg_Value){CG_SIGNED, .i = (int64_t)x};
  if (x > 0 && x < 0x1p64) return (cg_Value){CG_UNSIGNED, .u = (uint64_t)x};
  return (cg_Value){CG_FLOAT, .f = (double)x};
}

/* Below this, the CPU is done before a kernel could be compiled. */
enum { LONG_SEQUENCE = 1 << 20 };

/* The ends show whether every element fits; if not, the CPU finds which. With
 * fractions, the kernel would round some f64 the other way. */
static bool suits_kernel(long double first, long double step, long double last,
                         cg_Dtype dtype) {
  char bytes[CG_LARGEST_ELEMENT];
  dtype = cg_part_of(dtype);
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

/* Fills the array on top of the stack. Only floats need their last element, and
 * an integer may be one that no Lua number holds. */
static int fill_by_kernel(lua_State *L, const cg_Array *a, long double first,
                          long double step, long double last) {
  cgl_push_private(L, cgl_state(L), "sequence");
  push_two_floats(L, first);
  push_two_floats(L, step);
  lua_pushnumber(L, cg_dtypes[a->dtype].kind >= CG_FLOAT ? (double)last : 0);
  lua_newtable(L);
  lua_pushvalue(L, -8);
  lua_setfield(L, -2, "out");
  lua_call(L, 6, 0);
  return 1;
}

typedef struct {
  long double first, step, last;
  int64_t count;
  bool floors; /* Each element is rounded down to a whole number. */
} Sequence;

/* Multiplying before dividing keeps an element that is whole from falling just
 * below itself. With whole ends, 128 bits hold the product exactly. */
static long double floored(const Sequence *s, int64_t i) {
  __extension__ typedef __int128 Wide;
  int64_t steps = s->count - 1;
  long double span = s->last - s->first;
  if (s->first != floorl(s->first) || s->last != floorl(s->last) ||
      fmaxl(fabsl(s->first), fabsl(s->last)) > 0x1p64)
    return floorl(s->first + span * i / steps);
  Wide way = ((Wide)s->last - (Wide)s->first) * i;
  Wide whole = (Wide)s->first + way / steps - (way % steps < 0);
  return (long double)whole;
}

static long double element(const Sequence *s, int64_t i) {
  if (i > 0 && i < s->count - 1)
    return s->floors ? floored(s, i) : s->first + i * s->step;
  long double end = i == 0 ? s->first : s->last;
  return s->floors ? floorl(end) : end;
}

static int push_sequence(lua_State *L, const Sequence *s, cg_Dtype dtype) {
  cgl_State *S = cgl_state(L);
  cg_Shape shape = {1, {s->count}};
  cg_Device *device = cgl_stream(L, S)->device;
  bool pays = s->count >= LONG_SEQUENCE && !device->cu->in_system_memory;
  if (s->count > 0 && (pays || S->session.recording || cgl_is_noting(L, S)) &&
      suits_kernel(s->first, s->step, s->last, dtype))
    return fill_by_kernel(L, cgl_push_result(L, S, device, &shape, dtype),
                          s->first, s->step, element(s, s->count - 1));
  const cg_Array *a = cgl_push_array(L, S, device, &shape, dtype);
  if (s->count == 0) return 1;
  char *data = cgl_scratch(L, &shape, dtype);
  for (int64_t i = 0; i < s->count; i++) {
    cg_Value v = narrowed(element(s, i));
    if (!cg_encode(dtype, v, data + i * cg_dtypes[dtype].size))
      cgl_raise(L, "element %" PRId64 " must be %s, got %s", i + 1,
                cg_dtype_text(dtype).text, cg_value_text(v, CG_F64, 17).text);
  }
  return cgl_upload(L, a, data);
}

/* Neighbours differ if the step is longer than the widest gap between floats.
 * A step of just that gap will do if the elements are floats themselves, since
 * ties would round to even in pairs. */
static bool f32_tells_apart(const Sequence *s) {
  long double top = fmaxl(fabsl(s->first), fabsl(s->last));
  if (s->count < 2 || s->step == 0 || top > FLT_MAX) return true;
  float above =
      (float)top < top ? nextafterf((float)top, INFINITY) : (float)top;
  long double gap = above - nextafterf(above, 0), step = fabsl(s->step);
  return step > gap || (step == gap && 2 * fabsl(fmodl(s->first, gap)) != gap);
}

/* For a sequence whose ends are arguments 1 and 2, and that is f32 only because
 * no dtype was named. */
static int push_default(lua_State *L, const Sequence *s, bool has_last) {
  if (!f32_tells_apart(s))
    cgl_raise(L,
              "the default dtype f32 cannot tell steps of %s apart between %s "
              "and %s; name a dtype, such as \"f64\", or \"f32\" to accept "
              "equal neighbours",
              cg_value_text(narrowed(s->step), CG_F64, 7).text,
              cgl_describe(L, 1).text, cgl_describe(L, 2).text);
  if (s->count > 0) cgl_check_default(L, 1, "the first value");
  if (s->count > 1 && has_last) cgl_check_default(L, 2, "the last value");
  return push_sequence(L, s, CG_F32);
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
  cg_Dtype dtype = cgl_dtype(L, 4, whole ? CG_I64 : CG_UNTYPED);
  /* Rounding must not cost range(0, 0.3, 0.1) its last element. */
  long double slack = whole ? 0 : 0x1p-51 * (fabsl(first) + fabsl(last));
  slack = fminl(slack, fabsl(step) / 2);
  long double steps = floorl((last - first) / step + slack / fabsl(step));
  if (steps >= CG_MAX_SIZE)
    cgl_raise(L, "the range is past the limit of 2^53 elements");
  long double end = first + steps * step;
  Sequence s = {first, step, fabsl(end - last) <= slack ? last : end,
                .count = steps < 0 ? 0 : (int64_t)steps + 1};
  return dtype == CG_UNTYPED ? push_default(L, &s, s.last == last)
                             : push_sequence(L, &s, dtype);
}

static int linspace(lua_State *L) {
  cgl_State *S = cgl_begin(L, 4);
  cg_Value end;
  if (cgl_to_complex(L, 1, &end) || cgl_to_complex(L, 2, &end)) {
    cgl_push_private(L, S, "complex_linspace");
    lua_insert(L, 1);
    lua_call(L, lua_gettop(L) - 1, 1);
    return 1;
  }
  Sequence s = {.first = finite_number(L, 1, "the first value")};
  s.last = finite_number(L, 2, "the last value");
  s.count = cgl_integer(L, 3, "the count", 0, CG_MAX_SIZE);
  s.step = s.count > 1 ? (s.last - s.first) / (s.count - 1) : 0;
  cg_Dtype dtype = cgl_dtype(L, 4, CG_UNTYPED);
  if (dtype == CG_UNTYPED) return push_default(L, &s, true);
  cg_Kind kind = cg_dtypes[dtype].kind;
  s.floors = kind == CG_SIGNED || kind == CG_UNSIGNED;
  return push_sequence(L, &s, dtype);
}

const luaL_Reg cgl_sequence_exports[] = {
    {"cg.range", range}, {"cg.linspace", linspace}, {NULL, NULL}};
