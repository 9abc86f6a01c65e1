/* The elements of any view pass through system memory in pieces, on their way
 * to an .npy, an .npz or a .safetensors file. */
#include "files/save.h"

#include <stdlib.h>

#include "formats/safetensors.h"
#include "formats/zip.h"
#include "libs/zlib.h"
#include "memory/transfer.h"

enum { PIECE = 2 * OS_LARGE };

typedef struct {
  FILE *file;
  char *buffer;
  const cg_Zlib *zlib; /* Only an .npz has it. */
  cg_Member *member;   /* It is the one that is being written. */
  cg_Error *err;
} Writer;

static bool put(const Writer *w, const char *data, size_t bytes) {
  cg_Member *m = w->member;
  m->size += bytes;
  if (w->zlib) m->crc = (uint32_t)w->zlib->crc32(m->crc, data, (unsigned)bytes);
  if (!m->deflated || bytes == 0)
    return fwrite(data, 1, bytes, w->file) == bytes;
  char *blocks = cg_deflate(w->zlib, Z_USUAL, data, bytes, &bytes, w->err);
  bool ok = blocks && fwrite(blocks, 1, bytes, w->file) == bytes;
  free(blocks);
  return ok;
}

/* Row-major, in as many rows at a time as fit the buffer. */
static bool put_elements(const Writer *w, const cg_Array *a) {
  size_t bytes = cg_array_bytes(a);
  if (bytes <= PIECE)
    return cg_read(a, w->buffer, w->err) && put(w, w->buffer, bytes);
  int64_t rows = a->layout.shape.extent[0];
  int64_t fit = PIECE / ((int64_t)bytes / rows), step = fit ? fit : 1;
  for (int64_t i = 0; i < rows; i += step) {
    cg_Layout layout = a->layout;
    if (fit)
      cg_narrow(&layout, 0, i, fit < rows - i ? fit : rows - i, 1);
    else
      cg_select(&layout, 0, i);
    cg_Array part = cg_view(a, &layout);
    if (!put_elements(w, &part)) return false;
  }
  return true;
}

static bool put_npy(const Writer *w, const cg_Array *a) {
  char header[CG_NPY_MOST_WRITTEN];
  size_t length = cg_npy_format(a->dtype, &a->layout.shape, header);
  return put(w, header, length) && put_elements(w, a);
}

static bool put_zipped(const Writer *w, const cg_Array *a) {
  cg_zip_begin_member(w->file, w->member);
  if (!put_npy(w, a)) return false;
  if (w->member->deflated)
    fwrite(CG_LAST_BLOCK, 1, sizeof CG_LAST_BLOCK - 1, w->file);
  return cg_zip_end_member(w->file, w->member);
}

static bool put_all(Writer *w, const cg_Saved *s, const cg_Contents *c) {
  bool (*put_one)(const Writer *, const cg_Array *) =
      s->format == CG_NPY   ? put_npy
      : s->format == CG_NPZ ? put_zipped
                            : put_elements;
  if (s->format == CG_SAFETENSORS && !cg_safetensors_write(w->file, c, w->err))
    return false;
  for (size_t i = 0; i < s->narrays; i++) {
    w->member = &c->members[i];
    if (!put_one(w, s->arrays[i].array)) return false;
  }
  if (s->format == CG_NPZ) cg_zip_end(w->file, c);
  return !ferror(w->file);
}

static bool write_file(FILE *file, const void *saved, cg_Error *err) {
  const cg_Saved *s = saved;
  cg_Contents c = {.members = cg_new(s->narrays, sizeof *c.members, err),
                   .metadata = s->metadata,
                   .nmembers = s->narrays,
                   .nmetadata = s->nmetadata};
  size_t largest = 0;
  for (size_t i = 0; c.members && i < s->narrays; i++) {
    const cg_Array *a = s->arrays[i].array;
    c.members[i].name = s->arrays[i].name;
    c.members[i].header = (cg_NpyHeader){a->dtype, .shape = a->layout.shape};
    c.members[i].deflated = s->deflated;
    if (cg_array_bytes(a) > largest) largest = cg_array_bytes(a);
  }
  Writer w = {file, os_buffer(largest < PIECE ? largest : PIECE, err),
              .err = err};
  bool ok = c.members && w.buffer &&
            (s->format != CG_NPZ || (w.zlib = cg_need_zlib(err))) &&
            put_all(&w, s, &c);
  free(w.buffer);
  free(c.members);
  return ok;
}

static bool check_text(cg_String text, const char *what, cg_Error *err) {
  return cg_is_utf8(text) ||
         cg_fail(err, "%s %s is not UTF-8", what, cg_quoted(text).text);
}

static bool check_array(cg_Format format, const cg_Named *n, cg_Error *err) {
  if (format != CG_SAFETENSORS && n->array->dtype == CG_BF16)
    return cg_fail(err,
                   "NumPy has no bf16; save %s astype(\"f32\"), which loses "
                   "nothing, or use a .safetensors file",
                   format == CG_NPY
                       ? "its"
                       : cg_text("%s as its", cg_quoted(n->name).text).text);
  if (format == CG_SAFETENSORS && n->array->dtype == CG_C128)
    return cg_fail(err,
                   "safetensors has no c128, which %s is; use an .npz file",
                   cg_quoted(n->name).text);
  if (format == CG_NPZ && (n->name.length > CG_ZIP_MOST_NAME ||
                           memchr(n->name.bytes, 0, n->name.length)))
    return cg_fail(err,
                   "a name in an .npz has at most %d bytes and no zero byte, "
                   "got %s",
                   CG_ZIP_MOST_NAME, cg_quoted(n->name).text);
  return check_text(n->name, "the name", err);
}

/* With the widest elements first, each array of safetensors is aligned. */
static int by_width(const void *p, const void *q) {
  const cg_Named *a = p, *b = q;
  int order = (int)cg_dtypes[b->array->dtype].size -
              (int)cg_dtypes[a->array->dtype].size;
  return order ? order : cg_string_order(a->name, b->name);
}

static int by_key(const void *a, const void *b) {
  return cg_string_order(((const cg_Pair *)a)->key, ((const cg_Pair *)b)->key);
}

bool cg_save(const char *path, const cg_Saved *s, cg_Error *err) {
  if (s->narrays) qsort(s->arrays, s->narrays, sizeof *s->arrays, by_width);
  if (s->nmetadata)
    qsort(s->metadata, s->nmetadata, sizeof *s->metadata, by_key);
  for (size_t i = 0; i < s->narrays; i++)
    if (!check_array(s->format, &s->arrays[i], err)) return false;
  for (size_t i = 0; i < s->nmetadata; i++)
    if (!check_text(s->metadata[i].key, "the metadata's key", err) ||
        !check_text(s->metadata[i].value, "the metadata's value", err))
      return false;
  return os_replace_file(path, write_file, s, err);
}
