/* A folder of small files that only their owner may use, such as a cache's. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/native.h"

#define SUFFIX ".cudagrid"

enum { NAME_DIGITS = 16, DISK_BLOCK = 4096 };

static bool find(char path[NATIVE_PATH], const char *folder, uint64_t name,
                 const char *draft) {
  return snprintf(path, NATIVE_PATH, "%s/%0*llx%s" SUFFIX, folder, NAME_DIGITS,
                  (unsigned long long)name, draft) < NATIVE_PATH;
}

char *os_read_private(const char *folder, uint64_t name, size_t limit,
                      size_t *size) {
  char path[NATIVE_PATH];
  uint64_t bytes;
  int fd =
      find(path, folder, name, "") ? native_open_private(path, &bytes) : -1;
  if (fd < 0) return NULL;
  char *data = bytes <= limit ? malloc(*size = bytes) : NULL;
  if (data && native_read_at(fd, data, bytes, 0) != (ssize_t)bytes) {
    free(data);
    data = NULL;
  }
  if (data) native_mark_used(fd);
  close(fd);
  return data;
}

/* Makes each folder that leads to a file, the outermost first. */
static void make_folders(char *path) {
  int length = os_folder_length(path) - 1;
  if (length <= 0) return;
  char separator = path[length];
  path[length] = 0;
  make_folders(path);
  native_make_private_folder(path);
  path[length] = separator;
}

void os_write_private(const char *folder, uint64_t name, const void *data,
                      size_t size) {
  char path[NATIVE_PATH], draft[NATIVE_PATH];
  if (!find(path, folder, name, "") ||
      !find(draft, folder, name, cg_text("-%08x", (unsigned)os_entropy()).text))
    return;
  int fd = native_create_private(draft, size);
  if (fd < 0 && errno == ENOENT) {
    make_folders(path);
    fd = native_create_private(draft, size);
  }
  if (fd < 0) return;
  bool whole = write(fd, data, size) == (ssize_t)size;
  if (close(fd) || !whole || !native_rename(draft, path)) native_remove(draft);
}

typedef struct {
  char name[NAME_DIGITS + 32];
  uint64_t bytes;
  int64_t used;
} File;

typedef struct {
  const char *folder;
  File *files;
  size_t count;
} Listing;

/* This also holds for the draft of a process that was killed. */
static bool is_ours(const char *name) {
  const char *suffix = strchr(name, '.');
  return strspn(name, "0123456789abcdef") == NAME_DIGITS && suffix &&
         strcmp(suffix, SUFFIX) == 0 && strlen(name) < sizeof(File){0}.name;
}

static int latest_first(const void *a, const void *b) {
  int64_t x = ((const File *)a)->used, y = ((const File *)b)->used;
  return (x < y) - (x > y);
}

static bool join(char path[NATIVE_PATH], const char *folder, const char *name) {
  return snprintf(path, NATIVE_PATH, "%s/%s", folder, name) < NATIVE_PATH;
}

static void add_file(void *listing, const char *name) {
  Listing *l = listing;
  char path[NATIVE_PATH];
  File file, *more;
  cg_Error ignored;
  if (!is_ours(name) || !join(path, l->folder, name) ||
      !native_describe_private(path, &file.bytes, &file.used) ||
      !(more = cg_grow(l->files, l->count, sizeof file, &ignored)))
    return;
  memcpy(file.name, name, strlen(name) + 1);
  (l->files = more)[l->count++] = file;
}

void os_prune_private(const char *folder, uint64_t limit) {
  Listing l = {.folder = folder};
  char path[NATIVE_PATH];
  native_list(folder, add_file, &l);
  if (l.count) qsort(l.files, l.count, sizeof *l.files, latest_first);
  for (uint64_t i = 0, total = 0; i < l.count; i++)
    if ((total += l.files[i].bytes + DISK_BLOCK) > limit &&
        join(path, folder, l.files[i].name))
      native_remove(path);
  free(l.files);
}
