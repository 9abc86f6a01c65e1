/* What a process needs to be one rank among several, on POSIX. */
#include <stdlib.h>
#include <sys/ioctl.h>
#include <time.h>

#include "base/os/native.h"

static void (*on_end)(int status);
static FILE *witness;

static void call_on_end(int status, void *unused) {
  (void)unused;
  on_end(status);
}

bool os_at_exit_with_status(void (*handler)(int status)) {
  on_end = handler;
  return on_exit(call_on_end, NULL) == 0;
}

static void patrol(void *job, int unused) {
  void (**look)(void) = job;
  for ((void)unused;; (*look)())
    nanosleep(&(struct timespec){.tv_nsec = 100000000}, NULL);
}

bool os_keep_watch(void (*look)(void)) {
  static void (*kept)(void);
  static native_Worker worker = {.work = patrol, .job = (void *)&kept};
  kept = look;
  return native_start(&worker);
}

static bool has_unread(FILE *pipe) {
  int bytes = 0;
  return ioctl(fileno(pipe), FIONREAD, &bytes) == 0 && bytes > 0;
}

void os_await_reader(void) {
  double deadline = os_now() + 2;
  while ((has_unread(stdout) || has_unread(stderr)) && os_now() < deadline)
    os_nap();
}

/* The shell reads from a pipe that only this process holds, so it gets no line
 * if we die. It must outlive a Ctrl-C, which reaches it too. */
void os_call_witness(int rank) {
  /* NOLINTNEXTLINE(cert-env33-c): the command holds only a number. */
  witness = popen(cg_text("trap '' INT; read line || "
                          "echo 'cudagrid: rank %d has died' >&2",
                          rank)
                      .text,
                  "we");
}

void os_dismiss_witness(void) {
  if (!witness) return;
  fputc('\n', witness);
  pclose(witness);
  witness = NULL;
}
