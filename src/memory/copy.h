/* The fills and copies that the driver can make without a kernel. Each has a
 * function that tells whether it applies. A copy's arrays must be live. */
#ifndef CG_COPY_H
#define CG_COPY_H

#include "memory/array.h"

bool cg_can_fill(const cg_Array *a, const void *element);
bool cg_fill(const cg_Array *a, const void *element, cg_Error *err);
bool cg_can_copy(const cg_Array *to, const cg_Array *from);
bool cg_copy(const cg_Array *to, const cg_Array *from, cg_Error *err);

#endif
