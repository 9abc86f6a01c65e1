/* The wording of faults. */
#include "ptx/report.h"

#include <inttypes.h>
#include <string.h>

static bool say_source(cg_Error *err, const ptx_Module *module,
                       const char *before, uint64_t number, uint64_t line) {
  enum { LONGEST = 160 };
  const ptx_File *file = module->files;
  while (file && file->number != number) file = file->next;
  if (!file || line == 0) return false;
  size_t length = strcspn(file->name, "\"");
  size_t cut = length > LONGEST ? length - LONGEST : 0;
  cg_append(err, "%s%s", before, cut ? "..." : "");
  /* PTX doubles the backslashes of a path from Windows. */
  for (const char *c = file->name + cut; c < file->name + length; c++) {
    if (c[0] == '\\' && c[1] == '\\') c++;
    cg_append(err, "%c", *c);
  }
  cg_append(err, ":%" PRIu64, line);
  return true;
}

void ptx_say_where(cg_Error *err, const ptx_Module *module, const char *label,
                   const ptx_Instruction *in) {
  enum { LONGEST = 252 };
  const ptx_Origin *o = in->origin;
  size_t length = strlen(label), cut = length > LONGEST ? length - LONGEST : 0;
  cg_append(err, "%s%s:%d", cut ? "..." : "", label + cut, in->line);
  if (!o || !say_source(err, module, " (", o->file[0], o->line[0])) return;
  say_source(err, module, ", inlined at ", o->file[1], o->line[1]);
  cg_append(err, ")");
}

void ptx_say_line(cg_Error *err, const char *text, int line) {
  int length;
  text = ptx_line(text, line, &length);
  cg_append(err, "\n%5d | %.*s", line, length, text);
}

void ptx_say_overrun(cg_Error *err, int64_t offset, int64_t size,
                     unsigned width, unsigned unit) {
  uint64_t excess = offset < 0 ? -(uint64_t)offset
                               : (uint64_t)offset + width - (uint64_t)size;
  int64_t element = offset < 0      ? (offset + 1) / unit - 1
                    : offset < size ? size / unit
                                    : offset / unit;
  cg_append(err, ": %s", offset < 0 ? "before the start" : "past the end");
  if (size % unit == 0 && element < INT64_MAX)
    cg_append(err, ", at element %" PRId64 " of %" PRId64, element + 1,
              size / unit);
  cg_append(err,
            " (by %" PRIu64 " byte%s, with %u at offset %" PRId64 " of %" PRId64
            ")",
            excess, excess == 1 ? "" : "s", width, offset, size);
}

void ptx_say_misaligned(cg_Error *err, int64_t offset, unsigned width) {
  if (offset % width)
    cg_append(err,
              " at a misaligned address: offset %" PRId64
              " is no multiple of the %u bytes accessed",
              offset, width);
  else
    cg_append(err,
              " at a misaligned address: it does not start at a multiple of "
              "the %u bytes accessed",
              width);
}

void ptx_say_assertion(cg_Error *err, const char *text, const char *file,
                       unsigned line, const char *function) {
  cg_append(err, "failed the assertion '%s' (%s:%u%s%s)", text, file, line,
            function ? ", in " : "", function ? function : "");
}
