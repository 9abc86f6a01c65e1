/* Describing a piece: to the Lua half, which writes its recipe, and to
 * profiles. lua/cudagrid/ops/fusion/graph.lua explains the tables. */
#include <stdio.h>
#include <string.h>

#include "bind/device/device.h"
#include "bind/ops/ops.h"

static void push_source(lua_State *L, const cg_Call *c, int source) {
  const cg_Array *a = c->arrays[source];
  lua_newtable(L);
  cgl_set_integer(L, "source", source);
  if (!a) return;
  cgl_set_string(L, "dtype", cg_dtypes[a->dtype].name);
  cgl_set_layout(L, &a->layout, (int64_t)(cg_array_address(a) % CG_ALIGNMENT));
  if (!(c->written >> source & 1)) return;
  lua_newtable(L);
  for (int i = 0; i < c->count; i++) {
    lua_pushstring(L, cgl_overlap_names[cg_overlap_of(c, i, source)]);
    lua_rawseti(L, -2, i);
  }
  lua_setfield(L, -2, "overlaps");
}

static void push_input(lua_State *L, const cg_Input *input) {
  lua_newtable(L);
  if (input->source >= 0) {
    cgl_set_integer(L, "source", input->source);
    return;
  }
  const cg_Node *maker = input->array.storage->noted.maker;
  cgl_set_integer(L, "node", maker->place);
  cg_Layout layout;
  cg_Part part = cg_view_of_result(&input->array, &layout);
  cgl_set_layout(L, &layout, layout.offset);
  if (part) cgl_set_string(L, "part", part == CG_REAL_PART ? ".re" : ".im");
}

static void push_node(lua_State *L, cgl_State *S, const cg_Piece *p, int k) {
  const cg_Node *n = p->nodes[k];
  lua_newtable(L);
  for (int i = 0; i < cg_count_inputs(n); i++) {
    push_input(L, &n->inputs[i]);
    if (i < n->count)
      lua_rawseti(L, -2, i + 1);
    else
      lua_setfield(L, -2, "target");
  }
  if (n->result.storage) {
    cgl_push_list(L, n->result.layout.shape.extent,
                  n->result.layout.shape.rank);
    lua_setfield(L, -2, "shape");
  }
  if (n->recipe->cites) cgl_set_integer(L, "site", p->sites[k]);
  cgl_set_boolean(L, "stored", n->stored);
  cgl_push_recipe(L, S, n->recipe);
  lua_getuservalue(L, -1);
  lua_getfield(L, -1, "rule");
  lua_setfield(L, -4, "rule");
  lua_pop(L, 2);
}

void cgl_write_piece(lua_State *L, cgl_State *S, const cg_Piece *p) {
  const cg_Call *c = &p->call;
  cgl_push_private(L, S, "write_piece");
  lua_newtable(L);
  for (int i = 0; i < c->count; i++) {
    push_source(L, c, i);
    lua_rawseti(L, -2, i + 1);
  }
  cgl_set_call(L, c);
  lua_newtable(L);
  for (int k = 0; k < p->count; k++) {
    push_node(L, S, p, k);
    lua_rawseti(L, -2, k + 1);
  }
  lua_call(L, 2, 1);
}

/* Adds a word to a name, unless it has that word already. */
static void add_word(cg_Text *name, const char *word) {
  size_t length = strlen(name->text);
  if (!strstr(cg_text("%s ", name->text).text, cg_text(" %s ", word).text))
    snprintf(name->text + length, sizeof name->text - length, " %s", word);
}

/* The recipe's user value lists its kernels. Each has the count of its steps,
 * and the places of the nodes that it covers. */
void cgl_queue_observed(lua_State *L, cgl_State *S, const cg_Recipe *r,
                        cg_Piece *p) {
  lua_getuservalue(L, -1);
  lua_getfield(L, -1, "kernels");
  lua_pushliteral(L, "steps"); /* From here on nothing is allocated. */
  int kernels = lua_gettop(L) - 1, key = kernels + 1, kernel = key + 1;
  cgl_try(L, S, cg_begin_recipe(r, &p->call, &S->err));
  for (int i = 1, first = 0; first < r->nsteps; i++, lua_settop(L, key)) {
    uint64_t sites[CG_MAX_PIECE];
    cg_Text name = {"fused"};
    lua_rawgeti(L, kernels, i);
    int count = (int)lua_rawlen(L, kernel);
    for (int k = 0; k < count; k++, lua_pop(L, 1)) {
      lua_rawgeti(L, kernel, k + 1);
      const cg_Node *n = p->nodes[lua_tointeger(L, -1) - 1];
      sites[k] = n->site;
      add_word(&name, n->recipe->name);
    }
    lua_pushvalue(L, key);
    lua_rawget(L, kernel);
    int steps = (int)lua_tointeger(L, -1);
    S->cited = (cgl_Sites){sites, count};
    cgl_try(
        L, S,
        cgl_span(L, S, p->call.device, name.text, (size_t)steps,
                 cg_queue_steps(r, first, first + steps, &p->call, &S->err)));
    first += steps;
  }
  lua_pop(L, 3);
}
