/* The machine's memory and its pages, on POSIX. */
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/os/native.h"

enum { HUGE_PAGE = 2 << 20 };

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
  native_prefer_huge_pages(memory, bytes);
  return memory;
}

void os_unmap(void *memory, size_t bytes) {
  munmap(memory, bytes);
}

void native_prefer_huge_pages(void *pages, size_t bytes) {
  madvise(pages, bytes, MADV_HUGEPAGE);
}

void *native_large_block(size_t bytes) {
  size_t whole = (bytes + HUGE_PAGE - 1) / HUGE_PAGE * HUGE_PAGE;
  void *block = aligned_alloc(HUGE_PAGE, whole);
  if (block) native_prefer_huge_pages(block, whole);
  return block;
}
