/* The constructors of arrays. */
#include "bind/array/array.h"

static cg_Array *push_array(lua_State *L, const cg_Shape *shape,
                            cg_Dtype dtype) {
  cgl_State *S = cgl_state(L);
  return cgl_push_array(L, S, cgl_stream(L, S)->device, shape, dtype);
}

static int empty(lua_State *L) {
  cgl_begin(L, 2);
  cg_Shape shape = cgl_shape(L, 1);
  push_array(L, &shape, cgl_dtype(L, 2, CG_F32));
  return 1;
}

/* core.output(shape, dtype) is cg.empty, for an array that its caller is sure
 * to set in full, though in parts. */
static int output(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_F32);
  cgl_push_output(L, S, cgl_stream(L, S)->device, &shape, dtype);
  return 1;
}

static int pinned(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_F32);
  cgl_push_pinned(L, S, cgl_stream(L, S)->device, &shape, dtype);
  return 1;
}

static int full(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_UNTYPED);
  char element[CG_LARGEST_ELEMENT];
  if (dtype == CG_UNTYPED) {
    cgl_check_default(L, 2, "the value");
    dtype = CG_F32;
  }
  cgl_encode(L, 2, dtype, element, "the value"); /* Refuse before allocating. */
  const cg_Array *a =
      cgl_push_result(L, S, cgl_stream(L, S)->device, &shape, dtype);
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
  char zero[CG_LARGEST_ELEMENT] = {0};
  cgl_try(L, S, cg_shape_check(&shape, &S->err));
  const cg_Array *a = push_array(L, &shape, dtype);
  cgl_repeat(L, S, a, zero);
  lua_pushinteger(L, 1);
  cgl_fill(L, S, a, &(cg_Layout){{1, {n}}, {n + 1}, 0}, lua_gettop(L));
  lua_pop(L, 1);
  return 1;
}

/* Pushes an array of what argument 'index' gives. The dtype is CG_UNTYPED if
 * none was named. */
static int push_gathered(lua_State *L, int index, const cg_Shape *shape,
                         cg_Dtype dtype) {
  bool named = dtype != CG_UNTYPED;
  const cg_Array *a = push_array(L, shape, named ? dtype : CG_F32);
  return cgl_upload(L, a,
                    named ? cgl_gather(L, index, shape, dtype)
                          : cgl_gather_default(L, index, shape));
}

static int array(lua_State *L) {
  cgl_begin(L, 2);
  cg_Dtype dtype = cgl_dtype(L, 2, CG_UNTYPED);
  cg_Value value;
  if (!lua_istable(L, 1) && !cgl_to_element(L, 1, &value))
    cgl_refuse(L, 1, "the data of cg.array", "nested tables or a number", "");
  cg_Shape shape = cgl_nested_shape(L, 1, NULL);
  return push_gathered(L, 1, &shape, dtype);
}

/* Makes an array as cg.array does, of a list that an operation got in place of
 * one. Nothing can change it, so a recording need not repeat its upload. */
static int constant(lua_State *L) {
  cg_Session *session = &cgl_begin(L, 2)->session;
  struct cg_Graph *recording = session->recording;
  if (!recording) return array(L);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_pushcclosure(L, array, 1);
  lua_insert(L, 1);
  session->recording = NULL;
  int failed = lua_pcall(L, lua_gettop(L) - 1, 1, 0);
  session->recording = recording;
  return failed ? lua_error(L) : 1;
}

static int from_function(lua_State *L) {
  cgl_begin(L, 3);
  cg_Shape shape = cgl_shape(L, 1);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_UNTYPED);
  if (!lua_isfunction(L, 2))
    cgl_refuse(L, 2, "the second argument of cg.from_function",
               "a function of the indices", "");
  return push_gathered(L, 2, &shape, dtype);
}

void cgl_refuse_size(lua_State *L, const cg_Shape *shape, cg_Dtype dtype,
                     const char *subject, size_t bytes) {
  cgl_raise(L, "shape %s of %s takes %zu bytes, but %s %zu",
            cg_shape_text(shape).text, cg_dtypes[dtype].name,
            (size_t)cg_shape_size(shape) * cg_dtypes[dtype].size, subject,
            bytes);
}

static int from_bytes(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Dtype dtype = cgl_dtype(L, 3, CG_F32);
  size_t length, size = cg_dtypes[dtype].size;
  if (lua_type(L, 1) != LUA_TSTRING)
    cgl_refuse(L, 1, "the bytes", "a string", "");
  const char *data = lua_tolstring(L, 1, &length);
  cg_Shape shape = {1, {(int64_t)(length / size)}};
  if (!lua_isnoneornil(L, 2)) shape = cgl_shape(L, 2);
  if ((size_t)cg_shape_size(&shape) * size != length)
    cgl_refuse_size(L, &shape, dtype, "the string has", length);
  cgl_write(L, S, push_array(L, &shape, dtype), data);
  return 1;
}

const luaL_Reg cgl_construct_exports[] = {{"cg.empty", empty},
                                          {"core.output", output},
                                          {"cg.pinned", pinned},
                                          {"cg.zeros", zeros},
                                          {"cg.ones", ones},
                                          {"cg.full", full},
                                          {"cg.identity", identity},
                                          {"cg.array", array},
                                          {"core.constant", constant},
                                          {"cg.from_function", from_function},
                                          {"cg.from_bytes", from_bytes},
                                          {NULL, NULL}};
