/* Between cudagrid's texts, descriptors and errors, and those of Windows. */
#include "base/os/windows/system.h"

#include <errno.h>
#include <io.h>
#include <stdlib.h>
#include <string.h>

/* lua.exe gets its arguments in the user's code page, and so the names of its
 * scripts too. Text that is not valid UTF-8 is taken to be from there. */
bool win_widen(wchar_t *wide, int room, const char *text) {
  bool is_utf8 =
      MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, text, -1, NULL, 0);
  return MultiByteToWideChar(is_utf8 ? CP_UTF8 : CP_ACP, 0, text, -1, wide,
                             room);
}

bool win_narrow(char *text, int room, const wchar_t *wide) {
  return WideCharToMultiByte(CP_UTF8, 0, wide, -1, text, room, NULL, NULL);
}

char *win_narrow_copy(const wchar_t *wide) {
  size_t room = 3 * wcslen(wide) + 1;
  char *text = malloc(room);
  if (text) win_narrow(text, (int)room, wide);
  return text;
}

/* The prefix \\?\ lifts the limit. It also stops the system from resolving "/"
 * and "..", so that is done first. A device such as NUL has a prefix already.
 */
bool win_path(win_Path wide, const char *path) {
  wchar_t given[NATIVE_PATH], full[NATIVE_PATH];
  DWORD length = win_widen(given, NATIVE_PATH, path)
                     ? GetFullPathNameW(given, NATIVE_PATH, full, NULL)
                     : NATIVE_PATH;
  if (length == 0 || length >= NATIVE_PATH) {
    errno = length ? ENAMETOOLONG : ENOENT;
    return false;
  }
  bool is_on_drive = full[0] != '\\';
  bool is_on_server = !is_on_drive && wcsncmp(full, L"\\\\?\\", 4) != 0 &&
                      wcsncmp(full, L"\\\\.\\", 4) != 0;
  const wchar_t *prefix = is_on_drive    ? L"\\\\?\\"
                          : is_on_server ? L"\\\\?\\UNC"
                                         : L"";
  wcscat(wcscpy(wide, prefix), full + is_on_server);
  return true;
}

static int errno_for(DWORD code) {
  switch (code) {
  case ERROR_FILE_NOT_FOUND:
  case ERROR_PATH_NOT_FOUND:
  case ERROR_INVALID_DRIVE:
  case ERROR_BAD_PATHNAME:
  case ERROR_BAD_NETPATH:
  case ERROR_BAD_NET_NAME: return ENOENT;
  case ERROR_FILE_EXISTS:
  case ERROR_ALREADY_EXISTS: return EEXIST;
  case ERROR_ACCESS_DENIED: return EACCES;
  case ERROR_WRITE_PROTECT: return EROFS;
  case ERROR_SHARING_VIOLATION:
  case ERROR_LOCK_VIOLATION: return EBUSY;
  case ERROR_DISK_FULL:
  case ERROR_HANDLE_DISK_FULL: return ENOSPC;
  case ERROR_NOT_ENOUGH_MEMORY:
  case ERROR_OUTOFMEMORY: return ENOMEM;
  case ERROR_TOO_MANY_OPEN_FILES: return EMFILE;
  case ERROR_FILENAME_EXCED_RANGE: return ENAMETOOLONG;
  case ERROR_DIRECTORY: return ENOTDIR;
  case ERROR_INVALID_NAME: return EILSEQ;
  default: return EIO;
  }
}

bool win_fail(void) {
  errno = errno_for(GetLastError());
  return false;
}

/* The C library's words for these would not help anyone. */
const char *native_reason(int failure) {
  switch (failure) {
  case EBUSY: return "it is open in some program";
  case EILSEQ: return "Windows does not allow such a name";
  default: return strerror(failure);
  }
}

HANDLE win_open(const char *path, DWORD access, SECURITY_DESCRIPTOR *security,
                DWORD creation, DWORD flags) {
  enum { SHARED = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE };
  SECURITY_ATTRIBUTES attributes = {sizeof attributes, security, FALSE};
  win_Path wide;
  if (!win_path(wide, path)) return NULL;
  HANDLE file =
      CreateFileW(wide, access, SHARED, &attributes, creation, flags, NULL);
  if (file != INVALID_HANDLE_VALUE) return file;
  win_fail();
  DWORD kind = GetFileAttributesW(wide);
  if (errno == EACCES && kind != INVALID_FILE_ATTRIBUTES &&
      kind & FILE_ATTRIBUTE_DIRECTORY)
    errno = EISDIR;
  return NULL;
}

/* A descriptor that is made so is in binary mode. */
int win_descriptor(HANDLE file) {
  int fd = file ? _open_osfhandle((intptr_t)file, 0) : -1;
  if (file && fd < 0) CloseHandle(file);
  return fd;
}

HANDLE win_handle(int fd) {
  return (HANDLE)_get_osfhandle(fd); /* NOLINT(performance-no-int-to-ptr) */
}
