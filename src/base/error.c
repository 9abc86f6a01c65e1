/* Formats errors and short texts, and allocates with an error on failure. */
#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void cg_set_error(cg_Error *err, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(err->text, sizeof err->text, format, args);
  va_end(args);
  err->code = 0;
}

void cg_append(cg_Error *err, const char *format, ...) {
  size_t used = strlen(err->text);
  va_list args;
  va_start(args, format);
  vsnprintf(err->text + used, sizeof err->text - used, format, args);
  va_end(args);
}

void *cg_new(size_t count, size_t size, cg_Error *err) {
  void *memory = calloc(count ? count : 1, size);
  if (!memory) cg_set_error(err, "out of system memory");
  return memory;
}

void cg_zero(void *memory, size_t size) {
  memset(memory, 0, size);
}

void *cg_grow(void *list, size_t count, size_t size, cg_Error *err) {
  if (count & (count - 1)) return list; /* It fills at powers of two. */
  void *larger = realloc(list, (2 * count + 1) * size);
  if (!larger) cg_set_error(err, "out of system memory");
  return larger;
}

char *cg_strdup(const char *text, cg_Error *err) {
  size_t size = strlen(text) + 1;
  char *copy = cg_new(size, 1, err);
  return copy ? memcpy(copy, text, size) : NULL;
}

cg_Text cg_text(const char *format, ...) {
  cg_Text result;
  va_list args;
  va_start(args, format);
  vsnprintf(result.text, sizeof result.text, format, args);
  va_end(args);
  return result;
}

cg_Text cg_bytes_text(uint64_t bytes) {
  if (bytes < 1024) return cg_text("%u bytes", (unsigned)bytes);
  int power = (63 - __builtin_clzll(bytes)) / 10;
  return cg_text("%.1f %ciB", (double)bytes / (double)(1ULL << 10 * power),
                 " KMGTPE"[power]);
}
