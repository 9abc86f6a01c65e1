/* The only way from a kernel's address to host memory. The lanes of an
 * instruction mostly stay in one region, so the last one is tried first. */
#ifndef CPU_ACCESS_H
#define CPU_ACCESS_H

#include "cpu/run/machine.h"

enum {
  CPU_READS = 1,
  CPU_WRITES = 2,
  CPU_SYNCS = 4,  /* atomic, volatile or the like: two such never race */
  CPU_RETRIES = 8 /* an atomic that code guards with a plain read */
};

typedef struct {
  cpu_Warp *warp;
  cpu_Space space;
  uint32_t how;
  uint32_t width, unit; /* in bytes: of the whole, and of an element */

  cpu_Region *region;
  uint8_t *bytes;
  uint64_t start, limit; /* an access fits if it begins below start + limit */
  size_t stride;
  bool watched;
} cpu_Access;

/* Where a lane's access lies, whatever the last region; it may be watched. */
uint8_t *cpu_seek(cpu_Access *x, uint32_t lane, uint64_t address,
                  const void *data);

/* 'data' is what a plain store is about to write, and otherwise NULL. */
static inline uint8_t *cpu_touch(cpu_Access *x, uint32_t lane, uint64_t address,
                                 const void *data) {
  uint64_t offset = address - x->start;
  if (offset < x->limit && !(offset & (x->width - 1)) && !x->watched)
    return x->bytes + lane * x->stride + offset;
  return cpu_seek(x, lane, address, data);
}

/* The addresses that an operand gives, in 'scratch' or its register. */
const uint64_t *cpu_addresses(const cpu_Warp *w, const cpu_Operand *o,
                              uint64_t *scratch);

/* A strong read that changed nothing. The same one again means a spin. */
void cpu_poll(cpu_Warp *w, uint64_t address);

/* fault.c */

typedef enum {
  CPU_NOWHERE,
  CPU_FREED,
  CPU_OUTSIDE,
  CPU_MISALIGNED,
  CPU_READ_ONLY,
  CPU_UNSET
} cpu_Trouble;

_Noreturn void cpu_bad_access(const cpu_Access *x, uint32_t lane,
                              uint64_t address, int64_t offset,
                              cpu_Trouble trouble);
void cpu_say_element(const cpu_Access *x, uint64_t offset);

#endif
