/* Queueing a prepared launch. Every kernel runs through this one function. */
#ifndef CG_LAUNCH_H
#define CG_LAUNCH_H

#include "kernel/prepare.h"

/* The hidden last parameter of a Lua kernel, which tells it about its launch. A
 * thread adds 'origin' to its block's index, so a grid of any size, or any part
 * of one, can run as several boxes. */
typedef struct {
  uint64_t messages; /* This and 'origin' go into a failure slot as they are. */
  int64_t origin[3];
  uint64_t slot, claim, serial; /* See runtime/slot.h. */
  int64_t grid[3];
  int64_t extent[CG_MAX_RANK]; /* The kernel takes as many as its shape has. */
} cg_Place;

/* A run of a grid's blocks, counted from 0 with x fastest. */
typedef struct {
  int64_t first, count;
} cg_Blocks;

/* The arguments are in kernel->values. Only a Lua kernel may be given 'blocks',
 * and NULL means all of them. */
bool cg_launch(const cg_Launch *launch, const cg_Kernel *kernel,
               cg_Stream *stream, const cg_Blocks *blocks, cg_Error *err);

#endif
