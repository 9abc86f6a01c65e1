/* Device memory, shared by reference counts. */
#ifndef CG_MEMORY_H
#define CG_MEMORY_H

#include "core/device.h"

struct cg_Storage {
  cg_Storage *next, **link; /* in a list of its device's heap */
  cg_Device *device;
  CUdeviceptr address;
  size_t bytes;
  size_t fence; /* guard bytes on either side */
  unsigned refs;
  unsigned *lender; /* the reference count of what owns borrowed memory */
  bool freed;       /* while still referred to */
};

/* Both give one reference. err->code shows a lack of device memory. */
cg_Storage *cg_allocate(cg_Device *device, size_t bytes, size_t fence,
                        cg_Error *err);
cg_Storage *cg_borrow(cg_Device *device, CUdeviceptr address, size_t bytes,
                      unsigned *lender, cg_Error *err);

/* Drops a reference. It makes no driver call, so a finalizer may use it. */
void cg_storage_release(cg_Storage *storage);

/* Gives owned memory back now, whoever still refers to it. */
void cg_storage_free(cg_Storage *storage);

/* A collector cannot see device memory. The first of these says when it should
 * run, and the second notes that it has, over a host heap of some size. */
bool cg_wants_collection(const cg_Device *device, size_t bytes);
void cg_note_collection(cg_Device *device, size_t bytes, size_t host_heap);

typedef struct {
  size_t used, cached, free, total;
} cg_Usage;

bool cg_usage(cg_Device *device, cg_Usage *usage, cg_Error *err);

/* Waits, then gives the pool's spare memory back to the system. */
bool cg_trim(cg_Device *device, cg_Error *err);

/* Destroys all of a device's storage, referred to or not. */
void cg_heap_close(cg_Device *device);

#endif
