/* Keeping track of the bytes that wait for a graph's first replay. */
#include "memory/unset.h"

cg_Range cg_unset_after(cg_Range unset, const cg_Use *use) {
  if (!use->replaces || !cg_ranges_meet(unset, use->bytes)) return unset;
  if (use->bytes.first <= unset.first)
    unset.first = use->bytes.end;
  else if (use->bytes.end >= unset.end)
    unset.end = use->bytes.first;
  return unset;
}

bool cg_check_set(cg_Storage *s, const cg_Use *use, cg_Error *err) {
  if (!cg_has_unset(s)) return true;
  if (use->reads && cg_ranges_meet(s->unset, use->bytes))
    return cg_fail(err,
                   "cannot read an array that was made inside cg.record, as it "
                   "holds nothing until the graph has run; call the graph "
                   "first, or fill the array");
  if (use->replaces) cg_note_overwrite(s, cg_unset_after(s->unset, use));
  return true;
}

void cg_note_overwrite(cg_Storage *s, cg_Range left) {
  cg_Heap *heap = &s->device->heap;
  if (!s->overwritten) {
    s->overwritten = true;
    s->unset_after = s->unset;
    s->next_overwritten = heap->overwritten;
    heap->overwritten = s;
    s->refs++;
  }
  if (left.first > s->unset_after.first) s->unset_after.first = left.first;
  if (left.end < s->unset_after.end) s->unset_after.end = left.end;
}

void cg_settle_overwrites(cg_Device *device, bool queued) {
  for (cg_Storage *s; (s = device->heap.overwritten); cg_storage_release(s)) {
    device->heap.overwritten = s->next_overwritten;
    s->overwritten = false;
    if (queued) s->unset = s->unset_after;
  }
}
