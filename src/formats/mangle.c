/* Reads the grammar of the Itanium C++ ABI for the types of parameters, and for
 * the place where a name ends. C++'s own library then spells that name. */
#include "formats/mangle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"

enum { MAX_DEPTH = 64, MAX_SEEN = 256, MAX_ARGUMENTS = CG_MAX_MANGLED };

/* A symbol repeats its parts by number, so its name may be exponentially longer
 * than itself. A name that may have more parts than this is not spelled. */
#define MAX_PARTS 1e6

#define DIGITS "0123456789"

typedef struct {
  cg_Dtype dtype; /* That of what is left without the pointers. */
  bool is_const;  /* The same goes for this. */
  bool is_vector; /* It is a struct or an array of that dtype. */
  bool is_pair;   /* It is float2 or double2, which cuComplex.h also names. */
  bool is_long;   /* Its dtype comes from a 'long' or an 'unsigned long'. */
  int pointers;
  int argument; /* From 1, the template argument that the type is built on. */
  double parts;
} Type;

typedef struct {
  const char *at;
  int depth;
  Type seen[MAX_SEEN]; /* The types that "S_", "S0_" and so on repeat. */
  int nseen;
  /* The kernel's template arguments. Argument i is a pack unless it is one
   * type, and has those from starts[i] up to starts[i + 1]. */
  Type types[MAX_ARGUMENTS];
  int starts[MAX_ARGUMENTS + 1], ntypes, narguments;
  bool is_template;     /* The last name ended with template arguments. */
  double parts, copies; /* Their product bounds the parts of the name so far. */
  char *plain; /* The kernel's name without template arguments, so far. */
} Reader;

static const Type UNKNOWN = {.dtype = CG_UNTYPED};

/* 'char' has no fixed sign, and a pointer to it or to 'void' takes anything. */
static const char UNTYPED_CODES[] = "vcwnoegz";

static const struct {
  char code;
  cg_Dtype dtype;
  const char *vector; /* CUDA's vectors have this name, and then a count. */
} builtins[] = {{'b', CG_BOOL, NULL},   {'a', CG_I8, "char"},
                {'s', CG_I16, "short"}, {'h', CG_U8, "uchar"},
                {'i', CG_I32, "int"},   {'t', CG_U16, "ushort"},
                {'l', CG_I64, "long"},  {'j', CG_U32, "uint"},
                {'f', CG_F32, "float"}, {'x', CG_I64, "longlong"},
                {'m', CG_U64, "ulong"}, {'y', CG_U64, "ulonglong"},
                {'d', CG_F64, "double"}};

static bool type(Reader *r, Type *t);
static bool name(Reader *r, Type *t, bool is_type);
static bool expression(Reader *r);
static bool arguments(Reader *r);

static bool accept(Reader *r, const char *text) {
  size_t length = strlen(text);
  return strncmp(r->at, text, length) == 0 && (r->at += length);
}

static bool at_any(const Reader *r, const char *set) {
  return *r->at && strchr(set, *r->at);
}

static bool accept_any(Reader *r, const char *set) {
  return at_any(r, set) && r->at++;
}

/* Accepts one of a list of two-letter codes, each followed by a space. */
static bool accept_code(Reader *r, const char *codes) {
  for (; *codes; codes += 3)
    if (strncmp(r->at, codes, 2) == 0) return (r->at += 2);
  return false;
}

/* {digit} '_' */
static bool ordinal(Reader *r) {
  r->at += strspn(r->at, DIGITS);
  return accept(r, "_");
}

/* "_" is 0, "0_" is 1, and so on. It gives -1 for anything else. */
static int position(Reader *r, int base) {
  static const char digits[] = DIGITS "ABCDEFGHIJKLMNOPQRSTUVWXYZ";
  if (accept(r, "_")) return 0;
  int n = 0;
  for (; at_any(r, digits) && n < MAX_SEEN; r->at++)
    n = base * n + (int)(strchr(digits, *r->at) - digits);
  return accept(r, "_") ? n + 1 : -1;
}

/* 'start' is the count of parts before the type. */
static bool remember(Reader *r, const Type *t, double start) {
  if (r->nseen == MAX_SEEN) return false;
  r->seen[r->nseen] = *t;
  r->seen[r->nseen++].parts = r->parts - start;
  return true;
}

static bool is_word(const char *word, size_t length, const char *text) {
  return strlen(text) == length && strncmp(word, text, length) == 0;
}

/* Knows CUDA's half floats and vectors, such as float2 and double4_32a. */
static Type class_named(const char *word, size_t length) {
  if (length > 4 && (is_word(word + length - 4, 4, "_16a") ||
                     is_word(word + length - 4, 4, "_32a")))
    length -= 4;
  Type t = UNKNOWN;
  t.is_vector = word[length - 1] >= '1' && word[length - 1] <= '4';
  t.is_pair =
      is_word(word, length, "float2") || is_word(word, length, "double2");
  length -= t.is_vector;
  if (is_word(word, length, "__half")) t.dtype = CG_F16;
  if (is_word(word, length, "__nv_bfloat16")) t.dtype = CG_BF16;
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
    if (t.is_vector && builtins[i].vector &&
        is_word(word, length, builtins[i].vector)) {
      t.dtype = builtins[i].dtype;
      t.is_long = strchr("lm", builtins[i].code);
    }
  return t;
}

/* length characters */
static const char *identifier(Reader *r, size_t *length) {
  for (*length = 0; at_any(r, DIGITS) && *length < 100000; r->at++)
    *length = 10 * *length + (size_t)(*r->at - '0');
  if (*length == 0 || strnlen(r->at, *length) < *length) return NULL;
  r->at += *length;
  r->parts += (double)*length / 16;
  return r->at - *length;
}

/* {type} 'E' */
static bool types(Reader *r) {
  for (Type t; !accept(r, "E");)
    if (!type(r, &t)) return false;
  return true;
}

/* name {type} 'E'
 * The types of a template may each repeat all of its arguments. */
static bool encoding(Reader *r) {
  Type t;
  double start = r->parts;
  if (!name(r, &t, false)) return false;
  if (r->is_template) r->copies *= r->parts - start;
  return types(r);
}

#define UNARY "ps ng ad de co nt sz az sp sZ nx te tw "
#define BINARY                                                                 \
  "pl mi ml dv rm an or eo ls rs eq ne lt gt le ge ss aa oo cm ix ds dt pt "   \
  "aS pL mI mL dV rM aN oR eO lS rS "

/* (['L'] identifier | lambda | unnamed type | operator) {'B' identifier} */
static bool component(Reader *r, Type *t) {
  size_t length;
  *t = UNKNOWN;
  if (accept(r, "Ul")) return types(r) && ordinal(r);
  if (accept(r, "Ut")) return ordinal(r);
  if (accept_code(r, UNARY BINARY "cl pp mm C1 C2 D1 D2 ")) return true;
  accept(r, "L");
  const char *word = identifier(r, &length);
  if (!word) return false;
  *t = class_named(word, length);
  size_t used = strlen(r->plain);
  if (r->depth == 0)
    snprintf(r->plain + used, CG_MAX_NAME - used, "%s%.*s", used ? "::" : "",
             (int)length, word);
  while (accept(r, "B"))
    if (!identifier(r, &length)) return false;
  return true;
}

/* After its 'L': '_Z' encoding | type [value] 'E' */
static bool literal(Reader *r) {
  Type t;
  if (accept(r, "_Z") || accept(r, "Z")) return encoding(r);
  if (!type(r, &t)) return false;
  r->at += strspn(r->at, DIGITS "abcdefn_");
  return accept(r, "E");
}

/* identifier ['I' arguments] */
static bool member(Reader *r) {
  size_t length;
  return identifier(r, &length) && (!accept(r, "I") || arguments(r));
}

/* {expression} 'E' */
static bool expressions(Reader *r) {
  while (!accept(r, "E"))
    if (!expression(r)) return false;
  return true;
}

/* After its 'sr': type member | ['N' type] {member} 'E' member */
static bool scoped(Reader *r) {
  Type t;
  if (!at_any(r, DIGITS "N")) return type(r, &t) && member(r);
  if (accept(r, "N") && !type(r, &t)) return false;
  while (!accept(r, "E"))
    if (!member(r)) return false;
  return member(r);
}

static bool operation(Reader *r) {
  Type t;
  if (accept(r, "L")) return literal(r);
  if (accept(r, "T")) return ordinal(r);
  if (accept(r, "fp")) return accept(r, "K"), ordinal(r);
  if (accept(r, "fL"))
    return accept_any(r, DIGITS) && accept(r, "p") &&
           (accept(r, "K"), ordinal(r));
  if (accept(r, "sr")) return scoped(r);
  if (accept_code(r, "st at ti ")) return type(r, &t);
  if (accept_code(r, "sc dc rc cc ")) return type(r, &t) && expression(r);
  if (accept(r, "cv"))
    return type(r, &t) && (accept(r, "_") ? expressions(r) : expression(r));
  if (accept(r, "tl")) return type(r, &t) && expressions(r);
  if (accept_code(r, "cl il ")) return expressions(r);
  int operands = accept_code(r, UNARY "gs ") ? 1
                 : accept_code(r, BINARY)    ? 2
                 : accept(r, "qu")           ? 3
                                             : 0;
  if (operands == 0) return member(r);
  while (operands-- > 0)
    if (!expression(r)) return false;
  return true;
}

static bool expression(Reader *r) {
  r->parts++;
  bool ok = ++r->depth < MAX_DEPTH && operation(r);
  r->depth--;
  return ok;
}

/* type | 'L' literal | 'X' expression 'E' | ('J' | 'I') {argument} 'E' */
static bool argument(Reader *r, bool in_pack) {
  Type t = UNKNOWN;
  if (!in_pack && accept_any(r, "JI")) {
    while (!accept(r, "E"))
      if (!argument(r, true)) return false;
    return true;
  }
  if (accept(r, "X")  ? !expression(r) || !accept(r, "E")
      : *r->at == 'L' ? !expression(r)
                      : !type(r, &t))
    return false;
  if (r->depth > 0) return true;
  if (r->ntypes == MAX_ARGUMENTS) return false;
  r->types[r->ntypes++] = t;
  return true;
}

/* {argument} 'E' */
static bool arguments(Reader *r) {
  if (r->depth == 0) r->ntypes = r->narguments = 0;
  while (!accept(r, "E")) {
    if (!argument(r, false)) return false;
    if (r->depth > 0) continue;
    if (r->narguments == MAX_ARGUMENTS) return false;
    r->starts[++r->narguments] = r->ntypes;
  }
  return true;
}

/* After its 'Z': encoding name [discriminator] */
static bool local_name(Reader *r, Type *t, bool is_type) {
  double start = r->parts;
  bool ok = ++r->depth < MAX_DEPTH && encoding(r) && name(r, t, false);
  r->depth--;
  *t = UNKNOWN;
  if (ok && accept(r, "__"))
    ok = ordinal(r);
  else if (ok && r->at[0] == '_' && r->at[1] >= '0' && r->at[1] <= '9')
    r->at += 2;
  return ok && (!is_type || remember(r, t, start));
}

/* Reads one part of a name, and tells in 'fresh' whether the name up to there
 * is new, and so can be repeated later. */
static bool part(Reader *r, Type *t, bool *fresh) {
  *t = UNKNOWN;
  *fresh = true;
  r->parts++;
  if (accept(r, "I")) return arguments(r);
  if (accept(r, "T")) return (t->argument = position(r, 10) + 1) > 0;
  if (accept_code(r, "Dt DT ")) return expression(r) && accept(r, "E");
  if (accept(r, "St")) return component(r, &(Type){0});
  if (!accept(r, "S")) return component(r, t);
  *fresh = false;
  if (accept_any(r, "absiod")) return true;
  int index = position(r, 36);
  if (index < 0 || index >= r->nseen) return false;
  *t = r->seen[index];
  r->parts += t->parts;
  return true;
}

/* 'N' [qualifiers] {part} 'E' | part ['I' arguments] | 'Z' local_name
 * Each prefix of a name can be repeated later. So can the whole of a type's,
 * but not that of a function or a variable. */
static bool name(Reader *r, Type *t, bool is_type) {
  if (accept(r, "Z")) return local_name(r, t, is_type);
  bool nested = accept(r, "N"), fresh = false, is_template;
  double start = r->parts;
  int count = 0;
  if (nested) r->at += strspn(r->at, "rVKRO");
  do {
    if (fresh && !remember(r, t, start)) return false;
    is_template = *r->at == 'I';
    if (!part(r, t, &fresh)) return false;
    if (++count > 1) *t = UNKNOWN;
    if (nested) accept(r, "M");
  } while (nested ? !accept(r, "E") : count == 1 && *r->at == 'I');
  r->is_template = is_template;
  return !fresh || !is_type || remember(r, t, start);
}

/* Reads a type that is made of others, but not by a name. */
static bool derived_type(Reader *r, Type *t) {
  size_t qualifiers = strspn(r->at, "rVK");
  if (qualifiers > 0) {
    r->at += qualifiers;
    bool is_const = r->at[-1] == 'K';
    if (!type(r, t)) return false;
    t->is_const |= is_const && t->pointers == 0;
    return true;
  }
  if (accept_any(r, "PRO")) return type(r, t) && ++t->pointers;
  if (accept(r, "A") || accept(r, "Dv")) {
    if (!at_any(r, DIGITS "_") && !expression(r)) return false;
    return ordinal(r) && type(r, t) && (t->is_vector = true);
  }
  if (accept(r, "F")) return accept(r, "Y"), types(r);
  if (accept(r, "Do")) return accept(r, "F") && types(r);
  Type inner;
  if (accept(r, "M") && !type(r, &inner)) return false;
  if (!accept(r, "Dp")) accept_any(r, "CG");
  return type(r, &inner);
}

static bool any_type(Reader *r, Type *t) {
  double start = r->parts++;
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
    if (*r->at == builtins[i].code) {
      t->dtype = builtins[i].dtype;
      t->is_long = strchr("lm", builtins[i].code);
      return ++r->at;
    }
  if (accept_any(r, UNTYPED_CODES) || accept_code(r, "Dn Da Dc Di Ds Du Dh "))
    return true;
  if (at_any(r, "rVKPROAFMCG") ||
      (r->at[0] == 'D' && r->at[1] && strchr("vop", r->at[1])))
    return derived_type(r, t) && remember(r, t, start);
  return name(r, t, true);
}

static bool type(Reader *r, Type *t) {
  *t = UNKNOWN;
  bool ok = ++r->depth < MAX_DEPTH && any_type(r, t);
  r->depth--;
  return ok;
}

/* Gives a type as a parameter's, with 'base' for its template argument. */
static cg_Declared declared(Type t, Type base) {
  if (t.argument) {
    t.dtype = base.dtype;
    t.is_const = base.is_const || (t.is_const && base.pointers == 0);
    t.is_vector |= base.is_vector;
    t.is_pair = base.is_pair;
    t.is_long = base.is_long;
    t.pointers += base.pointers;
  }
  bool known = t.pointers == 1 || (t.pointers == 0 && !t.is_vector);
  return (cg_Declared){.is_pointer = t.pointers > 0,
                       .is_const = t.pointers == 1 && t.is_const,
                       .is_pair = t.is_pair && t.pointers <= 1,
                       .is_long = t.is_long && known,
                       .dtype = known ? t.dtype : CG_UNTYPED};
}

/* A template's result type comes first, and 'v' alone is an empty list. A pack
 * is a parameter for each of its types. */
static int params(Reader *r, cg_Declared *out) {
  Type t;
  int count = 0;
  if (r->is_template && !type(r, &t)) return -1;
  if (strcmp(r->at, "v") == 0) return 0;
  while (*r->at) {
    bool is_pack = accept(r, "Dp");
    if (!type(r, &t) || t.argument > r->narguments) return -1;
    if (is_pack && (!t.argument || !remember(r, &UNKNOWN, 0))) return -1;
    int first = t.argument ? r->starts[t.argument - 1] : 0;
    int end = t.argument ? r->starts[t.argument] : 1;
    for (int i = first; i < end; i++) {
      if (count == CG_MAX_MANGLED) return -1;
      out[count++] = declared(t, r->types[i]);
    }
  }
  return count;
}

/* Without its types, a function's symbol reads as that of a variable, whose
 * spelling is the name alone. */
static void spell(const char *symbol, size_t length, char *out) {
  char start[CG_MAX_NAME];
  if (length >= sizeof start) return;
  snprintf(start, sizeof start, "%.*s", (int)length, symbol);
  char *text = os_demangle(start);
  if (text) snprintf(out, CG_MAX_NAME, "%s", text);
  free(text);
}

bool cg_demangle(const char *symbol, cg_Demangled *out) {
  if (strncmp(symbol, "_Z", 2) != 0) return false;
  Reader r = {.at = symbol + 2, .copies = 1, .plain = out->name};
  Type whole;
  out->name[0] = 0;
  out->nparams = -1;
  for (int i = 0; i < CG_MAX_MANGLED; i++)
    out->params[i] = declared(UNKNOWN, UNKNOWN);
  if (!name(&r, &whole, false)) return out->name[0];
  /* Most names are plain, and so do not cost the loading of a library. */
  bool is_plain = out->name[0] && !r.narguments && !strstr(symbol, "_GLOBAL__");
  if (!is_plain && r.parts * r.copies <= MAX_PARTS)
    spell(symbol, (size_t)(r.at - symbol), out->name);
  out->nparams = params(&r, out->params);
  return out->name[0];
}

static bool is_digit(char c) {
  return c >= '0' && c <= '9';
}

/* Passes what a user may leave out of a template argument: the type before a
 * number, as in "(char)97", its suffix, as in "16ul", and '&'. */
static const char *past_ornament(const char *start, const char *name) {
  if (*name == '&') return name + 1;
  if (*name == '(') {
    const char *end = name + 1 + strcspn(name + 1, "()");
    if (*end == ')' && (is_digit(end[1]) || end[1] == '-')) return end + 1;
  }
  const char *digits = name;
  while (digits > start && is_digit(digits[-1])) digits--;
  bool is_number =
      digits < name && digits > start && strchr("< )-", digits[-1]);
  return is_number ? name + strspn(name, "ul") : name;
}

/* A function as a template argument may be spelled "&(int f<int>(int))". This
 * passes all of that if 'given' has the function's name, or gives NULL. */
static const char *past_function(const char *name, const char **given) {
  const char *first = name + 2, *at = first, *text = *given + (**given == '&');
  for (int depth = 0; *at && (depth > 0 || *at != '('); at++) {
    depth += (*at == '<') - (*at == '>');
    if (depth == 0 && *at == ' ') first = at;
  }
  for (; first < at; first++) {
    text += strspn(text, " ");
    if (*first != ' ' && *first != *text++) return NULL;
  }
  for (int depth = 1; *at && depth > 0; at++)
    depth += (*at == '(') - (*at == ')');
  *given = text;
  return at;
}

static bool starts_like(const char *start, const char *given) {
  for (const char *name = start;;) {
    name += strspn(name, " ");
    given += strspn(given, " ");
    if (!*given) return !*name || *name == '<';
    if (strncmp(name, "&(", 2) == 0 && strncmp(given, "&(", 2) != 0) {
      if (!(name = past_function(name, &given))) return false;
      continue;
    }
    const char *next = *name == *given ? name + 1 : past_ornament(start, name);
    if (next == name) return false;
    given += *name == *given;
    name = next;
  }
}

bool cg_name_matches(const char *name, const char *given) {
  while (!starts_like(name, given)) {
    name += strcspn(name, ":<");
    if (*name != ':') return false;
    name += strspn(name, ":");
  }
  return true;
}
