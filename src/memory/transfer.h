/* Moving an array's elements to and from ordinary system memory, where they
 * lie in row-major order. These take any view, and wait. A finalizer may free
 * an array at any Lua allocation, so each checks that its array is live. */
#ifndef CG_TRANSFER_H
#define CG_TRANSFER_H

#include "memory/array.h"
#include "memory/staging.h"

bool cg_read(const cg_Array *a, void *buffer, cg_Error *err);
bool cg_write(const cg_Array *a, const void *buffer, cg_Error *err);

/* Has a feeder write all of some new, dense arrays of one device, which take
 * 'bytes' together. Only a failure of the device is reported here, so a feeder
 * that can fail by itself must note that in its job. */
bool cg_write_by(cg_Feeder *feeder, void *job, size_t bytes,
                 const cg_Array *const *arrays, size_t count, cg_Error *err);

/* Has the CPU write one element to all of a pinned array. */
bool cg_fill_in_place(const cg_Array *a, const void *element, cg_Error *err);

#endif
