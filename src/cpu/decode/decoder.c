/* Giving up on a module, and allocating while decoding one. */
#include "cpu/decode/decoder.h"

#include <stdarg.h>
#include <stdio.h>

void cpu_reject(cpu_Decoder *d, const char *format, ...) {
  va_list args;
  va_start(args, format);
  vsnprintf(d->report->text, sizeof d->report->text, format, args);
  va_end(args);
  if (!d->report->code) d->report->code = CU_INVALID_PTX;
  d->report->line = d->line;
  longjmp(d->failure, 1);
}

void cpu_out_of_memory(cpu_Decoder *d) {
  d->report->code = CU_OUT_OF_MEMORY;
  cpu_reject(d, "out of system memory");
}

void *cpu_new(cpu_Decoder *d, size_t count, size_t size) {
  void *memory = ptx_allocate(d->program->ptx, count * size);
  if (!memory) cpu_out_of_memory(d);
  return memory;
}
