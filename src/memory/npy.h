/* Arrays in NumPy's .npy files. They pass through system memory in pieces. */
#ifndef CG_NPY_H
#define CG_NPY_H

#include "formats/npy_header.h"
#include "memory/array.h"

/* Reads and checks a file's header. In Fortran order, the shape comes reversed,
 * as the elements lie. */
bool cg_npy_describe(const char *path, cg_NpyHeader *header, cg_Error *err);

/* Fills a dense array that fits such a header, unless the file has changed. */
bool cg_npy_load(const char *path, const cg_NpyHeader *header,
                 const cg_Array *a, cg_Error *err);

bool cg_npy_save(const char *path, const cg_Array *a, cg_Error *err);

#endif
