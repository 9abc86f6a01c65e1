/* From a call of an operation to its plan, by a key that has all that the plan
 * may depend on. */
#include "bind/ops/operation.h"

#include <math.h>
#include <string.h>

#include "bind/kernel/argument.h"

enum { NAME = 2, RESOLVER, OPERANDS, PLANS, KEPT }; /* upvalues */
enum { MOST_KEPT = 256, KEY_WORDS = 512, ANY_COUNT = -1 };

typedef struct {
  int length;
  uint64_t words[KEY_WORDS];
} Key;

static void add(lua_State *L, Key *key, uint64_t word) {
  if (key->length == KEY_WORDS)
    cgl_raise(L, "too many arguments or options, or a string that is too long");
  key->words[key->length++] = word;
}

typedef enum { BOOLEAN, NEGATIVE, ZERO, POSITIVE, HUGE_WHOLE, FRACTION } Class;

static Class classify(cg_Value v) {
  if (v.kind == CG_LOGICAL) return BOOLEAN;
  if (v.kind != CG_FLOAT) return v.i < 0 ? NEGATIVE : v.i ? POSITIVE : ZERO;
  if (!(v.f >= -0x1p63 && v.f < 0x1p64) || v.f != floor(v.f)) return FRACTION;
  if (v.f >= 0x1p63) return HUGE_WHOLE;
  return v.f < 0 ? NEGATIVE : v.f > 0 ? POSITIVE : ZERO;
}

/* The dtype in which a number must be passed because f32 would spoil it, or
 * CG_UNTYPED. */
static cg_Dtype needs(cg_Value v) {
  if (v.kind == CG_SIGNED && (double)v.i != cg_widen(v)) return CG_I64;
  double size = v.kind == CG_FLOAT ? fabs(v.f) : 0;
  bool subnormal = size != 0 && size < FLT_MIN;
  bool long_fraction = size > 0x1p24 && size != floor(size);
  bool spoiled = subnormal || long_fraction || cg_outgrows_f32(v);
  return spoiled ? CG_F64 : CG_UNTYPED;
}

/* All that a plan may know of a plain number, which ops/view.lua explains: its
 * class, what it needs, the side on which it lies beyond all integers (1 for
 * below and 2 for above), and for a tiny one its negated exponent. */
static uint64_t number_word(cg_Value v) {
  double x = v.kind == CG_FLOAT ? v.f : 0;
  uint64_t beyond = x < -0x1p63 ? 1 : x >= 0x1p64 ? 2 : 0;
  uint64_t tiny = x != 0 && fabs(x) < 0x1p-24 ? (uint64_t)-ilogb(x) : 0;
  return LUA_TNUMBER | classify(v) << 8 | needs(v) << 16 | beyond << 24 |
         tiny << 32;
}

/* To 'out': 0 for none, 1 if both start at one address, and else 2. */
static unsigned overlap(const cgl_Call *c, const cg_Array *a) {
  const cg_Array *out = c->arrays[CG_FROM_OUT];
  if (!out || !cg_may_overlap(a, out)) return 0;
  return cg_array_address(a) == cg_array_address(out) ? 1 : 2;
}

static void add_array(lua_State *L, Key *key, const cgl_Call *c, int source) {
  const cg_Array *a = c->arrays[source];
  uint64_t rank = (uint64_t)a->layout.shape.rank;
  add(L, key,
      LUA_TUSERDATA | a->dtype << 8 | rank << 16 | overlap(c, a) << 24 |
          cg_array_address(a) % CGL_ALIGNMENT << 32);
  for (uint64_t i = 0; i < rank; i++) {
    add(L, key, (uint64_t)a->layout.shape.extent[i]);
    add(L, key, (uint64_t)a->layout.stride[i]);
  }
}

static void add_string(lua_State *L, Key *key, int index) {
  size_t length;
  const char *text = lua_tolstring(L, index, &length);
  add(L, key, LUA_TSTRING | length << 8);
  for (size_t at = 0; at < length; at += sizeof(uint64_t)) {
    uint64_t word = 0;
    memcpy(&word, text + at,
           length - at < sizeof word ? length - at : sizeof word);
    add(L, key, word);
  }
}

/* What follows the operands counts by its value. The resolver refuses all that
 * this cannot tell apart. */
static void add_value(lua_State *L, Key *key, int index, int depth) {
  int type = lua_type(L, index);
  if (type == LUA_TSTRING) {
    add_string(L, key, index);
    return;
  }
  double number =
      type == LUA_TNUMBER ? lua_tonumber(L, index) : lua_toboolean(L, index);
  uint64_t bits;
  memcpy(&bits, &number, sizeof bits);
  add(L, key, (uint64_t)type);
  add(L, key, bits);
  if (type != LUA_TTABLE || depth == 2) return;
  for (lua_pushnil(L); lua_next(L, index); lua_pop(L, 1)) {
    add_value(L, key, lua_gettop(L) - 1, 2);
    add_value(L, key, lua_gettop(L), depth + 1);
  }
  add(L, key, UINT64_MAX);
}

static _Noreturn void refuse(lua_State *L, const cgl_Call *c, int index,
                             const char *expected, const char *advice) {
  cgl_raise(L, "bad %s to '%s' (expected %s, got %s%s)",
            index == c->out ? "option 'out'"
                            : cg_text("argument #%d", index).text,
            c->name, expected, cgl_describe(L, index).text, advice);
}

static const cg_Array *to_array(lua_State *L, cgl_State *S, const cgl_Call *c,
                                int index) {
  const cg_Array *a = cgl_to_array(L, S, index);
  const char *advice = a ? cgl_check_array(a, c->device) : NULL;
  if (advice) refuse(L, c, index, "a live array of the current device", advice);
  return a;
}

/* Leaves the option on the stack. */
static void read_out(lua_State *L, cgl_State *S, cgl_Call *c, int top) {
  c->out = 0;
  c->arrays[CG_FROM_OUT] = NULL;
  if (top <= c->count || !lua_istable(L, top)) return;
  lua_pushliteral(L, "out");
  lua_rawget(L, top);
  if (lua_isnil(L, -1)) return;
  c->out = lua_gettop(L);
  if (!(c->arrays[CG_FROM_OUT] = to_array(L, S, c, c->out)))
    refuse(L, c, c->out, "an array", "");
}

/* Those with any count of operands are the user's, whatever their names. */
static bool is_method(lua_State *L, cgl_State *S, const char *name) {
  if (lua_tointeger(L, lua_upvalueindex(OPERANDS)) == ANY_COUNT) return false;
  cgl_push_private(L, S, "array");
  lua_getfield(L, -1, "members");
  lua_getfield(L, -1, name);
  bool found = lua_isfunction(L, -1);
  lua_pop(L, 3);
  return found;
}

static void read_operand(lua_State *L, cgl_State *S, cgl_Call *c, Key *key,
                         int i) {
  const cgl_Argument *scalar;
  if ((c->arrays[i] = to_array(L, S, c, i + 1))) {
    add_array(L, key, c, i);
  } else if (cgl_to_value(L, i + 1, &c->numbers[i])) {
    add(L, key, number_word(c->numbers[i]));
  } else if ((scalar = cgl_to_scalar(L, S, i + 1))) {
    c->numbers[i] = cg_decode(scalar->dtype, scalar->bytes);
    add(L, key, LUA_TLIGHTUSERDATA | scalar->dtype << 8);
  } else if (i == 0 && is_method(L, S, c->name)) {
    refuse(L, c, 1, "an array", "; write ':' before a method, not '.'");
  } else {
    refuse(L, c, i + 1, "an array or a number",
           lua_istable(L, i + 1) ? "; upload it with cg.array" : "");
  }
}

/* Gives the count of the arguments, without the nils at their end. */
static int read_call(lua_State *L, cgl_State *S, cgl_Call *c, Key *key) {
  int top = lua_gettop(L);
  while (top > 0 && lua_isnil(L, top)) top--;
  c->name = lua_tostring(L, lua_upvalueindex(NAME));
  c->device = cgl_stream(L, S)->device;
  c->count = (int)lua_tointeger(L, lua_upvalueindex(OPERANDS));
  if (c->count == ANY_COUNT) c->count = top - (top && lua_istable(L, top));
  if (c->count > CGL_MAX_OPERANDS)
    cgl_raise(L, "'%s' takes at most %d operands, got %d", c->name,
              CGL_MAX_OPERANDS, c->count);
  read_out(L, S, c, top);
  key->length = 0;
  add(L, key, (uint64_t)c->device->index << 8 | (uint64_t)c->count);
  for (int i = 0; i < c->count; i++) read_operand(L, S, c, key, i);
  if (c->out) add_array(L, key, c, CG_FROM_OUT);
  for (int i = c->count + 1; i <= top; i++) add_value(L, key, i, 0);
  return top;
}

static void describe_number(lua_State *L, uint64_t word) {
  static const char *const classes[] = {"boolean",  "negative", "zero",
                                        "positive", "huge",     "fraction"};
  uint64_t needed = word >> 16 & 0xFF, beyond = word >> 24 & 0xFF;
  cgl_set_string(L, "class", classes[word >> 8 & 0xFF]);
  if (needed != CG_UNTYPED) cgl_set_string(L, "needs", cg_dtypes[needed].name);
  if (beyond) cgl_set_integer(L, "beyond", beyond == 1 ? -1 : 1);
  if (word >> 32) cgl_set_integer(L, "exponent", -(int64_t)(word >> 32));
}

/* It reads the key, since a finalizer may by now have freed an array. Gives the
 * next operand's words. */
static const uint64_t *describe(lua_State *L, const uint64_t *word,
                                int source) {
  static const char *const overlaps[] = {NULL, "start", "some"};
  uint64_t head = *word++, kind = head >> 8 & 0xFF;
  int rank = (uint8_t)(head >> 16);
  int64_t lists[2][CG_MAX_RANK] = {{0}};
  lua_newtable(L);
  cgl_set_integer(L, "source", source);
  if ((head & 0xFF) == LUA_TNUMBER)
    describe_number(L, head);
  else
    cgl_set_string(L, "dtype", cg_dtypes[kind].name);
  if ((head & 0xFF) != LUA_TUSERDATA) return word;
  for (int i = 0; i < 2 * rank; i++) lists[i % 2][i / 2] = (int64_t)*word++;
  cgl_push_list(L, lists[0], rank);
  lua_setfield(L, -2, "shape");
  cgl_push_list(L, lists[1], rank);
  lua_setfield(L, -2, "strides");
  cgl_set_integer(L, "offset", (int64_t)(head >> 32));
  cgl_set_string(L, "overlap", overlaps[head >> 24 & 0xFF]);
  return word;
}

/* Pushes what resolver(operands, other arguments...) gives. */
static void resolve(lua_State *L, const cgl_Call *c, const Key *key, int top) {
  const uint64_t *word = key->words + 1;
  luaL_checkstack(L, top + LUA_MINSTACK, NULL);
  lua_pushvalue(L, lua_upvalueindex(RESOLVER));
  lua_newtable(L);
  for (int i = 0; i < c->count; i++) {
    word = describe(L, word, i);
    lua_rawseti(L, -2, i + 1);
  }
  if (c->out) {
    describe(L, word, CG_FROM_OUT);
    lua_setfield(L, -2, "out");
  }
  for (int i = c->count + 1; i <= top; i++) lua_pushvalue(L, i);
  lua_call(L, 1 + top - c->count, 1);
}

/* Ever new shapes must not fill the memory, so a full table starts afresh. */
static void keep(lua_State *L, int slot) {
  lua_Integer kept = lua_tointeger(L, lua_upvalueindex(KEPT));
  if (kept == MOST_KEPT) {
    lua_newtable(L);
    lua_replace(L, lua_upvalueindex(PLANS));
  }
  lua_pushinteger(L, kept % MOST_KEPT + 1);
  lua_replace(L, lua_upvalueindex(KEPT));
  lua_pushvalue(L, -1);
  lua_rawseti(L, lua_upvalueindex(PLANS), slot);
}

static int operate(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cgl_Call call;
  Key key;
  uint64_t hash = 0;
  int top = read_call(L, S, &call, &key);
  for (int i = 0; i < key.length; i++)
    hash = (hash ^ hash >> 29 ^ key.words[i]) * 0x9E3779B97F4A7C15U;
  int slot = (int)(hash >> 34);
  lua_rawgeti(L, lua_upvalueindex(PLANS), slot);
  const cgl_Recipe *plan = lua_touserdata(L, -1);
  if (!plan || !cgl_plan_serves(plan, key.words, key.length)) {
    resolve(L, &call, &key, top);
    plan = cgl_read_plan(L, key.words, key.length);
    keep(L, slot);
  }
  return cgl_run_plan(L, S, plan, &call);
}

/* core.operation(name, resolver, operands) */
static int define(lua_State *L) {
  lua_settop(L, 3);
  lua_pushvalue(L, lua_upvalueindex(1));
  lua_insert(L, 1);
  lua_newtable(L);
  lua_pushinteger(L, 0);
  lua_pushcclosure(L, operate, KEPT);
  return 1;
}

void cgl_open_operation(lua_State *L) {
  cgl_export(L, CGL_PRIVATE, (luaL_Reg[]){{"operation", define}, {NULL, NULL}});
}
