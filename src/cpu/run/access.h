/* Checked accesses, the only way from a kernel's address to real memory. An
 * instruction's lanes mostly stay in one region, so the last is tried first. */
#ifndef CPU_ACCESS_H
#define CPU_ACCESS_H

#include "cpu/run/machine.h"

enum {
  CPU_READS = 1,
  CPU_WRITES = 2,
  CPU_SYNCS = 4,  /* Atomic, volatile or the like; two such never race. */
  CPU_RETRIES = 8 /* An atomic that code often guards with a plain read. */
};

/* A range of addresses in which an access needs no check but for alignment. */
typedef struct {
  uint64_t start, limit; /* An access fits if it begins below their sum. */
  uint8_t *bytes;
  size_t stride;
  uint64_t misaligned; /* the address bits that must be 0 */
} cpu_Span;

typedef struct {
  cpu_Warp *warp;
  cpu_Space space;
  uint32_t how;         /* CPU_READS and the other flags above. */
  cpu_Need need;        /* A load's need, if the decoder found one. */
  uint32_t width, unit; /* The bytes of the whole access, and of an element. */
  uint64_t since;       /* When a lasting read began, by cpu_race_time; or 0. */

  cpu_Region *region;
  cpu_Span span; /* The region's span; empty if each access is checked. */
} cpu_Access;

/* An access of the type, vector and space that an opcode names. */
static inline cpu_Access cpu_access_of(cpu_Warp *w, const cpu_Opcode *code,
                                       uint32_t how) {
  uint32_t unit = cpu_width(code->type[0]) / 8;
  return (cpu_Access){.warp = w,
                      .space = code->space,
                      .how = how | (code->flags & CPU_STRONG ? CPU_SYNCS : 0),
                      .width = unit * code->vector,
                      .unit = unit};
}

/* Checks a lane's access, and gives its real address. 'data' is what a store is
 * about to write, and otherwise NULL. */
uint8_t *cpu_touch(cpu_Access *x, uint32_t lane, uint64_t address,
                   const void *data);

/* cpu_touch for a loop, with a copy of the span that can stay in registers. */
static inline uint8_t *cpu_touch_in(cpu_Span *span, cpu_Access *x,
                                    uint32_t lane, uint64_t address,
                                    const void *data) {
  uint64_t offset = address - span->start;
  if (__builtin_expect(offset < span->limit && !(offset & span->misaligned), 1))
    return span->bytes + lane * span->stride + offset;
  uint8_t *bytes = cpu_touch(x, lane, address, data);
  *span = x->span;
  return bytes;
}

/* The addresses that an operand gives, in 'scratch' or its register. */
const uint64_t *cpu_addresses(const cpu_Warp *w, const cpu_Operand *o,
                              uint64_t *scratch);

/* Notes a volatile or atomic read that changed nothing. Repeating it at the
 * same address counts as spinning, which shortens the warp's turn. */
void cpu_poll(cpu_Warp *w, uint64_t address);

/* fault.c */

typedef enum {
  CPU_NOWHERE,
  CPU_FREED,
  CPU_OUTSIDE,
  CPU_MISALIGNED,
  CPU_READ_ONLY
} cpu_Trouble;

_Noreturn void cpu_bad_access(const cpu_Access *x, uint32_t lane,
                              uint64_t address, cpu_Trouble trouble);

/* Notes a read of unset memory. It may only be early, for want of a barrier, so
 * the other warps get a turn. It fails the launch unless they show a race. */
void cpu_suspect(const cpu_Access *x, uint32_t lane, uint64_t offset);

/* Adds ", element 3 (4 bytes at offset 8)". */
void cpu_say_element(const cpu_Access *x, uint64_t offset);

#endif
