/* The cache's folder, and files that only their owner may use, on POSIX. */
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/native.h"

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

/* The file is checked and not its folder, which may be shared, as /tmp is. */
static bool is_private(const struct stat *status) {
  return S_ISREG(status->st_mode) && status->st_uid == geteuid() &&
         !(status->st_mode & (S_IWGRP | S_IWOTH));
}

int native_open_private(const char *path, uint64_t *size) {
  struct stat status;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);
  if (fd < 0) return -1;
  if (fstat(fd, &status) == 0 && is_private(&status)) {
    *size = (uint64_t)status.st_size;
    return fd;
  }
  close(fd);
  return -1;
}

void native_mark_used(int fd) {
  futimens(fd, NULL);
}

/* Writing past this limit would raise a signal that ends the process. */
static bool may_write(size_t size) {
  struct rlimit limit;
  return getrlimit(RLIMIT_FSIZE, &limit) == 0 && size <= limit.rlim_cur;
}

int native_create_private(const char *path, size_t size) {
  if (may_write(size))
    return open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
  errno = EFBIG;
  return -1;
}

void native_make_private_folder(const char *path) {
  mkdir(path, 0700);
}

bool native_describe_private(const char *path, uint64_t *size, int64_t *used) {
  struct stat status;
  if (lstat(path, &status) || !is_private(&status)) return false;
  *size = (uint64_t)status.st_size;
  *used = status.st_mtime;
  return true;
}

void native_list(const char *folder, void (*visit)(void *job, const char *name),
                 void *job) {
  DIR *list = opendir(folder);
  if (!list) return;
  for (const struct dirent *item; (item = readdir(list));)
    visit(job, item->d_name);
  closedir(list);
}
