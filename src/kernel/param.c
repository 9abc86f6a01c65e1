/* A parameter's kind, from its uses in the PTX and from a signature. */
#include "kernel/param.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"

enum { AS_ADDRESS = PTX_AS_POINTER | PTX_AS_BASE };

/* An untyped parameter is what its uses agree on. */
static ptx_Kind kind_of(ptx_Type type, unsigned how) {
  if (type.kind != PTX_BITS) return type.kind;
  switch (how & (PTX_AS_INTEGER | PTX_AS_FLOAT | PTX_AS_BFLOAT)) {
  case PTX_AS_INTEGER: return PTX_UNSIGNED;
  case PTX_AS_FLOAT: return PTX_FLOAT;
  case PTX_AS_BFLOAT: return PTX_BFLOAT;
  case 0:
    return type.size == 1 || how & PTX_AS_NUMBER ? PTX_UNSIGNED : PTX_BITS;
  default: return PTX_BITS;
  }
}

cg_Dtype cg_param_dtype(const cg_Param *p) {
  if (!p->elements.size || p->elements.kind < PTX_FLOAT) return p->dtype;
  return p->elements.kind == PTX_BFLOAT
             ? CG_BF16
             : cg_dtype_of(CG_FLOAT, p->elements.size);
}

/* Bytes may hold anything, and other unsigned integers anything of their size.
 * Integer instructions also serve for tricks on the bits of floats, and on
 * several narrow elements at once, so they only rule out elements that they
 * would split. Code shows only the parts of complex elements. */
static bool suits(const cg_Param *p, cg_Dtype dtype) {
  if (cg_is_complex(dtype))
    return p->elements.kind < PTX_FLOAT ? suits(p, CG_F32)
                                        : suits(p, cg_part_of(dtype));
  unsigned size = cg_dtypes[dtype].size;
  if (!p->elements.size || (size == 1 && dtype != CG_BOOL)) return true;
  if (p->elements.kind < PTX_FLOAT) return size <= p->elements.size;
  return cg_dtypes[dtype].kind == CG_UNSIGNED ? size == p->elements.size
                                              : dtype == cg_param_dtype(p);
}

cg_Param cg_param_from_ptx(const ptx_Variable *v, ptx_Use use) {
  cg_Param p = {.name = v->name->text, .dtype = CG_UNTYPED, .size = v->size};
  p.declared_align = v->align;
  ptx_Kind kind = kind_of(v->type, use.how);
  bool wide = v->size == 8 && v->type.kind < PTX_FLOAT;
  if (v->is_array || v->size > 8) {
    p.kind = CG_PARAM_STRUCT;
  } else if (wide && use.how & AS_ADDRESS) {
    p.kind = CG_PARAM_POINTER;
    p.align = use.align;
    p.is_output = use.how & PTX_AS_TARGET && !(use.how & PTX_AS_SOURCE);
    p.is_const = use.how & PTX_ALL_SEEN && !(use.how & PTX_AS_TARGET) &&
                 use.how & PTX_AS_SOURCE;
    p.elements = use.elements;
    for (cg_Dtype d = 0; d < CG_UNTYPED; d++)
      p.unsuited |= (unsigned)!suits(&p, d) << d;
    p.guessed = !(use.how & PTX_AS_POINTER);
  } else if (kind >= PTX_FLOAT) {
    p.kind = CG_PARAM_FLOAT;
    p.dtype = kind == PTX_BFLOAT ? CG_BF16 : cg_dtype_of(CG_FLOAT, p.size);
    p.guessed = v->type.kind == PTX_BITS;
  } else if (kind == PTX_BITS) {
    p.kind = CG_PARAM_BITS;
  } else {
    /* Compilers declare every integer unsigned, so only '.s' says anything. */
    bool number = !wide || use.how & PTX_AS_NUMBER || kind == PTX_SIGNED;
    p.kind = number ? CG_PARAM_INTEGER : CG_PARAM_WORD;
    p.used_signed = kind == PTX_SIGNED || use.how & PTX_AS_SIGNED;
    p.guessed = v->type.kind == PTX_BITS && !(use.how & PTX_AS_NUMBER);
  }
  return p;
}

static cg_ParamKind declared_kind(const cg_Declared *type) {
  if (type->is_pointer) return CG_PARAM_POINTER;
  if (type->dtype == CG_UNTYPED || cg_is_complex(type->dtype))
    return CG_PARAM_STRUCT;
  return cg_dtypes[type->dtype].kind == CG_FLOAT ? CG_PARAM_FLOAT
                                                 : CG_PARAM_INTEGER;
}

static bool may_be(const cg_Param *p, const cg_Declared *type,
                   bool by_compiler) {
  cg_ParamKind kind = declared_kind(type);
  if (p->guessed || p->kind == CG_PARAM_BITS) return true;
  if (p->kind == CG_PARAM_STRUCT) return true; /* A __half is one. */
  if (p->kind == kind)
    return cg_param_takes(p, type->dtype) || type->dtype == CG_UNTYPED;
  bool whole = p->kind != CG_PARAM_FLOAT &&
               (kind == CG_PARAM_POINTER || kind == CG_PARAM_INTEGER);
  /* 'void*' is the way to pass an array whose address is only computed with. */
  return whole &&
         (p->kind == CG_PARAM_WORD || by_compiler || type->dtype == CG_UNTYPED);
}

/* A 'long' has 32 bits in code that was compiled on Windows, but a program
 * there may also bring code from Linux. Only a parameter's own size tells
 * which. */
static cg_Declared with_sure_width(cg_Declared type, const cg_Param *p) {
  if (!OS_IS_WINDOWS || !type.is_long) return type;
  if (type.is_pointer || p->size == 0)
    type.dtype = CG_UNTYPED;
  else if (p->size == 4)
    type.dtype = type.dtype == CG_I64 ? CG_I32 : CG_U32;
  return type;
}

bool cg_param_declare(cg_Param *p, const cg_Declared *given, bool by_compiler) {
  const cg_Declared sure = with_sure_width(*given, p), *type = &sure;
  cg_ParamKind kind = declared_kind(type);
  size_t size = kind == CG_PARAM_POINTER    ? 8
                : type->dtype == CG_UNTYPED ? type->size
                                            : cg_dtypes[type->dtype].size;
  if (size == 0) { /* For a class, an enum or a char, the PTX knows more. */
    if (!p->name) p->kind = CG_PARAM_STRUCT;
    p->is_pair = type->is_pair;
    return p->size > 0;
  }
  if (p->size > 0 && (size != p->size || !may_be(p, type, by_compiler)))
    return false;
  /* An integer that the code dereferences still needs an array. */
  if (p->kind == CG_PARAM_POINTER && p->size > 0 && !p->guessed &&
      kind == CG_PARAM_INTEGER)
    return true;
  p->kind = kind;
  p->guessed = false;
  p->size = size;
  p->dtype = type->dtype;
  p->is_pair = type->is_pair;
  p->is_const = type->is_pointer && (type->is_const || p->is_const);
  p->elements.size = p->unsuited = 0;
  return true;
}

cg_Text cg_param_text(const cg_Param *p) {
  size_t bits = 8 * p->size;
  cg_Dtype dtype = cg_param_dtype(p);
  if (p->is_pair && p->kind == CG_PARAM_POINTER)
    return cg_text("an array of %s",
                   dtype == CG_F32 ? "f32 or c64" : "f64 or c128");
  if (dtype != CG_UNTYPED && p->kind == CG_PARAM_POINTER)
    return cg_text("an array of %s", cg_dtypes[dtype].name);
  if (p->elements.size)
    return cg_text("an array whose elements have at most %u bits",
                   8 * p->elements.size);
  if (p->dtype != CG_UNTYPED) return cg_dtype_text(p->dtype);
  switch (p->kind) {
  case CG_PARAM_POINTER: return cg_text("an array");
  case CG_PARAM_WORD: return cg_text("an array or a 64-bit integer");
  case CG_PARAM_STRUCT: return cg_text("a struct of %zu bytes", p->size);
  case CG_PARAM_BITS: return cg_text("a typed scalar of %zu bits", bits);
  default:
    return cg_text("%s %zu-bit integer",
                   p->used_signed ? "a signed"
                   : bits == 8    ? "an"
                                  : "a",
                   bits);
  }
}

static bool accept(const char **text, const char *word) {
  size_t length = strlen(word);
  *text += strspn(*text, " \t\r\n");
  if (strncmp(*text, word, length) != 0) return false;
  *text += length;
  return true;
}

/* ['const'] (dtype | 'void') ['*'] | 'struct' '(' size ')' */
static bool read_type(const char **text, cg_Declared *type) {
  type->dtype = CG_UNTYPED;
  type->is_const = accept(text, "const ");
  if (accept(text, "struct")) {
    char *end;
    if (!accept(text, "(")) return false;
    type->size = strtoull(*text, &end, 10);
    *text = end;
    return type->size > 0 && type->size <= CG_MAX_PARAM_BYTES &&
           accept(text, ")");
  }
  if (accept(text, "void")) return type->is_pointer = accept(text, "*");
  size_t length = strcspn(*text, " \t\r\n*,");
  type->dtype = cg_dtype_named(*text, length);
  *text += length;
  type->is_pointer = accept(text, "*");
  return type->dtype != CG_UNTYPED;
}

cg_Declared *cg_read_signature(const char *text, int *count, cg_Error *err) {
  size_t room = 1;
  for (const char *p = text; *p; p++) room += *p == ',';
  cg_Declared *types = cg_new(room, sizeof *types, err);
  *count = 0;
  accept(&text, "");
  for (bool more = *text; types && more;) {
    const char *start = text + strspn(text, " ");
    if (read_type(&text, &types[(*count)++]) &&
        ((more = accept(&text, ",")) || !*text))
      continue;
    size_t length = strcspn(start, ",");
    cg_set_error(err,
                 "item %d of the signature is '%.*s'; write a dtype, a pointer "
                 "such as const f32* or void*, or struct(bytes). The dtypes "
                 "are" CG_DTYPE_NAMES,
                 *count, length > 40 ? 40 : (int)length, start);
    free(types);
    return NULL;
  }
  return types;
}
