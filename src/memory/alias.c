/* Finding the storages that have memory in common. */
#include "memory/alias.h"

/* Only a loan can be a second name for memory, so only a new loan looks. */
void cg_note_sharing(cg_Storage *s, uintptr_t hosts_address) {
  cg_Storage **list = &s->device->heap.shared;
  if (s->shared_link || s->bytes == 0) return;
  s->hosts_address = hosts_address;
  s->next_shared = *list;
  s->shared_link = list;
  if (*list) (*list)->shared_link = &s->next_shared;
  *list = s;
  if (s->memory.origin != CG_LENT) return;
  for (cg_Storage *alias = NULL; (alias = cg_next_alias(s, alias));) {
    s->aliased = alias->aliased = true;
    alias->owned = 0;
  }
}

static cg_Range hosts_range(const cg_Storage *s, cg_Range range) {
  size_t end = range.end < s->bytes ? range.end : s->bytes;
  return (cg_Range){s->hosts_address + range.first, s->hosts_address + end};
}

static cg_Range all_of(const cg_Storage *s) {
  return hosts_range(s, (cg_Range){0, SIZE_MAX});
}

cg_Storage *cg_next_alias(const cg_Storage *s, const cg_Storage *previous) {
  const cg_Session *session = s->device->session;
  int index = previous ? previous->device->index : 0;
  cg_Storage *other =
      previous ? previous->next_shared : session->devices[0].heap.shared;
  for (;; other = session->devices[index].heap.shared) {
    for (; other; other = other->next_shared)
      if (other != s && cg_ranges_meet(all_of(s), all_of(other))) return other;
    if (++index == session->ndevices) return NULL;
  }
}

cg_Range cg_range_in_alias(const cg_Storage *s, cg_Range range,
                           const cg_Storage *alias) {
  cg_Range part = hosts_range(s, range), all = all_of(alias);
  if (!cg_ranges_meet(part, all)) return (cg_Range){0, 0};
  return (cg_Range){part.first > all.first ? part.first - all.first : 0,
                    part.end - all.first};
}
