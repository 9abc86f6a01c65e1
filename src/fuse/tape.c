/* Adding nodes to the tape, and removing those that nothing needs. */
#include "fuse/tape.h"

#include <stdlib.h>

#include "memory/reclaim.h"
#include "memory/temporary.h"

enum { SHORT_TAPE = 1024 };
enum { SMALL = 3 }; /* Nodes with up to so many inputs all have one size. */

static void attach(cg_Input *input, const cg_Array *array) {
  cg_Storage *s = array->storage;
  input->array = *array;
  input->next = NULL;
  input->previous = s->noted.last;
  *(s->noted.last ? &s->noted.last->next : &s->noted.first) = input;
  s->noted.last = input;
  s->noted.inputs++;
  s->refs++;
}

/* A recording replays the addresses of its temporaries, so those last until its
 * graph is freed. */
static void give_back(cg_Storage *s) {
  if (cg_leave_to_recording(s)) return;
  if (!s->noted.is_result || s->shared)
    cg_storage_free(s);
  else if (!s->device->session->recording && s->refs > 1)
    cg_storage_withdraw(s);
}

static void detach(cg_Input *input) {
  cg_Storage *s = input->array.storage;
  *(input->previous ? &input->previous->next : &s->noted.first) = input->next;
  *(input->next ? &input->next->previous : &s->noted.last) = input->previous;
  s->noted.inputs--;
  if (s->dead && !s->noted.first) give_back(s);
  cg_storage_release(s);
}

void cg_redirect(cg_Input *input, const cg_Array *array) {
  detach(input);
  attach(input, array);
}

void cg_free_when_unused(cg_Storage *s) {
  s->dead = true;
  if (!s->noted.first) give_back(s);
}

static bool make_room(cg_Tape *t, cg_Error *err) {
  if (t->length >= 2 * t->swept + SHORT_TAPE) cg_sweep_tape(t, 0);
  if (t->length < t->room) return true;
  size_t room = 2 * t->room + SHORT_TAPE;
  cg_Node **due = realloc(t->due, room * sizeof(cg_Node *));
  if (!due) return cg_fail(err, "out of system memory");
  t->due = due;
  t->room = room;
  return true;
}

static cg_Node *take_node(cg_Tape *t, int inputs) {
  cg_Node *n = inputs <= SMALL ? t->unused : NULL;
  if (!n)
    return malloc(sizeof *n +
                  (inputs < SMALL ? SMALL : inputs) * sizeof(cg_Input));
  t->unused = n->previous;
  t->nunused--;
  return n;
}

static void return_node(cg_Tape *t, cg_Node *n) {
  if (t->nunused == SHORT_TAPE) {
    free(n);
    return;
  }
  n->previous = t->unused;
  t->unused = n;
  t->nunused++;
}

cg_Node *cg_note(cg_Tape *t, const cg_Recipe *recipe, const cg_Call *c,
                 const cg_Array *result, cg_Error *err) {
  const cg_Array *target = result ? NULL : c->arrays[CG_FROM_OUT];
  if (!make_room(t, err)) return NULL;
  cg_Node *n = take_node(t, c->count + !!target);
  if (!n) {
    cg_set_error(err, "out of system memory");
    return NULL;
  }
  cg_zero(n, offsetof(cg_Node, result.dtype));
  n->number = ++t->number;
  n->site = c->site;
  n->recipe = recipe;
  n->device = c->device;
  n->count = c->count;
  n->writes = target != NULL;
  for (int i = 0; i < cg_count_inputs(n); i++) {
    cg_Input *input = &n->inputs[i];
    const cg_Array *array = i < c->count ? c->arrays[i] : target;
    input->node = n;
    input->copied = false;
    input->array.storage = NULL;
    if (array) {
      attach(input, array);
    } else {
      input->number = c->numbers[i];
    }
  }
  if (target) target->storage->noted.writes++, t->effects++;
  if (result) {
    n->result = *result;
    result->storage->noted.maker = n;
    result->storage->noted.is_result = true;
    result->storage->refs++;
  }
  n->previous = t->last;
  if (t->last) t->last->next = n;
  t->last = n;
  t->length++;
  return n;
}

static void let_go(cg_Tape *t, cg_Node *n) {
  if (n->done) return;
  n->done = true;
  if (n->writes)
    n->inputs[n->count].array.storage->noted.writes--, t->effects--;
  for (int i = 0; i < cg_count_inputs(n); i++)
    if (n->inputs[i].array.storage) detach(&n->inputs[i]);
}

static void remove_node(cg_Tape *t, cg_Node *n) {
  cg_Storage *s = n->result.storage;
  let_go(t, n);
  if (s) {
    s->noted.maker = NULL;
    cg_storage_release(s);
  }
  if (n->previous) n->previous->next = n->next;
  *(n->next ? &n->next->previous : &t->last) = n->previous;
  t->length--;
  return_node(t, n);
}

/* A node that has run stays only so that its result can be released. */
static bool is_useless(const cg_Node *n) {
  const cg_Storage *s = n->result.storage;
  if (n->listed) return false;
  if (s) return cg_is_unused(n) || (n->done && !cg_is_reachable(s));
  if (n->done || !n->writes) return true;
  const cg_Input *target = &n->inputs[n->count];
  return target->array.storage->dead && !target->next &&
         target->array.storage->noted.is_result;
}

void cg_finish_node(cg_Tape *t, cg_Node *n) {
  if (n->stored || !n->result.storage) let_go(t, n);
  n->computed = true;
  n->listed = n->runs = n->stored = false;
  if (is_useless(n)) remove_node(t, n);
}

/* The script's array lets go of the storage, which can then end at once, and
 * need not wait for Lua's collector. Only views learn of it from the storage.
 */
static void release(const cg_Node *n) {
  cg_Storage *s = n->result.storage;
  if (s->dead) return;
  cg_Release made = {&n->device->session->scripts, n->site};
  s->noted.release = made;
  if (s->noted.handle) {
    s->noted.handle->storage = NULL;
    s->noted.handle->release = made;
    s->noted.handle = NULL;
    s->refs--;
  }
  cg_free_when_unused(s);
}

/* The results are all released first, since a write is useless only if the
 * result that it goes to is. Going backwards removes whole chains at once. */
void cg_release_results(cg_Tape *t, uint64_t start, uint64_t call) {
  cg_Node *n, *previous;
  for (n = t->last; n && n->number > start; n = n->previous)
    if (n->result.storage && !n->kept && n->returned != call) release(n);
  for (n = t->last; n && n->number > start; n = previous) {
    previous = n->previous;
    if (is_useless(n)) remove_node(t, n);
  }
}

void cg_cut_tape(cg_Tape *t, uint64_t start) {
  for (cg_Node *n = t->last, *previous; n && n->number > start; n = previous) {
    previous = n->previous;
    if (n->result.storage && !n->done) release(n);
    remove_node(t, n);
  }
  t->swept = t->length;
}

static size_t orphaned_bytes(const cg_Input *input) {
  const cg_Storage *s = input->array.storage;
  bool counts = s && !s->promised && !input->previous && !cg_is_reachable(s);
  return counts ? s->bytes : 0;
}

size_t cg_sweep_tape(cg_Tape *t, uint64_t start) {
  size_t bytes = 0;
  for (cg_Node *n = t->last, *previous; n && n->number > start; n = previous) {
    previous = n->previous;
    if (is_useless(n))
      remove_node(t, n);
    else
      for (int i = 0; !n->done && i < cg_count_inputs(n); i++)
        bytes += orphaned_bytes(&n->inputs[i]);
  }
  if (start == 0) t->swept = t->length;
  return bytes;
}

void cg_tape_close(cg_Tape *t) {
  for (cg_Node *n = t->last, *previous; n; n = previous) {
    previous = n->previous;
    free(n);
  }
  while (t->unused) free(take_node(t, 0));
  free(t->due);
  *t = (cg_Tape){0};
}
