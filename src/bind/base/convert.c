/* Small values between Lua and C, by the same rules on every Lua version. */
#include "bind/base/convert.h"

#include <inttypes.h>
#include <string.h>

#include "bind/base/argument.h"

bool cgl_to_element(lua_State *L, int index, cg_Value *value) {
  if (cgl_to_plain(L, index, value)) return true;
  const cgl_Argument *scalar = cgl_to_scalar(L, cgl_state(L), index);
  if (scalar) *value = cg_decode(scalar->dtype, scalar->bytes);
  return scalar != NULL;
}

bool cgl_is_list(lua_State *L, int index) {
  cg_Value value;
  return lua_istable(L, index) && !cgl_to_complex(L, index, &value);
}

void cgl_refuse_element(lua_State *L, int index, const char *what,
                        cg_Dtype dtype) {
  cg_Value value;
  bool is_real = dtype != CG_UNTYPED && !cg_is_complex(dtype);
  cgl_refuse(L, index, what,
             dtype == CG_UNTYPED ? "a number" : cg_dtype_text(dtype).text,
             is_real && cgl_to_complex(L, index, &value)
                 ? "; a complex value needs the dtype \"c64\" or \"c128\""
                 : "");
}

void cgl_encode(lua_State *L, int index, cg_Dtype dtype, void *out,
                const char *what) {
  cg_Value value;
  if (!cgl_to_element(L, index, &value) || !cg_encode(dtype, value, out))
    cgl_refuse_element(L, index, what, dtype);
}

static bool to_integer(lua_State *L, int index, int64_t min, int64_t max,
                       int64_t *n) {
  cg_Value value;
  return cgl_to_value(L, index, &value) && cg_encode(CG_I64, value, n) &&
         *n >= min && *n <= max;
}

int64_t cgl_integer(lua_State *L, int index, const char *what, int64_t min,
                    int64_t max) {
  int64_t n;
  if (to_integer(L, index, min, max, &n)) return n;
  if (min > max)
    cgl_raise(L, "%s is %s, but there are no elements to choose from", what,
              cgl_describe(L, index).text);
  cgl_raise(L, "%s must be a whole number from %s to %s, got %s", what,
            min == -CG_MAX_SIZE ? "-2^53" : cg_text("%" PRId64, min).text,
            max == CG_MAX_SIZE ? "2^53" : cg_text("%" PRId64, max).text,
            cgl_describe(L, index).text);
}

bool cgl_boolean(lua_State *L, int index, const char *what) {
  if (!lua_isboolean(L, index)) cgl_refuse(L, index, what, "true or false", "");
  return lua_toboolean(L, index);
}

const char *cgl_name(lua_State *L, int index, const char *what) {
  size_t length;
  if (lua_type(L, index) != LUA_TSTRING)
    cgl_refuse(L, index, what, "a string", "");
  const char *text = lua_tolstring(L, index, &length);
  if (strlen(text) != length) cgl_raise(L, "%s holds a zero byte", what);
  return text;
}

static bool is_listed(lua_State *L, int index, const char *list) {
  size_t length;
  if (lua_type(L, index) != LUA_TSTRING) return false;
  const char *key = lua_tolstring(L, index, &length);
  for (size_t n; *list; list += n + (list[n] == ' '))
    if ((n = strcspn(list, " ")) == length && memcmp(list, key, n) == 0)
      return true;
  return false;
}

static _Noreturn void refuse_option(lua_State *L, int key, const char *keys) {
  lua_pushstring(L, keys);
  lua_pushfstring(L, "unknown option %s; the options are: %s",
                  cgl_describe(L, key).text, *keys ? keys : "none");
  cgl_misnamed(L, key);
}

bool cgl_options(lua_State *L, int index, const char *keys) {
  if (lua_isnoneornil(L, index)) return false;
  if (!lua_istable(L, index))
    cgl_refuse(L, index, "options",
               cg_text("a table with any of the keys %s", keys).text, "");
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1))
    if (!is_listed(L, -2, keys)) refuse_option(L, lua_gettop(L) - 1, keys);
  return true;
}

bool cgl_option(lua_State *L, int index, const char *key) {
  lua_getfield(L, index, key);
  if (!lua_isnil(L, -1)) return true;
  lua_pop(L, 1);
  return false;
}

bool cgl_flag(lua_State *L, int index, const char *key, bool fallback) {
  if (!cgl_option(L, index, key)) return fallback;
  return cgl_boolean(L, lua_gettop(L), key);
}

static _Noreturn void refuse_dtype(lua_State *L, int given) {
  bool is_number = lua_type(L, given) == LUA_TNUMBER;
  lua_pushliteral(L, CG_DTYPE_NAMES);
  lua_pushfstring(L, "a dtype must be one of" CG_DTYPE_NAMES ", got %s%s",
                  cgl_describe(L, given).text,
                  is_number ? "; a shape is one list, as in {2, 3}" : "");
  cgl_misnamed(L, given);
}

cg_Dtype cgl_dtype(lua_State *L, int index, cg_Dtype fallback) {
  size_t length = 0;
  if (lua_isnoneornil(L, index)) return fallback;
  if (!lua_istable(L, index))
    lua_pushvalue(L, index);
  else if (!cgl_options(L, index, "dtype") || !cgl_option(L, index, "dtype"))
    return fallback;
  bool is_number = lua_type(L, -1) == LUA_TNUMBER;
  const char *name = is_number ? NULL : lua_tolstring(L, -1, &length);
  cg_Dtype dtype = name ? cg_dtype_named(name, length) : CG_UNTYPED;
  if (dtype == CG_UNTYPED) refuse_dtype(L, lua_gettop(L));
  lua_pop(L, 1);
  return dtype;
}

static _Noreturn void refuse_list(lua_State *L, int index, const char *what) {
  cgl_refuse(L, index, what, "a number or a list of numbers", "");
}

int cgl_integers(lua_State *L, int index, const char *what, int64_t min,
                 int64_t *out, int room) {
  if (lua_type(L, index) == LUA_TNUMBER) {
    out[0] = cgl_integer(L, index, what, min, CG_MAX_SIZE);
    return 1;
  }
  if (!lua_istable(L, index)) refuse_list(L, index, what);
  int count = 0, last = 0;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1), count++) {
    lua_Number key = lua_type(L, -2) == LUA_TNUMBER ? lua_tonumber(L, -2) : 0;
    if (!(key >= 1 && key <= room && key == (int)key)) {
      if (cgl_is_library(L, index)) refuse_list(L, index, what);
      cgl_raise(L,
                "%s must be a list of at most %d numbers, but has the key %s",
                what, room, cgl_describe(L, lua_gettop(L) - 1).text);
    }
    if (key > last) last = (int)key;
    /* Only a failure pays for the words. */
    if (!to_integer(L, -1, min, CG_MAX_SIZE, &out[(int)key - 1]))
      cgl_integer(L, -1, cg_text("item %d of %s", (int)key, what).text, min,
                  CG_MAX_SIZE);
  }
  if (count != last) cgl_raise(L, "%s has a nil among its numbers", what);
  return count;
}

cg_Shape cgl_shape(lua_State *L, int index) {
  cgl_State *S = cgl_state(L);
  cg_Shape shape = {0};
  shape.rank =
      cgl_integers(L, index, "the shape", 0, shape.extent, CG_MAX_RANK);
  cgl_try(L, S, cg_shape_check(&shape, &S->err));
  return shape;
}

void cgl_push_integer(lua_State *L, int64_t n) {
  if (CGL_HAS_INTEGERS)
    lua_pushinteger(L, (lua_Integer)n);
  else
    lua_pushnumber(L, (lua_Number)n);
}

void cgl_push_value(lua_State *L, cg_Value v) {
  if (v.kind == CG_LOGICAL) {
    lua_pushboolean(L, v.i != 0);
  } else if (v.kind == CG_FLOAT) {
    lua_pushnumber(L, v.f);
  } else if (v.kind == CG_COMPLEX) {
    cgl_push_private(L, cgl_state(L), "new_complex");
    lua_pushnumber(L, v.f);
    lua_pushnumber(L, v.im);
    lua_call(L, 2, 1);
  } else if (CGL_HAS_INTEGERS && (v.kind == CG_SIGNED || v.i >= 0)) {
    cgl_push_integer(L, v.i);
  } else {
    long double exact = cg_widen(v);
    if ((lua_Number)exact != exact)
      cgl_raise(L, "no number of this Lua is exactly %s; read it with bytes()",
                cg_value_text(v, CG_F64, 0).text);
    lua_pushnumber(L, (lua_Number)exact);
  }
}

void cgl_push_list(lua_State *L, const int64_t *list, int count) {
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    cgl_push_integer(L, list[i]);
    lua_rawseti(L, -2, i + 1);
  }
}

void cgl_push_shape(lua_State *L, cgl_State *S, const cg_Shape *shape) {
  cgl_push_list(L, shape->extent, shape->rank);
  cgl_push_private(L, S, "shape");
  lua_setmetatable(L, -2);
}

void cgl_set_plain(lua_State *L) {
  cgl_push_private(L, cgl_state(L), "plain");
  lua_setmetatable(L, -2);
}

void cgl_set_integer(lua_State *L, const char *key, int64_t n) {
  cgl_push_integer(L, n);
  lua_setfield(L, -2, key);
}

void cgl_set_string(lua_State *L, const char *key, const char *text) {
  lua_pushstring(L, text);
  lua_setfield(L, -2, key);
}

void cgl_set_boolean(lua_State *L, const char *key, bool value) {
  lua_pushboolean(L, value);
  lua_setfield(L, -2, key);
}
