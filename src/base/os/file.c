/* Reading files, and putting a new one in the place of another. */
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os.h"

#define NOT_REGULAR "it is not a regular file"

static bool cannot(const char *verb, const char *path, const char *why,
                   cg_Error *err) {
  return cg_fail(err, "cannot %s %.1000s: %s", verb, path, why);
}

char *os_read_file(const char *path, size_t limit, size_t *size,
                   cg_Error *err) {
  FILE *file = fopen(path, "rbe");
  int failure = file ? 0 : errno;
  char *data = NULL;
  *size = 0;
  /* A pipe has no size to ask for. */
  for (size_t room = 1 << 16; file && !failure; room *= 2) {
    if (room > limit) room = limit + 1;
    char *larger = realloc(data, room);
    if (larger) *size += fread((data = larger) + *size, 1, room - *size, file);
    if (!larger || ferror(file)) failure = errno;
    if (*size < room || *size > limit) break;
  }
  if (file) fclose(file);
  if (!failure) return data;
  free(data);
  cannot("read", path, strerror(failure), err);
  return NULL;
}

FILE *os_open_regular(const char *path, uint64_t *size, cg_Error *err) {
  struct stat status;
  int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  bool known = fd >= 0 && fstat(fd, &status) == 0;
  bool regular = known && S_ISREG(status.st_mode);
  FILE *file = regular ? fdopen(fd, "rb") : NULL;
  if (file) {
    *size = (uint64_t)status.st_size;
    return file;
  }
  cannot("read", path, known && !regular ? NOT_REGULAR : strerror(errno), err);
  if (fd >= 0) close(fd);
  return NULL;
}

bool os_read_at(FILE *file, uint64_t at, void *data, size_t bytes,
                cg_Error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t count = pread(fileno(file), (char *)data + done, bytes - done,
                          (off_t)(at + done));
    if (count == 0) return cg_fail(err, "it has shrunk meanwhile");
    if (count < 0 && errno != EINTR) return cg_fail(err, "%s", strerror(errno));
    if (count > 0) done += (size_t)count;
  }
  return true;
}

static int folder_length(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? (int)(slash + 1 - path) : 0;
}

/* A link stays a link, even one that leads nowhere yet. A failure sets errno.
 */
static bool follow_links(const char *path, char target[PATH_MAX]) {
  enum { MOST_LINKS = 40 };
  char link[PATH_MAX];
  size_t kept = 0, length = strlen(path);
  for (int i = 0; i < MOST_LINKS && kept + length < PATH_MAX; i++) {
    memcpy(target + kept, path, length);
    target[kept + length] = 0;
    ssize_t count = readlink(target, link, sizeof link);
    if (count <= 0) return true;
    path = link;
    length = (size_t)count;
    kept = link[0] == '/' ? 0 : (size_t)folder_length(target);
  }
  errno = kept + length < PATH_MAX ? ELOOP : ENAMETOOLONG;
  return false;
}

/* This is not mkstemp, whose files only their owner may read. */
static int create_beside(const char *target, mode_t mode, char *draft,
                         size_t size) {
  static atomic_uint drafts;
  int fd;
  do {
    snprintf(draft, size, "%.*s.cudagrid-%ld-%u", folder_length(target), target,
             (long)getpid(), drafts++);
    fd = open(draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode);
  } while (fd < 0 && errno == EEXIST);
  return fd;
}

/* Copies the old file's owner and mode, as far as this process may. */
static void inherit(int fd, const struct stat *old) {
  bool same_group = fchown(fd, old->st_uid, old->st_gid) == 0 ||
                    fchown(fd, (uid_t)-1, old->st_gid) == 0;
  mode_t mode = old->st_mode & 0777, of_others = (mode & S_IRWXO) << 3;
  fchmod(fd, same_group ? mode : (mode & ~(mode_t)S_IRWXG) | of_others);
}

/* Closes the descriptor. Gives errno, or -1 for the writer's own failure. */
static int fill(int fd, const struct stat *old, os_Writer *write,
                const void *data, cg_Error *err) {
  FILE *file = fdopen(fd, "wb");
  int failure = file ? 0 : errno;
  if (old) inherit(fd, old);
  if (file && !write(file, data, err)) failure = ferror(file) ? errno : -1;
  if (!failure && (fflush(file) || fsync(fd))) failure = errno;
  if ((file ? fclose(file) : close(fd)) && !failure) failure = errno;
  return failure;
}

bool os_replace_file(const char *path, os_Writer *write, const void *data,
                     cg_Error *err) {
  char target[PATH_MAX], draft[PATH_MAX + 64];
  struct stat old;
  bool exists = stat(path, &old) == 0;
  if (exists && !S_ISREG(old.st_mode))
    return cannot("write", path, NOT_REGULAR, err);
  /* A link that the system refuses to follow must not be followed here. */
  bool allowed = exists ? access(path, W_OK) == 0 : errno == ENOENT;
  int fd =
      allowed && follow_links(path, target)
          ? create_beside(target, exists ? 0600 : 0666, draft, sizeof draft)
          : -1;
  if (fd < 0) return cannot("write", path, strerror(errno), err);
  int failure = fill(fd, exists ? &old : NULL, write, data, err);
  if (!failure && rename(draft, target)) failure = errno;
  if (failure) unlink(draft);
  return !failure ||
         (failure > 0 && cannot("write", path, strerror(failure), err));
}

bool os_can_read(const char *path) {
  return access(path, R_OK) == 0;
}

bool os_is_terminal(FILE *file) {
  return isatty(fileno(file));
}
