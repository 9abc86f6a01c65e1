/* The start of one of NumPy's .npy files: a magic string, a version, a length,
 * and a Python dictionary that describes the elements after it. */
#ifndef CG_NPY_HEADER_H
#define CG_NPY_HEADER_H

#include "base/dtype.h"
#include "base/shape.h"

/* Only a structured array's header comes near the first. */
enum { CG_NPY_MOST_READ = 128 << 10, CG_NPY_MOST_WRITTEN = 256 };

typedef struct {
  cg_Dtype dtype;
  cg_Shape shape;
  bool fortran, swapped;
  size_t length; /* of the whole header */
} cg_NpyHeader;

/* 'data' is the whole of a file, or else its first CG_NPY_MOST_READ bytes. The
 * elements must fill the rest of it. */
bool cg_npy_parse(const char *data, uint64_t file_size, cg_NpyHeader *header,
                  cg_Error *err);

/* Of version 1. Gives its length, or 0 for a dtype that NumPy lacks. */
size_t cg_npy_format(cg_Dtype dtype, const cg_Shape *shape,
                     char out[CG_NPY_MOST_WRITTEN]);

#endif
