/* The grammar of JSON, from RFC 8259. */
#include "formats/json.h"

#include <ctype.h>
#include <stdlib.h>

enum { MOST_DEPTH = 128 };

bool cg_json_accept(cg_Json *j, const char *word) {
  size_t length = strlen(word);
  j->at += strspn(j->at, " \t\r\n");
  if (strncmp(j->at, word, length) != 0) return false;
  j->at += length;
  return true;
}

bool cg_json_want(cg_Json *j, const char *what) {
  j->failed = true;
  return cg_fail(j->err, "its header is damaged: %s is wanted at byte %td",
                 what, j->at - j->start);
}

/* Reads an escape such as \u00e9, if one comes next. */
static bool read_unit(cg_Json *j, uint32_t *unit) {
  char digits[5] = "";
  if (strncmp(j->at, "\\u", 2) != 0) return false;
  for (int i = 0; i < 4; i++)
    if (!isxdigit((unsigned char)(digits[i] = j->at[2 + i]))) return false;
  *unit = (uint32_t)strtoul(digits, NULL, 16);
  j->at += 6;
  return true;
}

static char *put_utf8(char *out, uint32_t code) {
  static const uint8_t leads[] = {0, 0xC0, 0xE0, 0xF0};
  int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  *out++ = (char)(leads[more] | code >> 6 * more);
  while (more-- > 0) *out++ = (char)(0x80 | (code >> 6 * more & 0x3F));
  return out;
}

/* No character is longer than its escape, so 'out' never passes the reader. */
static bool read_escape(cg_Json *j, char **out) {
  static const char letters[] = "\"\\/bfnrt", meanings[] = "\"\\/\b\f\n\r\t";
  const char *letter = j->at[1] ? strchr(letters, j->at[1]) : NULL;
  uint32_t code, low;
  if (letter) {
    code = (uint32_t)meanings[letter - letters];
    j->at += 2;
  } else if (!read_unit(j, &code)) {
    return cg_json_want(j, "an escape");
  } else if (code >= 0xD800 && code < 0xE000) {
    if (code >= 0xDC00 || !read_unit(j, &low) || low < 0xDC00 || low >= 0xE000)
      return cg_json_want(j, "the other half of a surrogate pair");
    code = 0x10000 + ((code - 0xD800) << 10 | (low - 0xDC00));
  }
  *out = put_utf8(*out, code);
  return true;
}

bool cg_json_string(cg_Json *j, cg_String *string) {
  if (!cg_json_accept(j, "\"")) return cg_json_want(j, "a string");
  char *first = j->at, *out = first;
  while (*j->at != '"') {
    if ((unsigned char)*j->at < ' ')
      return cg_json_want(j, "the end of a string");
    if (*j->at != '\\')
      *out++ = *j->at++;
    else if (!read_escape(j, &out))
      return false;
  }
  j->at++;
  *string = (cg_String){first, (size_t)(out - first)};
  return true;
}

bool cg_json_count(cg_Json *j, int64_t *n) {
  cg_json_accept(j, "");
  const char *first = j->at;
  for (*n = 0; *j->at >= '0' && *j->at <= '9'; j->at++)
    if (__builtin_mul_overflow(*n, 10, n) ||
        __builtin_add_overflow(*n, *j->at - '0', n))
      return cg_json_want(j, "a number below 2^63");
  return j->at > first || cg_json_want(j, "a whole number from 0");
}

static bool has_next(cg_Json *j, size_t i, const char *open,
                     const char *close) {
  if (i == 0 && !cg_json_accept(j, open))
    return cg_json_want(j, cg_text("'%s'", open).text);
  if (cg_json_accept(j, close)) return false;
  return i == 0 || cg_json_accept(j, ",") ||
         cg_json_want(j, cg_text("',' or '%s'", close).text);
}

bool cg_json_item(cg_Json *j, size_t i) {
  return has_next(j, i, "[", "]");
}

bool cg_json_field(cg_Json *j, size_t i, cg_String *key) {
  return has_next(j, i, "{", "}") && cg_json_string(j, key) &&
         (cg_json_accept(j, ":") || cg_json_want(j, "':'"));
}

static bool skip(cg_Json *j, int depth) {
  cg_String string;
  if (cg_json_accept(j, "true") || cg_json_accept(j, "false") ||
      cg_json_accept(j, "null"))
    return true;
  char first = *j->at;
  if (first == '"') return cg_json_string(j, &string);
  if (first != '[' && first != '{') {
    size_t length = strspn(j->at, "+-.0123456789Ee");
    j->at += length;
    return length > 0 || cg_json_want(j, "a value");
  }
  if (depth == MOST_DEPTH) return cg_json_want(j, "a value that nests less");
  for (size_t i = 0;
       first == '[' ? cg_json_item(j, i) : cg_json_field(j, i, &string); i++)
    if (!skip(j, depth + 1)) return false;
  return !j->failed;
}

bool cg_json_skip(cg_Json *j) {
  return skip(j, 0);
}

void cg_json_put_string(FILE *file, cg_String string) {
  putc('"', file);
  for (size_t i = 0; i < string.length; i++) {
    unsigned char c = (unsigned char)string.bytes[i];
    if (c == '"' || c == '\\') putc('\\', file);
    if (c < ' ')
      fprintf(file, "\\u%04x", c);
    else
      putc(c, file);
  }
  putc('"', file);
}
