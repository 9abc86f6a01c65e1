/* Worker threads. */
#include "base/os/native.h"

int os_workers(void) {
  int cores = native_cores();
  return cores > 0 && cores < OS_MAX_WORKERS ? cores : OS_MAX_WORKERS;
}

void os_parallel(void (*work)(void *job, int i), void *job, int count) {
  native_Worker workers[OS_MAX_WORKERS];
  bool started[OS_MAX_WORKERS];
  for (int i = 0; i < count; i++) {
    workers[i] = (native_Worker){.work = work, .job = job, .i = i};
    started[i] = i > 0 && native_start(&workers[i]);
  }
  for (int i = 0; i < count; i++)
    if (started[i])
      native_join(&workers[i]);
    else
      work(job, i);
}
