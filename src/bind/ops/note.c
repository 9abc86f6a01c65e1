/* Noting an operation on the tape of a fused function. */
#include "bind/array/array.h"
#include "bind/base/noting.h"
#include "bind/ops/ops.h"

/* A node does not keep its recipe alive, so the state does. It goes on holding
 * up to so many, which saves the next call from anchoring them again. */
enum { FEW_ANCHORS = 256 };

void cgl_anchor(lua_State *L, cgl_State *S, cg_Recipe *r) {
  if (r->anchor) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->fusion.anchors_ref);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, S->fusion.anchors + 1);
  lua_pop(L, 1);
  r->anchor = ++S->fusion.anchors;
}

void cgl_push_recipe(lua_State *L, const cgl_State *S, const cg_Recipe *r) {
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->fusion.anchors_ref);
  lua_rawgeti(L, -1, r->anchor);
  lua_remove(L, -2);
}

void cgl_trim_anchors(lua_State *L, cgl_State *S) {
  if (S->fusion.anchors <= FEW_ANCHORS || S->fusion.tape.last) return;
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->fusion.anchors_ref);
  for (; S->fusion.anchors > 0; S->fusion.anchors--) {
    lua_rawgeti(L, -1, S->fusion.anchors);
    ((cg_Recipe *)lua_touserdata(L, -1))->anchor = 0;
    lua_pushnil(L);
    lua_rawseti(L, -3, S->fusion.anchors);
    lua_pop(L, 1);
  }
  lua_pop(L, 1);
}

/* A node gives one array, or writes one. It may give a Lua value if that fuses
 * with the nodes of its operands. A write that must be refused is run at once,
 * for the sake of its error. */
bool cgl_may_note(lua_State *L, const cgl_State *S, const cg_Recipe *r,
                  const cg_Call *c) {
  const cg_Array *out = c->arrays[CG_FROM_OUT];
  bool has_pending = false;
  if (!cgl_is_noting(L, S) || r->at_once) return false;
  for (int i = 0; i < c->count; i++) {
    const cg_Array *a = c->arrays[i];
    if (a && !(cg_is_live(a) && cgl_can_note(a))) return false;
    has_pending |= r->nvalues && a && cg_pending(a->storage);
  }
  if (out && !(cg_is_live(out) && cgl_can_note(out) && !cg_is_read_only(out)))
    return false;
  if (r->nvalues) return r->fuses && has_pending;
  return r->nresults == 1 || (out && r->nresults == 0);
}

void cgl_catch_up_call(lua_State *L, cgl_State *S, const cg_Call *c, int out) {
  cg_Array *target = out ? lua_touserdata(L, out) : NULL;
  bool wanted = target && cgl_want(S, target, true);
  for (int i = 0; i < c->count; i++)
    wanted |= c->arrays[i] && cgl_want(S, c->arrays[i], false);
  if (wanted) cgl_run_tape(L, S);
  if (target && cg_is_live(target) && cg_is_blank(target->storage))
    cgl_give_memory(L, S, c->device, target);
}

/* An 'out' that is blank becomes the node's result, and so is not a write. */
static const cg_Array *push_result(lua_State *L, cgl_State *S,
                                   const cg_Recipe *r, const cg_Call *c,
                                   int out) {
  const cg_Array *target = c->arrays[CG_FROM_OUT];
  if (r->nvalues) return NULL;
  if (target) {
    lua_pushvalue(L, out);
    return cg_is_blank(target->storage) ? target : NULL;
  }
  const cg_Blank *blank = &r->arrays[r->results[0] - CG_FROM_NEW].blank;
  cg_Shape shape;
  for (shape.rank = 0; shape.rank < blank->rank; shape.rank++)
    shape.extent[shape.rank] = c->sizes[blank->extent[shape.rank]];
  const cg_Array *result =
      cgl_push_promise(L, S, c->device, &shape, blank->dtype);
  for (int i = 0; i < c->count; i++) /* A finalizer may have run. */
    if (c->arrays[i]) cgl_check_live(L, c->arrays[i]);
  return result;
}

int cgl_note(lua_State *L, cgl_State *S, const cg_Recipe *r, cg_Call *c,
             int out) {
  c->refused = 0;
  if (r->tests_numbers && !cg_check_numbers(r, c, &S->err))
    cgl_refuse_call_of(L, S, c);
  cgl_try(L, S, cgl_find_site(L, S, &c->site));
  const cg_Array *result = push_result(L, S, r, c, out);
  cg_Node *node = cg_note(&S->fusion.tape, r, c, result, &S->err);
  cgl_try(L, S, node);
  if (!r->nvalues) return r->nresults;
  cg_want_node(&S->fusion.tape, node);
  cgl_run_tape(L, S);
  cgl_push_value(L, S->fusion.value);
  return 1;
}
