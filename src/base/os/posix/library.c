/* Opening libraries, on POSIX. */
#include <dlfcn.h>
#include <link.h>
#include <string.h>

#include "base/os/native.h"

void *os_open_library(const char *name) {
  return dlopen(name, RTLD_NOW);
}

void *os_open_program(void) {
  return dlopen(NULL, RTLD_NOW);
}

const char *os_library_error(void) {
  return dlerror();
}

void *os_symbol(void *library, const char *name) {
  return dlsym(library, name);
}

const char *os_library_path(void *library, const char *symbol) {
  struct link_map *map;
  Dl_info file;
  if (dladdr(dlsym(library, symbol), &file)) return file.dli_fname;
  return dlinfo(library, RTLD_DI_LINKMAP, (void *)&map) ? "the library"
                                                        : map->l_name;
}

static void *open_under(const char *toolkit, const char *file) {
  char path[NATIVE_PATH];
  if (!toolkit) return NULL;
  snprintf(path, sizeof path, "%s/lib64/%s", toolkit, file);
  return os_open_library(path);
}

void *os_open_in_toolkit(const char *file) {
  void *library = open_under(os_variable("CUDA_HOME"), file);
  return library ? library : open_under("/usr/local/cuda", file);
}

/* WSL's copy comes first: a Linux driver installed beside it cannot work. */
void *os_open_driver(const char **problem) {
  void *library = os_open_library("/usr/lib/wsl/lib/" OS_DRIVER_FILE);
  if (library || (library = os_open_library(OS_DRIVER_FILE))) return library;
  const char *why = os_library_error();
  bool absent = strstr(why, OS_DRIVER_FILE ": ") && strstr(why, "No such file");
  *problem = absent ? NULL : why;
  return NULL;
}

static char *(*cxa_demangle)(const char *, char *, size_t *, int *);

static void open_demangler(void) {
  void *library = os_open_library("libstdc++.so.6");
  if (!library) library = os_open_library("libc++abi.so.1");
  if (library) *(void **)&cxa_demangle = os_symbol(library, "__cxa_demangle");
}

char *os_demangle(const char *symbol) {
  static os_Once once = OS_ONCE;
  os_once(&once, open_demangler);
  return cxa_demangle ? cxa_demangle(symbol, NULL, NULL, NULL) : NULL;
}
