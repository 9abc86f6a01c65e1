/* The process's environment, clock, forks and signals, on POSIX. */
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/random.h>
#include <time.h>

#include "base/os.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int watchers;
static struct sigaction hosts; /* The host's handler of Ctrl-C. */
static atomic_uint interrupts;
static bool forked;

static void on_interrupt(int signal, siginfo_t *info, void *context) {
  interrupts++;
  if (hosts.sa_flags & SA_SIGINFO)
    hosts.sa_sigaction(signal, info, context);
  else
    hosts.sa_handler(signal);
}

unsigned os_watch_interrupts(void) {
  unsigned before = interrupts;
  struct sigaction now;
  pthread_mutex_lock(&lock);
  watchers++;
  sigaction(SIGINT, NULL, &now);
  if (now.sa_handler != SIG_DFL && now.sa_handler != SIG_IGN &&
      now.sa_sigaction != on_interrupt) {
    hosts = now;
    now.sa_sigaction = on_interrupt;
    now.sa_flags |= SA_SIGINFO;
    sigaction(SIGINT, &now, NULL);
  }
  pthread_mutex_unlock(&lock);
  return before;
}

/* The host's handler may have put another in our place, as lua.c's does. */
void os_unwatch_interrupts(void) {
  struct sigaction now;
  pthread_mutex_lock(&lock);
  if (--watchers == 0 && sigaction(SIGINT, NULL, &now) == 0 &&
      now.sa_sigaction == on_interrupt)
    sigaction(SIGINT, &hosts, NULL);
  pthread_mutex_unlock(&lock);
}

unsigned os_interrupts(void) {
  return interrupts;
}

double os_now(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void os_nap(void) {
  nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
}

void os_yield(void) {
  sched_yield();
}

static void note_fork(void) {
  forked = true;
}

static void register_fork_handler(void) {
  pthread_atfork(NULL, NULL, note_fork);
}

void os_watch_forks(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, register_fork_handler);
}

bool os_forked(void) {
  return forked;
}

bool os_at_exit(void (*handler)(void)) {
  return atexit(handler) == 0;
}

uint64_t os_entropy(void) {
  uint64_t bits = (uint64_t)(os_now() * 1e9);
  return getrandom(&bits, sizeof bits, GRND_NONBLOCK) < 0
             ? bits ^ (uintptr_t)&bits
             : bits;
}

const char *os_variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}
