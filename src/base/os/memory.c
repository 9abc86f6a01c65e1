/* Large blocks of system memory. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os.h"

enum { PAGE = 4096, HUGE_PAGE = 2 << 20 };

size_t os_total_memory(void) {
  return (size_t)sysconf(_SC_PHYS_PAGES) * (size_t)sysconf(_SC_PAGESIZE);
}

size_t os_container_limit(void) {
  char text[32] = "";
  FILE *file = fopen("/sys/fs/cgroup/memory.max", "re");
  if (file && !fgets(text, sizeof text, file)) text[0] = 0;
  if (file) fclose(file);
  return strtoull(text, NULL, 10);
}

void *os_map(size_t bytes) {
  void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return NULL;
  madvise(memory, bytes, MADV_HUGEPAGE);
  return memory;
}

void os_unmap(void *memory, size_t bytes) {
  munmap(memory, bytes);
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

void os_prefault(void *block, size_t bytes) {
  if (bytes < OS_LARGE) return;
  int workers = os_workers();
  size_t skip = (0 - (uintptr_t)block) % PAGE;
  madvise((char *)block + skip, (bytes - skip) / PAGE * PAGE, MADV_HUGEPAGE);
  os_parallel(touch, &(Block){block, bytes, bytes / (size_t)workers + 1},
              workers);
}

void *os_buffer(size_t bytes, cg_Error *err) {
  bool large = bytes >= OS_LARGE;
  size_t whole = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
  void *block = large ? aligned_alloc(HUGE_PAGE, whole) : malloc(bytes + 1);
  if (block && large) madvise(block, whole, MADV_HUGEPAGE);
  if (!block)
    cg_set_error(err, "out of system memory: cannot allocate %s",
                 cg_bytes_text(bytes).text);
  return block;
}
