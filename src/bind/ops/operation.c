/* From a script's call of an operation to its recipe. */
#include <math.h>
#include <string.h>

#include "bind/base/argument.h"
#include "bind/device/device.h"
#include "bind/ops/ops.h"
#include "runtime/graph.h"

/* An operation is a C closure, and this is its upvalue SELF. */
typedef struct {
  cgl_State *state;
  const char *name; /* The upvalue NAME keeps it alive. */
  int operands;
  bool follows_out;
  cg_Recipe *recipes;
} Operation;

/* ANCHORS has each recipe by its address, to keep it alive. */
enum { NAME = 2, WRITER, SELF, ANCHORS };
enum { ANY_COUNT = -1, LONGEST_KEY = 512 };

static void check_length(lua_State *L, const cg_Key *key) {
  if (key->length > LONGEST_KEY)
    cgl_raise(L, "too many arguments or options, or a string that is too long");
}

/* What follows the operands counts by its value. The recipe writer refuses all
 * that this cannot tell apart. */
static void add_value(lua_State *L, cg_Key *key, int index, int depth) {
  int type = lua_type(L, index);
  if (type == LUA_TSTRING) {
    size_t length;
    const char *text = lua_tolstring(L, index, &length);
    cg_key_add(key, LUA_TSTRING | length << 8);
    cg_key_bytes(key, text, length);
    return;
  }
  double number =
      type == LUA_TNUMBER ? lua_tonumber(L, index) : lua_toboolean(L, index);
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  cg_key_add(key, (uint64_t)type);
  cg_key_add(key, bits);
  if (type != LUA_TTABLE || depth == 2) return;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    add_value(L, key, lua_gettop(L) - 1, 2);
    add_value(L, key, lua_gettop(L), depth + 1);
    check_length(L, key);
  }
  cg_key_add(key, UINT64_MAX);
}

/* Gives the stack index of the option 'out', which it pushes, or else 0. */
static int find_out(lua_State *L, const cg_Call *c, int top) {
  if (top <= c->count || !lua_istable(L, top)) return 0;
  lua_pushliteral(L, "out");
  lua_rawget(L, top);
  return lua_isnil(L, -1) ? 0 : lua_gettop(L);
}

/* Fills and copies run on the device of their 'out', and all else on the
 * current. */
static cg_Device *find_device(lua_State *L, const Operation *op,
                              const cg_Array *out) {
  cgl_State *S = op->state;
  if (!out || !op->follows_out) return cgl_stream(L, S)->device;
  cgl_check_live(L, out);
  cgl_try(L, S, cg_recordable(out->storage->device, &S->err));
  return out->storage->device;
}

/* An operation with any count of operands is a custom one, whatever its name.
 */
static bool is_method(lua_State *L, cgl_State *S, const char *name) {
  const Operation *op = lua_touserdata(L, lua_upvalueindex(SELF));
  if (op->operands == ANY_COUNT) return false;
  cgl_push_private(L, S, "array");
  lua_getfield(L, -1, "members");
  lua_getfield(L, -1, name);
  bool found = lua_isfunction(L, -1);
  lua_pop(L, 3);
  return found;
}

static void read_operand(lua_State *L, cgl_State *S, cg_Call *c, cg_Key *key,
                         int i) {
  const cgl_Argument *scalar;
  if ((c->arrays[i] = cgl_to_array(L, S, i + 1))) {
    cgl_check_usable(L, c->arrays[i], c->device, c->name, i + 1, i + 1);
    cg_key_array(key, c, c->arrays[i]);
  } else if (cgl_to_plain(L, i + 1, &c->numbers[i])) {
    cg_key_number(key, c->numbers[i]);
  } else if ((scalar = cgl_to_scalar(L, S, i + 1))) {
    c->numbers[i] = cg_decode(scalar->dtype, scalar->bytes);
    cg_key_scalar(key, scalar->dtype);
  } else if (i == 0 && is_method(L, S, c->name)) {
    cgl_bad_argument(
        L, c->name, 1, 1, "an array",
        lua_istable(L, 1)
            ? "; write ':' before a method, not '.', or upload it with cg.array"
            : "; write ':' before a method, not '.'");
  } else {
    cgl_bad_argument(L, c->name, i + 1, i + 1, "an array or a number",
                     lua_istable(L, i + 1) ? "; upload it with cg.array" : "");
  }
}

/* 'top' is the count of the arguments. Gives what find_out does. */
static int read_call(lua_State *L, const Operation *op, cg_Call *c, cg_Key *key,
                     int top) {
  cgl_State *S = op->state;
  c->name = op->name;
  c->count = op->operands;
  if (c->count == ANY_COUNT) c->count = top - (top && cgl_is_list(L, top));
  if (c->count > CG_MAX_OPERANDS)
    cgl_raise(L, "'%s' takes at most %d operands, got %d", c->name,
              CG_MAX_OPERANDS, c->count);
  int at = find_out(L, c, top);
  const cg_Array *out = at ? cgl_to_array(L, S, at) : NULL;
  c->arrays[CG_FROM_OUT] = out;
  c->device = find_device(L, op, out);
  if (at && !out) cgl_bad_argument(L, c->name, CGL_OUT, at, "an array", "");
  if (out) cgl_check_usable(L, out, c->device, c->name, CGL_OUT, at);
  key->length = c->inputs = 0;
  c->written = 0;
  cg_key_add(key, (uint64_t)c->device->index << 8 | (uint64_t)c->count);
  for (int i = 0; i < c->count; i++) read_operand(L, S, c, key, i);
  if (out) cg_key_array(key, c, out);
  for (int i = c->count + 1; i <= top; i++) add_value(L, key, i, 0);
  check_length(L, key);
  return at;
}

static void describe_number(lua_State *L, cg_Operand o) {
  static const char *const classes[] = {
      "boolean", "negative", "zero", "positive", "huge", "fraction", "complex"};
  cgl_set_string(L, "class", classes[o.class]);
  if (o.dtype != CG_UNTYPED)
    cgl_set_string(L, "needs", cg_dtypes[o.dtype].name);
  if (o.beyond) cgl_set_integer(L, "beyond", o.beyond);
  if (o.exponent) cgl_set_integer(L, "exponent", o.exponent);
}

/* Pushes an operand's view. It reads only the layout from an array, since a
 * finalizer may by now have freed it. Gives the next operand's words. */
static const uint64_t *describe(lua_State *L, const cg_Call *c,
                                const uint64_t *word, int source) {
  cg_Operand o;
  memcpy(&o, word++, sizeof o);
  lua_newtable(L);
  cgl_set_integer(L, "source", source);
  if (o.form == CG_A_NUMBER)
    describe_number(L, o);
  else
    cgl_set_string(L, "dtype", cg_dtypes[o.dtype].name);
  if (o.form != CG_AN_ARRAY) return word;
  cgl_set_layout(L, &c->arrays[source]->layout, (int64_t)o.offset);
  cgl_set_string(L, "overlap", cgl_overlap_names[o.overlap]);
  return word + o.rank;
}

/* Pushes what writer(operands, other arguments...) gives. */
static void write_recipe(lua_State *L, const cg_Call *c, const cg_Key *key,
                         int top) {
  const uint64_t *word = key->words + 1;
  luaL_checkstack(L, top + LUA_MINSTACK, NULL);
  lua_pushvalue(L, lua_upvalueindex(WRITER));
  lua_newtable(L);
  for (int i = 0; i < c->count; i++) {
    word = describe(L, c, word, i);
    lua_rawseti(L, -2, i + 1);
  }
  if (c->arrays[CG_FROM_OUT]) {
    describe(L, c, word, CG_FROM_OUT);
    lua_setfield(L, -2, "out");
  }
  cgl_set_call(L, c);
  for (int i = c->count + 1; i <= top; i++) lua_pushvalue(L, i);
  lua_call(L, 1 + top - c->count, 1);
}

/* The recipe stays on the stack, since a finalizer's calls may push it out of
 * the list. One that a tape holds already need not. */
static int operate(lua_State *L) {
  Operation *op = lua_touserdata(L, lua_upvalueindex(SELF));
  cgl_State *S = cgl_enter_state(L, op->state);
  cg_Call call;
  cg_Key key;
  int top = lua_gettop(L), anchors = lua_upvalueindex(ANCHORS);
  while (top > 0 && top > op->operands && lua_isnil(L, top)) top--;
  int out = read_call(L, op, &call, &key, top);
  cg_Recipe *recipe = cg_find_recipe(&op->recipes, &key, &call);
  bool notes = recipe && recipe->anchor && cgl_may_note(L, S, recipe, &call);
  if (notes) return cgl_note(L, S, recipe, &call, out);
  if (recipe) {
    cgl_push_listed(L, anchors, recipe);
  } else {
    write_recipe(L, &call, &key, top);
    recipe = cgl_learn_recipe(L, anchors, &op->recipes, &key, &call);
  }
  if (cgl_may_note(L, S, recipe, &call)) {
    cgl_anchor(L, S, recipe);
    return cgl_note(L, S, recipe, &call, out);
  }
  if (S->fusion.depth || S->fusion.tape.last)
    cgl_catch_up_call(L, S, &call, out);
  return cgl_run_recipe(L, S, recipe, &call, out);
}

/* core.operation(name, writer, operands, follows_out) */
static int define(lua_State *L) {
  Operation op = {cgl_state(L), lua_tostring(L, 1), (int)lua_tointeger(L, 3),
                  lua_toboolean(L, 4), NULL};
  lua_settop(L, 2);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  *(Operation *)lua_newuserdata(L, sizeof op) = op;
  lua_newtable(L);
  lua_pushcclosure(L, operate, ANCHORS);
  return 1;
}

const luaL_Reg cgl_operation_exports[] = {{"core.operation", define},
                                          {NULL, NULL}};
