/* Making a device's ring of printed lines, and turning those into text. */
#include "runtime/printer.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cpu/cpu.h"
#include "runtime/device.h"
#include "runtime/graph.h"
#include "runtime/slot.h"

enum {
  HEAD_CELLS = 3,
  MOST_CELLS = HEAD_CELLS + 2 * CG_MAX_PRINTED,
  RING_CELLS = 1 << 23,
  SMALL_RING_CELLS = 1 << 12, /* These hold the longest lines of one warp. */
  PRINTF_BYTES = 128 << 20
};

/* A thread that has begun a line ends it within this many seconds, unless its
 * GPU is lost. */
#define PATIENCE 0.5

typedef struct cg_Printer {
  const cg_Device *device;
  cg_Ring *ring;
  CUdeviceptr address;
  uint64_t position; /* Of the first line that has not been written out. */
} cg_Printer;

/* A format has only the conversions that the compiler writes. */
static void write_line(const char *format, const uint64_t *values) {
  for (const char *c = format; *c; c++) {
    if (*c != '%' || *++c == '%') {
      putchar(*c);
    } else if (*c == 's') {
      fputs(*values++ ? "true" : "false", stdout);
    } else if (*c == 'l') {
      c += 2;
      printf(*c == 'd' ? "%" PRId64 : "%" PRIu64, *values++);
    } else {
      char *end;
      double x;
      memcpy(&x, values++, sizeof x);
      bool has_sign = *c == '+';
      printf(has_sign ? "%+.*g" : "%.*g",
             (int)strtol(c + 1 + has_sign, &end, 10), x);
      c = end;
    }
  }
}

/* False if some of the next line has yet to arrive. */
static bool take_line(cg_Printer *p) {
  _Atomic uint64_t *cells = &p->ring->cells[p->position & p->ring->mask];
  uint64_t words[MOST_CELLS / 2] = {0};
  uint32_t head = 0, count = 1;
  for (uint32_t i = 0; i < count; i++) {
    uint64_t cell = atomic_load_explicit(&cells[i], memory_order_relaxed);
    if (cell >> 32 != (uint32_t)p->position) return false;
    if (i > 0) {
      words[(i - 1) / 2] |= (cell & UINT32_MAX) << (i % 2 ? 0 : 32);
    } else if ((head = (uint32_t)cell) % CG_LINE_RADIX <= CG_MAX_PRINTED) {
      count = HEAD_CELLS + 2 * (head % CG_LINE_RADIX);
    }
  }
  const char *format = cg_find_message(p->device->session->messages, words[0],
                                       head / CG_LINE_RADIX);
  if (format) write_line(format, words + 1);
  p->position += count;
  return true;
}

/* A thread that faults may leave its line unfinished for good. On the CPU
 * device, no other line is unfinished while this code runs. */
static void take_lines(cg_Printer *p, CUresult code) {
  bool skips = p->device->cu->in_system_memory ||
               (code && code != CU_NOT_READY && cg_result(code)->sticky);
  uint64_t end = p->ring->reserved;
  double deadline = 0;
  while (p->position < end) {
    if (take_line(p)) continue;
    if (skips) {
      p->position++;
      continue;
    }
    if (code == CU_NOT_READY) break;
    if (deadline == 0) deadline = os_now() + PATIENCE;
    if (os_now() > deadline) break;
  }
  p->ring->limit = p->position + p->ring->mask + 1;
}

void cg_printer_flush(cg_Printer *p, CUresult code) {
  if (p->position == p->ring->reserved) return;
  os_lock_file(stdout); /* Another thread's text must not split a line. */
  take_lines(p, code);
  fflush(stdout);
  os_unlock_file(stdout);
}

/* The CPU device flushes stdout itself, at the end of the launch. */
static void take_at_once(void *printer) {
  os_lock_file(stdout);
  take_lines(printer, CU_NOT_READY);
  os_unlock_file(stdout);
}

/* Clearing a ring would take longer than allocating it. Each starts from an
 * unlikely position instead, so that what lay there is not taken for a line. */
static uint64_t first_position(void) {
  static _Atomic uint32_t rings;
  return (uint32_t)(UINT32_C(0x9E3779B9) * ++rings);
}

static bool open_ring(cg_Device *device, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  uint64_t count = cu->in_system_memory ? SMALL_RING_CELLS : RING_CELLS;
  cg_Printer *p = cg_new(1, sizeof *p, err);
  void *memory = NULL;
  if (!p || !cg_enter(device, err) ||
      !cg_finish(device,
                 cg_map_pinned(cu, sizeof(cg_Ring) + 8 * (count + MOST_CELLS),
                               &memory, &p->address),
                 "allocate for what a kernel prints", err)) {
    free(p);
    return false;
  }
  p->device = device;
  p->ring = memory;
  p->ring->reserved = p->ring->admitted = p->position = first_position();
  p->ring->limit = p->position + count;
  p->ring->mask = count - 1;
  if (cu->in_system_memory) cpu_listen(device->context, take_at_once, p);
  for (cg_Failures *f = device->failures; f; f = f->next)
    f->slot->ring = p->address;
  device->printer = p;
  return true;
}

/* The driver's buffer overwrites its oldest lines, and tells nobody. It refuses
 * to grow once a kernel has printed, and then nothing more can be done. A
 * host's limits are its own, and a change of them might spoil a recording. */
static void enlarge_printf(cg_Device *device) {
  const cg_Driver *cu = device->cu;
  cg_Error ignored;
  size_t size;
  if (!cu->has_limits || device->session->hosted || !cg_enter(device, &ignored))
    return;
  if (!cu->CtxGetLimit(&size, CU_LIMIT_PRINTF_FIFO) && size < PRINTF_BYTES &&
      cg_exclude_recordings()) {
    cu->CtxSetLimit(CU_LIMIT_PRINTF_FIFO, PRINTF_BYTES);
    cg_admit_recordings(true);
  }
  cg_leave(device);
}

bool cg_printer_prepare(cg_Device *device, bool prints_lines, bool calls_printf,
                        cg_Error *err) {
  if (calls_printf) enlarge_printf(device);
  return !prints_lines || device->printer || open_ring(device, err);
}

CUdeviceptr cg_printer_address(const cg_Device *device) {
  return device->printer ? device->printer->address : 0;
}

void cg_say_lost_lines(uint64_t count, cg_Error *err) {
  cg_append(err,
            "%" PRIu64 " printed %s lost: kernels printed more than the %d MiB "
            "that can wait to be written; print less between waits",
            count, count == 1 ? "line was" : "lines were",
            8 * RING_CELLS >> 20);
}

void cg_printer_close(cg_Device *device, bool entered) {
  cg_Printer *p = device->printer;
  if (entered && p) device->cu->MemFreeHost(p->ring);
  free(p);
  device->printer = NULL;
}
