/* Checking mode's search for races: two threads touch the same bytes, one of
 * them writes, and nothing orders the two. */
#ifndef CPU_RACE_H
#define CPU_RACE_H

#include "cpu/run/access.h"

void cpu_race_begin(cpu_Launch *launch);
void cpu_race_add_block(cpu_Launch *launch, cpu_Block *block);
void cpu_race_end(cpu_Launch *launch);

/* Before an access takes effect. */
void cpu_race_check(cpu_Access *x, uint32_t lane, uint64_t offset,
                    const void *data);

/* What orders accesses. All do nothing unless the launch is checked. */
void cpu_race_meet(cpu_Warp *w, uint32_t lanes);
void cpu_race_arrive(cpu_Warp *w, uint32_t barrier);
void cpu_race_pass(cpu_Warp *w, uint32_t barrier);
void cpu_race_release(cpu_Warp *w);
void cpu_race_acquire(cpu_Warp *w);

#endif
