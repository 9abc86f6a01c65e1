/* Reads the part of the Itanium C++ ABI's grammar that kernels use. On
 * anything else it stops, and what it has not read stays unknown. */
#include "formats/mangle.h"

#include <stdio.h>
#include <string.h>

enum { MAX_DEPTH = 32, MAX_SEEN = 128, MAX_ARGUMENTS = 32 };

typedef struct {
  cg_Declared is;
  char text[96];
} Type;

typedef struct {
  const char *at;
  int depth;
  Type seen[MAX_SEEN]; /* The types that "S_", "S0_" and so on repeat. */
  int nseen;
  Type arguments[MAX_ARGUMENTS]; /* What "T_", "T0_" and so on stand for. */
  int narguments;
  char *name; /* The kernel's name, as far as it has been read. */
  size_t room;
  bool is_template;
} Reader;

/* 'char' has no fixed sign, and a pointer to it or to 'void' takes anything. */
static const struct {
  char code;
  cg_Dtype dtype;
  const char *text;
} builtins[] = {
    {'v', CG_UNTYPED, "void"},  {'c', CG_UNTYPED, "char"},
    {'b', CG_BOOL, "bool"},     {'a', CG_I8, "signed char"},
    {'s', CG_I16, "short"},     {'h', CG_U8, "unsigned char"},
    {'i', CG_I32, "int"},       {'t', CG_U16, "unsigned short"},
    {'l', CG_I64, "long"},      {'j', CG_U32, "unsigned int"},
    {'x', CG_I64, "long long"}, {'m', CG_U64, "unsigned long"},
    {'f', CG_F32, "float"},     {'y', CG_U64, "unsigned long long"},
    {'d', CG_F64, "double"},
};

static bool type(Reader *r, Type *t);

static bool accept(Reader *r, char c) {
  return *r->at == c && r->at++;
}

static bool at_digit(const Reader *r) {
  return *r->at >= '0' && *r->at <= '9';
}

/* Text that does not fit is cut: it only serves to look kernels up. */
static void append(char *text, size_t room, const char *more, size_t length) {
  size_t used = strlen(text);
  snprintf(text + used, room - used, "%.*s", (int)length, more);
}

/* Adds to a type's text, and at the outermost level to the kernel's name. */
static void spell(Reader *r, Type *t, const char *more, size_t length) {
  append(t->text, sizeof t->text, more, length);
  if (r->depth == 0) append(r->name, r->room, more, length);
}

static bool remember(Reader *r, const Type *t) {
  if (r->nseen == MAX_SEEN) return false;
  r->seen[r->nseen++] = *t;
  return true;
}

/* "_" is 0, "0_" is 1, and so on in base 36. */
static bool recall(Reader *r, const Type *list, int count, Type *t) {
  int index = *r->at != '_', n = 0;
  for (; !accept(r, '_'); r->at++) {
    if (n > count || !(at_digit(r) || (*r->at >= 'A' && *r->at <= 'Z')))
      return false;
    n = 36 * n + (at_digit(r) ? *r->at - '0' : *r->at - 'A' + 10);
  }
  if (index + n >= count) return false;
  *t = list[index + n];
  return true;
}

/* length characters */
static const char *identifier(Reader *r, size_t *length) {
  for (*length = 0; at_digit(r) && *length < 100000; r->at++)
    *length = 10 * *length + (size_t)(*r->at - '0');
  if (*length == 0 || strnlen(r->at, *length) < *length) return NULL;
  r->at += *length;
  return r->at - *length;
}

/* ['L'] identifier {'B' identifier} */
static bool component(Reader *r, Type *t) {
  size_t length;
  accept(r, 'L');
  const char *word = identifier(r, &length);
  if (!word) return false;
  if (t->text[0]) spell(r, t, "::", 2);
  spell(r, t, word, length);
  while (accept(r, 'B'))
    if (!identifier(r, &length)) return false;
  return true;
}

/* type | 'L' type ['n'] digits 'E' | 'J' {argument} 'E' */
static bool argument(Reader *r, Type *t) {
  if (accept(r, 'J')) {
    *t = (Type){.is.dtype = CG_UNTYPED};
    for (Type one; !accept(r, 'E');) {
      if (*r->at == 'J' || !argument(r, &one)) return false;
      if (t->text[0]) append(t->text, sizeof t->text, ", ", 2);
      append(t->text, sizeof t->text, one.text, strlen(one.text));
    }
    return true;
  }
  bool literal = accept(r, 'L');
  if (!type(r, t)) return false;
  if (!literal) return true;
  const char *sign = accept(r, 'n') ? "-" : "";
  size_t length = strspn(r->at, "0123456789");
  if (t->is.dtype == CG_BOOL)
    snprintf(t->text, sizeof t->text, *r->at == '0' ? "false" : "true");
  else
    snprintf(t->text, sizeof t->text, "%s%.*s", sign, (int)length, r->at);
  r->at += length;
  return accept(r, 'E');
}

/* {argument} 'E' */
static bool template_arguments(Reader *r, Type *t) {
  spell(r, t, "<", 1);
  for (int n = 0; !accept(r, 'E'); n++) {
    Type one;
    if (!argument(r, &one) || n == MAX_ARGUMENTS) return false;
    if (n > 0) spell(r, t, ", ", 2);
    spell(r, t, one.text, strlen(one.text));
    if (r->depth == 0) r->arguments[n] = one, r->narguments = n + 1;
  }
  spell(r, t, ">", 1);
  return true;
}

/* 'N' {part} 'E' | part ['I' template_arguments]
 * Each prefix of a name can be repeated later. So can the whole of a type's,
 * but not that of the kernel itself. */
static bool name(Reader *r, Type *t) {
  bool nested = accept(r, 'N'), fresh = false;
  do {
    if (fresh && !remember(r, t)) return false;
    bool is_template = accept(r, 'I');
    fresh = true;
    if (r->depth == 0) r->is_template = is_template;
    if (is_template) {
      if (!template_arguments(r, t)) return false;
    } else if (accept(r, 'T')) {
      if (!recall(r, r->arguments, r->narguments, t)) return false;
      continue;
    } else if (!accept(r, 'S')) {
      if (!component(r, t)) return false;
    } else if (accept(r, 't')) {
      spell(r, t, "std", 3);
      if (!component(r, t)) return false;
    } else {
      if (!recall(r, r->seen, r->nseen, t)) return false;
      fresh = false;
      continue;
    }
    t->is = (cg_Declared){.dtype = CG_UNTYPED};
  } while (nested ? !accept(r, 'E') : *r->at == 'I');
  if (strcmp(t->text, "__half") == 0) t->is.dtype = CG_F16;
  if (strcmp(t->text, "__nv_bfloat16") == 0) t->is.dtype = CG_BF16;
  return !fresh || r->depth == 0 || remember(r, t);
}

/* ('P' | 'R') type | qualifiers type | builtin | name */
static bool compound_type(Reader *r, Type *t) {
  size_t qualifiers = strspn(r->at, "rVK");
  if (accept(r, 'P') || accept(r, 'R')) {
    if (!type(r, t)) return false;
    if (t->is.is_pointer) t->is = (cg_Declared){.dtype = CG_UNTYPED};
    t->is.is_pointer = true;
    spell(r, t, "*", 1);
    return remember(r, t);
  }
  if (qualifiers > 0) {
    r->at += qualifiers;
    bool is_const = r->at[-1] == 'K';
    if (!type(r, t)) return false;
    if (is_const) spell(r, t, " const", 6);
    if (!t->is.is_pointer) t->is.is_const |= is_const;
    return remember(r, t);
  }
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
    if (accept(r, builtins[i].code)) {
      t->is.dtype = builtins[i].dtype;
      spell(r, t, builtins[i].text, strlen(builtins[i].text));
      return true;
    }
  return name(r, t);
}

static bool type(Reader *r, Type *t) {
  *t = (Type){.is.dtype = CG_UNTYPED};
  bool ok = ++r->depth < MAX_DEPTH && compound_type(r, t);
  r->depth--;
  return ok;
}

/* A template's result type comes first, and 'v' alone is an empty list. */
static int params(Reader *r, cg_Declared *out) {
  Type t;
  int count = 0;
  if (r->is_template && !type(r, &t)) return -1;
  if (strcmp(r->at, "v") == 0) return 0;
  for (; *r->at; out[count++] = t.is)
    if (count == CG_MAX_MANGLED || !type(r, &t)) return -1;
  return count;
}

bool cg_demangle(const char *symbol, cg_Demangled *out) {
  if (strncmp(symbol, "_Z", 2) != 0) return false;
  Reader r = {.at = symbol + 2, .name = out->name, .room = sizeof out->name};
  Type whole = {.is.dtype = CG_UNTYPED};
  out->name[0] = 0;
  bool named = name(&r, &whole);
  out->nparams = named ? params(&r, out->params) : -1;
  if (!named) out->name[strcspn(out->name, "<")] = 0;
  return out->name[0] && (named || r.is_template);
}

static bool starts_like(const char *name, const char *given) {
  for (;; name++, given++) {
    name += strspn(name, " ");
    given += strspn(given, " ");
    if (!*given) return !*name || *name == '<';
    if (*name != *given) return false;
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
