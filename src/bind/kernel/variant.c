/* From a call's arguments to the variant of a Lua kernel that takes them. Only
 * a miss leaves C, to have the kernel's definition compile one. */
#include <math.h>
#include <string.h>

#include "bind/kernel/argument.h"
#include "bind/kernel/kernel.h"

typedef union {
  const cg_Array *array;
  const cgl_Argument *scalar;
  cg_Value value;
} Given;

static _Noreturn void refuse(lua_State *L, const cg_Generic *g, int i,
                             const char *expected, const char *advice) {
  cgl_raise(L, "bad argument #%d to '%s' (expected %s, got %s%s)", i + 1,
            g->name, expected, cgl_describe(L, i + 2).text, advice);
}

/* On a Lua with no integers, any whole number counts as one. The compiler must
 * then round as that Lua does, which it can skip for small numbers. */
static uint8_t integer_bits(cg_Value v) {
  if (CGL_HAS_INTEGERS || v.kind != CG_FLOAT)
    return v.kind == CG_SIGNED ? 64 : 0;
  if (!(v.f >= -0x1p63 && v.f < 0x1p63) || v.f != (double)(int64_t)v.f)
    return 0;
  return v.f >= INT32_MIN && v.f <= INT32_MAX ? 32 : 64;
}

static cg_Facts sign(lua_State *L, cgl_State *S, const cg_Generic *g, int i,
                     cg_Signature *signature, Given *given) {
  cg_Facts facts = {.all = 0};
  if ((given->array = cgl_to_array(L, S, i + 2))) {
    const char *advice =
        cgl_check_array(given->array, S->session.current->device);
    if (advice) refuse(L, g, i, "a live array of the current device", advice);
    return cg_sign_array(signature, given->array);
  }
  if (cgl_to_value(L, i + 2, &given->value)) {
    facts.dtype = given->value.kind == CG_LOGICAL ? CG_BOOL : CG_F64;
    facts.bits = integer_bits(given->value);
    facts.large = fabsl(cg_widen(given->value)) > 0x1p24L;
    return facts;
  }
  given->scalar = cgl_to_scalar(L, S, i + 2);
  if (!given->scalar)
    refuse(L, g, i, "an array, a number, a boolean or a typed scalar",
           lua_istable(L, i + 2) ? "; upload it with cg.array" : "");
  facts.form = CG_A_SCALAR;
  facts.dtype = (uint8_t)given->scalar->dtype;
  return facts;
}

static void pack(lua_State *L, const cg_Generic *g, const cg_Variant *v,
                 const cg_Signature *signature, const Given *given) {
  for (int i = 0; i < signature->count; i++) {
    void *slot = v->kernel->slots[i];
    if (signature->facts[i].form == CG_AN_ARRAY)
      cg_pack_array(given[i].array, slot);
    else if (signature->facts[i].form == CG_A_SCALAR)
      memcpy(slot, given[i].scalar->bytes, given[i].scalar->size);
    else if (!cg_pack_number(given[i].value, v->integer[i], slot))
      refuse(L, g, i, v->integer[i] ? "a whole number" : "a float",
             cg_number_advice(v->integer[i]));
  }
}

static void touch(lua_State *L, cgl_State *S, const cg_Generic *g,
                  const cg_Variant *v, const cg_Signature *signature,
                  const Given *given) {
  for (int i = 0; i < signature->count; i++) {
    if (signature->facts[i].form != CG_AN_ARRAY) continue;
    if (v->written[i] && given[i].array->storage->read_only)
      refuse(L, g, i, "an array that it may write", "; it is " CG_READ_ONLY);
    cg_Access access = !v->written[i] ? CG_READS
                       : v->read[i]   ? CG_UPDATES
                                      : CG_OVERWRITES;
    cgl_try(L, S,
            cg_touch(given[i].array, S->session.current, access, &S->err));
  }
}

static void push_signature(lua_State *L, const cg_Generic *g,
                           const cg_Signature *s, bool any_launch) {
  static const char *const forms[] = {"number", "scalar", "array"};
  char axes[CG_MAX_RANK + 1] = "";
  lua_newtable(L);
  for (int i = 0; i < s->count; i++) {
    cg_Facts f = s->facts[i];
    lua_newtable(L);
    cgl_set_string(L, "form", forms[f.form]);
    cgl_set_string(L, "dtype", cg_dtypes[f.dtype].name);
    cgl_set_integer(L, "rank", f.rank);
    cgl_set_boolean(L, "unit", f.unit);
    cgl_set_integer(L, "alignment", f.alignment);
    cgl_set_integer(L, "width", f.width);
    cgl_set_integer(L, "bits", f.bits);
    cgl_set_boolean(L, "large", f.large);
    lua_rawseti(L, -2, i + 1);
  }
  for (int i = 0; i < s->rank; i++) axes[i] = "xyz"[s->axis[i]];
  if (s->rank >= 0) cgl_set_string(L, "axes", axes);
  cgl_set_boolean(L, "any_launch", any_launch && g->indexed);
  cgl_set_boolean(L, "small", s->small);
  cgl_set_boolean(L, "independent", s->independent);
  if (!g->block[0]) return;
  cgl_push_list(L, g->block, 3);
  lua_setfield(L, -2, "block");
}

static bool is_listed(lua_State *L, int table, const char *set, int i) {
  lua_getfield(L, table, set);
  lua_rawgeti(L, -1, i + 1);
  bool listed = lua_toboolean(L, -1);
  lua_pop(L, 2);
  return listed;
}

static void read_variant(lua_State *L, int table, cg_Variant *v) {
  for (int i = 0; i < v->signature.count; i++) {
    v->integer[i] = is_listed(L, table, "integers", i);
    v->written[i] = is_listed(L, table, "written", i);
    v->read[i] = is_listed(L, table, "read", i);
    v->relevant[i].all = UINT64_MAX;
    if (!is_listed(L, table, "alignments", i)) v->relevant[i].alignment = 0;
    if (!is_listed(L, table, "widths", i)) v->relevant[i].width = 0;
    if (!is_listed(L, table, "sizes", i))
      v->relevant[i].bits = v->relevant[i].large = 0;
  }
  if (cgl_option(L, table, "axes")) {
    const char *axes = lua_tostring(L, -1);
    for (v->signature.rank = 0; *axes; axes++)
      v->signature.axis[v->signature.rank++] = (unsigned char)(*axes - 'x');
  }
  lua_getfield(L, table, "shared");
  v->shared = (int64_t)lua_tonumber(L, -1);
}

void cgl_compile(lua_State *L, cgl_State *S, cg_Generic *g,
                 const cg_Signature *signature, bool any_launch) {
  int top = lua_gettop(L), result = top + 1;
  cg_Variant v = {.signature = *signature};
  size_t size;
  cgl_collect_modules(L, S);
  cgl_push_definition(L, "compile");
  push_signature(L, g, signature, any_launch);
  lua_call(L, 1, 1);
  read_variant(L, result, &v);
  lua_getfield(L, result, "ptx");
  lua_getfield(L, result, "messages");
  const char *messages = lua_tolstring(L, -1, &size);
  cgl_try(L, S,
          cg_add_variant(g, &v, &S->session, lua_tostring(L, -2), messages,
                         size, &S->err));
  lua_settop(L, top);
}

void cgl_push_definition(lua_State *L, const char *key) {
  lua_getuservalue(L, 1);
  lua_getfield(L, -1, "definition");
  lua_getfield(L, -1, key);
  lua_insert(L, -3);
  lua_pop(L, 2);
}

cg_Variant *cgl_variant(lua_State *L, cgl_State *S, cg_Generic *g,
                        const cg_Launch *launch) {
  cg_Signature signature;
  Given given[CG_MAX_ARGUMENTS];
  signature.count = lua_gettop(L) - 1;
  if (signature.count > CG_MAX_ARGUMENTS)
    cgl_raise(L, "a kernel takes at most %d arguments, got %d",
              CG_MAX_ARGUMENTS, signature.count);
  /* Compiling runs finalizers, so the arguments are looked at again. */
  for (;; cgl_compile(L, S, g, &signature, !launch)) {
    if (g->closed) cgl_raise(L, "the kernel was collected");
    cg_sign_launch(&signature, g, S->session.current->device, launch);
    for (int i = 0; i < signature.count; i++)
      signature.facts[i] = sign(L, S, g, i, &signature, &given[i]);
    cg_Variant *v = cg_find_variant(g, &signature, !launch);
    if (!v) continue;
    pack(L, g, v, &signature, given);
    if (launch) touch(L, S, g, v, &signature, given);
    return v;
  }
}
