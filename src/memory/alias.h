/* The host may lend the same memory twice, or lend back memory that it took
 * from us. Two storages then have bytes in common, and are aliases. So each
 * device lists the storage that the host knows, with its address in the host's
 * terms, which are the same for all devices. */
#ifndef CG_ALIAS_H
#define CG_ALIAS_H

#include "memory/storage.h"

/* Lists storage that the host has lent or taken, unless it is listed. */
void cg_note_sharing(cg_Storage *storage, uintptr_t hosts_address);

/* Goes through the aliases of listed storage, on all devices. It begins after
 * 'previous', or with the first for NULL. */
cg_Storage *cg_next_alias(const cg_Storage *storage,
                          const cg_Storage *previous);

/* The part of a range of one storage that lies in its alias, as the alias
 * counts its bytes. */
cg_Range cg_range_in_alias(const cg_Storage *storage, cg_Range range,
                           const cg_Storage *alias);

#endif
