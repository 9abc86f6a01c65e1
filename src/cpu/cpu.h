/* The CPU device: a driver that executes PTX on the calling thread, and says
 * what a kernel did wrong. docs/architecture.md describes this folder. */
#ifndef CG_CPU_H
#define CG_CPU_H

#include "driver/driver.h"

/* Gives the CPU device's table. Each call of its DeviceGet gives a new device,
 * with its own address space. A device serves one thread at a time. */
const cg_Driver *cpu_driver(void);

/* Stops the kernels that this thread runs, once os_now() passes 'deadline'. */
void cpu_stop_at(double deadline);

/* Has a context's kernels call 'listener' at each pmevent instruction. Kernels
 * run on the caller's thread, which could not otherwise act before they end. */
void cpu_listen(CUcontext context, void (*listener)(void *), void *data);

#endif
