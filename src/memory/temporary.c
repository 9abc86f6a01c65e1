/* Passing a block from one temporary of a recording to the next. */
#include "memory/temporary.h"

#include "memory/hold.h"

/* A search gives up after so many blocks of a list, which keeps a recording
 * with ever new sizes linear in time. */
enum { LONGEST_SEARCH = 1024 };

/* Gives an idle block whose size is in a range of at most an octave. The latest
 * come first, and are the likeliest to be in the GPU's cache. */
static cg_Storage *find_idle(const cg_Device *device, size_t least, size_t most,
                             size_t guard) {
  for (int octave = cg_octave(least); octave <= cg_octave(most); octave++) {
    cg_Storage *s = device->heap.idle[octave];
    for (int i = 0; s && i < LONGEST_SEARCH; s = s->next, i++) {
      size_t size = cg_capacity(s);
      if (size >= least && size <= most && s->guard == guard && !s->shared)
        return s;
    }
  }
  return NULL;
}

/* Whether an array may take a block that is larger than itself, other than by
 * the rounding up to a power of two that small arrays get. */
static bool is_flexible(const cg_Device *device, size_t bytes, size_t guard) {
  return cg_reuses_blocks(device, guard) &&
         cg_block_kind(device, bytes, guard) < 0;
}

static cg_Storage *find_fit(const cg_Device *device, size_t bytes,
                            size_t guard) {
  int kind = cg_block_kind(device, bytes, guard);
  size_t size = kind < 0 ? bytes : (size_t)CG_SMALLEST_BLOCK << kind;
  size_t most = is_flexible(device, bytes, guard) ? 2 * size : size;
  return bytes ? find_idle(device, size, most, guard) : NULL;
}

bool cg_can_reuse(const cg_Device *device, size_t bytes, size_t guard) {
  return find_fit(device, bytes, guard);
}

bool cg_reuse(cg_Graph *g, cg_Storage *s, size_t guard) {
  cg_Storage *idle = find_fit(s->device, s->bytes, guard);
  if (!idle) return false;
  cg_storage_resize(idle, s->bytes);
  cg_storage_swap(s, idle);
  s->addressed = false;
  s->refs++;
  g->holds[s->hold].storage = s;
  cg_storage_release(idle);
  return true;
}

/* An idle block that is a little too small shows that the arrays grow, as a
 * sequence does. If each had a block of just its size, none could be reused. */
size_t cg_room_to_grow(const cg_Device *device, size_t bytes, size_t guard) {
  size_t more = bytes / 4;
  bool grows = is_flexible(device, bytes, guard) &&
               !cg_can_reuse(device, bytes, guard) &&
               find_idle(device, bytes - more, bytes, guard);
  return grows ? more : 0;
}

bool cg_leave_to_recording(cg_Storage *s) {
  const cg_Graph *g = s->device->session->recording;
  s->temporary |= g && cg_is_made_by(g, s) && cg_is_held_by(g, s);
  return s->temporary;
}

void cg_end_reuse(const cg_Graph *g) {
  for (const cg_Hold *h = g->holds; h < g->holds + g->nholds; h++) {
    cg_Storage *s = h->storage;
    if (s->temporary) cg_storage_move(s, &g->device->heap.live);
    s->temporary = false;
  }
}
