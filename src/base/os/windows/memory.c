/* The machine's memory and its pages, on Windows. */
#include <stdlib.h>
#include <string.h>

#include "base/os/windows/system.h"

size_t os_total_memory(void) {
  MEMORYSTATUSEX status = {.dwLength = sizeof status};
  GlobalMemoryStatusEx(&status);
  return status.ullTotalPhys;
}

/* A container on Windows is a job. */
size_t os_container_limit(void) {
  JOBOBJECT_EXTENDED_LIMIT_INFORMATION job;
  if (!QueryInformationJobObject(NULL, JobObjectExtendedLimitInformation, &job,
                                 sizeof job, NULL))
    return 0;
  DWORD limits = job.BasicLimitInformation.LimitFlags;
  if (limits & JOB_OBJECT_LIMIT_PROCESS_MEMORY) return job.ProcessMemoryLimit;
  return limits & JOB_OBJECT_LIMIT_JOB_MEMORY ? job.JobMemoryLimit : 0;
}

void *os_map(size_t bytes) {
  return VirtualAlloc(NULL, bytes, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE);
}

void os_unmap(void *memory, size_t bytes) {
  (void)bytes;
  VirtualFree(memory, 0, MEM_RELEASE);
}

/* Windows has large pages only for users with a special right, and locks them.
 */
void native_prefer_huge_pages(void *pages, size_t bytes) {
  (void)pages, (void)bytes;
}

void *native_large_block(size_t bytes) {
  return malloc(bytes);
}

void *os_find_bytes(const void *data, size_t size, const void *part,
                    size_t length) {
  const char *bytes = data, *wanted = part;
  for (size_t at = 0; at + length <= size; at++)
    if (length == 0 ||
        (bytes[at] == *wanted && memcmp(bytes + at, part, length) == 0))
      return (void *)(bytes + at);
  return NULL;
}
