/* Loads a library from the path in its environment variable, or else from the
 * library path, CUDA_HOME or /usr/local/cuda, newest version first. */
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

static void *find(const cg_Wanted *w, cg_Library *l, int newest) {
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
        (library = open_in_toolkit(os_variable("CUDA_HOME"), w->files[i])) ||
        (library = open_in_toolkit("/usr/local/cuda", w->files[i])))
      return library;
  snprintf(l->problem, sizeof l->problem,
           "no %s or older is on the library path; %s, or set %s to its path",
           w->files[newest], w->advice, w->variable);
  return NULL;
}

static void load(const cg_Wanted *w, cg_Library *l, int newest) {
  void *library = find(w, l, newest);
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

const void *cg_library(const cg_Wanted *w, void *tables, int newest) {
  static os_Lock lock = OS_LOCK;
  int i = newest > CG_NEWEST_CUDA   ? CG_CUDAS - 1
          : newest < CG_OLDEST_CUDA ? 0
                                    : newest - CG_OLDEST_CUDA;
  cg_Library *l = (void *)((char *)tables + (size_t)i * w->size);
  os_lock(&lock);
  if (!l->path[0] && !l->problem[0]) load(w, l, i);
  os_unlock(&lock);
  return l;
}
