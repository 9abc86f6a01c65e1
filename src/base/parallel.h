/* Large work on host memory, which one core does several times slower than
 * the bus could carry it. */
#ifndef CG_HOST_H
#define CG_HOST_H

#include "base/error.h"

enum {
  CG_LARGE = 16 << 20, /* bytes from which threads pay for themselves */
  CG_MAX_WORKERS = 8
};

/* The cores that this thread may use, up to CG_MAX_WORKERS. */
int cg_workers(void);

/* The bytes that the machine has. */
size_t cg_host_memory(void);

/* Calls work(job, i) for each i below 'count', which is at most CG_MAX_WORKERS,
 * on threads if it can. */
void cg_parallel(void (*work)(void *job, int i), void *job, int count);

/* Maps a large block that nothing has written yet, which saves most of the time
 * that writing it would take. Does nothing to a small one. */
void cg_prefault(void *block, size_t bytes);

/* Uninitialised memory for a transfer, to be freed with free. */
void *cg_host_buffer(size_t bytes, cg_Error *err);

#endif
