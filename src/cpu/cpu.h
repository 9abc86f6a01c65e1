/* The CPU device: a driver that executes PTX on the calling thread, and says
 * what a kernel did wrong. docs/architecture.md has the plan of this folder. */
#ifndef CG_CPU_H
#define CG_CPU_H

#include "driver/driver.h"

/* Each call of its DeviceGet gives a device of its own, with its own address
 * space. A device serves one thread at a time, as a Lua state does. */
const cg_Driver *cpu_driver(void);

#endif
