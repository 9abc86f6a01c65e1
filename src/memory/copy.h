/* The fills and copies that the driver can make without a kernel. Each has a
 * function that tells whether it applies. A copy's arrays must be live. */
#ifndef CG_COPY_H
#define CG_COPY_H

#include "memory/array.h"

bool cg_can_fill(const cg_Array *a, const void *element);
bool cg_fill(const cg_Array *a, const void *element, cg_Error *err);
bool cg_can_copy(const cg_Array *to, const cg_Array *from);
bool cg_copy(const cg_Array *to, const cg_Array *from, cg_Error *err);

/* Whether two live arrays are in the memory of two GPUs. A copy between those
 * neither waits nor passes through the CPU, but needs both to be dense. */
static inline bool cg_are_peers(const cg_Array *a, const cg_Array *b) {
  const cg_Storage *s = a->storage, *t = b->storage;
  return s->device != t->device && s->device->cu->has_peers &&
         t->device->cu->has_peers && !s->memory.pinned && !t->memory.pinned;
}

#endif
