/* Filters a picture's lines, and writes them, deflated, among PNG's chunks. */
#include "files/png.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "libs/zlib.h"

/* Lines are filtered and deflated in bands of about this many bytes. */
enum { BAND = 8 << 20 };

typedef struct {
  FILE *file;
  const cg_Zlib *z;
} Writer;

static void set_word(uint8_t *out, uint64_t n) {
  memcpy(out, (uint8_t[]){n >> 24, n >> 16, n >> 8, n}, 4);
}

static void put_chunk(const Writer *w, const char *type, const void *data,
                      size_t size) {
  uint8_t length[4], crc[4];
  set_word(length, size);
  set_word(crc, w->z->crc32(w->z->crc32(0, type, 4), data, (unsigned)size));
  fwrite(length, 1, 4, w->file);
  fwrite(type, 1, 4, w->file);
  fwrite(data, 1, size, w->file);
  fwrite(crc, 1, 4, w->file);
}

static void put_header(const Writer *w, const cg_Picture *p) {
  enum { INDEXED = 3 };
  static const uint8_t types[] = {[1] = 0, [2] = 4, [3] = 2, [4] = 6};
  uint8_t header[13] = {[8] = 8, p->palette ? INDEXED : types[p->channels]};
  set_word(header, p->columns * p->scale);
  set_word(header + 4, p->rows * p->scale);
  fputs("\x89PNG\r\n\x1A\n", w->file);
  put_chunk(w, "IHDR", header, sizeof header);
  if (p->palette) put_chunk(w, "PLTE", p->palette, CG_PALETTE_BYTES);
  put_chunk(w, "IDAT", "\x78\x9C", 2); /* how a zlib stream begins */
}

/* Paeth's filter guesses that a byte equals one of three neighbours. */
static int guess(int left, int above, int corner) {
  int a = abs(above - corner), b = abs(left - corner);
  int c = abs(left + above - 2 * corner);
  return a <= b && a <= c ? left : b <= c ? above : corner;
}

/* Fills a zeroed line with the errors of those guesses, which deflate far
 * better than smooth pixels do. The levels of a palette are smooth too. In a
 * cell's square of pixels, only the top left one can be guessed wrong, so the
 * others stay 0. */
static void filter_line(const cg_Picture *p, size_t y, uint8_t *line) {
  enum { PAETH = 4 };
  size_t n = p->channels, stride = p->columns * n;
  const uint8_t *cell = p->cells + y / p->scale * stride;
  *line++ = PAETH;
  if (y % p->scale != 0) return;
  for (size_t x = 0; x < p->columns; x++, line += n * p->scale)
    for (size_t k = 0; k < n; k++, cell++)
      line[k] =
          (uint8_t)(*cell - guess(x ? *(cell - n) : 0, y ? *(cell - stride) : 0,
                                  x && y ? *(cell - stride - n) : 0));
}

static bool put_lines(const Writer *w, const cg_Picture *p, cg_Error *err) {
  size_t height = p->rows * p->scale;
  size_t stride = 1 + p->columns * p->scale * p->channels;
  size_t most = BAND / stride < height ? BAND / stride + 1 : height;
  uint8_t *band = os_buffer(most * stride, err), end[6] = CG_LAST_BLOCK;
  unsigned long sum = 1;
  bool ok = band;
  for (size_t y = 0; ok && y < height; y += most) {
    size_t count = height - y < most ? height - y : most, size = count * stride;
    memset(band, 0, size);
    for (size_t i = 0; i < count; i++) filter_line(p, y + i, band + i * stride);
    sum = w->z->adler32(sum, band, (unsigned)size);
    char *blocks = cg_deflate(w->z, Z_FILTERED, band, size, &size, err);
    if (blocks) put_chunk(w, "IDAT", blocks, size);
    ok = blocks && !ferror(w->file);
    free(blocks);
  }
  free(band);
  set_word(end + 2, sum);
  if (ok) put_chunk(w, "IDAT", end, sizeof end);
  return ok;
}

static bool write_picture(FILE *file, const void *picture, cg_Error *err) {
  Writer w = {file, cg_need_zlib(err)};
  if (!w.z) return false;
  put_header(&w, picture);
  if (!put_lines(&w, picture, err)) return false;
  put_chunk(&w, "IEND", "", 0);
  return !ferror(file);
}

bool cg_png_save(const char *path, const cg_Picture *picture, cg_Error *err) {
  return os_replace_file(path, write_picture, picture, err);
}
