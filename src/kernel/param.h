/* What a kernel's parameters take, as far as its code and its author say. */
#ifndef CG_PARAM_H
#define CG_PARAM_H

#include "formats/mangle.h"
#include "ptx/ptx.h"

/* The limit on all of a kernel's parameters, and so on any one struct. */
enum { CG_MAX_PARAM_BYTES = PTX_PARAM_BYTES };

typedef enum {
  CG_PARAM_POINTER,
  CG_PARAM_INTEGER,
  CG_PARAM_FLOAT,
  CG_PARAM_WORD, /* 64 bits that may be a pointer or an integer. */
  CG_PARAM_BITS, /* It may be an integer or a float. */
  CG_PARAM_STRUCT
} cg_ParamKind;

typedef struct {
  const char *name; /* Its name in the PTX, or NULL. */
  cg_ParamKind kind;
  cg_Dtype dtype; /* That of the value, or of what it points to. */
  size_t size, offset;
  unsigned align;          /* What a pointer needs, or 0 if unknown. */
  unsigned declared_align; /* The parameter's own in the PTX, or 0. */
  /* What the code shows it to point to, unless a type was declared. */
  ptx_Type elements;
  unsigned unsuited; /* A bit for each dtype that disagrees with those. */
  bool is_pair;      /* It is a float2 or a double2, or points to such. */
  bool is_const;
  bool is_output;   /* The code is seen to store through it, and not to load. */
  bool used_signed; /* It has no dtype, but the code reads it as signed. */
  bool guessed;     /* Its kind rests on indirect evidence. */
} cg_Param;

cg_Param cg_param_from_ptx(const ptx_Variable *variable, ptx_Use use);

/* Adds a declared type to what is known of a parameter. A parameter of size 0
 * takes any type. Gives false, with no change, if they disagree. A compiler's
 * word overrules a reading of the code, and a user's only a guess. */
bool cg_param_declare(cg_Param *param, const cg_Declared *given,
                      bool by_compiler);

/* Gives the dtype that was declared, or else that which the code shows. */
cg_Dtype cg_param_dtype(const cg_Param *param);

/* Whether a pointer's declared type lets it take an array of this dtype. */
static inline bool cg_param_takes(const cg_Param *p, cg_Dtype dtype) {
  return p->dtype == CG_UNTYPED || p->dtype == dtype ||
         (p->is_pair && p->dtype == cg_part_of(dtype));
}

/* Gives a text such as "an array of f32". */
cg_Text cg_param_text(const cg_Param *param);

/* Reads a list such as "const f32*, i32, struct(40)"; free the result. */
cg_Declared *cg_read_signature(const char *text, int *count, cg_Error *err);

#endif
