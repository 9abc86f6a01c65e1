/* Checking mode's search for races: two threads touch the same bytes, one of
 * them writes, and nothing orders the two. */
#ifndef CPU_RACE_H
#define CPU_RACE_H

#include "cpu/run/access.h"

void cpu_race_begin(cpu_Launch *launch);
void cpu_race_add_block(cpu_Launch *launch, cpu_Block *block);
void cpu_race_end(cpu_Launch *launch);

/* Faults if an access races. It must be called before the access is made. */
void cpu_race_check(cpu_Access *x, uint32_t lane, uint64_t offset,
                    const void *data);

/* The time of the latest thing that ordered accesses, which is never 0. */
uint64_t cpu_race_time(const cpu_Warp *w);

/* These note what orders accesses: lanes that meet, a warp that reaches or
 * passes a barrier, a fence, and an atomic or volatile read. They do nothing
 * unless the launch is checked. */
void cpu_race_meet(cpu_Warp *w, uint32_t lanes);
void cpu_race_arrive(cpu_Warp *w, uint32_t barrier);
void cpu_race_pass(cpu_Warp *w, uint32_t barrier);
void cpu_race_release(cpu_Warp *w);
void cpu_race_acquire(cpu_Warp *w);

#endif
