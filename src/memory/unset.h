/* An array that a recording makes and writes holds nothing until the graph has
 * run, so work that would read it is refused. Other work may write it first.
 * Its storage keeps one range of the bytes that are still unset. */
#ifndef CG_UNSET_H
#define CG_UNSET_H

#include "memory/storage.h"

static inline bool cg_has_unset(const cg_Storage *s) {
  return s->unset.first < s->unset.end;
}

/* The bytes that stay unset after a use. A hole in the middle is not kept. */
cg_Range cg_unset_after(cg_Range unset, const cg_Use *use);

/* Refuses a use that reads unset bytes, and notes the bytes that it sets. */
bool cg_check_set(cg_Storage *storage, const cg_Use *use, cg_Error *err);

/* Notes that work which is about to be queued leaves only these bytes unset. */
void cg_note_overwrite(cg_Storage *storage, cg_Range left);

/* A call may still be refused for another of its arguments, so those notes take
 * effect only here: once the work is queued, or never if it was refused. */
void cg_settle_overwrites(cg_Device *device, bool queued);

static inline void cg_end_overwrites(cg_Device *device, bool queued) {
  if (device->heap.overwritten) cg_settle_overwrites(device, queued);
}

#endif
