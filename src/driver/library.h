/* Finds a library of the CUDA toolkit or of the system, and loads its functions
 * into a table, which is a struct of function pointers. */
#ifndef CG_LIBRARY_H
#define CG_LIBRARY_H

#include "base/os.h"

/* A list of these ends with a NULL name. */
typedef struct {
  const char *name;
  size_t offset; /* Where the function's pointer lies in its table. */
} cg_Symbol;

/* Fills a table, and gives the first name that the library lacks, or NULL. */
const char *cg_bind(void *library, void *table, const cg_Symbol *symbols);

/* The major versions of CUDA whose libraries are looked for. */
enum { CG_OLDEST_CUDA = 11, CG_NEWEST_CUDA = 13 };
enum { CG_CUDAS = CG_NEWEST_CUDA + 1 - CG_OLDEST_CUDA };

/* This begins each library's table of functions. */
typedef struct {
  char path[512]; /* If this is "", then 'problem' says why. */
  char problem[768];
} cg_Library;

/* Describes a library. 'variable' is the environment variable that may give its
 * path, and 'advice' tells the user how to get it. */
typedef struct {
  const char *title, *variable, *advice;
  const char *files[CG_CUDAS]; /* One for each version, the oldest first. */
  const cg_Symbol *symbols;
  const cg_Symbol *optional;    /* Functions that may be missing, or NULL. */
  size_t size;                  /* The bytes of the library's table. */
  void (*prepare)(void *table); /* If not NULL, it runs on a filled table. */
} cg_Wanted;

/* Gives the table of the newest library that is installed, up to CUDA's major
 * version 'newest'. 'tables' is static room for CG_CUDAS tables. A library is
 * loaded on the first call from any thread, and never unloaded. */
const void *cg_library(const cg_Wanted *wanted, void *tables, int newest);

/* Does the same for a library that is no part of CUDA, and so has one table. */
const void *cg_system_library(const cg_Wanted *wanted, void *table);

/* Fails with the problem of a library that could not be loaded. */
static inline bool cg_has_library(const cg_Library *l, const char *title,
                                  cg_Error *err) {
  return l->path[0] || cg_fail(err, "%s is needed: %s", title, l->problem);
}

#endif
