/* A loan is memory of the host's that scripts use as an array. */
#ifndef CG_LOAN_H
#define CG_LOAN_H

#include "memory/array.h"

typedef struct {
  void *data; /* The address of the first element. */
  cg_Dtype dtype;
  cg_Layout layout; /* It has any strides, and no offset. */
  bool read_only;
  /* The memory belongs to a Lua value. Closing the state may finalize that
   * before the session, so the CPU device must leave no work on it queued. */
  bool wrapped;
  void (*release)(void *owner); /* It ends the loan, and may be NULL. */
  void *owner;
} cg_Loan;

/* Makes 'out' an array over a loan. After a failure, 'release' is not called.
 */
bool cg_borrow(cg_Device *device, const cg_Loan *loan, cg_Array *out,
               cg_Error *err);

/* Ends a loan by its storage's number, if it still stands. The main stream then
 * follows all the work on it; on the CPU device, that work is done. */
void cg_revoke(cg_Session *session, uint64_t number);

/* Lends the other way: it gives the address of a live array's first element,
 * for the host to use on the main stream. For system memory, it waits. */
bool cg_expose(const cg_Array *a, void **data, cg_Error *err);

/* Gives our own storage that cg_expose has shown an address in, or NULL. */
cg_Storage *cg_exposed_at(const cg_Session *session, const void *address);

/* Tells whether any of a buffer is memory of an array, by a loan or cg_expose.
 * With 'wait', it also waits for the work on those arrays. */
bool cg_is_in_arrays(const cg_Session *session, const void *address,
                     size_t bytes, bool wait);

/* Refuses an address that the CPU is known to be unable to follow. */
bool cg_check_buffer(cg_Session *session, const void *address, cg_Error *err);

#endif
