/* Moving the elements of a file's arrays to a device. */
#ifndef CG_LOAD_H
#define CG_LOAD_H

#include "files/archive.h"
#include "memory/array.h"

/* Gives the bytes that all the arrays take, or UINT64_MAX if the sum overflows.
 * Both functions need cg_archive_describe to have succeeded. */
uint64_t cg_load_size(const cg_Archive *archive);

/* Fills arrays[i] with the elements of member i, in the order in which they lie
 * in the file. The arrays must be new, dense and on one device. */
bool cg_load(cg_Archive *archive, const cg_Array *const *arrays, cg_Error *err);

#endif
