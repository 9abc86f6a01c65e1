/* The steps of reading and replacing files, on Windows. */
#include <errno.h>
#include <string.h>

#include "base/os/windows/system.h"

#include <aclapi.h>

/* Opening a pipe never waits here. */
int native_open(const char *path, bool may_wait) {
  (void)may_wait;
  return win_descriptor(win_open(path, GENERIC_READ, NULL, OPEN_EXISTING, 0));
}

ssize_t native_read_at(int fd, void *data, size_t bytes, uint64_t at) {
  enum { MOST = 1 << 30 };
  OVERLAPPED place = {.Offset = (DWORD)at, .OffsetHigh = (DWORD)(at >> 32)};
  DWORD count;
  if (ReadFile(win_handle(fd), data, bytes < MOST ? (DWORD)bytes : MOST, &count,
               &place))
    return count;
  if (GetLastError() == ERROR_HANDLE_EOF) return 0;
  win_fail();
  return -1;
}

/* In "C:name", the drive is the folder. */
int os_folder_length(const char *path) {
  int length = path[0] && path[1] == ':' ? 2 : 0;
  for (int i = length; path[i]; i++)
    if (path[i] == '/' || path[i] == '\\') length = i + 1;
  return length;
}

static bool is_link(const win_Path path) {
  DWORD kind = GetFileAttributesW(path);
  return kind != INVALID_FILE_ATTRIBUTES && kind & FILE_ATTRIBUTE_REPARSE_POINT;
}

/* Opening the old file to write shows whether this user may change it. */
const char *native_find_target(const char *path, char target[NATIVE_PATH],
                               bool *exists) {
  win_Path wide;
  if (!win_path(wide, path)) return native_reason(errno);
  if (wcsncmp(wide, L"\\\\.\\", 4) == 0) return NATIVE_NOT_REGULAR;
  HANDLE old = win_open(path, GENERIC_WRITE, NULL, OPEN_EXISTING, 0);
  *exists = old != NULL;
  if (!old && errno != ENOENT)
    return errno == EISDIR ? NATIVE_NOT_REGULAR : native_reason(errno);
  bool found =
      !is_link(wide) ||
      (old && GetFinalPathNameByHandleW(old, wide, NATIVE_PATH, 0) - 1 <
                  NATIVE_PATH - 1);
  if (old) CloseHandle(old);
  if (!found) return "it is a link that cannot be followed";
  return win_narrow(target, NATIVE_PATH, wide) ? NULL
                                               : native_reason(ENAMETOOLONG);
}

/* Gives who may use a file, to be freed with LocalFree, or NULL where the file
 * system keeps no such list. */
static void *permissions_of(const char *path) {
  void *security = NULL;
  HANDLE file = win_open(path, READ_CONTROL, NULL, OPEN_EXISTING, 0);
  if (!file) return NULL;
  GetSecurityInfo(file, SE_FILE_OBJECT, DACL_SECURITY_INFORMATION, NULL, NULL,
                  NULL, NULL, &security);
  CloseHandle(file);
  return security;
}

int native_create(const char *path, const char *model) {
  void *security = model ? permissions_of(model) : NULL;
  HANDLE file = win_open(path, GENERIC_WRITE, security, CREATE_NEW,
                         FILE_ATTRIBUTE_NORMAL);
  LocalFree(security);
  return win_descriptor(file);
}

bool native_sync(int fd) {
  return FlushFileBuffers(win_handle(fd)) || win_fail();
}

/* Windows refuses to replace a file that is open, and calls that a lack of
 * permission. Virus scanners and indexers open each new file for a moment, so
 * the refusal counts only if it lasts. */
bool native_rename(const char *from, const char *to) {
  enum { LONGEST_PAUSE_MS = 256 };
  win_Path draft, target;
  if (!win_path(draft, from) || !win_path(target, to)) return false;
  for (DWORD pause = 1;; pause *= 2) {
    if (MoveFileExW(draft, target,
                    MOVEFILE_REPLACE_EXISTING | MOVEFILE_WRITE_THROUGH))
      return true;
    win_fail();
    if (errno == EACCES) errno = EBUSY;
    if (errno != EBUSY || pause > LONGEST_PAUSE_MS) return false;
    Sleep(pause);
  }
}

void native_remove(const char *path) {
  win_Path wide;
  if (win_path(wide, path)) DeleteFileW(wide);
}

bool os_can_read(const char *path) {
  HANDLE file = win_open(path, GENERIC_READ, NULL, OPEN_EXISTING, 0);
  return file && CloseHandle(file);
}
