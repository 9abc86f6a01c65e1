/* The steps of reading and replacing files, on POSIX. */
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/native.h"

const char *native_reason(int failure) {
  return strerror(failure);
}

int native_open(const char *path, bool may_wait) {
  return open(path,
              O_RDONLY | O_CLOEXEC | O_NOCTTY | (may_wait ? 0 : O_NONBLOCK));
}

ssize_t native_read_at(int fd, void *data, size_t bytes, uint64_t at) {
  return pread(fd, data, bytes, (off_t)at);
}

int os_folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* A link stays a link, even one that leads nowhere yet. A failure sets errno.
 */
static bool follow_links(const char *path, char target[NATIVE_PATH]) {
  enum { MOST_LINKS = 40 };
  char link[NATIVE_PATH];
  size_t kept = 0, length = strlen(path);
  for (int i = 0; i < MOST_LINKS && kept + length < NATIVE_PATH; i++) {
    memcpy(target + kept, path, length);
    target[kept + length] = 0;
    ssize_t count = readlink(target, link, sizeof link);
    if (count <= 0) return true;
    path = link;
    length = (size_t)count;
    kept = link[0] == '/' ? 0 : (size_t)os_folder_length(target);
  }
  errno = kept + length < NATIVE_PATH ? ELOOP : ENAMETOOLONG;
  return false;
}

const char *native_find_target(const char *path, char target[NATIVE_PATH],
                               bool *exists) {
  struct stat old;
  *exists = stat(path, &old) == 0;
  if (*exists && !S_ISREG(old.st_mode)) return NATIVE_NOT_REGULAR;
  /* A link that the system refuses to follow must not be followed here. */
  bool allowed = *exists ? access(path, W_OK) == 0 : errno == ENOENT;
  return allowed && follow_links(path, target) ? NULL : strerror(errno);
}

/* Copies the old file's owner and mode, as far as this process may. */
static void inherit(int fd, const struct stat *old) {
  bool same_group = fchown(fd, old->st_uid, old->st_gid) == 0 ||
                    fchown(fd, (uid_t)-1, old->st_gid) == 0;
  mode_t mode = old->st_mode & 0777, of_others = (mode & S_IRWXO) << 3;
  fchmod(fd, same_group ? mode : (mode & ~(mode_t)S_IRWXG) | of_others);
}

int native_create(const char *path, const char *model) {
  struct stat old;
  bool inherits = model && stat(model, &old) == 0;
  int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC,
                inherits ? 0600 : 0666);
  if (fd >= 0 && inherits) inherit(fd, &old);
  return fd;
}

bool native_sync(int fd) {
  return fsync(fd) == 0;
}

bool native_rename(const char *from, const char *to) {
  return rename(from, to) == 0;
}

void native_remove(const char *path) {
  unlink(path);
}

bool os_can_read(const char *path) {
  return access(path, R_OK) == 0;
}
