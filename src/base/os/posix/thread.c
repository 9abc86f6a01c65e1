/* Starting threads, on POSIX. */
#include <sched.h>
#include <signal.h>

#include "base/os/native.h"

int native_cores(void) {
  cpu_set_t cpus;
  return sched_getaffinity(0, sizeof cpus, &cpus) == 0 ? CPU_COUNT(&cpus) : 0;
}

static void *run(void *argument) {
  native_Worker *w = argument;
  w->work(w->job, w->i);
  return NULL;
}

bool native_start(native_Worker *worker) {
  pthread_t thread;
  sigset_t all, before;
  sigfillset(&all); /* Signals belong to the host's own threads. */
  pthread_sigmask(SIG_SETMASK, &all, &before);
  bool started = pthread_create(&thread, NULL, run, worker) == 0;
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  if (started) worker->thread = (uintptr_t)thread;
  return started;
}

void native_join(const native_Worker *worker) {
  pthread_join((pthread_t)worker->thread, NULL);
}
