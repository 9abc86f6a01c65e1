/* Checking mode's view of memory: new arrays hold poison, and lie between
 * fences that show a stray write. */
#ifndef CG_FENCE_H
#define CG_FENCE_H

#include "memory/array.h"

/* Covers a whole block of spare threads that write 4 bytes each. */
enum { CG_FENCE = 4096 };

/* The byte that fills a new array: NaN in every float, and a rare integer. */
unsigned char cg_poison(cg_Dtype dtype);

/* The guard bytes to allocate; none where the device checks every access. */
static inline size_t cg_fence_size(const cg_Device *device) {
  return device->cu->has_diagnosis ? 0 : CG_FENCE;
}

/* Poisons a new array that was allocated with that, and sets its fences or has
 * the device watch for reads of the poison. */
bool cg_fence_set(const cg_Array *a, cg_Error *err);

/* Waits. 'damage' is empty, or says where the first stray write went; the
 * fences are then mended. */
bool cg_fence_check(const cg_Array *a, cg_Text *damage, cg_Error *err);

#endif
