/* Moving the elements of a file's arrays to a device. */
#ifndef CG_LOAD_H
#define CG_LOAD_H

#include "files/archive.h"
#include "memory/array.h"

/* Gives the bytes that the arrays of a described archive take, or UINT64_MAX.
 */
uint64_t cg_load_size(const cg_Archive *archive);

/* Fills a new, dense array of one device for each member, in the order in which
 * the elements lie in the file. */
bool cg_load(cg_Archive *archive, const cg_Array *const *arrays, cg_Error *err);

#endif
