#include "core/host.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

int cg_workers(void) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return CG_MAX_WORKERS;
  return CPU_COUNT(&cpus) < CG_MAX_WORKERS ? CPU_COUNT(&cpus) : CG_MAX_WORKERS;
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

void cg_parallel(void (*work)(void *job, int i), void *job, int count) {
  Worker workers[CG_MAX_WORKERS];
  sigset_t all, before;
  sigfillset(&all); /* signals belong to the host's own threads */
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

typedef struct {
  char *start;
  size_t pages; /* huge ones */
  size_t workers;
} Pages;

static void touch(void *job, int worker) {
  const Pages *p = job;
  size_t first = p->pages * (size_t)worker / p->workers * HUGE_PAGE;
  size_t end = p->pages * (size_t)(worker + 1) / p->workers * HUGE_PAGE;
  for (size_t at = first; at < end; at += PAGE) p->start[at] = 0;
}

void cg_prefault(void *block, size_t bytes) {
  if (bytes < CG_LARGE) return;
  size_t skip = (0 - (uintptr_t)block) % HUGE_PAGE;
  Pages p = {(char *)block + skip, (bytes - skip) / HUGE_PAGE,
             (size_t)cg_workers()};
  madvise(p.start, p.pages * HUGE_PAGE, MADV_HUGEPAGE);
  cg_parallel(touch, &p, (int)p.workers);
}

void *cg_host_buffer(size_t bytes, cg_Error *err) {
  void *block = malloc(bytes ? bytes : 1);
  if (block)
    cg_prefault(block, bytes);
  else
    cg_set_error(err, "out of host memory: cannot allocate %s",
                 cg_bytes_text(bytes).text);
  return block;
}
