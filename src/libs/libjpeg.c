/* The part of libjpeg that cudagrid uses. The caller owns its structs, whose
 * sizes differ between the interfaces 6.2 and 8 that systems ship. The fields
 * that are named here lie in the same places in both. */
#include "libs/libjpeg.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "formats/bytes.h"

typedef struct Jpeg Jpeg;

typedef struct { /* jpeg_error_mgr */
  void (*error_exit)(Jpeg *);
  void (*emit_message)(Jpeg *, int level);
  void (*output_message)(Jpeg *);
  void (*format_message)(Jpeg *, char *buffer);
  void (*reset_error_mgr)(Jpeg *);
  int msg_code, msg_parm[20];
  int64_t rest[16];
} Errors;

typedef struct { /* jpeg_progress_mgr */
  void (*progress_monitor)(Jpeg *);
  int64_t rest[3];
} Progress;

typedef struct { /* the start of jpeg_source_mgr */
  const char *next_input_byte;
  size_t bytes_in_buffer;
} Source;

struct Jpeg { /* jpeg_decompress_struct */
  Errors *err;
  void *mem;
  Progress *progress;
  void *client_data;
  os_JpegFlag is_decompressor;
  int global_state;
  Source *src;
  unsigned image_width, image_height;
  int num_components, jpeg_color_space, out_color_space;
  unsigned scale[2];
  double output_gamma;
  os_JpegFlag output_choices[2];
  int dct_method;
  os_JpegFlag sampling_choices[3];
  int dither_mode;
  os_JpegFlag two_pass_quantize;
  int desired_number_of_colors;
  os_JpegFlag quantizer_choices[3];
  unsigned output_width, output_height;
  int out_color_components, output_components, recommendations[2];
  void *colormap;
  unsigned output_scanline;
  int input_scan_number;
  char rest[1024];
};

/* clang-format off */
#define LIBJPEG(F)                                                             \
  F(Errors *, std_error, (Errors *))                                           \
  F(void, CreateDecompress, (Jpeg *, int, size_t))                             \
  F(void, destroy_decompress, (Jpeg *))                                        \
  F(void, mem_src, (Jpeg *, const void *, unsigned long))                      \
  F(void, set_marker_processor, (Jpeg *, int, int (*)(Jpeg *)))                \
  F(int, read_header, (Jpeg *, int))                                           \
  F(int, start_decompress, (Jpeg *))                                           \
  F(unsigned, read_scanlines, (Jpeg *, unsigned char **, unsigned))

typedef struct {
  cg_Library file;
#define F(result, name, params) result (*name) params; /* NOLINT */
  LIBJPEG(F)
#undef F
  int version, size; /* Its interface's version, and the size of its Jpeg. */
} Table;
/* clang-format on */

static Table lib;

typedef struct {
  Jpeg jpeg; /* It is first, so that a callback finds the rest. */
  Errors errors;
  Progress progress;
  cg_Pixels *pixels;
  cg_Error *err;
  jmp_buf escape;
} Decoder;

enum { MESSAGE_SIZE = 200 };

static _Noreturn void stop(Jpeg *jpeg, const char *cause, const char *detail) {
  Decoder *d = (Decoder *)jpeg;
  cg_set_error(d->err, "%s%s", cause, detail);
  longjmp(d->escape, 1);
}

static void fail(Jpeg *jpeg) {
  char message[MESSAGE_SIZE];
  jpeg->err->format_message(jpeg, message);
  if (strstr(message, "end of JPEG file")) stop(jpeg, "it is truncated", "");
  stop(jpeg, "it is damaged, or no JPEG that libjpeg reads: ", message);
}

/* libjpeg only warns of missing or damaged data, and makes pixels up. So a
 * warning is an error here, except for quirks of cameras that lose nothing. The
 * messages are known by their words, as their codes differ between versions. */
static void warn(Jpeg *jpeg, int level) {
  static const char *const harmless[] = {
      "extraneous bytes before marker", "Invalid SOS parameters",
      "unknown JFIF revision", "Unknown Adobe color transform"};
  char message[MESSAGE_SIZE];
  if (level >= 0) return; /* It is a trace. */
  jpeg->err->format_message(jpeg, message);
  for (size_t i = 0; i < sizeof harmless / sizeof *harmless; i++)
    if (strstr(message, harmless[i])) return;
  fail(jpeg);
}

/* Each scan of a progressive file can cost a pass over all its pixels, for a
 * few bytes. Real files have about ten. */
static void count_scans(Jpeg *jpeg) {
  if (jpeg->input_scan_number > 500)
    stop(jpeg, "it has more scans than the limit of 500", "");
}

/* Reads a segment of the kind APP1, which holds EXIF or XMP. */
static int read_app1(Jpeg *jpeg) {
  static const char label[] = "Exif\0";
  const size_t before = 2 + sizeof label;
  cg_Pixels *p = ((Decoder *)jpeg)->pixels;
  const char *segment = jpeg->src->next_input_byte;
  size_t left = jpeg->src->bytes_in_buffer;
  size_t length = left < 2 ? SIZE_MAX : cg_get_big(segment, 2);
  if (length > left) stop(jpeg, "it is truncated", "");
  if (!p->orientation && length > before &&
      memcmp(segment + 2, label, sizeof label) == 0)
    p->orientation = cg_exif_orientation(segment + before, length - before);
  *jpeg->src = (Source){segment + length, left - length};
  return true;
}

static void create(Decoder *d) {
  d->jpeg.err = lib.std_error(&d->errors);
  d->errors.error_exit = fail;
  d->errors.emit_message = warn;
  lib.CreateDecompress(&d->jpeg, lib.version, (size_t)lib.size);
}

/* The library refuses a wrong version, and then a wrong size, with an error
 * whose first parameter is the value that it wants. Two calls find both. */
static int ask(Decoder *d) {
  if (!setjmp(d->escape)) create(d);
  return d->errors.msg_parm[0];
}

static void prepare(void *table) {
  Decoder d = {.err = &(cg_Error){0}};
  (void)table;
  lib.version = ask(&d);
  lib.size = ask(&d);
  if ((size_t)lib.size > sizeof d.jpeg) lib.size = 0; /* It will be refused. */
}

const cg_Library *cg_libjpeg(void) {
#define F(result, name, params) {"jpeg_" #name, offsetof(Table, name)},
  static const cg_Symbol symbols[] = {LIBJPEG(F){0}};
#undef F
  static const cg_Wanted wanted = {.title = "libjpeg",
                                   .variable = "CUDAGRID_JPEG",
                                   .advice = OS_JPEG_ADVICE,
                                   .files = {OS_JPEG_FILES},
                                   .symbols = symbols,
                                   .prepare = prepare};
  return cg_system_library(&wanted, &lib);
}

/* Files hold CMYK inverted, as Photoshop began to, so each byte is the share of
 * light that an ink lets through. */
static void inks_to_light(cg_Pixels *p) {
  for (size_t i = 0; i < p->rows * p->columns; i++) {
    unsigned black = p->data[4 * i + 3];
    for (size_t k = 0; k < 3; k++)
      p->data[3 * i + k] =
          (unsigned char)((p->data[4 * i + k] * black + 127) / 255);
  }
  p->channels = 3;
}

static bool read_pixels(Decoder *d) {
  cg_Pixels *p = d->pixels;
  lib.start_decompress(&d->jpeg);
  p->channels = (size_t)d->jpeg.output_components;
  p->dtype = CG_U8;
  size_t stride = p->columns * p->channels;
  if (!(p->data = os_buffer(p->rows * stride, d->err))) return false;
  for (size_t y = 0; y < p->rows; y++)
    lib.read_scanlines(&d->jpeg, &(unsigned char *){p->data + y * stride}, 1);
  if (p->channels == 4) inks_to_light(p);
  return true;
}

static bool decode(Decoder *d, const char *data, size_t size) {
  enum { APP1 = 0xE1 };
  if (setjmp(d->escape)) return false;
  create(d);
  d->jpeg.progress = &d->progress;
  lib.mem_src(&d->jpeg, data, size);
  lib.set_marker_processor(&d->jpeg, APP1, read_app1);
  lib.read_header(&d->jpeg, true);
  d->pixels->rows = d->jpeg.image_height;
  d->pixels->columns = d->jpeg.image_width;
  return cg_pixels_check(d->pixels, d->err) && read_pixels(d);
}

bool cg_jpeg_decode(FILE *file, uint64_t size, cg_Pixels *p, cg_Error *err) {
  if (!cg_has_library(cg_libjpeg(), "libjpeg", err)) return false;
  if (size > INT32_MAX)
    return cg_fail(err, "its %s are past the limit of 2 GiB for JPEG",
                   cg_bytes_text(size).text);
  Decoder d = {
      .progress.progress_monitor = count_scans, .pixels = p, .err = err};
  char *data = os_buffer(size, err);
  bool ok =
      data && os_read_at(file, 0, data, size, err) && decode(&d, data, size);
  lib.destroy_decompress(&d.jpeg);
  free(data);
  return ok;
}
