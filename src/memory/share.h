/* A share counts the users of storage that was exported through DLPack. They
 * may return it on any thread, and even after its session has closed. */
#ifndef CG_SHARE_H
#define CG_SHARE_H

#include "memory/storage.h"

typedef struct cg_Share cg_Share;

/* The first adds a user, and the second removes one. */
cg_Share *cg_share(cg_Storage *storage, cg_Error *err);
void cg_unshare(cg_Share *share);

/* Drops the storage that has no more users. */
void cg_shares_sweep(cg_Device *device);

/* Before a device's heap is closed, the first takes the exports that are still
 * in use out of it. Once the device is closed, the second leaves each to its
 * last user. */
cg_Share *cg_shares_detach(cg_Device *device);
void cg_shares_abandon(cg_Share *list);

#endif
