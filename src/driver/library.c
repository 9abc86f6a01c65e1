/* Loads a library from the path in its environment variable, or else from the
 * library path, newest version first. One of the toolkit may also be in
 * CUDA_HOME or /usr/local/cuda. */
#include "driver/library.h"

#include <stdio.h>
#include <string.h>

#include "base/os.h"

const char *cg_bind(void *library, void *table, const cg_Symbol *symbol) {
  const char *missing = NULL;
  for (; symbol->name; symbol++) {
    void *address = os_symbol(library, symbol->name);
    memcpy((char *)table + symbol->offset, &address, sizeof address);
    if (!address && !missing) missing = symbol->name;
  }
  return missing;
}

static void *open_in_toolkit(const char *toolkit, const char *file) {
  char path[4096];
  if (!toolkit) return NULL;
  snprintf(path, sizeof path, "%s/lib64/%s", toolkit, file);
  return os_open_library(path);
}

static void *find(const cg_Wanted *w, cg_Library *l, int newest, bool of_cuda) {
  const char *chosen = os_variable(w->variable);
  void *library = NULL;
  if (chosen) {
    if (!(library = os_open_library(chosen)))
      snprintf(l->problem, sizeof l->problem, "cannot load %s: %s", w->variable,
               os_library_error());
    return library;
  }
  for (int i = newest; i >= 0; i--)
    if ((library = os_open_library(w->files[i])) ||
        (of_cuda &&
         ((library = open_in_toolkit(os_variable("CUDA_HOME"), w->files[i])) ||
          (library = open_in_toolkit("/usr/local/cuda", w->files[i])))))
      return library;
  snprintf(l->problem, sizeof l->problem,
           "no %s%s is on the library path; %s, or set %s to its path",
           w->files[newest], of_cuda || newest ? " or older" : "", w->advice,
           w->variable);
  return NULL;
}

static void load(const cg_Wanted *w, cg_Library *l, int newest, bool of_cuda) {
  void *library = find(w, l, newest, of_cuda);
  const char *missing = library ? cg_bind(library, l, w->symbols) : NULL;
  if (missing)
    snprintf(l->problem, sizeof l->problem,
             "%.500s has no %s: it is no %s, or too old a one; set %s to the "
             "path of another",
             os_library_path(library, missing), missing, w->title, w->variable);
  if (!library || missing) return;
  if (w->optional) cg_bind(library, l, w->optional);
  snprintf(l->path, sizeof l->path, "%s",
           os_library_path(library, w->symbols->name));
  if (w->prepare) w->prepare(l);
}

static const void *load_once(const cg_Wanted *w, cg_Library *l, int newest,
                             bool of_cuda) {
  static os_Lock lock = OS_LOCK;
  os_lock(&lock);
  if (!l->path[0] && !l->problem[0]) load(w, l, newest, of_cuda);
  os_unlock(&lock);
  return l;
}

const void *cg_library(const cg_Wanted *w, void *tables, int newest) {
  int i = newest > CG_NEWEST_CUDA   ? CG_CUDAS - 1
          : newest < CG_OLDEST_CUDA ? 0
                                    : newest - CG_OLDEST_CUDA;
  return load_once(w, (void *)((char *)tables + (size_t)i * w->size), i, true);
}

const void *cg_system_library(const cg_Wanted *w, void *table) {
  int newest = CG_CUDAS - 1;
  while (!w->files[newest]) newest--;
  return load_once(w, table, newest, false);
}
