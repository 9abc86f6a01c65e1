/* A recording uses the blocks of its temporaries again, so that a graph's size
 * follows its live arrays and not its length. A replay runs all work in the
 * order of the script, so the arrays that share a block never meet.
 *
 * A temporary is an array that the recording has made, and whose first use is
 * sure to set every byte. Any other array may carry values from one replay to
 * the next, or get them from the script, and so needs a block of its own.
 *
 * Once only the graph refers to a temporary, it is idle, and waits in one of
 * its heap's lists. A later temporary then takes over its block and its hold.
 */
#ifndef CG_TEMPORARY_H
#define CG_TEMPORARY_H

#include "memory/storage.h"
#include "runtime/graph.h"

static inline bool cg_is_made_by(const cg_Graph *g, const cg_Storage *s) {
  return s->recording == g->number && s->device == g->device &&
         s->memory.origin == CG_POOLED && !s->shared;
}

/* Whether an idle block suits an array of this size. */
bool cg_can_reuse(const cg_Device *device, size_t bytes, size_t guard);

/* Gives such a block to a storage that no work has used, if there is one. Any
 * block that the storage had goes back. */
bool cg_reuse(cg_Graph *graph, cg_Storage *storage, size_t guard);

/* Gives the bytes to add to a new block, so that later arrays fit it too. */
size_t cg_room_to_grow(const cg_Device *device, size_t bytes, size_t guard);

/* An array that is freed by the recording which made it and used it becomes a
 * temporary, and keeps its memory. Gives false for any other. */
bool cg_leave_to_recording(cg_Storage *storage);

/* Makes ordinary storage of all the temporaries, as the recording ends. */
void cg_end_reuse(const cg_Graph *graph);

#endif
