/* Worker threads. */
#include <sched.h>
#include <signal.h>

#include "base/os.h"

int os_workers(void) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return OS_MAX_WORKERS;
  return CPU_COUNT(&cpus) < OS_MAX_WORKERS ? CPU_COUNT(&cpus) : OS_MAX_WORKERS;
}

typedef struct {
  void (*work)(void *job, int i);
  void *job;
  int i;
  bool started;
  pthread_t thread;
} Worker;

static void *run(void *argument) {
  Worker *w = argument;
  w->work(w->job, w->i);
  return NULL;
}

void os_parallel(void (*work)(void *job, int i), void *job, int count) {
  Worker workers[OS_MAX_WORKERS];
  sigset_t all, before;
  sigfillset(&all); /* Signals belong to the host's own threads. */
  pthread_sigmask(SIG_SETMASK, &all, &before);
  for (int i = 0; i < count; i++) {
    Worker *w = &workers[i];
    *w = (Worker){.work = work, .job = job, .i = i};
    w->started = i > 0 && pthread_create(&w->thread, NULL, run, w) == 0;
  }
  pthread_sigmask(SIG_SETMASK, &before, NULL);
  for (int i = 0; i < count; i++)
    if (workers[i].started)
      pthread_join(workers[i].thread, NULL);
    else
      work(job, i);
}
