/* The cache's folder, and files that only their owner may use, on Windows. */
#include <stdlib.h>
#include <string.h>

#include "base/os/windows/system.h"

#include <aclapi.h>

char *os_cache_folder(void) {
  static const char own[] = "\\cudagrid";
  const char *base = os_variable("LOCALAPPDATA");
  size_t size = base ? strlen(base) + sizeof own : 0;
  char *path = base ? malloc(size) : NULL;
  if (path) snprintf(path, size, "%s%s", base, own);
  return path;
}

static union {
  TOKEN_USER token;
  char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
} user;

/* What a new file or folder gets: this user owns it, and alone may use it. */
static SECURITY_DESCRIPTOR only_user;
static bool knows_user;

static void find_user(void) {
  static union {
    ACL list;
    char room[sizeof(ACL) + sizeof(ACCESS_ALLOWED_ACE) + SECURITY_MAX_SID_SIZE];
  } rights;
  HANDLE token;
  DWORD size;
  if (!OpenProcessToken(GetCurrentProcess(), TOKEN_QUERY, &token)) return;
  knows_user =
      GetTokenInformation(token, TokenUser, &user, sizeof user, &size) &&
      InitializeAcl(&rights.list, sizeof rights, ACL_REVISION) &&
      AddAccessAllowedAce(&rights.list, ACL_REVISION, FILE_ALL_ACCESS,
                          user.token.User.Sid) &&
      InitializeSecurityDescriptor(&only_user, SECURITY_DESCRIPTOR_REVISION) &&
      SetSecurityDescriptorOwner(&only_user, user.token.User.Sid, FALSE) &&
      SetSecurityDescriptorDacl(&only_user, TRUE, &rights.list, FALSE) &&
      SetSecurityDescriptorControl(&only_user, SE_DACL_PROTECTED,
                                   SE_DACL_PROTECTED);
  CloseHandle(token);
}

static bool has_user(void) {
  static os_Once once = OS_ONCE;
  os_once(&once, find_user);
  return knows_user;
}

/* The system and its administrators can write any file, as root can. */
static bool is_trusted(void *who) {
  return EqualSid(who, user.token.User.Sid) ||
         IsWellKnownSid(who, WinLocalSystemSid) ||
         IsWellKnownSid(who, WinBuiltinAdministratorsSid);
}

static bool lets_others_write(ACL *rights) {
  const DWORD writing = FILE_WRITE_DATA | FILE_APPEND_DATA | WRITE_DAC |
                        WRITE_OWNER | GENERIC_WRITE | GENERIC_ALL;
  void *item;
  for (DWORD i = 0; GetAce(rights, i, &item); i++) {
    ACCESS_ALLOWED_ACE *entry = item;
    if (entry->Header.AceType != ACCESS_DENIED_ACE_TYPE &&
        entry->Mask & writing &&
        (entry->Header.AceType != ACCESS_ALLOWED_ACE_TYPE ||
         !is_trusted(&entry->SidStart)))
      return true;
  }
  return false;
}

/* The file is checked and not its folder, which may be shared. A file without a
 * list of rights is open to everyone. */
static bool is_private(HANDLE file) {
  void *owner, *security;
  ACL *rights;
  if (!has_user() ||
      GetSecurityInfo(file, SE_FILE_OBJECT,
                      OWNER_SECURITY_INFORMATION | DACL_SECURITY_INFORMATION,
                      &owner, NULL, &rights, NULL, &security))
    return false;
  bool private =
      owner && is_trusted(owner) && rights && !lets_others_write(rights);
  LocalFree(security);
  return private;
}

static int64_t joined(DWORD high, DWORD low) {
  return (int64_t)((uint64_t)high << 32 | low);
}

static HANDLE open_private(const char *path, uint64_t *size, int64_t *used) {
  BY_HANDLE_FILE_INFORMATION facts;
  HANDLE file = win_open(path, GENERIC_READ | FILE_WRITE_ATTRIBUTES, NULL,
                         OPEN_EXISTING, FILE_FLAG_OPEN_REPARSE_POINT);
  if (!file) return NULL;
  if (GetFileInformationByHandle(file, &facts) &&
      !(facts.dwFileAttributes & FILE_ATTRIBUTE_REPARSE_POINT) &&
      is_private(file)) {
    *size = (uint64_t)joined(facts.nFileSizeHigh, facts.nFileSizeLow);
    *used = joined(facts.ftLastWriteTime.dwHighDateTime,
                   facts.ftLastWriteTime.dwLowDateTime);
    return file;
  }
  CloseHandle(file);
  return NULL;
}

int native_open_private(const char *path, uint64_t *size) {
  return win_descriptor(open_private(path, size, &(int64_t){0}));
}

bool native_describe_private(const char *path, uint64_t *size, int64_t *used) {
  HANDLE file = open_private(path, size, used);
  return file && CloseHandle(file);
}

void native_mark_used(int fd) {
  FILETIME now;
  GetSystemTimeAsFileTime(&now);
  SetFileTime(win_handle(fd), NULL, NULL, &now);
}

int native_create_private(const char *path, size_t size) {
  (void)size;
  if (!has_user()) return -1;
  return win_descriptor(win_open(path, GENERIC_WRITE, &only_user, CREATE_NEW,
                                 FILE_ATTRIBUTE_NORMAL));
}

void native_make_private_folder(const char *path) {
  SECURITY_ATTRIBUTES attributes = {sizeof attributes, &only_user, FALSE};
  win_Path wide;
  if (has_user() && win_path(wide, path)) CreateDirectoryW(wide, &attributes);
}

void native_list(const char *folder, void (*visit)(void *job, const char *name),
                 void *job) {
  char text[NATIVE_PATH + 2];
  win_Path pattern;
  WIN32_FIND_DATAW item;
  snprintf(text, sizeof text, "%s\\*", folder);
  if (!win_path(pattern, text)) return;
  HANDLE list = FindFirstFileW(pattern, &item);
  if (list == INVALID_HANDLE_VALUE) return;
  do {
    if (win_narrow(text, sizeof text, item.cFileName)) visit(job, text);
  } while (FindNextFileW(list, &item));
  FindClose(list);
}
