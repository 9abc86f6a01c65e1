/* From a call's arguments to the variant of a Lua kernel that takes them. Only
 * a miss leaves C, to have the kernel's definition compile one. */
#include "bind/base/argument.h"
#include "bind/base/collector.h"
#include "bind/kernel/kernel.h"

/* On a Lua with no integers, any whole number counts as one. The compiler must
 * then round as that Lua does, which it can skip for small numbers. */
static uint8_t integer_bits(cg_Value v) {
  if (CGL_HAS_INTEGERS || v.kind != CG_FLOAT)
    return v.kind == CG_SIGNED ? 64 : 0;
  if (!(v.f >= -0x1p63 && v.f < 0x1p63) || v.f != (double)(int64_t)v.f)
    return 0;
  return v.f >= INT32_MIN && v.f <= INT32_MAX ? 32 : 64;
}

static void read_argument(lua_State *L, cgl_State *S, const cg_Generic *g,
                          int i, cg_Given *given) {
  const cgl_Argument *scalar;
  if ((given->array = cgl_to_array(L, S, i + 2))) {
    given->form = CG_AN_ARRAY;
    cgl_check_usable(L, given->array, S->session.current->device, g->name,
                     i + 1, i + 2);
  } else if (cgl_to_value(L, i + 2, &given->value)) {
    given->form = CG_A_NUMBER;
    given->bits = integer_bits(given->value);
  } else if ((scalar = cgl_to_scalar(L, S, i + 2))) {
    *given = (cg_Given){CG_A_SCALAR, scalar->dtype, .bytes = scalar->bytes};
  } else {
    cgl_bad_argument(L, g->name, i + 1, i + 2,
                     "an array, a number, a boolean or a typed scalar",
                     lua_istable(L, i + 2) ? "; upload it with cg.array" : "");
  }
}

static void push_signature(lua_State *L, const cg_Generic *g, const cg_Card *card,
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
    cgl_set_boolean(L, "unit", f.step == 1);
    cgl_set_boolean(L, "flat", f.form == CG_AN_ARRAY && f.step == 0);
    cgl_set_integer(L, "alignment", f.alignment);
    cgl_set_integer(L, "width", f.width);
    cgl_set_integer(L, "bits", f.bits);
    cgl_set_boolean(L, "large", f.large);
    cgl_set_boolean(L, "steady", f.steady);
    cgl_set_boolean(L, "turned", f.turned);
    lua_rawseti(L, -2, i + 1);
  }
  for (int i = 0; i < s->rank; i++) axes[i] = "xyz"[s->axis[i]];
  if (s->rank >= 0) cgl_set_string(L, "axes", axes);
  cgl_set_boolean(L, "any_launch", any_launch && g->indexed);
  cgl_set_boolean(L, "small", s->small);
  cgl_set_integer(L, "sm", s->sm);
  cgl_set_integer(L, "most_shared", card->limits.shared_opt_in);
  cgl_set_boolean(L, "warpgroups", s->sm == 90 && cg_newest_cuda(card) >= 12);
  cgl_set_boolean(L, "overlaps", s->overlaps);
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
    v->access[i] = !is_listed(L, table, "written", i) ? CG_READS
                   : is_listed(L, table, "read", i)   ? CG_UPDATES
                                                      : CG_STORES;
    v->covered[i] = is_listed(L, table, "covered", i);
    v->relevant[i].all = UINT64_MAX;
    if (!is_listed(L, table, "alignments", i)) v->relevant[i].alignment = v->relevant[i].turned = 0;
    if (!is_listed(L, table, "widths", i)) v->relevant[i].width = 0;
    if (!is_listed(L, table, "early", i)) v->relevant[i].steady = false;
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
  lua_getfield(L, table, "needs_block");
  v->needs_block = lua_toboolean(L, -1);
}

void cgl_compile(lua_State *L, cgl_State *S, cg_Generic *g, int owner,
                 cg_Device *device, const cg_Signature *signature,
                 bool any_launch) {
  int top = lua_gettop(L), result = top + 1;
  cg_Variant v = {.signature = *signature};
  cg_Image image = {0};
  if (g->closed) cgl_raise(L, "the kernel was collected");
  cgl_collect_modules(L, S);
  cgl_push_definition(L, owner, "compile");
  push_signature(L, g, device->card, signature, any_launch);
  lua_call(L, 1, 1);
  read_variant(L, result, &v);
  lua_getfield(L, result, "ptx");
  lua_getfield(L, result, "messages");
  image.data = lua_tolstring(L, -2, &image.size);
  image.messages = lua_tolstring(L, -1, &image.messages_size);
  cgl_try(L, S, cg_add_variant(g, &v, device, image, &S->err));
  lua_settop(L, top);
}

void cgl_push_definition(lua_State *L, int owner, const char *key) {
  lua_getuservalue(L, owner);
  lua_getfield(L, -1, "definition");
  lua_getfield(L, -1, key);
  lua_insert(L, -3);
  lua_pop(L, 2);
}

static bool want_arguments(cgl_State *S, const cg_Variant *v,
                           const cg_Given *given, int count) {
  bool wanted = false;
  for (int i = 0; i < count; i++)
    wanted |= given[i].form == CG_AN_ARRAY &&
              cgl_want(S, given[i].array, v->access[i] != CG_READS);
  return wanted;
}

/* Whether a launch sets every element of an argument, and reads none of it. */
static bool overwrites(const cg_Variant *v, const cg_Given *given, int i,
                       const cg_Launch *launch) {
  const cg_Array *a = given[i].array;
  if (!v->covered[i] || v->access[i] != CG_STORES ||
      !cg_shape_equal(&a->layout.shape, &launch->request.shape))
    return false;
  for (int k = 0; k < v->signature.count; k++)
    if (k != i && given[k].form == CG_AN_ARRAY &&
        given[k].array->storage == a->storage)
      return false;
  return true;
}

/* Announces what a launch does to its arrays, or raises if it may not run. */
static void touch_arrays(lua_State *L, cgl_State *S, const cg_Generic *g,
                         const cg_Variant *v, const cg_Given *given, int count,
                         const cg_Launch *launch) {
  for (int i = 0; i < count; i++)
    if (given[i].form == CG_AN_ARRAY && v->access[i] != CG_READS &&
        cg_is_read_only(given[i].array))
      cgl_bad_argument(
          L, g->name, i + 1, i + 2, "an array that it may write",
          cg_text("; it is %s", cg_why_read_only(given[i].array)).text);
  /* A recording trusts that an output is set once it has been touched, so
   * nothing may refuse the launch after that. */
  if (S->session.recording && launch->device == S->session.current->device) {
    cg_Launch trial = *launch;
    cgl_try(L, S, cg_launch_fit(&trial, v->kernel, v->shared, &S->err));
  }
  for (int i = 0; i < count; i++) {
    if (given[i].form != CG_AN_ARRAY) continue;
    bool may_move = S->session.recording && overwrites(v, given, i, launch);
    cgl_try(L, S,
            cg_touch(given[i].array, S->session.current,
                     may_move ? CG_OVERWRITES : v->access[i], &S->err));
    if (may_move) cg_pack(v, given); /* The array may have a new address. */
  }
}

const cg_Variant *cgl_variant(lua_State *L, cgl_State *S, cg_Generic *g,
                              const cg_Launch *launch) {
  cg_Given given[CG_MAX_ARGUMENTS];
  const cg_Variant *v;
  int count = lua_gettop(L) - 1;
  if (count > CG_MAX_ARGUMENTS)
    cgl_raise(L, "a kernel takes at most %d arguments, got %d",
              CG_MAX_ARGUMENTS, count);
  cg_Signature signature;
  signature.count = count;
  for (;;) { /* Compiling runs finalizers, which may free an argument. */
    for (int i = 0; i < count; i++) read_argument(L, S, g, i, &given[i]);
    cg_Device *device = S->session.current->device;
    if (!(v = cg_match(&signature, g, device, launch, given)))
      cgl_compile(L, S, g, 1, device, &signature, !launch);
    else if (launch && cgl_has_tape(S) && want_arguments(S, v, given, count))
      cgl_run_tape(L, S);
    else
      break;
  }
  if (v->needs_block && launch && !launch->request.block[0])
    cgl_try(L, S, cg_refuse_over(g->name, &S->err));
  int bad = cg_pack(v, given);
  if (bad >= 0)
    cgl_bad_argument(L, g->name, bad + 1, bad + 2,
                     cg_number_wanted(v->integer[bad]),
                     cg_number_advice(v->integer[bad]));
  if (launch) touch_arrays(L, S, g, v, given, count, launch);
  return v;
}
