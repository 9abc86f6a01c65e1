/* In checking mode a new array is filled with poison, which is a value that
 * shows it was never written. It also lies between two guard bands, whose bytes
 * show a stray write. */
#ifndef CG_GUARD_H
#define CG_GUARD_H

#include "memory/array.h"

/* A band covers a whole block of spare threads that write 4 bytes each. */
enum { CG_GUARD = 4096 };

/* Gives the byte of poison: NaN in every float, and a rare integer. */
unsigned char cg_poison(cg_Dtype dtype);

/* Gives the bytes of a band. A device that checks every access needs none. */
static inline size_t cg_guard_size(const cg_Device *device) {
  return device->cu->has_diagnosis ? 0 : CG_GUARD;
}

/* Poisons a new array that was allocated with such bands. It then fills the
 * bands, or has the device watch for reads of the poison. */
bool cg_guard_set(const cg_Array *a, cg_Error *err);

/* Waits, and looks at the bands. 'damage' is empty, or says where the first
 * stray write went, and the bands are then mended. */
bool cg_guard_check(const cg_Array *a, cg_Text *damage, cg_Error *err);

#endif
