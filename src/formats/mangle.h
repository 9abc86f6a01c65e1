/* Reads a kernel's name and parameter types from its mangled C++ symbol. */
#ifndef CG_MANGLE_H
#define CG_MANGLE_H

#include "base/dtype.h"

/* A parameter's type, as a symbol or a script's signature declares it. */
typedef struct {
  bool is_pointer, is_const;
  bool is_pair;   /* It is a float2 or a double2, or points to such. */
  bool is_long;   /* It is a 'long' of either sign, or points to such. */
  cg_Dtype dtype; /* That of the value, or of what a pointer points to. */
  size_t size;    /* The bytes of a struct by value, if they are given. */
} cg_Declared;

/* The most parameters that are read from a symbol, and the room for a name. */
enum { CG_MAX_MANGLED = 256, CG_MAX_NAME = 1024 };

typedef struct {
  /* As c++filt spells it, such as "rows::sum<float, 16u>". Template arguments
   * are left out if they cannot be read, or if there is no C++ library. */
  char name[CG_MAX_NAME];
  /* This is -1 if a parameter could not be read. Those before it still have
   * their types, and the rest have none. */
  int nparams;
  cg_Declared params[CG_MAX_MANGLED];
} cg_Demangled;

/* Gives false if not even the name can be read. */
bool cg_demangle(const char *symbol, cg_Demangled *out);

/* Tells whether 'given' is the demangled 'name', perhaps without its leading
 * namespaces, its template arguments, or the types of numbers among those. */
bool cg_name_matches(const char *name, const char *given);

#endif
