/* The CPU device: a driver that executes PTX on the calling thread, and says
 * what a kernel did wrong. docs/architecture.md describes this folder. */
#ifndef CG_CPU_H
#define CG_CPU_H

#include "driver/driver.h"

/* Each call of its DeviceGet gives a device of its own, with its own address
 * space. A device serves one thread at a time, as a Lua state does. */
const cg_Driver *cpu_driver(void);

/* From that time of os_now on, the kernels that this thread runs are stopped.
 */
void cpu_stop_at(double deadline);

/* Has a context's kernels call a function at each pmevent. They run on the
 * caller's thread, which could not otherwise act before they end. */
void cpu_listen(CUcontext context, void (*listener)(void *), void *data);

#endif
