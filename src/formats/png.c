/* Writes the chunks of a PNG file, with their checksums. */
#include "formats/png.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"

enum { MOST_STORED = 65535, ADLER_PRIME = 65521 };

typedef struct {
  FILE *file;
  uint32_t table[256], crc; /* The CRC covers the current chunk. */
  uint64_t low, high;       /* Adler-32's sums cover all the rows so far. */
} Writer;

static void fill_table(uint32_t *table) {
  for (uint32_t i = 0; i < 256; i++) {
    table[i] = i;
    for (int bit = 0; bit < 8; bit++)
      table[i] = table[i] >> 1 ^ (table[i] & 1 ? 0xEDB88320 : 0);
  }
}

static void put(Writer *w, const void *data, size_t size) {
  const uint8_t *bytes = data;
  uint32_t crc = w->crc;
  for (size_t i = 0; i < size; i++)
    crc = w->table[(crc ^ bytes[i]) & 0xFF] ^ crc >> 8;
  w->crc = crc;
  fwrite(data, 1, size, w->file);
}

static void put_word(Writer *w, uint64_t n) {
  put(w, (uint8_t[]){n >> 24, n >> 16, n >> 8, n}, 4);
}

static void begin_chunk(Writer *w, const char *type, size_t size) {
  put_word(w, size);
  w->crc = UINT32_MAX;
  put(w, type, 4);
}

static void end_chunk(Writer *w) {
  put_word(w, ~w->crc);
}

static void put_chunk(Writer *w, const char *type, const void *data,
                      size_t size) {
  begin_chunk(w, type, size);
  put(w, data, size);
  end_chunk(w);
}

static void put_header(Writer *w, const cg_Picture *p) {
  static const uint8_t types[] = {[1] = 3, [3] = 2, [4] = 6};
  put(w, "\x89PNG\r\n\x1A\n", 8);
  begin_chunk(w, "IHDR", 13);
  put_word(w, p->columns * p->scale);
  put_word(w, p->rows * p->scale);
  put(w, (uint8_t[]){8, types[p->channels], 0, 0, 0}, 5);
  end_chunk(w);
  if (p->channels == 1) put_chunk(w, "PLTE", p->palette, CG_PALETTE_BYTES);
  put_chunk(w, "IDAT", "\x78\x01", 2); /* how a zlib stream begins */
}

/* Writes a line as uncompressed blocks of deflate, with a chunk for each. */
static void put_line(Writer *w, const uint8_t *line, size_t size) {
  for (size_t n; size > 0; line += n, size -= n) {
    n = size < MOST_STORED ? size : MOST_STORED;
    begin_chunk(w, "IDAT", 5 + n);
    put(w, (uint8_t[]){0, n, n >> 8, ~n, ~n >> 8}, 5);
    put(w, line, n);
    end_chunk(w);
    for (size_t i = 0; i < n; i++) {
      w->low += line[i];
      w->high += w->low;
    }
    w->low %= ADLER_PRIME;
    w->high %= ADLER_PRIME;
  }
}

static void put_trailer(Writer *w) {
  begin_chunk(w, "IDAT", 9);
  put(w, "\x01\0\0\xFF\xFF", 5); /* the last block, which is empty */
  put_word(w, w->high << 16 | w->low);
  end_chunk(w);
  put_chunk(w, "IEND", "", 0);
}

static bool write_picture(FILE *file, const void *picture, cg_Error *err) {
  const cg_Picture *p = picture;
  size_t width = p->columns * p->scale, size = 1 + width * p->channels;
  uint8_t *line = os_buffer(size, err);
  if (!line) return false;
  Writer w = {.file = file, .low = 1};
  fill_table(w.table);
  put_header(&w, p);
  line[0] = 0; /* no filter */
  for (size_t y = 0; y < p->rows * p->scale && !ferror(file); y++) {
    const uint8_t *row = p->cells + y / p->scale * p->columns * p->channels;
    for (size_t x = 0; y % p->scale == 0 && x < width; x++)
      memcpy(line + 1 + x * p->channels, row + x / p->scale * p->channels,
             p->channels);
    put_line(&w, line, size);
  }
  put_trailer(&w);
  free(line);
  return !ferror(file);
}

bool cg_png_save(const char *path, const cg_Picture *picture, cg_Error *err) {
  return os_replace_file(path, write_picture, picture, err);
}
