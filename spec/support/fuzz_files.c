/* libFuzzer's entry point for the readers of whole files, and of EXIF. What
 * they accept must lie within the file, and what they refuse must have a cause.
 */
#undef NDEBUG
#include <assert.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "files/archive.h"
#include "files/image.h"
#include "formats/bytes.h"
#include "formats/safetensors.h"

static bool read_member(const cg_Archive *a, cg_Member *m, cg_Error *err) {
  static char chunk[4096];
  cg_Reader r = {.archive = a, .member = m};
  bool ok = true;
  while (ok && r.at < m->size) {
    uint64_t left = m->size - r.at;
    ok = cg_reader_read(&r, chunk, left < sizeof chunk ? left : sizeof chunk,
                        err);
  }
  assert(ok || m->deflated);
  assert(r.stream.total_out <= m->size + 1);
  cg_reader_close(&r);
  return ok;
}

/* A header that was accepted must read the same once it is written again. */
static void rewrite(const cg_Contents *c) {
  FILE *file = fdopen(memfd_create("header", 0), "w+");
  cg_Contents again = {0};
  cg_Error err;
  assert(file && cg_safetensors_write(file, c, &err) && fflush(file) == 0);
  uint64_t size = (uint64_t)ftell(file);
  assert(size % 8 == 0);
  for (size_t i = 0; i < c->nmembers; i++) size += c->members[i].size;
  assert(cg_safetensors_read(file, size, &again, &err));
  assert(again.nmembers == c->nmembers && again.nmetadata == c->nmetadata);
  for (size_t i = 0; i < c->nmetadata; i++)
    assert(cg_string_order(again.metadata[i].value, c->metadata[i].value) == 0);
  cg_contents_close(&again);
  fclose(file);
}

static void try_archive(const char *path, size_t size, bool several) {
  cg_Archive a = {0};
  cg_Error err = {0};
  bool ok =
      cg_archive_open(&a, path, several, &err) && cg_archive_describe(&a, &err);
  uint64_t end = 0;
  for (size_t i = 0; ok && i < a.contents.nmembers; i++) {
    cg_Member *m = &a.contents.members[i];
    assert(m->start >= end && m->start <= size && m->stored <= size - m->start);
    assert(m->size / CG_MOST_RATIO <= m->stored);
    assert(m->header.dtype != CG_UNTYPED);
    assert(m->header.length + cg_npy_bytes(&m->header) == m->size);
    end = m->start + m->stored;
    ok = read_member(&a, m, &err);
  }
  if (ok && a.format == CG_SAFETENSORS) rewrite(&a.contents);
  cg_archive_close(&a);
  assert(ok || err.text[0]);
  for (const char *c = err.text; *c; c++) assert((unsigned char)*c >= ' ');
}

static void try_image(const char *path) {
  cg_Pixels p;
  cg_Error err = {0};
  if (!cg_image_read(path, &p, &err)) {
    assert(err.text[0]);
    return;
  }
  int64_t span[2];
  cg_Layout view = cg_upright(&p);
  assert(cg_span(&view, span) && span[0] == 0);
  assert((size_t)span[1] == p.rows * p.columns * p.channels);
  free(p.data);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  int fd = memfd_create("input", 0);
  assert(fd >= 0 && write(fd, data, size) == (ssize_t)size);
  cg_Text path = cg_text("/proc/self/fd/%d", fd);
  try_archive(path.text, size, true);
  try_archive(path.text, size, false);
  try_image(path.text);
  close(fd);
  assert((unsigned)cg_exif_orientation(data, size) <= 8);
  return 0;
}
