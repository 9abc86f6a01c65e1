/* Parsing and writing the header of an .npy file. */
#include "formats/npy_header.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "formats/bytes.h"

#define MAGIC "\x93NUMPY"
#define KINDS "biufc" /* NumPy's letters, in the order of cg_Kind. */

enum { MAGIC_SIZE = 6, VERSION_END = 8, ALIGNMENT = 64, MOST_WORD = 24 };
enum { DESCR = 1, FORTRAN_ORDER = 2, SHAPE = 4 };

typedef struct {
  const char *start, *at, *end;
  cg_Error *err;
} Reader;

static bool is_among(char c, const char *set) {
  return c && strchr(set, c);
}

static bool accept(Reader *r, const char *word) {
  size_t length = strlen(word);
  while (r->at < r->end && is_among(*r->at, " \t\r\n")) r->at++;
  if ((size_t)(r->end - r->at) < length || memcmp(r->at, word, length) != 0)
    return false;
  r->at += length;
  return true;
}

static bool want(const Reader *r, const char *what) {
  return cg_fail(r->err, "its header is damaged: %s is wanted at byte %td",
                 what, r->at - r->start);
}

/* Reads a short string of plain characters, which a message may quote. */
static bool read_string(Reader *r, char word[MOST_WORD]) {
  if (!accept(r, "'") && !accept(r, "\"")) return want(r, "a string");
  char quote = r->at[-1];
  size_t length = 0;
  while (r->at < r->end && *r->at != quote && *r->at >= ' ' && *r->at <= '~' &&
         length < MOST_WORD - 1)
    word[length++] = *r->at++;
  word[length] = 0;
  if (r->at == r->end || *r->at != quote) return want(r, "the end of a string");
  r->at++;
  return true;
}

static const char *name_kind(char code) {
  switch (code) {
  case 'O': return "Python objects";
  case 'V': return "raw records";
  case 'f': return "floats of a size that no dtype here has";
  case 'c': return "complex numbers of a size that no dtype here has";
  case 'S':
  case 'U': return "strings";
  case 'M':
  case 'm': return "dates or times";
  default: return "elements of a kind that no dtype here has";
  }
}

static bool read_descr(Reader *r, cg_NpyHeader *h) {
  char word[MOST_WORD];
  if (accept(r, "[") || accept(r, "(") || accept(r, "{"))
    return cg_fail(r->err,
                   "it holds a structured array; save each field by itself");
  if (!read_string(r, word)) return false;
  const char *code = word + is_among(word[0], "<>|=");
  bool is_widest = strcmp(code, "c16") == 0;
  bool plain =
      is_among(code[0], KINDS) && is_among(code[1], "1248") && !code[2];
  h->swapped = word[0] == '>';
  h->dtype = plain ? cg_dtype_of((cg_Kind)(strchr(KINDS, code[0]) - KINDS),
                                 (size_t)(code[1] - '0'))
             : is_widest ? CG_C128
                         : CG_UNTYPED;
  return h->dtype != CG_UNTYPED ||
         cg_fail(r->err,
                 "it holds %s ('%s'); save it as integers or floats of up to "
                 "64 bits, or as complex numbers of two such floats",
                 name_kind(code[0]), word);
}

static bool read_extent(Reader *r, int64_t *n) {
  const char *first = r->at;
  for (*n = 0; r->at < r->end && *r->at >= '0' && *r->at <= '9'; r->at++)
    if ((*n = 10 * *n + (*r->at - '0')) > CG_MAX_SIZE)
      return cg_fail(r->err, "its shape is past the limit of 2^53 elements");
  if (r->at == first) return want(r, "an extent from 0");
  accept(r, "L"); /* as Python 2 wrote it */
  return true;
}

static bool read_shape(Reader *r, cg_Shape *shape) {
  if (!accept(r, "(")) return want(r, "a shape");
  for (bool more = true; !accept(r, ")"); more = accept(r, ",")) {
    if (!more) return want(r, "',' or ')'");
    if (shape->rank == CG_MAX_RANK)
      return cg_fail(r->err, "it has more axes than the limit of %d",
                     CG_MAX_RANK);
    if (!read_extent(r, &shape->extent[shape->rank++])) return false;
  }
  return cg_shape_check(shape, r->err);
}

static bool read_entry(Reader *r, cg_NpyHeader *h, unsigned *seen) {
  char word[MOST_WORD];
  if (!read_string(r, word)) return false;
  unsigned key = strcmp(word, "descr") == 0           ? DESCR
                 : strcmp(word, "fortran_order") == 0 ? FORTRAN_ORDER
                 : strcmp(word, "shape") == 0         ? SHAPE
                                                      : 0;
  if (!key || *seen & key)
    return cg_fail(r->err, "its header has the key '%s'%s", word,
                   key ? " twice" : "");
  *seen |= key;
  if (!accept(r, ":")) return want(r, "':'");
  if (key == DESCR) return read_descr(r, h);
  if (key == SHAPE) return read_shape(r, &h->shape);
  return (h->fortran = accept(r, "True")) || accept(r, "False") ||
         want(r, "True or False");
}

static bool read_dictionary(Reader *r, cg_NpyHeader *h) {
  unsigned seen = 0;
  if (!accept(r, "{")) return want(r, "'{'");
  for (bool more = true; !accept(r, "}"); more = accept(r, ","))
    if (!more ? !want(r, "',' or '}'") : !read_entry(r, h, &seen)) return false;
  if (seen != (DESCR | FORTRAN_ORDER | SHAPE))
    return cg_fail(r->err, "its header lacks '%s'",
                   !(seen & DESCR) ? "descr"
                   : seen & SHAPE  ? "fortran_order"
                                   : "shape");
  accept(r, "");
  return r->at == r->end || want(r, "the end");
}

static bool check_size(const cg_NpyHeader *h, uint64_t file_size,
                       cg_Error *err) {
  uint64_t wanted = cg_npy_bytes(h), found = file_size - h->length;
  return found == wanted ||
         cg_fail(err,
                 "it is %s: shape %s of %s takes %" PRIu64
                 " bytes, but %" PRIu64 " follow the header",
                 found < wanted ? "truncated" : "too long for one array",
                 cg_shape_text(&h->shape).text, cg_dtypes[h->dtype].name,
                 wanted, found);
}

/* The version says how many bytes hold the length of the dictionary. */
static size_t dictionary_start(const char *data) {
  return VERSION_END + (data[MAGIC_SIZE] == 1 ? 2 : 4);
}

size_t cg_npy_length(const char *data) {
  size_t start = dictionary_start(data);
  return start + cg_get_little(data + VERSION_END, start - VERSION_END);
}

bool cg_npy_parse(const char *data, uint64_t file_size, cg_NpyHeader *h,
                  cg_Error *err) {
  const unsigned char *bytes = (const void *)data;
  const char *cut = "it is truncated within its header";
  *h = (cg_NpyHeader){0};
  if (memcmp(data, MAGIC, file_size < MAGIC_SIZE ? file_size : MAGIC_SIZE) != 0)
    return cg_fail(err, "it is no .npy file");
  if (file_size < VERSION_END) return cg_fail(err, "%s", cut);
  int major = bytes[MAGIC_SIZE], minor = bytes[MAGIC_SIZE + 1];
  if (major < 1 || major > 3 || minor != 0)
    return cg_fail(err,
                   "it has version %d.%d, and only 1.0, 2.0 and 3.0 are known",
                   major, minor);
  size_t start = dictionary_start(data);
  if (start > file_size || (h->length = cg_npy_length(data)) > file_size)
    return cg_fail(err, "%s", cut);
  if (h->length > CG_NPY_MOST_READ)
    return cg_fail(err, "its header of %zu bytes is past the limit of %d",
                   h->length, CG_NPY_MOST_READ);
  return read_dictionary(&(Reader){data, data + start, data + h->length, err},
                         h) &&
         check_size(h, file_size, err);
}

size_t cg_npy_format(cg_Dtype dtype, const cg_Shape *shape,
                     char out[CG_NPY_MOST_WRITTEN]) {
  enum { START = VERSION_END + 2 };
  const cg_DtypeInfo *type = &cg_dtypes[dtype];
  cg_Text extents = {""};
  if (dtype == CG_BF16) return 0;
  for (int i = 0; i < shape->rank; i++)
    extents =
        cg_text("%s%s%" PRId64, extents.text, i ? ", " : "", shape->extent[i]);
  size_t used =
      START +
      (size_t)snprintf(
          out + START, CG_NPY_MOST_WRITTEN - START,
          "{'descr': '%c%c%u', 'fortran_order': False, 'shape': (%.160s%s), }",
          type->size > 1 ? '<' : '|', KINDS[type->kind], type->size,
          extents.text, shape->rank == 1 ? "," : "");
  size_t length = (used / ALIGNMENT + 1) * ALIGNMENT;
  memcpy(out, MAGIC "\1\0\0", START);
  out[VERSION_END] = (char)(length - START);
  memset(out + used, ' ', length - used);
  out[length - 1] = '\n';
  return length;
}
