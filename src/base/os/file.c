/* Reading files, and putting a new one in the place of another. */
#include <errno.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/os/native.h"

static bool cannot(const char *verb, const char *path, const char *why,
                   cg_Error *err) {
  return cg_fail(err, "cannot %s %.1000s: %s", verb, path, why);
}

static FILE *open_to_read(const char *path, bool may_wait) {
  int fd = native_open(path, may_wait);
  FILE *file = fd < 0 ? NULL : fdopen(fd, "rb");
  int failure = errno;
  if (fd >= 0 && !file) close(fd);
  errno = failure;
  return file;
}

char *os_read_file(const char *path, size_t limit, size_t *size,
                   cg_Error *err) {
  FILE *file = open_to_read(path, true);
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
  cannot("read", path, native_reason(failure), err);
  return NULL;
}

FILE *os_open_regular(const char *path, uint64_t *size, cg_Error *err) {
  struct stat status;
  FILE *file = open_to_read(path, false);
  bool known = file && fstat(fileno(file), &status) == 0;
  if (known && S_ISREG(status.st_mode)) {
    *size = (uint64_t)status.st_size;
    return file;
  }
  cannot("read", path,
         known || errno == EISDIR ? NATIVE_NOT_REGULAR : native_reason(errno),
         err);
  if (file) fclose(file);
  return NULL;
}

bool os_read_at(FILE *file, uint64_t at, void *data, size_t bytes,
                cg_Error *err) {
  for (size_t done = 0; done < bytes;) {
    ssize_t count = native_read_at(fileno(file), (char *)data + done,
                                   bytes - done, at + done);
    if (count == 0) return cg_fail(err, "it has shrunk meanwhile");
    if (count < 0 && errno != EINTR)
      return cg_fail(err, "%s", native_reason(errno));
    if (count > 0) done += (size_t)count;
  }
  return true;
}

/* This is not mkstemp, whose files only their owner may read. */
static int create_beside(const char *target, bool exists, char *draft,
                         size_t size) {
  static atomic_uint drafts;
  int fd;
  do {
    snprintf(draft, size, "%.*s.cudagrid-%ld-%u", os_folder_length(target),
             target, (long)getpid(), drafts++);
    fd = native_create(draft, exists ? target : NULL);
  } while (fd < 0 && errno == EEXIST);
  return fd;
}

/* Closes the descriptor. Gives errno, or -1 for the writer's own failure. */
static int fill(int fd, os_Writer *write, const void *data, cg_Error *err) {
  FILE *file = fdopen(fd, "wb");
  int failure = file ? 0 : errno;
  if (file && !write(file, data, err)) failure = ferror(file) ? errno : -1;
  if (!failure && (fflush(file) || !native_sync(fd))) failure = errno;
  if ((file ? fclose(file) : close(fd)) && !failure) failure = errno;
  return failure;
}

bool os_replace_file(const char *path, os_Writer *write, const void *data,
                     cg_Error *err) {
  char target[NATIVE_PATH], draft[NATIVE_PATH + 64];
  bool exists;
  const char *refusal = native_find_target(path, target, &exists);
  if (refusal) return cannot("write", path, refusal, err);
  int fd = create_beside(target, exists, draft, sizeof draft);
  if (fd < 0) return cannot("write", path, native_reason(errno), err);
  int failure = fill(fd, write, data, err);
  if (!failure && !native_rename(draft, target)) failure = errno;
  if (failure) native_remove(draft);
  return !failure ||
         (failure > 0 && cannot("write", path, native_reason(failure), err));
}
