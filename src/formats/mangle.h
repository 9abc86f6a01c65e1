/* What a C++ symbol says of a kernel: its name, and its parameters' types. */
#ifndef CG_MANGLE_H
#define CG_MANGLE_H

#include "base/dtype.h"

/* A parameter's type, from a symbol or from a signature. */
typedef struct {
  bool is_pointer, is_const;
  cg_Dtype dtype; /* of the value, or of what it points to */
  size_t size;    /* of a struct by value, if given */
} cg_Declared;

enum { CG_MAX_MANGLED = 256 };

typedef struct {
  char name[256]; /* such as "rows::sum<float, 16>" */
  int nparams;    /* -1 if they are beyond this reader */
  cg_Declared params[CG_MAX_MANGLED];
} cg_Demangled;

/* False if not even the name can be read. */
bool cg_demangle(const char *symbol, cg_Demangled *out);

/* Whether 'given' is that name, perhaps without its leading namespaces or its
 * template arguments. */
bool cg_name_matches(const char *name, const char *given);

#endif
