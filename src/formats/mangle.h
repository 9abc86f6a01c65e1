/* Reads a kernel's name and parameter types from its mangled C++ symbol. */
#ifndef CG_MANGLE_H
#define CG_MANGLE_H

#include "base/dtype.h"

/* A parameter's type, as a symbol or a script's signature declares it. */
typedef struct {
  bool is_pointer, is_const;
  cg_Dtype dtype; /* That of the value, or of what a pointer points to. */
  size_t size;    /* The bytes of a struct by value, if they are given. */
} cg_Declared;

/* The most parameters that are read from a symbol. */
enum { CG_MAX_MANGLED = 256 };

typedef struct {
  char name[256]; /* For example, "rows::sum<float, 16>". */
  int nparams;    /* This is -1 if the parameters could not be read. */
  cg_Declared params[CG_MAX_MANGLED];
} cg_Demangled;

/* Gives false if not even the name can be read. */
bool cg_demangle(const char *symbol, cg_Demangled *out);

/* Tells whether 'given' is the demangled 'name', perhaps without its leading
 * namespaces or its template arguments. */
bool cg_name_matches(const char *name, const char *given);

#endif
