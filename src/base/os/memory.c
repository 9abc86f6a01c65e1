/* Large blocks of system memory. */
#include <stdlib.h>

#include "base/os/native.h"

enum { PAGE = 4096 };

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

void os_prefault(void *block, size_t bytes) {
  if (bytes < OS_LARGE) return;
  int workers = os_workers();
  size_t skip = (0 - (uintptr_t)block) % PAGE;
  native_prefer_huge_pages((char *)block + skip, (bytes - skip) / PAGE * PAGE);
  os_parallel(touch, &(Block){block, bytes, bytes / (size_t)workers + 1},
              workers);
}

void *os_buffer(size_t bytes, cg_Error *err) {
  void *block =
      bytes >= OS_LARGE ? native_large_block(bytes) : malloc(bytes + 1);
  if (!block)
    cg_set_error(err, "out of system memory: cannot allocate %s",
                 cg_bytes_text(bytes).text);
  return block;
}
