/* libFuzzer's entry point for the reader of .npy headers. An accepted header
 * must be consistent, and must read the same once it is written again. */
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <string.h>

#include "formats/npy_header.h"

enum { TAIL = 8, VERSION_1_START = 10 };

static uint64_t payload(const cg_NpyHeader *h) {
  uint64_t bytes = cg_dtypes[h->dtype].size, bound = 1;
  for (int i = 0; i < h->shape.rank; i++) {
    int64_t n = h->shape.extent[i];
    assert(n >= 0 && !__builtin_mul_overflow(bound, n ? n : 1, &bound));
    bytes *= (uint64_t)n;
  }
  assert(bound <= (uint64_t)CG_MAX_SIZE);
  return bytes;
}

/* The block has just the size that the reader may see, for ASan to guard. */
static bool parse(const void *data, size_t size, uint64_t file_size,
                  cg_NpyHeader *h) {
  size_t seen = file_size < CG_NPY_MOST_READ ? file_size : CG_NPY_MOST_READ;
  char *start = calloc(seen ? seen : 1, 1);
  cg_Error err = {0};
  assert(start);
  memcpy(start, data, size < seen ? size : seen);
  bool ok = cg_npy_parse(start, file_size, h, &err);
  free(start);
  assert(ok || err.text[0]);
  for (const char *c = err.text; *c; c++) assert(*c >= ' ' && *c <= '~');
  return ok;
}

static void check(const void *data, size_t size, uint64_t file_size) {
  cg_NpyHeader h, again;
  char written[CG_NPY_MOST_WRITTEN];
  if (!parse(data, size, file_size, &h)) return;
  assert(h.dtype != CG_UNTYPED && h.dtype != CG_BF16);
  assert(h.shape.rank >= 0 && h.shape.rank <= CG_MAX_RANK);
  assert(h.length > VERSION_1_START && h.length <= CG_NPY_MOST_READ);
  assert(h.length + payload(&h) == file_size);

  size_t length = cg_npy_format(h.dtype, &h.shape, written);
  assert(length > 0 && length % 64 == 0 && written[length - 1] == '\n');
  assert(parse(written, length, length + payload(&h), &again));
  assert(again.dtype == h.dtype && cg_shape_equal(&again.shape, &h.shape));
  assert(again.length == length && !again.fortran && !again.swapped);
}

/* An input is tried as a whole file. So that large shapes are accepted too, it
 * is then tried as a dictionary, and a tail that says how many bytes follow. */
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static char file[VERSION_1_START + UINT16_MAX] = "\x93NUMPY\1";
  uint64_t follow;
  check(data, size, size);
  if (size < TAIL || (size -= TAIL) > UINT16_MAX) return 0;
  memcpy(&follow, data + size, TAIL);
  memcpy(file + VERSION_1_START - 2, &(uint16_t){(uint16_t)size}, 2);
  memcpy(file + VERSION_1_START, data, size);
  size += VERSION_1_START;
  check(file, size, size + (follow & INT64_MAX));
  return 0;
}
