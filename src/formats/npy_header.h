/* The start of one of NumPy's .npy files: a magic string, a version, a length,
 * and a Python dictionary that describes the elements after it. */
#ifndef CG_NPY_HEADER_H
#define CG_NPY_HEADER_H

#include "base/dtype.h"
#include "base/shape.h"

/* The longest headers that are read and written, in bytes. Only a structured
 * array's header comes near the first. */
enum { CG_NPY_MOST_READ = 128 << 10, CG_NPY_MOST_WRITTEN = 256 };

typedef struct {
  cg_Dtype dtype;
  cg_Shape shape;
  bool fortran, swapped; /* The elements are column-major; big-endian. */
  size_t length;         /* The bytes of the whole header. */
} cg_NpyHeader;

/* Gives the bytes of the elements. */
static inline uint64_t cg_npy_bytes(const cg_NpyHeader *h) {
  return (uint64_t)cg_shape_size(&h->shape) * cg_dtypes[h->dtype].size;
}

/* Gives the length that a header claims in its first CG_NPY_PREFIX bytes. */
enum { CG_NPY_PREFIX = 12 };
size_t cg_npy_length(const char *data);

/* 'data' is the file up to that length, to CG_NPY_MOST_READ or to its end,
 * whichever comes first. A file is refused unless the elements exactly fill
 * what follows the header. */
bool cg_npy_parse(const char *data, uint64_t file_size, cg_NpyHeader *header,
                  cg_Error *err);

/* Writes a version 1 header. Gives its length, or 0 if NumPy lacks the dtype.
 */
size_t cg_npy_format(cg_Dtype dtype, const cg_Shape *shape,
                     char out[CG_NPY_MOST_WRITTEN]);

#endif
