/* The part of libpng that cudagrid uses. All its structs are opaque, and it
 * reports an error by calling a function that must not return. */
#include "libs/libpng.h"

#include <errno.h>
#include <setjmp.h>
#include <string.h>

#include "base/os.h"
#include "formats/bytes.h"

typedef struct Png Png;
typedef struct Info Info;
typedef void Handler(Png *, const char *);

/* clang-format off */
#define LIBPNG(F)                                                              \
  F(const char *, get_libpng_ver, (Png *))                                     \
  F(Png *, create_read_struct, (const char *, void *, Handler *, Handler *))   \
  F(Info *, create_info_struct, (Png *))                                       \
  F(void, destroy_read_struct, (Png **, Info **, Info **))                     \
  F(void *, get_error_ptr, (Png *))                                            \
  F(void, set_read_fn, (Png *, void *, void (*)(Png *, void *, size_t)))       \
  F(void, set_user_limits, (Png *, uint32_t, uint32_t))                        \
  F(void, set_keep_unknown_chunks, (Png *, int, const char *, int))            \
  F(void, read_info, (Png *, Info *))                                          \
  F(uint32_t, get_image_height, (Png *, Info *))                               \
  F(uint32_t, get_image_width, (Png *, Info *))                                \
  F(uint8_t, get_channels, (Png *, Info *))                                    \
  F(uint8_t, get_bit_depth, (Png *, Info *))                                   \
  F(size_t, get_rowbytes, (Png *, Info *))                                     \
  F(void, set_expand, (Png *))                                                 \
  F(void, set_swap, (Png *))                                                   \
  F(int, set_interlace_handling, (Png *))                                      \
  F(void, read_update_info, (Png *, Info *))                                   \
  F(void, read_row, (Png *, void *, void *))                                   \
  F(void, read_end, (Png *, Info *))                                           \
  F(uint32_t, get_eXIf_1, (Png *, Info *, uint32_t *, void **))

typedef struct {
  cg_Library file;
#define F(result, name, params) result (*name) params; /* NOLINT */
  LIBPNG(F)
#undef F
} Table;
/* clang-format on */

static Table lib;

const cg_Library *cg_libpng(void) {
#define F(result, name, params) {"png_" #name, offsetof(Table, name)},
  static const cg_Symbol symbols[] = {LIBPNG(F){0}};
#undef F
  static const cg_Wanted wanted = {.title = "libpng",
                                   .variable = "CUDAGRID_PNG",
                                   .advice = OS_PNG_ADVICE,
                                   .files = {OS_PNG_FILES},
                                   .symbols = symbols};
  return cg_system_library(&wanted, &lib);
}

typedef struct {
  FILE *file;
  Png *png;
  Info *info;
  cg_Error *err;
  jmp_buf escape;
} Decoder;

static void fail(Png *png, const char *message) {
  Decoder *d = lib.get_error_ptr(png);
  if (ferror(d->file))
    cg_set_error(d->err, "%s", strerror(errno));
  else if (feof(d->file))
    cg_set_error(d->err, "it is truncated");
  else
    cg_set_error(d->err, "it is damaged, or no PNG that libpng reads: %s",
                 message);
  longjmp(d->escape, 1);
}

/* libpng drops a damaged optional chunk with only a warning. Losing the one for
 * transparency would change the pixels, so that is an error here. */
static void warn(Png *png, const char *message) {
  if (strcmp(message, "tRNS: CRC error") == 0) fail(png, message);
}

/* libpng cannot be handed the FILE, as on Windows it may use another C library.
 */
static void read_bytes(Png *png, void *data, size_t bytes) {
  const Decoder *d = lib.get_error_ptr(png);
  if (fread(data, 1, bytes, d->file) < bytes) fail(png, "");
}

/* Metadata other than EXIF is skipped unread, since its text may inflate to any
 * size. */
static bool read_header(Decoder *d, uint64_t size, cg_Pixels *p) {
  enum { AS_USUAL = 0, NEVER = 1, ALL_METADATA = -1 };
  rewind(d->file);
  lib.set_read_fn(d->png, NULL, read_bytes);
  lib.set_user_limits(d->png, INT32_MAX, INT32_MAX);
  lib.set_keep_unknown_chunks(d->png, NEVER, NULL, ALL_METADATA);
  lib.set_keep_unknown_chunks(d->png, AS_USUAL, "eXIf", 1);
  lib.read_info(d->png, d->info);
  p->rows = lib.get_image_height(d->png, d->info);
  p->columns = lib.get_image_width(d->png, d->info);
  return cg_pixels_check(p, d->err) &&
         (p->rows * lib.get_rowbytes(d->png, d->info) / CG_MOST_RATIO <= size ||
          cg_fail(d->err, "it is truncated: %s cannot hold %zux%zu pixels",
                  cg_bytes_text(size).text, p->rows, p->columns));
}

static bool read_pixels(Decoder *d, cg_Pixels *p) {
  uint32_t exif_size;
  void *exif;
  lib.set_expand(d->png); /* palettes, transparency, and fewer than 8 bits */
  lib.set_swap(d->png);   /* to little-endian */
  int passes = lib.set_interlace_handling(d->png);
  lib.read_update_info(d->png, d->info);
  p->channels = lib.get_channels(d->png, d->info);
  p->dtype = lib.get_bit_depth(d->png, d->info) == 16 ? CG_U16 : CG_U8;
  size_t stride = lib.get_rowbytes(d->png, d->info);
  if (!(p->data = os_buffer(p->rows * stride, d->err))) return false;
  for (int pass = 0; pass < passes; pass++)
    for (size_t y = 0; y < p->rows; y++)
      lib.read_row(d->png, p->data + y * stride, NULL);
  lib.read_end(d->png, d->info);
  if (lib.get_eXIf_1(d->png, d->info, &exif_size, &exif))
    p->orientation = cg_exif_orientation(exif, exif_size);
  return true;
}

static bool decode(Decoder *d, uint64_t size, cg_Pixels *p) {
  if (setjmp(d->escape)) return false;
  d->png = lib.create_read_struct(lib.get_libpng_ver(NULL), d, fail, warn);
  d->info = lib.create_info_struct(d->png);
  return d->info ? read_header(d, size, p) && read_pixels(d, p)
                 : cg_fail(d->err, "out of system memory");
}

bool cg_png_decode(FILE *file, uint64_t size, cg_Pixels *p, cg_Error *err) {
  if (!cg_has_library(cg_libpng(), "libpng", err)) return false;
  Decoder d = {file, .err = err};
  bool ok = decode(&d, size, p);
  lib.destroy_read_struct(&d.png, &d.info, NULL);
  return ok;
}
