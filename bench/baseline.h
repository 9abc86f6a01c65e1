/* A vector addition in plain C, to measure cudagrid against. It shares only
 * cudagrid's table of driver functions, so that it needs no toolkit either. */
#ifndef BASELINE_H
#define BASELINE_H

#include "driver/libcuda.h"

enum { N = 1000, THREADS = 256 };

typedef struct {
  const cg_Driver *cu;
  CUcontext context;
  CUstream stream;
  CUfunction add;
  CUdeviceptr a, b, c;
  uint64_t n;
} Job;

/* Ends the process if the driver has reported a failure. */
void check(CUresult code);

/* Loads the kernel, allocates its arrays and leaves the context current. */
void set_up(Job *job);
void launch(Job *job, long times);

#endif
