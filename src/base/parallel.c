/* Worker threads, and large blocks of host memory. */
#include "base/parallel.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

int cg_workers(void) {
  cpu_set_t cpus;
  if (sched_getaffinity(0, sizeof cpus, &cpus) != 0) return CG_MAX_WORKERS;
  return CPU_COUNT(&cpus) < CG_MAX_WORKERS ? CPU_COUNT(&cpus) : CG_MAX_WORKERS;
}

size_t cg_host_memory(void) {
  return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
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
  size_t bytes, share;
} Block;

static void touch(void *job, int worker) {
  const Block *b = job;
  size_t at = b->share * (size_t)worker;
  for (size_t end = at + b->share; at < end && at < b->bytes; at += PAGE)
    b->start[at] = 0;
}

void cg_prefault(void *block, size_t bytes) {
  if (bytes < CG_LARGE) return;
  int workers = cg_workers();
  size_t skip = (0 - (uintptr_t)block) % PAGE;
  madvise((char *)block + skip, (bytes - skip) / PAGE * PAGE, MADV_HUGEPAGE);
  cg_parallel(touch, &(Block){block, bytes, bytes / (size_t)workers + 1},
              workers);
}

void *cg_host_buffer(size_t bytes, cg_Error *err) {
  bool large = bytes >= CG_LARGE;
  size_t whole = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
  void *block = large ? aligned_alloc(HUGE_PAGE, whole) : malloc(bytes + 1);
  if (block && large) madvise(block, whole, MADV_HUGEPAGE);
  if (!block)
    cg_set_error(err, "out of system memory: cannot allocate %s",
                 cg_bytes_text(bytes).text);
  return block;
}
