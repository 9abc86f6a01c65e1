/* Finding the toolkit's libraries, and binding a library's functions. */
#ifndef CG_LIBRARY_H
#define CG_LIBRARY_H

#include <stddef.h>

/* A list of these ends with a NULL name. */
typedef struct {
  const char *name;
  size_t offset; /* Its place in a table of functions. */
} cg_Symbol;

/* Fills a table, and gives the first name that the library lacks. */
const char *cg_bind(void *library, void *table, const cg_Symbol *symbols);

/* The major versions of CUDA whose libraries are looked for. */
enum { CG_OLDEST_CUDA = 11, CG_NEWEST_CUDA = 13 };
enum { CG_CUDAS = CG_NEWEST_CUDA + 1 - CG_OLDEST_CUDA };

/* This begins each library's table of functions. */
typedef struct {
  char path[512]; /* "" if it was not found, as 'problem' then explains. */
  char problem[768];
} cg_Library;

typedef struct {
  const char *title, *variable, *advice;
  const char *files[CG_CUDAS]; /* One for each version, the oldest first. */
  const cg_Symbol *symbols;
  const cg_Symbol *optional;    /* These stay NULL if missing. May be NULL. */
  size_t size;                  /* The bytes of its table. */
  void (*prepare)(void *table); /* Called once it is bound; may be NULL. */
} cg_Wanted;

/* Gives the table for the newest major version up to 'newest', out of CG_CUDAS
 * zeroed tables. It is loaded on the first call from any thread, and never
 * unloaded. */
const void *cg_library(const cg_Wanted *wanted, void *tables, int newest);

#endif
