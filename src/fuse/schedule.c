/* Listing the nodes that are due, and cutting them into pieces. */
#include "fuse/schedule.h"

#include <stdlib.h>
#include <string.h>

static void list(cg_Tape *t, cg_Node *n) {
  if (!n->listed) t->due[t->ndue++] = n;
  n->listed = true;
}

void cg_want_node(cg_Tape *t, cg_Node *n) {
  list(t, n);
  n->runs = true;
}

static void store(cg_Tape *t, cg_Node *n) {
  cg_want_node(t, n);
  n->stored = true;
}

static size_t span_bytes(const cg_Array *a) {
  int64_t span[2];
  if (!cg_span(&a->layout, span)) return 0;
  return (size_t)(span[1] - span[0]) * cg_dtypes[a->dtype].size;
}

/* A node must see its operands as they were when it was noted. So one that
 * reads a storage which is about to change is stored first, though nothing may
 * ever need it. It gets a copy of the operand instead if that is smaller, or if
 * running the node could fail. */
static void protect_readers(cg_Tape *t, cg_Storage *s, uint64_t before) {
  for (cg_Input *i = s->noted.first; i && i->node->number < before;
       i = i->next) {
    cg_Node *n = i->node;
    if (!n->result.storage || cg_is_unused(n)) continue;
    i->copied = n->recipe->may_fail ||
                2 * span_bytes(&i->array) < n->result.storage->bytes;
    if (i->copied)
      list(t, n);
    else
      store(t, n);
  }
}

bool cg_want(cg_Tape *t, cg_Storage *s, bool writes) {
  if (cg_pending(s)) store(t, s->noted.maker);
  if (writes) protect_readers(t, s, UINT64_MAX);
  return t->ndue > 0 || s->noted.writes > 0;
}

void cg_want_all(cg_Tape *t, uint64_t start) {
  cg_Node *n = t->last;
  while (n && n->previous && n->previous->number > start) n = n->previous;
  for (; n && n->number > start; n = n->next) {
    const cg_Storage *s = n->result.storage;
    if (n->done) continue;
    cg_want_node(t, n);
    n->stored = s && cg_is_reachable(s);
  }
}

/* It goes backwards, so a storage's last write is met first, and protects the
 * readers for all the others. */
static void want_writes(cg_Tape *t) {
  size_t left = t->effects;
  for (cg_Node *n = t->last; left > 0; n = n->previous) {
    if (!n->writes || n->done) continue;
    left--;
    if (n->runs) continue; /* So is every other node, by cg_want_all. */
    cg_want_node(t, n);
    cg_Storage *s = n->inputs[n->count].array.storage;
    if (!s->noted.is_protected) protect_readers(t, s, n->number);
    s->noted.is_protected = true;
  }
}

/* Whether a node is computed only from arrays of less than so many bytes, and
 * by no more operations than are left in the budget. */
static bool comes_from_less(const cg_Node *n, size_t bytes, int *budget) {
  if (!n->recipe->fuses || --*budget < 0) return false;
  for (const cg_Input *i = n->inputs; i < n->inputs + n->count; i++) {
    const cg_Node *maker = cg_pending(i->array.storage);
    if (i->array.storage && cg_array_bytes(&i->array) >= bytes &&
        !(maker && comes_from_less(maker, bytes, budget)))
      return false;
  }
  return true;
}

/* Whether a result is much larger than what it is computed from, as after
 * broadcasting, and costs less to compute again than to read. */
static bool is_expansion(const cg_Node *n) {
  int budget = 32;
  return comes_from_less(n, n->result.storage->bytes / 2, &budget);
}

/* A product is too costly to compute twice. So it is stored, unless cg_want_all
 * has listed it, and with it everything that could ever need it.
 *
 * A result that was computed before, and that a new node needs, is stored this
 * time. Otherwise a loop that reads a value on each trip would compute all its
 * earlier trips again. */
static void want_inputs(cg_Tape *t, const cg_Node *n) {
  for (int i = 0; i < cg_count_inputs(n); i++) {
    const cg_Storage *s = n->inputs[i].array.storage;
    cg_Node *maker = cg_pending(s);
    if (!maker) continue;
    maker->demand++;
    maker->stored |= maker->recipe->multiplies && !maker->runs;
    cg_want_node(t, maker);
    maker->stored |= s->noted.writes > 0 ||
                     (maker->computed && !n->computed && !is_expansion(maker));
  }
}

static int by_number(const void *a, const void *b) {
  uint64_t m = (*(cg_Node *const *)a)->number,
           n = (*(cg_Node *const *)b)->number;
  return (m > n) - (m < n);
}

/* A node that is listed only for a copy may later turn out to run. So the list
 * is walked until every node that runs has been visited, which 'place' marks.
 */
static void want_dependencies(cg_Tape *t) {
  for (bool again = true; again;) {
    again = false;
    for (size_t i = 0; i < t->ndue; i++) {
      cg_Node *n = t->due[i];
      if (!n->runs || n->place) continue;
      n->place = again = true;
      want_inputs(t, n);
    }
  }
}

void cg_begin_schedule(cg_Schedule *s, cg_Tape *t) {
  bool sorted = true;
  want_writes(t);
  want_dependencies(t);
  for (size_t i = 0; i < t->ndue; i++) {
    cg_Node *n = t->due[i];
    n->place = 0;
    if (n->writes)
      n->inputs[n->count].array.storage->noted.is_protected = false;
    sorted &= i == 0 || t->due[i - 1]->number < t->due[i]->number;
  }
  if (!sorted) qsort(t->due, t->ndue, sizeof(cg_Node *), by_number);
  s->tape = t;
  s->next = s->held = 0;
  s->count = s->nwrites = 0;
}

static bool is_written(const cg_Schedule *s, const cg_Array *a) {
  for (int i = 0; a->storage->noted.writes && i < s->nwrites; i++)
    if (s->written[i]->storage == a->storage &&
        cg_may_overlap(s->written[i], a))
      return true;
  return false;
}

/* Whether an input needs its elements in memory, as they are after the window
 * has run, and the window computes or writes them. */
static bool awaits_window(const cg_Schedule *s, const cg_Array *a,
                          bool in_memory) {
  const cg_Node *maker = cg_pending(a->storage);
  return a->storage &&
         ((in_memory && maker && maker->place) || is_written(s, a));
}

/* Results that overtake the window keep their memory until the window has run.
 * So may a product in the window, and the copies that it makes of its factors.
 * The window runs once these add up to 256 MiB, or to much of what is left. */
static bool holds_too_much(const cg_Schedule *s, const cg_Device *device) {
  const cg_Heap *heap = &device->heap;
  size_t total = heap->limit ? heap->limit : device->card->limits.memory;
  return s->held > 256 << 20 || (s->held && heap->blocks + 4 * s->held > total);
}

/* Whether a node's operands must be in memory before its kernel starts. */
static bool needs_memory(const cg_Node *n) {
  return !n->recipe->fuses || n->recipe->multiplies;
}

/* A product enters the window only for the sake of the node that first uses it.
 * If that node cannot share its kernel, it overtakes the window instead. */
static bool belongs_in_window(const cg_Node *n) {
  if (!n->recipe->multiplies) return n->recipe->fuses;
  const cg_Input *use =
      n->result.storage ? n->result.storage->noted.first : NULL;
  return use && !needs_memory(use->node);
}

/* All the reads of a piece come before its writes. */
static bool must_wait(const cg_Schedule *s, const cg_Node *n) {
  bool fuses = belongs_in_window(n), in_memory = needs_memory(n);
  if (fuses && (s->count == CG_MAX_PIECE || n->device != s->window[0]->device ||
                (n->writes && s->nwrites == CG_MAX_WRITES)))
    return true;
  if (in_memory && holds_too_much(s, n->device)) return true;
  for (int i = 0; i < cg_count_inputs(n); i++)
    if (awaits_window(s, &n->inputs[i].array, in_memory || i == n->count))
      return true;
  if (fuses || !n->writes) return false;
  const cg_Input *i = n->inputs[n->count].array.storage->noted.first;
  while (i->node != n && !i->node->place) i = i->next;
  return i->node != n;
}

static void enter_window(cg_Schedule *s, cg_Node *n) {
  s->window[s->count++] = n;
  n->place = s->count;
  if (n->writes) s->written[s->nwrites++] = &n->inputs[n->count].array;
  if (n->recipe->multiplies)
    s->held += cg_array_bytes(&n->result) +
               cg_array_bytes(&n->inputs[0].array) +
               cg_array_bytes(&n->inputs[1].array);
}

cg_Move cg_next_move(cg_Schedule *s, cg_Node **node, cg_Input **input) {
  while (s->next < s->tape->ndue) {
    cg_Node *n = *node = s->tape->due[s->next];
    for (cg_Input *i = n->inputs; i < n->inputs + n->count; i++) {
      if (!i->copied) continue;
      if (awaits_window(s, &i->array, true)) return CG_RUN_PIECE;
      i->copied = false;
      *input = i;
      return CG_COPY_INPUT;
    }
    if (n->runs && s->count && must_wait(s, n)) return CG_RUN_PIECE;
    s->next++;
    if (!n->runs) {
      n->listed = false;
    } else if (belongs_in_window(n)) {
      enter_window(s, n);
    } else {
      if (s->count && n->result.storage) s->held += n->result.storage->bytes;
      return CG_RUN_ALONE;
    }
  }
  if (!s->count) s->tape->ndue = 0;
  return s->count ? CG_RUN_PIECE : CG_ALL_DONE;
}

/* A cut costs the bytes that must be stored because of it. Among equal cuts,
 * the choice goes by the operation and its line. The cuts of a long loop then
 * fall at one place in its body, and the pieces between them are equal. */
int cg_choose_cut(const cg_Schedule *s, int most) {
  if (most == s->count && most < CG_MAX_PIECE) return most;
  int demand[CG_MAX_PIECE], best = most;
  uint64_t bytes = 0, least[2] = {UINT64_MAX, UINT64_MAX};
  for (int k = 0; k < most; k++) {
    const cg_Node *n = s->window[k];
    for (int i = 0; i < n->count; i++) {
      const cg_Node *maker = cg_pending(n->inputs[i].array.storage);
      if (maker && maker->place && --demand[maker->place - 1] == 0)
        bytes -= maker->result.storage->bytes;
    }
    if ((demand[k] = n->demand)) bytes += n->result.storage->bytes;
    uint64_t identity = n->site * UINT32_MAX + n->recipe->serial;
    if (2 * (k + 1) < most || bytes > least[0] ||
        (bytes == least[0] && identity > least[1]))
      continue;
    least[0] = bytes;
    least[1] = identity;
    best = k + 1;
  }
  return best;
}

void cg_change_demand(cg_Node *const *nodes, int count, int change) {
  for (int k = 0; k < count; k++)
    for (int i = 0; i < cg_count_inputs(nodes[k]); i++) {
      cg_Node *maker = cg_pending(nodes[k]->inputs[i].array.storage);
      if (maker) maker->demand += change;
    }
}

void cg_shift_window(cg_Schedule *s, int count) {
  int left = s->count - count;
  for (int k = 0; k < count; k++) s->window[k]->place = 0;
  s->count = s->nwrites = 0;
  s->held = 0;
  for (int k = 0; k < left; k++) enter_window(s, s->window[count + k]);
}

void cg_abandon_schedule(cg_Tape *t) {
  for (cg_Node *n = t->last; n; n = n->previous) {
    n->listed = n->runs = n->stored = false;
    n->demand = n->place = 0;
    for (int i = 0; i < n->count; i++) n->inputs[i].copied = false;
  }
  t->ndue = 0;
}
