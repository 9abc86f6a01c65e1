/* NVTX ranges, which give names to stretches of work in NVIDIA's profilers.
 * NVTX has no library of its own: a profiler names its library in the
 * environment, and that fills in the functions of whoever asks. */
#ifndef CG_NVTX_H
#define CG_NVTX_H

#include <stdbool.h>

/* Whether a profiler listens. This opens nothing. */
bool cg_nvtx_is_wanted(void);

/* These open and close a range on the calling thread. They do nothing if the
 * profiler's library cannot be used. */
void cg_nvtx_push(const char *name);
void cg_nvtx_pop(void);

#endif
