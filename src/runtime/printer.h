/* The lines that Lua kernels print.
 *
 * A thread adds its line to a ring in page-locked memory, and the CPU
 * writes lines to stdout at waits and launches. A line that finds the ring full
 * is counted in its stream's failure slot, and a wait raises that count.
 *
 * A line is a run of 8-byte cells, each with 32 bits of data and, above those,
 * the low half of the line's position. So a cell shows by itself whether it has
 * arrived. A memory fence would do that too, but a print would then hide races.
 * The first cell has a message's number, times CG_LINE_RADIX, plus the count of
 * values. The address of the kernel's cg_Messages and the values follow, in two
 * cells each. */
#ifndef CG_PRINTER_H
#define CG_PRINTER_H

#include <stdalign.h>

#include "runtime/state.h"

/* A line has at most as many values as CUDA's printf takes. */
enum { CG_MAX_PRINTED = 32, CG_LINE_RADIX = 64 };

/* Positions in the ring count cells, and only grow. The CPU and the device
 * write to different cache lines. */
typedef struct {
  _Atomic uint64_t limit; /* No line may end beyond this position. */
  uint64_t mask;          /* It turns a position into an index. */
  /* The end of the lines that have been let in, or are just being refused. */
  alignas(128) uint64_t admitted;
  _Atomic uint64_t reserved; /* The end of the lines that have their place. */
  /* A line does not wrap round, so there are spare cells at the end. */
  alignas(128) _Atomic uint64_t cells[];
} cg_Ring;

/* Readies a device for what a module prints, just before it is loaded there. */
bool cg_printer_prepare(cg_Device *device, bool prints_lines, bool calls_printf,
                        cg_Error *err);

/* Gives the address of a device's ring for kernels, or 0 while it has none. */
CUdeviceptr cg_printer_address(const cg_Device *device);

/* Writes out the lines that have arrived. 'code' is what a wait has just given,
 * or CU_NOT_READY if there was none. After a wait, it also waits for the lines
 * that running threads have begun, as those of finished work may lie behind. */
void cg_printer_flush(struct cg_Printer *printer, CUresult code);

static inline void cg_flush_lines(const cg_Device *device, CUresult code) {
  if (device->printer) cg_printer_flush(device->printer, code);
}

/* Appends a sentence that says how many lines were lost. */
void cg_say_lost_lines(uint64_t count, cg_Error *err);

void cg_printer_close(cg_Device *device, bool entered);

#endif
