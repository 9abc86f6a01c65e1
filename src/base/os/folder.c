/* A folder of small files that only their owner may use, such as a cache's. */
#include <dirent.h>
#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"

#define SUFFIX ".cudagrid"

enum { NAME_DIGITS = 16, DISK_BLOCK = 4096 };

char *os_cache_folder(void) {
  const char *base = os_variable("XDG_CACHE_HOME"), *home = os_variable("HOME");
  bool has_base = base && base[0] == '/';
  char *path;
  if (!has_base && !home) return NULL;
  return asprintf(&path, "%s%s/cudagrid", has_base ? base : home,
                  has_base ? "" : "/.cache") < 0
             ? NULL
             : path;
}

static bool find(char path[PATH_MAX], const char *folder, uint64_t name,
                 const char *draft) {
  return snprintf(path, PATH_MAX, "%s/%0*llx%s" SUFFIX, folder, NAME_DIGITS,
                  (unsigned long long)name, draft) < PATH_MAX;
}

/* The file is checked and not its folder, which may be shared, as /tmp is. */
static bool is_private(const struct stat *status) {
  return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
         !(status->st_mode & (S_IWGRP | S_IWOTH));
}

char *os_read_private(const char *folder, uint64_t name, size_t limit,
                      size_t *size) {
  char path[PATH_MAX], *data = NULL;
  struct stat status;
  int fd = find(path, folder, name, "")
               ? open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW)
               : -1;
  if (fd < 0) return NULL;
  if (fstat(fd, &status) == 0 && is_private(&status) &&
      (size_t)status.st_size <= limit)
    data = malloc(*size = (size_t)status.st_size);
  if (data && read(fd, data, *size) != status.st_size) {
    free(data);
    data = NULL;
  }
  if (data) futimens(fd, NULL);
  close(fd);
  return data;
}

/* Makes each folder that leads to a file, where it is missing. */
static void make_folders(char *path) {
  for (char *slash = path; (slash = strchr(slash + 1, '/')); *slash = '/') {
    *slash = 0;
    mkdir(path, 0700);
  }
}

/* Writing past this limit would raise a signal that ends the process. */
static bool may_write(size_t size) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

void os_write_private(const char *folder, uint64_t name, const void *data,
                      size_t size) {
  char path[PATH_MAX], draft[PATH_MAX];
  if (!may_write(size) || !find(path, folder, name, "") ||
      !find(draft, folder, name, "-XXXXXX"))
    return;
  if (access(folder, F_OK)) make_folders(path);
  int fd = mkostemps(draft, sizeof SUFFIX - 1, O_CLOEXEC);
  if (fd < 0) return;
  bool whole = write(fd, data, size) == (ssize_t)size;
  if (close(fd) || !whole || rename(draft, path)) unlink(draft);
}

typedef struct {
  char name[NAME_DIGITS + 32];
  uint64_t bytes;
  time_t used;
} File;

/* This also holds for the draft of a process that was killed. */
static bool is_ours(const char *name) {
  const char *suffix = strchr(name, '.');
  return strspn(name, "0123456789abcdef") == NAME_DIGITS && suffix &&
         strcmp(suffix, SUFFIX) == 0 && strlen(name) < sizeof(File){0}.name;
}

static int latest_first(const void *a, const void *b) {
  time_t x = ((const File *)a)->used, y = ((const File *)b)->used;
  return (x < y) - (x > y);
}

void os_prune_private(const char *folder, uint64_t limit) {
  DIR *list = opendir(folder);
  File *files = NULL, *more;
  size_t count = 0;
  struct stat status;
  cg_Error ignored;
  if (!list) return;
  for (const struct dirent *item; (item = readdir(list));) {
    if (!is_ours(item->d_name) ||
        fstatat(dirfd(list), item->d_name, &status, AT_SYMLINK_NOFOLLOW) ||
        !is_private(&status) ||
        !(more = cg_grow(files, count, sizeof *files, &ignored)))
      continue;
    File *file = &(files = more)[count++];
    memcpy(file->name, item->d_name, strlen(item->d_name) + 1);
    file->bytes = (uint64_t)status.st_size + DISK_BLOCK;
    file->used = status.st_mtime;
  }
  if (count) qsort(files, count, sizeof *files, latest_first);
  for (uint64_t i = 0, total = 0; i < count; i++)
    if ((total += files[i].bytes) > limit)
      unlinkat(dirfd(list), files[i].name, 0);
  free(files);
  closedir(list);
}
