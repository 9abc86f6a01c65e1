/* What a kernel's parameters take, as far as its code and its author say. */
#ifndef CG_PARAM_H
#define CG_PARAM_H

#include "formats/mangle.h"
#include "ptx/ptx.h"

/* For all of a kernel's parameters, and so for any one struct. */
enum { CG_MAX_PARAM_BYTES = 32764 };

typedef enum {
  CG_PARAM_POINTER,
  CG_PARAM_INTEGER,
  CG_PARAM_FLOAT,
  CG_PARAM_WORD, /* 64 bits that may be a pointer or an integer */
  CG_PARAM_BITS, /* not even known to be an integer or a float */
  CG_PARAM_STRUCT
} cg_ParamKind;

typedef struct {
  const char *name; /* in the PTX, or NULL */
  cg_ParamKind kind;
  cg_Dtype dtype; /* of the value, or of what it points to */
  size_t size, offset;
  unsigned align;          /* that a pointer needs; 0 if unknown */
  unsigned declared_align; /* of the parameter itself, in PTX; else 0 */
  bool is_const;
  bool is_output;   /* The code is seen to store through it, and not to load. */
  bool used_signed; /* an untyped integer that the code reads as signed */
  bool guessed;     /* its kind is from indirect evidence */
} cg_Param;

cg_Param cg_param_from_ptx(const ptx_Variable *variable, ptx_Use use);

/* Adds a declared type to what is known of a parameter; one of size 0 takes
 * anything. False, with no change, if they disagree. A compiler's word
 * overrules a reading of the code, and a user's only a guess. */
bool cg_param_declare(cg_Param *param, const cg_Declared *type,
                      bool by_compiler);

/* Such as "an array of f32". */
cg_Text cg_param_text(const cg_Param *param);

/* Reads a list such as "const f32*, i32, struct(40)"; free the result. */
cg_Declared *cg_read_signature(const char *text, int *count, cg_Error *err);

#endif
