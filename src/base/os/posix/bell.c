/* Descriptors that wake an event loop, on Linux. */
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "base/os.h"

bool os_open_bell(os_Bell *bell, cg_Error *err) {
  *bell = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
  return *bell >= 0 ||
         cg_fail(err, "cannot open a descriptor: %s", strerror(errno));
}

void os_ring_bell(os_Bell bell) {
  eventfd_write((int)bell, 1);
}

void os_hush_bell(os_Bell bell) {
  eventfd_read((int)bell, &(eventfd_t){0});
}

void os_close_bell(os_Bell bell) {
  close((int)bell);
}
