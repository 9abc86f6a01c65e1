/* Parsing and writing the header of a .safetensors file. */
#include "formats/safetensors.h"

#include <inttypes.h>

#include "base/os.h"
#include "formats/bytes.h"
#include "formats/json.h"

#define METADATA "__metadata__"

enum { PREFIX = 8 }; /* The bytes that hold the length of the JSON. */

static bool is_word(cg_String s, const char *word) {
  return cg_string_order(s, (cg_String){word, strlen(word)}) == 0;
}

typedef struct {
  char text[8];
} Name;

/* The format's names of dtypes are ours in capitals. Reading a header tries up
 * to all of them for each array, so this avoids printf. */
static Name name_of(cg_Dtype dtype) {
  const char *ours = cg_dtypes[dtype].name;
  Name name = {""};
  for (size_t i = 0; ours[i] && i + 1 < sizeof name.text; i++)
    name.text[i] = (char)(ours[i] >= 'a' ? ours[i] - ('a' - 'A') : ours[i]);
  return name;
}

static bool read_dtype(cg_Json *j, cg_Member *m) {
  cg_Dtype *dtype = &m->header.dtype;
  if (!cg_json_string(j, &m->foreign)) return false;
  while (*dtype < CG_UNTYPED && !is_word(m->foreign, name_of(*dtype).text))
    ++*dtype;
  return true;
}

static bool read_shape(cg_Json *j, cg_Member *m) {
  cg_Shape *shape = &m->header.shape;
  while (cg_json_item(j, (size_t)shape->rank)) {
    if (shape->rank == CG_MAX_RANK)
      return cg_fail(j->err, "%s has more axes than the limit of %d",
                     cg_quoted(m->name).text, CG_MAX_RANK);
    if (!cg_json_count(j, &shape->extent[shape->rank++])) return false;
  }
  return !j->failed && cg_shape_check(shape, j->err);
}

static bool read_offsets(cg_Json *j, cg_Member *m) {
  int64_t ends[2] = {0};
  size_t count = 0;
  for (; cg_json_item(j, count); count++)
    if (!cg_json_count(j, &ends[count % 2])) return false;
  if (j->failed) return false;
  m->start = (uint64_t)ends[0];
  m->size = m->stored = (uint64_t)(ends[1] - ends[0]);
  return (count == 2 && ends[0] <= ends[1]) ||
         cg_fail(j->err,
                 "its header is damaged: the offsets of %s are no range",
                 cg_quoted(m->name).text);
}

/* Other keys are skipped, as the format's own reader does. */
static bool read_member(cg_Json *j, cg_Member *m) {
  enum { KEYS = 3 };
  static const char *const keys[KEYS] = {"dtype", "shape", "data_offsets"};
  static bool (*const readers[KEYS])(cg_Json *, cg_Member *) = {
      read_dtype, read_shape, read_offsets};
  int seen[KEYS + 1] = {0};
  cg_String key;
  for (size_t i = 0; cg_json_field(j, i, &key); i++) {
    int k = 0;
    while (k < KEYS && !is_word(key, keys[k])) k++;
    bool is_new = k < KEYS && seen[k]++ == 0;
    if (!(is_new ? readers[k](j, m) : cg_json_skip(j))) return false;
  }
  for (int k = 0; !j->failed && k < KEYS; k++)
    if (seen[k] != 1)
      return cg_fail(j->err, "its header is damaged: %s has %s '%s'",
                     cg_quoted(m->name).text, seen[k] ? "a second" : "no",
                     keys[k]);
  return !j->failed;
}

static bool read_metadata(cg_Json *j, cg_Contents *c) {
  cg_Pair pair;
  if (cg_json_accept(j, "null")) return true;
  for (size_t i = 0; cg_json_field(j, i, &pair.key); i++) {
    if (!cg_json_string(j, &pair.value)) return false;
    cg_Pair *list = cg_grow(c->metadata, c->nmetadata, sizeof pair, j->err);
    if (!list) return false;
    (c->metadata = list)[c->nmetadata++] = pair;
  }
  return !j->failed;
}

static bool read_header(cg_Json *j, cg_Contents *c) {
  cg_String name;
  for (size_t i = 0; cg_json_field(j, i, &name); i++) {
    if (is_word(name, METADATA)) {
      if (!read_metadata(j, c)) return false;
      continue;
    }
    cg_Member *m = cg_add_member(c, j->err);
    if (!m) return false;
    m->name = name;
    if (!read_member(j, m)) return false;
  }
  return !j->failed;
}

/* Checks that the members, in order, fill the file from 'start' to its end. */
static bool place_members(cg_Contents *c, uint64_t start, uint64_t size,
                          cg_Error *err) {
  uint64_t used = 0;
  for (size_t i = 0; i < c->nmembers; i++) {
    cg_Member *m = &c->members[i];
    const cg_NpyHeader *h = &m->header;
    if (h->dtype != CG_UNTYPED && cg_npy_bytes(h) != m->size)
      return cg_fail(
          err,
          "it contradicts itself: %s has shape %s of %s, which takes "
          "%" PRIu64 " bytes, but its offsets span %" PRIu64,
          cg_quoted(m->name).text, cg_shape_text(&h->shape).text,
          cg_dtypes[h->dtype].name, cg_npy_bytes(h), m->size);
    if (m->start != used)
      return cg_fail(err, "it is damaged: no array has the bytes before %s",
                     cg_quoted(m->name).text);
    used += m->size;
    m->start += start;
  }
  return used == size - start ||
         cg_fail(err,
                 "it is %s: its arrays take %" PRIu64 " bytes, but %" PRIu64
                 " follow the header",
                 used > size - start ? "truncated" : "too long", used,
                 size - start);
}

bool cg_safetensors_read(FILE *file, uint64_t size, cg_Contents *c,
                         cg_Error *err) {
  char prefix[PREFIX];
  if (!os_read_at(file, 0, prefix, PREFIX, err)) return false;
  uint64_t length = cg_get_little(prefix, PREFIX), start = PREFIX + length;
  if (length > CG_MOST_INDEX)
    return cg_fail(err,
                   "its header of %" PRIu64 " bytes is past the limit of %d",
                   length, CG_MOST_INDEX);
  if (start > size) return cg_fail(err, "it is truncated within its header");
  if (!(c->index = cg_new(start + 1, 1, err)) ||
      !os_read_at(file, 0, c->index, start, err))
    return false;
  cg_Json j = {c->index, c->index + PREFIX, err, false};
  if (!read_header(&j, c)) return false;
  cg_json_accept(&j, "");
  if (j.at != c->index + start) return cg_json_want(&j, "the end");
  return cg_check_members(c, err) && place_members(c, start, size, err);
}

static void put_key(FILE *file, bool is_first, cg_String key) {
  if (!is_first) putc(',', file);
  cg_json_put_string(file, key);
  putc(':', file);
}

static void put_member(FILE *file, const cg_NpyHeader *h, uint64_t start) {
  fprintf(file, "{\"dtype\":\"%s\",\"shape\":[", name_of(h->dtype).text);
  for (int i = 0; i < h->shape.rank; i++)
    fprintf(file, "%s%" PRId64, i ? "," : "", h->shape.extent[i]);
  fprintf(file, "],\"data_offsets\":[%" PRIu64 ",%" PRIu64 "]}", start,
          start + cg_npy_bytes(h));
}

static void put_metadata(FILE *file, const cg_Contents *c) {
  fputs("\"" METADATA "\":{", file);
  for (size_t i = 0; i < c->nmetadata; i++) {
    put_key(file, i == 0, c->metadata[i].key);
    cg_json_put_string(file, c->metadata[i].value);
  }
  putc('}', file);
}

bool cg_safetensors_write(FILE *file, const cg_Contents *c, cg_Error *err) {
  char prefix[PREFIX] = "";
  uint64_t used = 0;
  fwrite(prefix, 1, PREFIX, file);
  putc('{', file);
  if (c->nmetadata > 0) put_metadata(file, c);
  for (size_t i = 0; i < c->nmembers; i++) {
    const cg_Member *m = &c->members[i];
    if (is_word(m->name, METADATA))
      return cg_fail(err, "safetensors reserves the name '" METADATA
                          "'; give the array another");
    put_key(file, i + c->nmetadata == 0, m->name);
    put_member(file, &m->header, used);
    used += cg_npy_bytes(&m->header);
  }
  /* Spaces align the elements, for readers that map the file into memory. */
  fprintf(file, "%-*s", (int)(PREFIX - ftello(file) % PREFIX), "}");
  int64_t length = ftello(file) - PREFIX;
  if (length > CG_MOST_INDEX)
    return cg_fail(err,
                   "the names and the metadata take %" PRId64
                   " bytes, and safetensors "
                   "allows %d",
                   length, CG_MOST_INDEX);
  cg_put_little(prefix, (uint64_t)length, PREFIX);
  return fseeko(file, 0, SEEK_SET) == 0 &&
         fwrite(prefix, 1, PREFIX, file) == PREFIX &&
         fseeko(file, 0, SEEK_END) == 0 && !ferror(file);
}
