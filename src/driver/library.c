/* Loads a library from the path in its environment variable, or else from the
 * library path, newest version first. One of the toolkit may also be in the
 * toolkit's own folder. */
#include "driver/library.h"

#include <stdio.h>
#include <string.h>

const char *cg_bind(void *library, void *table, const cg_Symbol *symbol) {
  const char *missing = NULL;
  for (; symbol->name; symbol++) {
    void *address = os_symbol(library, symbol->name);
    memcpy((char *)table + symbol->offset, &address, sizeof address);
    if (!address && !missing) missing = symbol->name;
  }
  return missing;
}

/* The files of CUDA are versions of one another, and the others need not be. */
static cg_Text files_text(const cg_Wanted *w, int newest, bool of_cuda) {
  cg_Text names = cg_text("%s%s", w->files[newest], of_cuda ? " or older" : "");
  for (int i = newest - 1; i >= 0 && !of_cuda; i--)
    names = cg_text("%s or %s", names.text, w->files[i]);
  return names;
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
        (of_cuda && (library = os_open_in_toolkit(w->files[i]))))
      return library;
  snprintf(l->problem, sizeof l->problem,
           "no %s is on " OS_LIBRARY_PATH "; %s, or set %s to its path",
           files_text(w, newest, of_cuda).text, w->advice, w->variable);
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
