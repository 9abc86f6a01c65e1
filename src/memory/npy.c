/* Moving an array's elements to and from an .npy file. */
#include "memory/npy.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "memory/transfer.h"

enum { PIECE = 2 * OS_LARGE };

static bool read_bytes(FILE *file, char *data, size_t size, cg_Error *err) {
  return fread(data, 1, size, file) == size ||
         cg_fail(err, "%s",
                 ferror(file) ? strerror(errno) : "it has shrunk meanwhile");
}

static bool blame(const char *path, cg_Error *err) {
  cg_Error cause = *err;
  return cg_fail(err, "cannot load %.1000s: %s", path, cause.text);
}

/* Leaves it at the first element. */
static FILE *open_file(const char *path, cg_NpyHeader *h, cg_Error *err) {
  uint64_t size;
  FILE *file = os_open_regular(path, &size, err);
  if (!file) return NULL;
  size_t count = size < CG_NPY_MOST_READ ? size : CG_NPY_MOST_READ;
  char *start = os_buffer(count, err);
  bool ok = start && read_bytes(file, start, count, err) &&
            cg_npy_parse(start, size, h, err);
  free(start);
  if (!ok) {
    blame(path, err);
    fclose(file);
    return NULL;
  }
  cg_Layout layout = cg_dense(&h->shape);
  if (h->fortran) cg_transpose(&layout);
  h->shape = layout.shape;
  fseek(file, (long)h->length, SEEK_SET);
  return file;
}

bool cg_npy_describe(const char *path, cg_NpyHeader *header, cg_Error *err) {
  FILE *file = open_file(path, header, err);
  if (file) fclose(file);
  return file;
}

/* Kernels rely on a bool being 0 or 1. */
static void normalise(char *data, size_t bytes, const cg_NpyHeader *h) {
  size_t size = cg_dtypes[h->dtype].size;
  for (size_t i = 0; h->dtype == CG_BOOL && i < bytes; i++)
    data[i] = (char)(data[i] != 0);
  for (char *p = data; h->swapped && p < data + bytes; p += size)
    for (size_t i = 0; i < size / 2; i++) {
      char c = p[i];
      p[i] = p[size - 1 - i];
      p[size - 1 - i] = c;
    }
}

typedef struct {
  FILE *file;
  char *buffer;
  const cg_NpyHeader *header; /* NULL for writing */
} Passage;

static bool pass_piece(const Passage *p, const cg_Array *a, cg_Error *err) {
  size_t bytes = cg_array_bytes(a);
  if (!p->header)
    return cg_read(a, p->buffer, err) &&
           fwrite(p->buffer, 1, bytes, p->file) == bytes;
  if (!read_bytes(p->file, p->buffer, bytes, err)) return false;
  normalise(p->buffer, bytes, p->header);
  return cg_write(a, p->buffer, err);
}

/* Row-major, in as many rows at a time as fit the buffer. */
static bool pass(const Passage *p, const cg_Array *a, cg_Error *err) {
  size_t bytes = cg_array_bytes(a);
  if (bytes <= PIECE) return pass_piece(p, a, err);
  int64_t rows = a->layout.shape.extent[0];
  int64_t fit = PIECE / ((int64_t)bytes / rows), step = fit ? fit : 1;
  for (int64_t i = 0; i < rows; i += step) {
    cg_Layout layout = a->layout;
    if (fit)
      cg_narrow(&layout, 0, i, fit < rows - i ? fit : rows - i, 1);
    else
      cg_select(&layout, 0, i);
    cg_Array part = cg_view(a, &layout);
    if (!pass(p, &part, err)) return false;
  }
  return true;
}

static bool pass_all(FILE *file, const cg_NpyHeader *header, const cg_Array *a,
                     cg_Error *err) {
  size_t bytes = cg_array_bytes(a);
  Passage p = {file, os_buffer(bytes < PIECE ? bytes : PIECE, err), header};
  bool ok = p.buffer && pass(&p, a, err);
  free(p.buffer);
  return ok;
}

bool cg_npy_load(const char *path, const cg_NpyHeader *header,
                 const cg_Array *a, cg_Error *err) {
  cg_NpyHeader now;
  FILE *file = open_file(path, &now, err);
  if (!file) return false;
  bool same = now.dtype == header->dtype && now.fortran == header->fortran &&
              cg_shape_equal(&now.shape, &header->shape);
  bool ok = same ? pass_all(file, &now, a, err)
                 : cg_fail(err, "it has changed meanwhile");
  fclose(file);
  return ok || (!err->code && blame(path, err));
}

static bool write_array(FILE *file, const void *array, cg_Error *err) {
  const cg_Array *a = array;
  char header[CG_NPY_MOST_WRITTEN];
  size_t length = cg_npy_format(a->dtype, &a->layout.shape, header);
  if (length == 0)
    return cg_fail(
        err, "NumPy has no %s; save its astype(\"f32\"), which loses nothing",
        cg_dtypes[a->dtype].name);
  return fwrite(header, 1, length, file) == length &&
         pass_all(file, NULL, a, err);
}

bool cg_npy_save(const char *path, const cg_Array *a, cg_Error *err) {
  return os_replace_file(path, write_array, a, err);
}
