/* The list of a file's members, and their names. */
#include "formats/contents.h"

#include <stdlib.h>

void cg_contents_close(cg_Contents *c) {
  free(c->index);
  free(c->members);
  free(c->metadata);
  *c = (cg_Contents){0};
}

cg_Member *cg_add_member(cg_Contents *c, cg_Error *err) {
  cg_Member *list = cg_grow(c->members, c->nmembers, sizeof *list, err);
  if (!list) return NULL;
  c->members = list;
  return memset(&list[c->nmembers++], 0, sizeof *list);
}

int cg_string_order(cg_String a, cg_String b) {
  int order =
      memcmp(a.bytes, b.bytes, a.length < b.length ? a.length : b.length);
  return order ? order : (a.length > b.length) - (a.length < b.length);
}

static int by_name(const void *a, const void *b) {
  return cg_string_order(((const cg_Member *)a)->name,
                         ((const cg_Member *)b)->name);
}

/* An empty member comes before a full one that starts at the same byte. */
static int by_place(const void *p, const void *q) {
  const cg_Member *a = p, *b = q;
  if (a->start != b->start) return a->start < b->start ? -1 : 1;
  if (a->stored != b->stored) return a->stored < b->stored ? -1 : 1;
  return by_name(a, b);
}

bool cg_check_members(cg_Contents *c, cg_Error *err) {
  cg_Member *m = c->members;
  if (c->nmembers == 0) return true;
  qsort(m, c->nmembers, sizeof *m, by_name);
  for (size_t i = 1; i < c->nmembers; i++)
    if (by_name(&m[i - 1], &m[i]) == 0)
      return cg_fail(err, "it has two arrays named %s",
                     cg_quoted(m[i].name).text);
  qsort(m, c->nmembers, sizeof *m, by_place);
  for (size_t i = 1; i < c->nmembers; i++)
    if (m[i].start - m[i - 1].start < m[i - 1].stored)
      return cg_fail(err, "it is damaged: the arrays %s and %s overlap",
                     cg_quoted(m[i - 1].name).text, cg_quoted(m[i].name).text);
  return true;
}

bool cg_is_utf8(cg_String s) {
  static const uint32_t least[] = {0, 0x80, 0x800, 0x10000};
  const unsigned char *p = (const void *)s.bytes, *end = p + s.length;
  while (p < end) {
    uint32_t code = *p++;
    if (code < 0x80) continue;
    int more = (code >= 0xC0) + (code >= 0xE0) + (code >= 0xF0);
    if (more == 0 || more > end - p) return false;
    code &= 0x7Fu >> more;
    for (int i = 0; i < more; i++) {
      if (*p >> 6 != 2) return false;
      code = code << 6 | (*p++ & 0x3F);
    }
    bool is_surrogate = code >> 11 == 0xD800 >> 11;
    if (code < least[more] || code > 0x10FFFF || is_surrogate) return false;
  }
  return true;
}

cg_Text cg_quoted(cg_String name) {
  enum { MOST_SHOWN = 120 };
  char shown[MOST_SHOWN];
  size_t length = name.length < MOST_SHOWN ? name.length : MOST_SHOWN;
  bool is_text = cg_is_utf8((cg_String){name.bytes, length});
  for (size_t i = 0; i < length; i++) {
    unsigned char c = (unsigned char)name.bytes[i];
    shown[i] = (char)(c < ' ' || c == 0x7F || (c > '~' && !is_text) ? '?' : c);
  }
  return cg_text("'%.*s%s'", (int)length, shown,
                 length < name.length ? "..." : "");
}
