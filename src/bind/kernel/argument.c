/* Making typed scalars, pointers and structs. */
#include <errno.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/argument.h"
#include "bind/kernel/kernel.h"

enum { MAX_ALIGN = 4096 };

cgl_Argument *cgl_push_argument(lua_State *L, cgl_State *S, cgl_Form form,
                                size_t size, size_t narrays) {
  cgl_Argument *a = cgl_new(
      L, S, CGL_ARGUMENT,
      sizeof *a + narrays * (sizeof(cg_Array *) + sizeof(cgl_Place)) + size);
  a->form = form;
  a->size = a->align = size;
  a->places = (cgl_Place *)&a->arrays[narrays];
  a->bytes = (char *)&a->places[narrays];
  return a;
}

/* No Lua has every u64 as a number, and older ones lack most i64s. */
static bool parse_integer(const char *text, cg_Value *value) {
  bool negative = *text == '-';
  const char *digits = text + negative;
  int base = digits[0] == '0' && (digits[1] | 32) == 'x' ? 16 : 10;
  char *end = NULL;
  errno = 0;
  *value = negative ? (cg_Value){CG_SIGNED, .i = strtoll(text, &end, base)}
                    : (cg_Value){CG_UNSIGNED, .u = strtoull(text, &end, base)};
  return *digits >= '0' && *digits <= '9' && !errno && !*end;
}

/* Upvalue 2 is the dtype. */
static int scalar(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  cg_Dtype dtype = (cg_Dtype)lua_tointeger(L, lua_upvalueindex(2));
  cg_Value value;
  lua_settop(L, 1);
  cgl_Argument *a =
      cgl_push_argument(L, S, CGL_SCALAR, cg_dtypes[dtype].size, 0);
  a->dtype = dtype;
  bool spelled = (dtype == CG_I64 || dtype == CG_U64) &&
                 lua_type(L, 1) == LUA_TSTRING &&
                 parse_integer(cgl_name(L, 1, "the value"), &value);
  if (!spelled || !cg_encode(dtype, value, a->bytes))
    cgl_encode(L, 1, dtype, a->bytes, "the value");
  return 1;
}

static void push_pointer(lua_State *L, cgl_State *S, int index,
                         bool is_pointer) {
  const cg_Array *array = lua_touserdata(L, index);
  cgl_Argument *a =
      cgl_push_argument(L, S, CGL_POINTER, sizeof(CUdeviceptr), 1);
  cgl_check_live(L, array);
  cgl_catch_up(L, S, array, false); /* It may have no address yet. */
  CUdeviceptr address = cg_array_address(array);
  array->storage->addressed = true;
  memcpy(a->bytes, &address, sizeof address);
  a->places->is_pointer = is_pointer;
  a->arrays[a->narrays++] = array;
  lua_createtable(L, 1, 0);
  lua_pushvalue(L, index);
  lua_rawseti(L, -2, 1);
  lua_setuservalue(L, -2);
}

static int pointer(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  cgl_array(L, S);
  push_pointer(L, S, 1, true);
  return 1;
}

/* Replaces the member on top of the stack with an argument object. */
static const cgl_Argument *to_member(lua_State *L, cgl_State *S, int position) {
  int top = lua_gettop(L);
  const cg_Array *array = cgl_to_array(L, S, top);
  if (array && !array->dense)
    cgl_raise(L,
              "member %d is a view with gaps or reordered axes; pass its "
              "copy(), or its pointer() if the kernel knows the strides",
              position);
  if (array) {
    push_pointer(L, S, top, false);
    lua_replace(L, top);
  }
  const cgl_Argument *member = cgl_test(L, S, top, CGL_ARGUMENT);
  if (!member)
    cgl_refuse(
        L, top, cg_text("member %d", position).text,
        "a typed scalar such as cg.i32(1), an array, a pointer or a struct",
        "");
  return member;
}

static size_t round_up(size_t n, size_t align) {
  return (n + align - 1) / align * align;
}

static size_t requested_align(lua_State *L, int count) {
  size_t align = 1;
  for (lua_pushnil(L); lua_next(L, 1); lua_pop(L, 1)) {
    if (lua_type(L, -2) == LUA_TNUMBER)
      cgl_integer(L, -2, "a member's position", 1, count);
    else if (lua_isstring(L, -2) && strcmp(lua_tostring(L, -2), "align") == 0)
      align = (size_t)cgl_integer(L, -1, "align", 1, MAX_ALIGN);
    else
      cgl_raise(L, "unknown option %s; members go in order, beside 'align'",
                cgl_describe(L, lua_gettop(L) - 1).text);
  }
  if (align & (align - 1))
    cgl_raise(L, "align must be a power of two, got %zu", align);
  return align;
}

static int make_struct(lua_State *L) {
  enum { MEMBERS = 2 };
  cgl_State *S = cgl_begin(L, 1);
  if (!lua_istable(L, 1) || lua_rawlen(L, 1) == 0)
    cgl_refuse(L, 1, "the argument of cg.struct",
               "a list of one or more members", "");
  int count = (int)lua_rawlen(L, 1);
  size_t size = 0, narrays = 0, align = requested_align(L, count);
  lua_settop(L, 1);
  lua_newtable(L);
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, 1, i);
    const cgl_Argument *member = to_member(L, S, i);
    lua_rawseti(L, MEMBERS, i);
    size = round_up(size, member->align) + member->size;
    narrays += member->narrays;
    if (member->align > align) align = member->align;
    if (size > CG_MAX_PARAM_BYTES)
      cgl_raise(L, "a struct is past the limit of %d bytes",
                CG_MAX_PARAM_BYTES);
  }
  cgl_Argument *a =
      cgl_push_argument(L, S, CGL_STRUCT, round_up(size, align), narrays);
  a->align = align;
  size = 0;
  for (int i = 1; i <= count; i++) {
    lua_rawgeti(L, MEMBERS, i);
    const cgl_Argument *member = lua_touserdata(L, -1);
    lua_pop(L, 1);
    size = round_up(size, member->align);
    memcpy(a->bytes + size, member->bytes, member->size);
    for (size_t k = 0; k < member->narrays; k++) {
      a->places[a->narrays] = member->places[k];
      a->places[a->narrays].offset += (uint32_t)size;
      a->arrays[a->narrays++] = member->arrays[k];
    }
    size += member->size;
  }
  lua_pushvalue(L, MEMBERS);
  lua_setuservalue(L, -2);
  return 1;
}

static int text(lua_State *L) {
  lua_pushstring(L, cgl_describe(L, 1).text);
  return 1;
}

/* The dtype and the bytes of a typed scalar; nothing for any other value. */
static int open_scalar(lua_State *L) {
  const cgl_Argument *a = cgl_to_scalar(L, cgl_state(L), 1);
  if (!a) return 0;
  lua_pushstring(L, cg_dtypes[a->dtype].name);
  lua_pushlstring(L, a->bytes, a->size);
  return 2;
}

/* What the kernel language's cg.fma gives in Lua. */
static int multiply_add(lua_State *L) {
  double x[3];
  cgl_begin(L, 3);
  for (int i = 0; i < 3; i++) cgl_encode(L, i + 1, CG_F64, &x[i], "an operand");
  lua_pushnumber(L, fma(x[0], x[1], x[2]));
  return 1;
}

/* Lua's math library lacks it, and the modulus of a complex value needs it. */
static int hypotenuse(lua_State *L) {
  lua_pushnumber(L, hypot(luaL_checknumber(L, 1), luaL_checknumber(L, 2)));
  return 1;
}

const luaL_Reg cgl_argument_exports[] = {{"argument:__tostring", text},
                                         {"array:pointer", pointer},
                                         {"cg.struct", make_struct},
                                         {"cg.fma", multiply_add},
                                         {"core.scalar", open_scalar},
                                         {"core.hypot", hypotenuse},
                                         {NULL, NULL}};

void cgl_open_scalars(lua_State *L) {
  for (int dtype = 0; dtype < CG_UNTYPED; dtype++) {
    lua_pushvalue(L, CGL_STATE);
    lua_pushinteger(L, dtype);
    lua_pushcclosure(L, scalar, 2);
    lua_setfield(L, CGL_PUBLIC, cg_dtypes[dtype].name);
  }
  cgl_push_argument(L, lua_touserdata(L, CGL_STATE), CGL_POINTER,
                    sizeof(CUdeviceptr), 0);
  lua_setfield(L, CGL_PUBLIC, "null");
}
