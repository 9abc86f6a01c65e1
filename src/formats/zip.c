/* Reading and writing the records of zip and zip64, as PKWARE's APPNOTE.TXT
 * lays them out. The plain numbers are the places and sizes of their fields. */
#include "formats/zip.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/os.h"
#include "formats/bytes.h"

#define SUFFIX ".npy"

/* The records' signatures, and their sizes without names and extra fields. */
#define LOCAL "PK\3\4"
#define ENTRY "PK\1\2"
#define END "PK\5\6"
#define END64 "PK\6\6"
#define LOCATOR "PK\6\7"
enum { LOCAL_SIZE = 30, ENTRY_SIZE = 46, END_SIZE = 22 };
enum { END64_SIZE = 56, LOCATOR_SIZE = 20 };

enum { SUFFIX_SIZE = sizeof SUFFIX - 1, ZIP64_FIELD = 1, ZIP64_VERSION = 45 };
enum { STORED = 0, DEFLATED = 8 };           /* methods */
enum { ENCRYPTED = 1, UTF8_NAME = 1 << 11 }; /* flags */

typedef struct {
  FILE *file;
  uint64_t start, size; /* These are the directory's. */
  cg_Error *err;
} Reader;

static bool is_record(const char *data, const char *signature) {
  return memcmp(data, signature, 4) == 0;
}

static bool damaged(const Reader *r) {
  return cg_fail(r->err, "its zip directory is damaged");
}

/* 'tail' is the end of the file, from the offset 'from'. The last record may
 * have a comment after it, and has the two records of zip64 right before it if
 * the archive needs them. */
static bool find_directory(Reader *r, const char *tail, size_t length,
                           uint64_t from) {
  for (size_t end = length; end >= END_SIZE; end--) {
    size_t at = end - END_SIZE;
    if (!is_record(tail + at, END)) continue;
    bool is_64 = at >= END64_SIZE + LOCATOR_SIZE &&
                 is_record(tail + at - LOCATOR_SIZE, LOCATOR);
    if (is_64) at -= END64_SIZE + LOCATOR_SIZE;
    r->size = cg_get_little(tail + at + (is_64 ? 40 : 12), is_64 ? 8 : 4);
    r->start = cg_get_little(tail + at + (is_64 ? 48 : 16), is_64 ? 8 : 4);
    if (r->size <= from + at && r->start == from + at - r->size) return true;
  }
  return cg_fail(r->err,
                 "it is truncated or damaged: the directory that ends a "
                 "zip archive is missing");
}

static bool read_directory(Reader *r, uint64_t size, cg_Contents *c) {
  enum { TAIL = END64_SIZE + LOCATOR_SIZE + END_SIZE + UINT16_MAX };
  size_t length = size < TAIL ? size : TAIL;
  char *tail = os_buffer(length, r->err);
  bool found = tail &&
               os_read_at(r->file, size - length, tail, length, r->err) &&
               find_directory(r, tail, length, size - length);
  free(tail);
  if (found && r->size > CG_MOST_INDEX)
    return cg_fail(r->err,
                   "its directory of %" PRIu64 " bytes is past the limit of %d",
                   r->size, CG_MOST_INDEX);
  return found && (c->index = os_buffer(r->size, r->err)) &&
         os_read_at(r->file, r->start, c->index, r->size, r->err);
}

/* A number that is too large for its 4 bytes is in an extra field instead. */
static void widen(cg_Member *m, const char *extra, size_t length) {
  uint64_t *numbers[] = {&m->size, &m->stored, &m->start};
  for (size_t at = 0, end; at + 4 <= length; at = end) {
    end = at + 4 + cg_get_little(extra + at + 2, 2);
    if (end > length || cg_get_little(extra + at, 2) != ZIP64_FIELD) continue;
    at += 4;
    for (int i = 0; i < 3 && at + 8 <= end; i++)
      if (*numbers[i] == UINT32_MAX) {
        *numbers[i] = cg_get_little(extra + at, 8);
        at += 8;
      }
  }
}

/* Moves a member's start past its local header. The sizes there are ignored,
 * since a writer that cannot seek leaves them 0. */
static bool skip_local_header(const Reader *r, cg_Member *m) {
  char local[LOCAL_SIZE];
  if (m->start > r->start) return damaged(r);
  if (!os_read_at(r->file, m->start, local, LOCAL_SIZE, r->err)) return false;
  m->start +=
      LOCAL_SIZE + cg_get_little(local + 26, 2) + cg_get_little(local + 28, 2);
  return (is_record(local, LOCAL) && m->start <= r->start &&
          m->stored <= r->start - m->start) ||
         cg_fail(r->err, "it is damaged: %s is not where its directory says",
                 cg_quoted(m->name).text);
}

static bool read_entry(const Reader *r, const char *entry, cg_Member *m) {
  uint64_t method = cg_get_little(entry + 10, 2);
  size_t name = cg_get_little(entry + 28, 2);
  m->name = (cg_String){entry + ENTRY_SIZE, name - SUFFIX_SIZE};
  m->deflated = method == DEFLATED;
  m->crc = (uint32_t)cg_get_little(entry + 16, 4);
  m->stored = cg_get_little(entry + 20, 4);
  m->size = cg_get_little(entry + 24, 4);
  m->start = cg_get_little(entry + 42, 4);
  widen(m, entry + ENTRY_SIZE + name, cg_get_little(entry + 30, 2));
  if (cg_get_little(entry + 8, 2) & ENCRYPTED)
    return cg_fail(r->err, "it is encrypted; unzip it with its password");
  if (method != STORED && method != DEFLATED)
    return cg_fail(r->err,
                   "%s is compressed by zip's method %d, and not by deflate; "
                   "save it with numpy.savez_compressed",
                   cg_quoted(m->name).text, (int)method);
  if (m->deflated ? m->size / CG_MOST_RATIO > m->stored : m->size != m->stored)
    return cg_fail(r->err,
                   "it contradicts itself: %s cannot have %" PRIu64
                   " bytes in the %" PRIu64 " that it takes",
                   cg_quoted(m->name).text, m->size, m->stored);
  return skip_local_header(r, m);
}

/* macOS adds a shadow of each file, with the same ending, in a folder. */
static bool is_array(cg_String name) {
  cg_String shadows = CG_STRING("__MACOSX/");
  return name.length >= SUFFIX_SIZE &&
         strncasecmp(name.bytes + name.length - SUFFIX_SIZE, SUFFIX,
                     SUFFIX_SIZE) == 0 &&
         (name.length < shadows.length ||
          memcmp(name.bytes, shadows.bytes, shadows.length) != 0);
}

bool cg_zip_read(FILE *file, uint64_t size, cg_Contents *c, cg_Error *err) {
  Reader r = {.file = file, .err = err};
  cg_String name = {0};
  if (!read_directory(&r, size, c)) return false;
  for (size_t at = 0; at < r.size;) {
    const char *entry = c->index + at;
    if (r.size - at < ENTRY_SIZE || !is_record(entry, ENTRY))
      return damaged(&r);
    name = (cg_String){entry + ENTRY_SIZE, cg_get_little(entry + 28, 2)};
    at += ENTRY_SIZE + name.length + cg_get_little(entry + 30, 2) +
          cg_get_little(entry + 32, 2);
    if (at > r.size) return damaged(&r);
    if (!is_array(name)) continue;
    cg_Member *m = cg_add_member(c, err);
    if (!m || !read_entry(&r, entry, m)) return false;
  }
  if (c->nmembers == 0 && r.size > 0)
    return cg_fail(
        err,
        "it is a zip archive of files such as %s, with no .npy among "
        "them; unzip it first",
        cg_quoted(name).text);
  return cg_check_members(c, err);
}

/* Every member is written as zip64, so that archives of any size take one path.
 * Its extra field has two sizes, and in the directory an offset too. */
static size_t extra_size(bool is_entry) {
  return 4 + 8 * (size_t)(2 + is_entry);
}

static size_t local_size(const cg_Member *m) {
  return LOCAL_SIZE + m->name.length + SUFFIX_SIZE + extra_size(false);
}

static void put(FILE *file, uint64_t n, size_t size) {
  char bytes[8];
  cg_put_little(bytes, n, size);
  fwrite(bytes, 1, size, file);
}

/* Writes a local header, or an entry of the directory. The date is fixed, so
 * that the same arrays give the same file. */
static void put_header(FILE *file, const cg_Member *m, bool is_entry) {
  enum { UNIX = 3 << 8, NEW_YEAR_1980 = 1 << 5 | 1, PLAIN_FILE = 0100644 };
  fputs(is_entry ? ENTRY : LOCAL, file);
  if (is_entry) put(file, UNIX | ZIP64_VERSION, 2);
  put(file, ZIP64_VERSION, 2);
  put(file, UTF8_NAME, 2);
  put(file, m->deflated ? DEFLATED : STORED, 2);
  put(file, NEW_YEAR_1980 << 16, 4);
  put(file, m->crc, 4);
  put(file, UINT64_MAX, 8); /* both sizes */
  put(file, m->name.length + SUFFIX_SIZE, 2);
  put(file, extra_size(is_entry), 2);
  if (is_entry) {
    put(file, 0, 8); /* no comment, the first disk, and no attributes of DOS */
    put(file, PLAIN_FILE, 2);
    put(file, UINT32_MAX, 4); /* the offset */
  }
  fwrite(m->name.bytes, 1, m->name.length, file);
  fputs(SUFFIX, file);
  put(file, ZIP64_FIELD, 2);
  put(file, extra_size(is_entry) - 4, 2);
  put(file, m->size, 8);
  put(file, m->stored, 8);
  if (is_entry) put(file, m->start - local_size(m), 8);
}

void cg_zip_begin_member(FILE *file, cg_Member *m) {
  put_header(file, m, false);
  m->start = (uint64_t)ftello(file);
}

bool cg_zip_end_member(FILE *file, cg_Member *m) {
  m->stored = (uint64_t)ftello(file) - m->start;
  if (fseeko(file, (off_t)(m->start - local_size(m)), SEEK_SET)) return false;
  put_header(file, m, false);
  return fseeko(file, 0, SEEK_END) == 0;
}

/* Both kinds of last record hold the count, twice, and the directory's size and
 * start. A number that does not fit its field has all bits set. */
static void put_totals(FILE *file, const uint64_t totals[4], bool is_64) {
  for (int i = 0; i < 4; i++) {
    size_t size = is_64 ? 8 : i < 2 ? 2 : 4;
    put(file, !is_64 && totals[i] >> 8 * size ? UINT64_MAX : totals[i], size);
  }
}

void cg_zip_end(FILE *file, const cg_Contents *c) {
  uint64_t start = (uint64_t)ftello(file);
  for (size_t i = 0; i < c->nmembers; i++)
    put_header(file, &c->members[i], true);
  uint64_t end = (uint64_t)ftello(file);
  uint64_t totals[] = {c->nmembers, c->nmembers, end - start, start};
  if (c->nmembers > 0) { /* NumPy knows an empty archive by its first bytes. */
    fputs(END64, file);
    put(file, END64_SIZE - 12, 8);
    put(file, ZIP64_VERSION << 16 | ZIP64_VERSION, 4);
    put(file, 0, 8); /* the numbers of disks */
    put_totals(file, totals, true);
    fputs(LOCATOR, file);
    put(file, 0, 4);
    put(file, end, 8);
    put(file, 1, 4); /* the count of disks */
  }
  fputs(END, file);
  put(file, 0, 4);
  put_totals(file, totals, false);
  put(file, 0, 2); /* no comment */
}
