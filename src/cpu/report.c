/* The wording that load errors, refusals and faults share. */
#include <inttypes.h>
#include <string.h>

#include "cpu/program.h"

static bool say_source(cpu_Report *report, const ptx_Module *ptx,
                       const char *before, uint64_t number, uint64_t line) {
  enum { LONGEST = 160 };
  const ptx_File *file = ptx->files;
  while (file && file->number != number) file = file->next;
  if (!file || line == 0) return false;
  size_t length = strcspn(file->name, "\"");
  size_t cut = length > LONGEST ? length - LONGEST : 0;
  cg_append(report, "%s%s%.*s:%" PRIu64, before, cut ? "..." : "",
            (int)(length - cut), file->name + cut, line);
  return true;
}

void cpu_say_where(cpu_Report *report, const cpu_Program *program,
                   const ptx_Instruction *in) {
  const ptx_Origin *o = in->origin;
  cg_append(report, "%s:%d", program->label, in->line);
  if (!o || !say_source(report, program->ptx, " (", o->file[0], o->line[0]))
    return;
  say_source(report, program->ptx, ", inlined at ", o->file[1], o->line[1]);
  cg_append(report, ")");
}

void cpu_say_line(cpu_Report *report, const cpu_Program *program, int line) {
  int length;
  const char *text = ptx_line(program->ptx, line, &length);
  cg_append(report, "\n%5d | %.*s", line, length, text);
}
