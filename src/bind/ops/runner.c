/* Running the nodes of the tape that are due, a piece at a time. */
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/noting.h"
#include "bind/device/device.h"
#include "bind/ops/ops.h"
#include "memory/copy.h"

/* The recipes of pieces are spread over several lists, by their keys. */
enum { LISTS = 16 };

/* Making so many bytes takes about as long as a collection. */
enum { LONG_WORK = 64 << 20 };

/* These are the upvalues of run_all, and are like those of an operation. */
enum { RECIPES = 2, ANCHORS };

/* It lies outside the protected call, so that an error leaks no scratch. */
typedef struct {
  cg_Schedule schedule;
  cg_Piece piece;
  cg_Device *device; /* That of the last result. */
  size_t made;       /* The bytes of the results that the script can reach. */
  size_t scratch_bytes; /* Those of the last recipe. */
  int nscratch;
  cg_Array scratch[CG_MAX_SOURCES - CG_FROM_NEW];
} Runner;

static cg_Array *add_scratch(lua_State *L, cgl_State *S, Runner *run,
                             cg_Device *device, const cg_Shape *shape,
                             cg_Dtype dtype) {
  cg_Array *a = &run->scratch[run->nscratch++];
  *a = (cg_Array){NULL, dtype, true, true, .layout = cg_dense(shape)};
  cgl_give_memory(L, S, device, a);
  run->scratch_bytes += a->storage->bytes;
  return a;
}

static void drop_scratch(Runner *run) {
  while (run->nscratch > 0) {
    cg_Storage *s = run->scratch[--run->nscratch].storage;
    if (s) cg_storage_release(s);
  }
}

/* The copy has all the bytes from the first element to the last, so the strides
 * stay, and it lies as the array did against CG_ALIGNMENT. The node's recipe
 * then still serves. */
static void copy_input(lua_State *L, cgl_State *S, Runner *run,
                       cg_Input *input) {
  cg_Array moved = input->array;
  int64_t span[2], size = cg_dtypes[moved.dtype].size;
  if (!cg_span(&moved.layout, span)) span[0] = span[1] = moved.layout.offset;
  int64_t first = span[0], count = span[1] - first;
  cg_Array from = cg_view(&moved, &(cg_Layout){{1, {count}}, {1}, first});
  int64_t lead = (int64_t)(cg_array_address(&from) % CG_ALIGNMENT) / size;
  cg_Array to = *add_scratch(L, S, run, input->node->device,
                             &(cg_Shape){1, {lead + count}}, moved.dtype);
  to.layout = (cg_Layout){{1, {count}}, {1}, lead};
  cgl_try(L, S, cg_check_intact(&from, &S->err));
  S->cited = (cgl_Sites){&input->node->site, 1};
  cgl_try(L, S,
          cgl_span(L, S, input->node->device, "copy", 0,
                   cg_copy(&to, &from, &S->err)));
  moved.storage = to.storage;
  moved.layout.offset += lead - first;
  cg_redirect(input, &moved);
}

/* A node by itself has its result where its recipe says. A piece's recipe
 * begins its new arrays with the stored results, in order. */
static void make_arrays(lua_State *L, cgl_State *S, Runner *run,
                        const cg_Recipe *r, cg_Node *const *nodes, int count) {
  cg_Call *c = &run->piece.call;
  const cg_Array **arrays = &c->arrays[CG_FROM_NEW];
  for (int i = 0; i < r->narrays; i++) arrays[i] = NULL;
  run->scratch_bytes = 0;
  for (int k = 0, next = CG_FROM_NEW; k < count; k++) {
    cg_Array *result = &nodes[k]->result;
    if (!nodes[k]->stored || !result->storage) continue;
    if (result->storage->promised) cgl_give_memory(L, S, c->device, result);
    if (cg_is_reachable(result->storage)) run->made += result->storage->bytes;
    run->device = c->device;
    c->arrays[count > 1 ? next++ : r->results[0]] = result;
  }
  for (int i = 0; i < r->narrays; i++) {
    cg_Layout layout;
    if (arrays[i]) continue;
    cg_fill_layout(&r->arrays[i].blank, c->sizes, &layout);
    arrays[i] = add_scratch(L, S, run, c->device, &layout.shape,
                            r->arrays[i].blank.dtype);
  }
}

/* Runs the recipe on top of the stack, for some nodes, and pops it. The wait at
 * its end may find the failure of any earlier work, so the nodes count as run
 * even then. */
static void run_recipe(lua_State *L, cgl_State *S, Runner *run,
                       const cg_Recipe *r, cg_Node *const *nodes, int count) {
  cg_Call *c = &run->piece.call;
  cgl_find_variants(L, S, r, c);
  make_arrays(L, S, run, r, nodes, count);
  if (S->observed && count > 1) {
    cgl_queue_observed(L, S, r, &run->piece);
  } else {
    S->cited = (cgl_Sites){&nodes[0]->site, 1};
    cgl_try(L, S,
            cg_begin_recipe(r, c, &S->err) &&
                cgl_span(L, S, c->device, c->name, (size_t)r->nsteps,
                         cg_queue_steps(r, 0, r->nsteps, c, &S->err)));
  }
  bool ended = cg_end_recipe(r, c, &S->err);
  if (ended && r->nvalues)
    S->fusion.value = cg_decode(r->values[0], c->device->mailbox);
  while (count-- > 0) cg_finish_node(&S->fusion.tape, nodes[count]);
  drop_scratch(run);
  cgl_try(L, S, ended);
  lua_pop(L, 1);
}

static void run_alone(lua_State *L, cgl_State *S, Runner *run, cg_Node *node) {
  node->stored = true;
  cg_recall(&run->piece, node);
  cgl_push_recipe(L, S, node->recipe);
  run_recipe(L, S, run, node->recipe, &node, 1);
}

static cg_Recipe **list_for(lua_State *L, const cg_Key *key) {
  cg_Recipe **lists = lua_touserdata(L, lua_upvalueindex(RECIPES));
  uint64_t sum = 0;
  for (int i = 0; i < key->length; i++) sum = 31 * sum + key->words[i];
  return &lists[sum * UINT64_C(0x9E3779B97F4A7C15) >> 32 & (LISTS - 1)];
}

static const cg_Recipe *push_recipe_for(lua_State *L, cgl_State *S,
                                        cg_Piece *p) {
  int anchors = lua_upvalueindex(ANCHORS);
  cg_Recipe **list = list_for(L, &p->key);
  cg_Recipe *r = cg_find_recipe(list, &p->key, &p->call);
  if (r) cgl_push_listed(L, anchors, r);
  if (r) return r;
  cgl_write_piece(L, S, p);
  return cgl_learn_recipe(L, anchors, list, &p->key, &p->call);
}

/* A recipe with no steps says that the piece is too large for one. */
static void run_piece(lua_State *L, cgl_State *S, Runner *run) {
  cg_Piece *p = &run->piece;
  for (cg_cut_piece(p, &run->schedule); p->count > 1;) {
    const cg_Recipe *r = push_recipe_for(L, S, p);
    if (r->nsteps) {
      cg_shift_window(&run->schedule, p->count);
      run_recipe(L, S, run, r, p->nodes, p->count);
      return;
    }
    cg_halve_piece(p, &run->schedule);
  }
  cg_shift_window(&run->schedule, 1);
  run_alone(L, S, run, p->nodes[0]);
}

static int run_all(lua_State *L) {
  cgl_State *S = cgl_state(L);
  Runner *run = lua_touserdata(L, 1);
  cg_Node *node;
  cg_Input *input;
  cg_begin_schedule(&run->schedule, &S->fusion.tape);
  for (;; lua_settop(L, 1), drop_scratch(run)) {
    switch (cg_next_move(&run->schedule, &node, &input)) {
    case CG_RUN_PIECE: run_piece(L, S, run); break;
    case CG_COPY_INPUT: copy_input(L, S, run, input); break;
    case CG_RUN_ALONE: run_alone(L, S, run, node); break;
    default: /* The script is likely to make such results again. */
      if (run->made >= LONG_WORK)
        cgl_collect_ahead(L, run->device, run->made + run->scratch_bytes);
      return 0;
    }
  }
}

static int run_protected(lua_State *L, cgl_State *S) {
  Runner run;
  run.nscratch = 0;
  run.made = run.scratch_bytes = 0;
  S->fusion.running = true;
  cgl_adopt_fresh(L, S);
  lua_rawgeti(L, LUA_REGISTRYINDEX, S->fusion.runner_ref);
  lua_pushlightuserdata(L, &run);
  int failed = lua_pcall(L, 1, 0, 0);
  S->fusion.running = false;
  S->cited.count = 0;
  drop_scratch(&run);
  if (failed) cg_abandon_schedule(&S->fusion.tape);
  return failed;
}

void cgl_open_runner(lua_State *L, cgl_State *S) {
  size_t size = LISTS * sizeof(cg_Recipe *);
  lua_pushvalue(L, CGL_STATE);
  memset(lua_newuserdata(L, size), 0, size);
  lua_newtable(L);
  lua_pushcclosure(L, run_all, ANCHORS);
  S->fusion.runner_ref = luaL_ref(L, LUA_REGISTRYINDEX);
  S->fusion.run = run_protected;
}
