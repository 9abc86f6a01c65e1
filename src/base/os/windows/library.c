/* Opening libraries, on Windows. A library is never looked for in the current
 * folder, where anyone may have left a file of its name. */
#include <string.h>

#include "base/os/windows/system.h"

static _Thread_local char problem[1024];

static void explain(const char *name, DWORD code) {
  const char *why = code == ERROR_MOD_NOT_FOUND
                        ? "it is missing, or a DLL that it needs is"
                    : code == ERROR_BAD_EXE_FORMAT ? "it is no DLL for x64"
                                                   : "it does not load";
  snprintf(problem, sizeof problem, "%.900s: %s (Windows error %lu)", name, why,
           code);
}

/* Without the mode, Windows may show a dialog about a damaged file. */
static HMODULE load(const char *name, const wchar_t *wide, DWORD places) {
  DWORD mode;
  SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
  HMODULE library = LoadLibraryExW(wide, NULL, places);
  if (!library) explain(name, GetLastError());
  SetThreadErrorMode(mode, NULL);
  return library;
}

/* The DLLs that it needs are looked for beside it first. The path gets no
 * prefix for length, since libraries find their own files from it. */
static HMODULE load_path(const char *path) {
  wchar_t given[NATIVE_PATH], full[NATIVE_PATH];
  if (win_widen(given, NATIVE_PATH, path) &&
      GetFullPathNameW(given, NATIVE_PATH, full, NULL) - 1 < NATIVE_PATH - 1)
    return load(path, full, LOAD_WITH_ALTERED_SEARCH_PATH);
  explain(path, ERROR_BAD_PATHNAME);
  return NULL;
}

static HMODULE load_from(const char *folder, size_t length, const char *below,
                         const char *file) {
  char path[NATIVE_PATH];
  snprintf(path, sizeof path, "%.*s\\%s%s", (int)length, folder, below, file);
  return os_can_read(path) ? load_path(path) : NULL;
}

/* A bare name is that of a DLL which is loaded already, or is beside the
 * program, in the system folder, or on PATH. */
void *os_open_library(const char *name) {
  wchar_t wide[MAX_PATH];
  if (os_folder_length(name) || !win_widen(wide, MAX_PATH, name))
    return load_path(name);
  HMODULE library = load(name, wide, LOAD_LIBRARY_SEARCH_DEFAULT_DIRS);
  for (const char *rest = os_variable("PATH"); !library && rest && *rest;) {
    size_t length = strcspn(rest, ";\""); /* A folder may be in quotes. */
    if (length > 0) library = load_from(rest, length, "", name);
    rest += length + (rest[length] != 0);
  }
  return library;
}

void *os_open_program(void) {
  return GetModuleHandleW(NULL);
}

const char *os_library_error(void) {
  return problem;
}

/* CUDA 13 has moved its DLLs from bin to bin\x64. */
void *os_open_in_toolkit(const char *file) {
  const char *toolkit = os_variable("CUDA_PATH");
  if (!toolkit) return NULL;
  HMODULE library = load_from(toolkit, strlen(toolkit), "bin\\x64\\", file);
  return library ? library : load_from(toolkit, strlen(toolkit), "bin\\", file);
}

void *os_open_driver(const char **why) {
  wchar_t wide[MAX_PATH] = L"";
  char folder[3 * MAX_PATH], path[sizeof folder + sizeof OS_DRIVER_FILE];
  GetSystemDirectoryW(wide, MAX_PATH);
  win_narrow(folder, sizeof folder, wide);
  snprintf(path, sizeof path, "%s\\" OS_DRIVER_FILE, folder);
  *why = os_can_read(path) ? problem : NULL;
  return *why ? load_path(path) : NULL;
}

static void *own_symbol(HMODULE library, const char *name) {
  FARPROC function = library ? GetProcAddress(library, name) : NULL;
  void *address;
  memcpy(&address, &function, sizeof address);
  return address;
}

/* GetProcAddress looks only in the DLL itself, but the functions of cuBLASLt
 * are asked of cuBLAS, which imports them. A DLL's handle is its address. */
void *os_symbol(void *library, const char *name) {
  const char *image = library;
  const IMAGE_NT_HEADERS *headers =
      (const void *)(image + ((const IMAGE_DOS_HEADER *)library)->e_lfanew);
  DWORD imports =
      headers->OptionalHeader.DataDirectory[IMAGE_DIRECTORY_ENTRY_IMPORT]
          .VirtualAddress;
  const IMAGE_IMPORT_DESCRIPTOR *used = (const void *)(image + imports);
  void *address = own_symbol(library, name);
  for (; !address && imports && used->Name; used++)
    address = own_symbol(GetModuleHandleA(image + used->Name), name);
  return address;
}

const char *os_library_path(void *library, const char *symbol) {
  static _Thread_local char path[NATIVE_PATH];
  wchar_t wide[NATIVE_PATH];
  const void *address = os_symbol(library, symbol);
  HMODULE owner = library;
  if (address)
    GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, address, &owner);
  return GetModuleFileNameW(owner, wide, NATIVE_PATH) &&
                 win_narrow(path, sizeof path, wide)
             ? path
             : "the library";
}

/* Windows has no library that reads these symbols, so the one function comes
 * from the compiler's C++ library, and is linked in. */
char *__cxa_demangle(const char *, char *, size_t *, int *); /* NOLINT */

char *os_demangle(const char *symbol) {
  return __cxa_demangle(symbol, NULL, NULL, NULL);
}
