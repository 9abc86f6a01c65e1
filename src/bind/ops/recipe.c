/* Reading a recipe from the Lua half, and giving its results to a script. */
#include <string.h>

#include "bind/array/array.h"
#include "bind/device/device.h"
#include "bind/ops/ops.h"

/* Pushes a list of the recipe's, and gives its length. */
static int push_list(lua_State *L, int recipe, const char *name, int most) {
  lua_getfield(L, recipe, name);
  size_t length = lua_rawlen(L, -1);
  if (length > (size_t)most) cgl_raise(L, "a recipe has too many %s", name);
  return (int)length;
}

/* A term lists its operator, its clamped value and one or two operands. */
static cg_Term read_term(lua_State *L) {
  int64_t items[4];
  for (int i = 0; i < 4; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, -1, i + 1);
    items[i] = (int64_t)lua_tonumber(L, -1);
  }
  return (cg_Term){(uint8_t)items[0], (int8_t)items[1], (cg_Position)items[2],
                   (cg_Position)items[3], items[2]};
}

/* Copies a field of the Lua half's table into the list of steps, which is the
 * recipe's user value. Gives whether the field is set. */
static bool keep_field(lua_State *L, int table, int steps, const char *name) {
  lua_getfield(L, table, name);
  bool is_set = lua_toboolean(L, -1);
  lua_setfield(L, steps, name);
  return is_set;
}

static cg_Recipe *read_recipe(lua_State *L, const cg_Key *key) {
  size_t key_bytes = (size_t)key->length * sizeof *key->words;
  int table = lua_gettop(L), arrays = table + 1, steps = table + 2;
  int results = table + 3, values = table + 4, terms = table + 5;
  cg_Recipe head = {.length = key->length};
  head.narrays = push_list(L, table, "arrays", CG_MAX_SOURCES - CG_FROM_NEW);
  head.nsteps = push_list(L, table, "steps", CG_MAX_STEPS);
  head.nresults = push_list(L, table, "results", CG_MAX_RANK);
  head.nvalues = push_list(L, table, "values", CG_MAILBOX_CELLS);
  head.nterms = push_list(L, table, "terms", CG_MAX_SIZES);
  bool unwatched = cgl_option(L, table, "unwatched");
  head.claims = cgl_option(L, table, "claims");
  head.cites = cgl_option(L, table, "cites");
  head.may_fail = head.cites || cgl_option(L, table, "custom");
  head.tests_numbers = cgl_option(L, table, "tests_numbers");
  head.at_once = cgl_option(L, table, "at_once");
  head.multiplies = cgl_flag(L, table, "multiplies", false);
  head.fuses = keep_field(L, table, steps, "rule");
  keep_field(L, table, steps, "kernels");
  keep_field(L, table, steps, "name");
  lua_getfield(L, steps, "name");
  head.name = lua_tostring(L, -1);
  head.serial = ++cgl_state(L)->recipes;
  cg_Recipe *r = lua_newuserdata(
      L, sizeof *r + key_bytes + head.nterms * sizeof(cg_Term) +
             head.narrays * sizeof(cg_NewArray) + head.nsteps * sizeof(void *));
  int top = lua_gettop(L);
  *r = head;
  memcpy(r->key, key->words, key_bytes);
  r->terms = (cg_Term *)(r->key + r->length);
  r->steps = (cg_Step **)(r->terms + r->nterms);
  r->arrays = (cg_NewArray *)(r->steps + r->nsteps);
  for (int i = 0; i < r->nterms; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, terms, i + 1);
    r->terms[i] = read_term(L);
  }
  for (int i = 0; i < r->narrays; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, arrays, i + 1);
    r->arrays[i] = (cg_NewArray){cgl_read_blank(L, top + 1), true};
  }
  for (int i = 0; i < r->nsteps; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, steps, i + 1);
    cg_Step *step = lua_touserdata(L, -1);
    step->launch.unwatched = unwatched;
    r->steps[i] = step;
  }
  for (int i = 0; i < r->nresults; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, results, i + 1);
    int source = r->results[i] = (int)lua_tointeger(L, -1);
    if (source >= CG_FROM_NEW) r->arrays[source - CG_FROM_NEW].scratch = false;
  }
  for (int i = 0; i < r->nvalues; i++, lua_pop(L, 1)) {
    lua_rawgeti(L, values, i + 1);
    r->values[i] = cgl_dtype(L, top + 1, CG_F32);
  }
  lua_pushvalue(L, steps); /* The user value keeps the steps alive. */
  lua_setuservalue(L, top);
  lua_replace(L, table);
  lua_settop(L, table);
  return r;
}

void cgl_push_listed(lua_State *L, int anchors, cg_Recipe *recipe) {
  lua_pushlightuserdata(L, recipe);
  lua_rawget(L, anchors);
}

cg_Recipe *cgl_learn_recipe(lua_State *L, int anchors, cg_Recipe **list,
                            const cg_Key *key, cg_Call *c) {
  cg_Recipe *recipe = read_recipe(L, key);
  recipe->has_out = c->arrays[CG_FROM_OUT] != NULL;
  if (!cg_evaluate(recipe->terms, recipe->nterms, c->sizes, c->inputs))
    cgl_raise(L, "'%s' would pass the limit of 2^53 elements", c->name);
  lua_pushlightuserdata(L, recipe);
  lua_pushvalue(L, -2);
  lua_rawset(L, anchors);
  cg_Recipe *oldest = cg_add_recipe(list, recipe);
  if (!oldest) return recipe;
  lua_pushlightuserdata(L, oldest);
  lua_pushnil(L);
  lua_rawset(L, anchors);
  return recipe;
}

const char *const cgl_overlap_names[] = {NULL, "start", "some"};

void cgl_set_layout(lua_State *L, const cg_Layout *layout, int64_t offset) {
  cgl_push_list(L, layout->shape.extent, layout->shape.rank);
  lua_setfield(L, -2, "shape");
  cgl_push_list(L, layout->stride, layout->shape.rank);
  lua_setfield(L, -2, "strides");
  cgl_set_integer(L, "offset", offset);
}

void cgl_set_call(lua_State *L, const cg_Call *c) {
  cgl_push_device(L, cgl_state(L), c->device);
  lua_setfield(L, -2, "device");
  cgl_push_list(L, c->sizes, c->inputs);
  lua_setfield(L, -2, "inputs");
}

void cgl_refuse_call_of(lua_State *L, cgl_State *S, const cg_Call *c) {
  if (!c->refused) cgl_fail(L, S);
  cgl_bad_argument(L, c->name, c->refused, c->refused, S->err.text, c->advice);
}

/* This comes before any allocation, so that a refusal of the compiler's costs
 * no memory. */
void cgl_find_variants(lua_State *L, cgl_State *S, const cg_Recipe *r,
                       cg_Call *c) {
  cg_Signature signature;
  for (int i = 0; i < r->nsteps; i++) {
    cg_Step *step = r->steps[i];
    c->variants[i] = step->kernel ? cg_match_step(&signature, step, c) : NULL;
    if (!step->kernel && step->routine != CG_MULTIPLY)
      cgl_prepare_step(L, S, step, c, NULL);
    if (c->variants[i] || !step->kernel) continue;
    lua_getuservalue(L, -1);
    lua_rawgeti(L, -1, i + 1);
    c->variants[i] = cgl_compile_step(L, S, lua_gettop(L), c);
    lua_pop(L, 2);
  }
}

int cgl_run_recipe(lua_State *L, cgl_State *S, const cg_Recipe *r, cg_Call *c,
                   int out) {
  int first = lua_gettop(L) + 1;
  luaL_checkstack(L, r->narrays + LUA_MINSTACK, NULL);
  cgl_find_variants(L, S, r, c);
  for (int i = 0; i < r->narrays; i++) {
    const cg_Blank *blank = &r->arrays[i].blank;
    cg_Layout layout;
    cg_fill_layout(blank, c->sizes, &layout);
    c->arrays[CG_FROM_NEW + i] =
        cgl_push_output(L, S, c->device, &layout.shape, blank->dtype);
  }
  if (r->cites) cgl_try(L, S, cgl_find_site(L, S, &c->site));
  if (!cg_begin_recipe(r, c, &S->err) ||
      !cgl_span(L, S, c->device, c->name, (size_t)r->nsteps,
                cg_queue_steps(r, 0, r->nsteps, c, &S->err)) ||
      !cg_end_recipe(r, c, &S->err))
    cgl_refuse_call_of(L, S, c);
  for (int i = 0; i < r->narrays; i++)
    if (r->arrays[i].scratch) cgl_drop(S, lua_touserdata(L, first + i));
  for (int i = 0; i < r->nresults; i++)
    lua_pushvalue(L, r->results[i] == CG_FROM_OUT
                         ? out
                         : first + r->results[i] - CG_FROM_NEW);
  for (size_t i = 0; i < (size_t)r->nvalues; i++)
    cgl_push_value(
        L, cg_decode(r->values[i], (char *)c->device->mailbox + i * CG_CELL));
  return r->nresults + r->nvalues;
}
