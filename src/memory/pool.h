/* Allocating memory, within the host's quota. */
#ifndef CG_MEMORY_H
#define CG_MEMORY_H

#include "memory/storage.h"

/* Within an entered device: makes its pool, or else logs why there is none. */
void cg_pool_open(cg_Device *device);

/* Both give one reference. err->code shows a lack of memory, or of quota. */
cg_Storage *cg_allocate(cg_Device *device, size_t bytes, size_t fence,
                        cg_Error *err);
cg_Storage *cg_pin(cg_Device *device, size_t bytes, cg_Error *err);

/* Whether the quota has room for so many bytes more. */
bool cg_within_quota(const cg_Session *session, size_t bytes);
void cg_refund(const cg_Storage *storage);

/* The first puts pooled memory aside, with no driver call, and the second gives
 * back all such. */
void cg_discard(cg_Storage *storage);
void cg_sweep(cg_Device *device);

/* A collector cannot see device memory. The first of these says when it should
 * run before so many bytes of the pool's or from outside it are added, and the
 * second notes that it has, over a host heap of some size. */
bool cg_wants_collection(const cg_Device *device, size_t bytes, size_t outside);
void cg_note_collection(cg_Device *device, size_t bytes, size_t outside,
                        size_t host_heap);

typedef struct {
  size_t used, cached, free, total;
} cg_Usage;

bool cg_usage(cg_Device *device, cg_Usage *usage, cg_Error *err);

/* Waits, then gives the pool's spare memory back to the system. */
bool cg_trim(cg_Device *device, cg_Error *err);

/* Destroys all of a device's storage, referred to or not. */
void cg_heap_close(cg_Device *device);

#endif
