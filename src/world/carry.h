/* Carrying out a route: by NCCL on a GPU, and by MPI on the CPU device. */
#ifndef CG_CARRY_H
#define CG_CARRY_H

#include "runtime/device.h"
#include "world/meeting.h"
#include "world/route.h"

/* Queues the legs on the device's current stream. 'from' is the address of the
 * call's array, and 'to' that of its result. Both libraries reduce only the
 * dtypes of 32 and 64 bits, and take every integer to be signed. */
bool cg_carry(cg_World *world, cg_Device *device, const cg_Intent *intent,
              const cg_Route *route, CUdeviceptr from, CUdeviceptr to,
              cg_Error *err);

#endif
