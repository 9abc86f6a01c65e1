/* The host's memory, as arrays. */
#ifndef CG_LOAN_H
#define CG_LOAN_H

#include "memory/array.h"

typedef struct {
  void *data; /* the first element */
  cg_Dtype dtype;
  cg_Layout layout; /* with any strides, and no offset */
  bool read_only;
  void (*release)(void *owner); /* called once it is no longer used, or NULL */
  void *owner;
} cg_Loan;

/* Makes 'out' an array over it. After a failure, 'release' is not called. */
bool cg_borrow(cg_Device *device, const cg_Loan *loan, cg_Array *out,
               cg_Error *err);

/* Ends a loan by its storage's number, if it still stands. The main stream then
 * follows all the work on it; in host memory, that work is done. */
void cg_revoke(cg_Session *session, uint64_t number);

/* The other way: gives the address of a live array's first element, for the
 * host to use on the main stream. For host memory, it waits. */
bool cg_expose(const cg_Array *a, void **data, cg_Error *err);

#endif
