/* The job of first_result.lua, in plain C. */
#include <stdio.h>

#include "baseline.h"

int main(void) {
  static float a[N], b[N], c[N];
  Job job;
  for (int i = 0; i < N; i++) b[i] = 2 * (a[i] = (float)i + 1);
  set_up(&job);
  check(job.cu->MemcpyHtoDAsync(job.a, a, sizeof a, job.stream));
  check(job.cu->MemcpyHtoDAsync(job.b, b, sizeof b, job.stream));
  launch(&job, 1);
  check(job.cu->MemcpyDtoHAsync(c, job.c, sizeof c, job.stream));
  check(job.cu->StreamSynchronize(job.stream));
  for (int i = 0; i < N; i++)
    if (c[i] != a[i] + b[i]) return 1;
  puts("verified");
  return fflush(stdout);
}
