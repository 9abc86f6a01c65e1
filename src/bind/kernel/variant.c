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

cg_Text cgl_argument_text(lua_State *L, int layout, int position) {
  if (!layout) return cg_text("argument #%d", position);
  cgl_push_definition(L, 1, "place");
  lua_pushinteger(L, layout);
  lua_pushinteger(L, position);
  lua_call(L, 2, 1);
  cg_Text text = cg_text("%.150s", lua_tostring(L, -1));
  lua_pop(L, 1);
  return text;
}

static _Noreturn void refuse_argument(lua_State *L, const cg_Generic *g,
                                      int layout, int i, const char *wanted,
                                      const char *advice) {
  cg_Text place = cgl_argument_text(L, layout, i + 1);
  cgl_refuse(L, i + 2, cg_text("%.170s of '%s'", place.text, g->name).text,
             wanted, advice);
}

/* Gives false if the argument is a table. */
static bool read_argument(lua_State *L, cgl_State *S, const cg_Generic *g,
                          int layout, int i, cg_Given *given) {
  const cgl_Argument *scalar;
  if ((given->array = cgl_to_array(L, S, i + 2))) {
    given->form = CG_AN_ARRAY;
    const char *advice =
        cgl_check_array(given->array, S->session.current->device);
    if (advice)
      refuse_argument(L, g, layout, i, "a live array of the current device",
                      advice);
  } else if (cgl_to_value(L, i + 2, &given->value)) {
    given->form = CG_A_NUMBER;
    given->bits = integer_bits(given->value);
  } else if ((scalar = cgl_to_scalar(L, S, i + 2))) {
    *given = (cg_Given){CG_A_SCALAR, scalar->dtype, .bytes = scalar->bytes};
  } else if (lua_istable(L, i + 2)) {
    return false;
  } else {
    refuse_argument(L, g, layout, i,
                    "an array, a number, a boolean, a typed scalar or a table",
                    "");
  }
  return true;
}

/* Replaces the arguments with the numbers and arrays that they are or hold, and
 * gives the number of their layout; see lua/cudagrid/kernel/tables.lua. */
static int spread_tables(lua_State *L) {
  cgl_push_definition(L, 1, "spread");
  lua_insert(L, 2);
  lua_call(L, lua_gettop(L) - 2, LUA_MULTRET);
  int layout = (int)lua_tointeger(L, 2);
  lua_remove(L, 2);
  luaL_checkstack(L, LUA_MINSTACK, NULL);
  return layout;
}

static void push_signature(lua_State *L, const cg_Generic *g,
                           const cg_Card *card, const cg_Signature *s,
                           bool any_launch) {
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
    cgl_set_integer(L, "length", f.length);
    cgl_set_integer(L, "bits", f.bits);
    cgl_set_boolean(L, "large", f.large);
    cgl_set_boolean(L, "steady", f.steady);
    cgl_set_boolean(L, "turned", f.turned);
    lua_rawseti(L, -2, i + 1);
  }
  for (int i = 0; i < s->rank; i++) axes[i] = "xyz"[s->axis[i]];
  if (s->rank >= 0) cgl_set_string(L, "axes", axes);
  if (s->layout) cgl_set_integer(L, "layout", s->layout);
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
    if (!is_listed(L, table, "alignments", i))
      v->relevant[i].alignment = v->relevant[i].turned = 0;
    if (!is_listed(L, table, "widths", i)) v->relevant[i].width = 0;
    if (!is_listed(L, table, "lengths", i)) v->relevant[i].length = 0;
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
      refuse_argument(
          L, g, v->signature.layout, i, "an array that it may write",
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
  signature.layout = 0;
  for (;;) { /* Compiling runs finalizers, which may free an argument. */
    int read = 0;
    while (read < count &&
           read_argument(L, S, g, signature.layout, read, &given[read]))
      read++;
    cg_Device *device = S->session.current->device;
    signature.count = count;
    if (read < count) {
      signature.layout = spread_tables(L);
      count = lua_gettop(L) - 1;
    } else if (!(v = cg_match(&signature, g, device, launch, given)))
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
    refuse_argument(L, g, signature.layout, bad,
                    cg_number_wanted(v->integer[bad]),
                    cg_number_advice(v->integer[bad]));
  if (launch) touch_arrays(L, S, g, v, given, count, launch);
  return v;
}
