/* Windows has neither NCCL nor the MPIs that cudagrid knows, so a process there
 * is never one rank among several. These refuse, and joining then fails. */
#include "base/os.h"

bool os_at_exit_with_status(void (*handler)(int status)) {
  (void)handler;
  return false;
}

bool os_keep_watch(void (*look)(void)) {
  (void)look;
  return false;
}

void os_await_reader(void) {}

void os_call_witness(int rank) {
  (void)rank;
}

void os_dismiss_witness(void) {}
