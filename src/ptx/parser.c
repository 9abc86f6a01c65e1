/* Recursive descent over PTX. Whatever the model has no place for (registers,
 * labels, initialisers, debug data) is passed over. A failure jumps back to
 * ptx_read, which frees the module and with it everything allocated. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/lexer.h"
#include "ptx/opcode.h"

enum { MAX_NESTING = 64, MAX_OPCODE = 255, MAX_ALIGN = 1 << 20 };

typedef struct {
  ptx_Function **functions; /* the ends of the module's lists */
  ptx_Variable **variables;
} Tails;

static _Noreturn void expected(ptx_Lexer *lx, const char *what) {
  if (lx->token == TK_END) ptx_fail(lx, "expected %s, but the text ends", what);
  int shown = lx->length > 40 ? 40 : (int)lx->length;
  ptx_fail(lx, "expected %s, found '%.*s'", what, shown, lx->start);
}

static bool accept(ptx_Lexer *lx, int token) {
  if (lx->token != token) return false;
  ptx_next(lx);
  return true;
}

static void expect(ptx_Lexer *lx, int token) {
  if (accept(lx, token)) return;
  if (token == ';') lx->line = lx->previous_line;
  expected(lx, (char[]){'\'', (char)token, '\'', 0});
}

static bool at(const ptx_Lexer *lx, const char *text) {
  return strncmp(lx->start, text, lx->length) == 0 && !text[lx->length];
}

static bool keyword(ptx_Lexer *lx, const char *text) {
  return at(lx, text) && accept(lx, lx->token);
}

static ptx_Name *name(ptx_Lexer *lx) {
  if (lx->token != TK_WORD) expected(lx, "a name");
  ptx_Name *result = ptx_intern(lx, lx->start, lx->length);
  ptx_next(lx);
  return result;
}

static bool accept_integer(ptx_Lexer *lx, uint64_t *value) {
  if (lx->token != TK_NUMBER) return false;
  bool binary = lx->start[0] == '0' && (lx->start[1] | 32) == 'b';
  char *end;
  errno = 0;
  *value = strtoull(lx->start + (binary ? 2 : 0), &end, binary ? 2 : 0);
  if (errno || end + (*end == 'U') != lx->start + lx->length) return false;
  return accept(lx, TK_NUMBER);
}

static unsigned integer(ptx_Lexer *lx, unsigned max) {
  uint64_t value;
  if (!accept_integer(lx, &value)) expected(lx, "an integer");
  if (value > max) {
    lx->line = lx->previous_line;
    ptx_fail(lx, "%llu is above the limit of %u", (unsigned long long)value,
             max);
  }
  return (unsigned)value;
}

/* Passes tokens up to a ',' or ';', or a closing bracket that it did not see
 * opened. */
static void skip_expression(ptx_Lexer *lx) {
  for (size_t depth = 0; lx->token != TK_END && lx->token != ';';
       ptx_next(lx)) {
    int t = lx->token;
    bool closes = t == ')' || t == ']' || t == '}';
    if (depth == 0 && (closes || t == ',')) return;
    if (closes) depth--;
    if (t == '(' || t == '[' || t == '{') depth++;
  }
}

static void skip_list(ptx_Lexer *lx, int closer) {
  do skip_expression(lx);
  while (accept(lx, ','));
  expect(lx, closer);
}

/* Operands */

static ptx_Operand *operands(ptx_Lexer *lx, int closer, int depth);

/* {'+' | '-'} integer */
static bool accept_signed(ptx_Lexer *lx, uint64_t *value) {
  bool negative = false;
  while (lx->token == '+' || lx->token == '-') {
    negative ^= lx->token == '-';
    ptx_next(lx);
  }
  if (!accept_integer(lx, value)) return false;
  if (negative) *value = 0 - *value;
  return true;
}

static bool at_operand_end(const ptx_Lexer *lx) {
  return lx->token < TK_END ? strchr(",;)]}", lx->token) != NULL
                            : lx->token != TK_NUMBER;
}

/* '[' operands ']' | '{' operands '}' | '(' operands ')'
 * | ['!'] name [offset | '|' operand] | expression */
static ptx_Operand *operand(ptx_Lexer *lx, int depth) {
  if (depth > MAX_NESTING)
    ptx_fail(lx, "operands nest more than %d deep", MAX_NESTING);
  ptx_Operand *op = ptx_new(lx, sizeof *op);
  bool understood = true;
  accept(lx, '!');
  int first = lx->token;
  if (accept(lx, '[') || accept(lx, '{') || accept(lx, '(')) {
    op->kind = first == '[' ? PTX_ADDRESS : PTX_LIST;
    op->items = operands(lx, first == '(' ? ')' : first + 2, depth + 1);
  } else if (first == TK_WORD) {
    op->name = name(lx);
    if (accept(lx, '|')) {
      ptx_Operand *pair = ptx_new(lx, sizeof *pair);
      *pair = (ptx_Operand){.kind = PTX_LIST, .items = op};
      op->next = operand(lx, depth + 1);
      return pair;
    }
    if (lx->token == '+' || lx->token == '-')
      understood = accept_signed(lx, &op->value);
  } else {
    if (at_operand_end(lx)) expected(lx, "an operand");
    op->kind = PTX_INTEGER;
    understood = accept_signed(lx, &op->value);
  }
  if (!understood || !at_operand_end(lx)) {
    op->kind = PTX_CONSTANT;
    skip_expression(lx);
  }
  return op;
}

static ptx_Operand *operands(ptx_Lexer *lx, int closer, int depth) {
  ptx_Operand *first = NULL, **tail = &first;
  if (accept(lx, closer)) return NULL;
  do {
    *tail = operand(lx, depth);
    tail = &(*tail)->next;
  } while (accept(lx, ','));
  expect(lx, closer);
  return first;
}

/* Declarations */

static bool accept_space(ptx_Lexer *lx, ptx_Space *space) {
  *space = at(lx, ".global")   ? PTX_GLOBAL
           : at(lx, ".const")  ? PTX_CONST
           : at(lx, ".shared") ? PTX_SHARED
                               : PTX_OTHER_SPACE;
  if (*space != PTX_OTHER_SPACE) return accept(lx, TK_DIRECTIVE);
  return keyword(lx, ".param") || keyword(lx, ".reg") ||
         keyword(lx, ".local") || keyword(lx, ".tex");
}

static void attribute(ptx_Lexer *lx) {
  expect(lx, '(');
  skip_list(lx, ')');
}

/* {'.align' integer | '.v2' | '.ptr' | type | ...} */
static void qualifiers(ptx_Lexer *lx, ptx_Variable *v) {
  unsigned lanes = 1;
  while (lx->token == TK_DIRECTIVE) {
    ptx_Type type = ptx_type(lx->start + 1, lx->length - 1);
    if (keyword(lx, ".align")) {
      unsigned n = integer(lx, MAX_ALIGN);
      if (n == 0 || (n & (n - 1)))
        ptx_fail(lx, "alignment %u is not a power of two", n);
      *(v->pointee_align ? &v->pointee_align : &v->align) = n;
    } else if (keyword(lx, ".attribute")) {
      attribute(lx);
    } else {
      if (type.size) v->type = type;
      if (at(lx, ".ptr")) v->pointee_align = 1;
      if (at(lx, ".v2") || at(lx, ".v4")) lanes = (unsigned)lx->start[2] - '0';
      ptx_next(lx);
    }
  }
  v->size = (uint64_t)v->type.size * lanes;
  v->is_array = lanes > 1;
  if (!v->align) v->align = (unsigned)v->size;
}

/* name ['<' integer '>'] {'[' [expression] ']'} ['=' initialiser] */
static ptx_Variable *declarator(ptx_Lexer *lx, const ptx_Variable *common) {
  ptx_Variable *v = ptx_new(lx, sizeof *v);
  *v = *common;
  v->name = name(lx);
  if (accept(lx, '<')) {
    integer(lx, UINT32_MAX);
    expect(lx, '>');
  }
  while (accept(lx, '[')) {
    uint64_t extent = 0;
    if (!accept_integer(lx, &extent) || lx->token != ']') extent = 0;
    skip_list(lx, ']');
    if (__builtin_mul_overflow(v->size, extent, &v->size))
      ptx_fail(lx, "an array of more than 2^64 bytes");
    v->is_array = true;
  }
  if (accept(lx, '=')) skip_expression(lx);
  return v;
}

/* qualifiers declarator {',' declarator} ';' */
static ptx_Variable *variables(ptx_Lexer *lx, ptx_Space space, bool is_extern) {
  ptx_Variable common = {.space = space, .is_extern = is_extern};
  ptx_Variable *first = NULL, **tail = &first;
  qualifiers(lx, &common);
  do {
    *tail = declarator(lx, &common);
    tail = &(*tail)->next;
  } while (accept(lx, ','));
  expect(lx, ';');
  return first;
}

/* [param {',' param}] ')' */
static void params(ptx_Lexer *lx, ptx_Function *f) {
  ptx_Variable **tail = &f->params;
  if (accept(lx, ')')) return;
  do {
    ptx_Variable common = {0};
    if (!accept_space(lx, &common.space)) expected(lx, "'.param'");
    qualifiers(lx, &common);
    if (f->is_entry && !common.size) expected(lx, "a parameter's type");
    *tail = declarator(lx, &common);
    if (f->is_entry && !(*tail)->size)
      ptx_fail(lx, "a kernel parameter's size must be a plain number");
    tail = &(*tail)->next;
    f->nparams++;
  } while (accept(lx, ','));
  expect(lx, ')');
}

/* Functions */

/* '.file' and '.loc' have no ';': they are numbers and a string, then items
 * after commas, such as ", inlined_at 1 20 5". */
static bool accept_debug(ptx_Lexer *lx) {
  if (!keyword(lx, ".file") && !keyword(lx, ".loc")) return false;
  for (;;) {
    if (accept(lx, ',')) {
      if (keyword(lx, "function_name")) ptx_next(lx);
      keyword(lx, "inlined_at");
    } else if (!accept(lx, TK_NUMBER) && !accept(lx, TK_STRING) &&
               !accept(lx, '+')) {
      return true;
    }
  }
}

/* Joins the modifiers that stand apart from an opcode, as in "ld .u32". */
static ptx_Name *whole_opcode(ptx_Lexer *lx, ptx_Name *opcode) {
  while (lx->token == TK_DIRECTIVE) {
    char text[MAX_OPCODE + 1];
    size_t length = strlen(opcode->text) + lx->length;
    if (length > MAX_OPCODE)
      ptx_fail(lx, "an opcode of more than %d characters", MAX_OPCODE);
    snprintf(text, sizeof text, "%s%.*s", opcode->text, (int)lx->length,
             lx->start);
    opcode = ptx_intern(lx, text, length);
    ptx_next(lx);
  }
  return opcode;
}

/* label ':' | ['@' ['!'] name] opcode [operands] ';' */
static ptx_Instruction *instruction(ptx_Lexer *lx) {
  if (accept(lx, '@')) {
    accept(lx, '!');
    name(lx);
  }
  if (lx->token != TK_WORD) expected(lx, "an instruction");
  ptx_Name *word = name(lx);
  if (accept(lx, ':')) return NULL;
  ptx_Instruction *in = ptx_new(lx, sizeof *in);
  in->opcode = whole_opcode(lx, word);
  if (lx->token == '}') expect(lx, ';');
  in->operands = operands(lx, ';', 0);
  return in;
}

static void body_directive(ptx_Lexer *lx, ptx_Function *f) {
  ptx_Space space;
  bool is_extern = keyword(lx, ".extern");
  if (accept_space(lx, &space)) {
    ptx_Variable *v = variables(lx, space, is_extern);
    while (v && space == PTX_SHARED) {
      ptx_Variable *next = v->next;
      v->next = f->shared;
      f->shared = v;
      v = next;
    }
  } else if (!accept_debug(lx)) {
    skip_list(lx, ';');
  }
}

/* {'{' | '}' | directive | instruction} '}' */
static void body(ptx_Lexer *lx, ptx_Function *f) {
  ptx_Instruction **tail = &f->body;
  for (size_t depth = 1; depth > 0;) {
    if (accept(lx, '{'))
      depth++;
    else if (accept(lx, '}'))
      depth--;
    else if (lx->token == TK_END)
      expected(lx, "'}'");
    else if (lx->token == TK_DIRECTIVE)
      body_directive(lx, f);
    else if (!accept(lx, ';') && (*tail = instruction(lx)))
      tail = &(*tail)->next;
  }
}

static void extents(ptx_Lexer *lx, unsigned out[3]) {
  int axis = 0;
  out[1] = out[2] = 1;
  do out[axis++] = integer(lx, 1 << 20);
  while (axis < 3 && accept(lx, ','));
}

/* The directives between a function's parameters and its body. */
static void tuning(ptx_Lexer *lx, ptx_Function *f) {
  while (lx->token == TK_DIRECTIVE) {
    if (keyword(lx, ".reqntid")) {
      extents(lx, f->reqntid);
    } else if (keyword(lx, ".maxntid")) {
      extents(lx, f->maxntid);
    } else if (keyword(lx, ".pragma")) {
      skip_list(lx, ';');
    } else {
      do ptx_next(lx);
      while (lx->token == TK_NUMBER || lx->token == ',');
    }
  }
}

/* [attribute] ['(' results ')'] name ['(' params] tuning (';' | '{' body) */
static void function(ptx_Lexer *lx, bool is_entry, Tails *tails) {
  ptx_Function *f = ptx_new(lx, sizeof *f);
  f->is_entry = is_entry;
  if (keyword(lx, ".attribute")) attribute(lx);
  if (accept(lx, '(')) skip_list(lx, ')');
  f->name = name(lx);
  if (accept(lx, '(')) params(lx, f);
  tuning(lx, f);
  if (accept(lx, ';')) return;
  if (f->name->function)
    ptx_fail(lx, "'%.100s' is defined twice", f->name->text);
  expect(lx, '{');
  body(lx, f);
  f->id = lx->module->nfunctions++;
  f->name->function = *tails->functions = f;
  tails->functions = &f->next;
}

/* The module */

static void target(ptx_Lexer *lx) {
  do {
    const char *text = name(lx)->text;
    if (strncmp(text, "sm_", 3) == 0)
      lx->module->target = (int)(strtoul(text + 3, NULL, 10) % 10000);
  } while (accept(lx, ','));
}

static void header(ptx_Lexer *lx) {
  if (!keyword(lx, ".version")) expected(lx, "'.version', which begins PTX");
  char *end = NULL;
  unsigned long major = strtoul(lx->start, &end, 10);
  if (lx->token != TK_NUMBER || *end != '.' || major > 99)
    expected(lx, "a version such as 7.0");
  lx->module->version = (int)(major * 10 + strtoul(end + 1, NULL, 10) % 10);
  ptx_next(lx);
  if (!keyword(lx, ".target")) expected(lx, "'.target'");
  target(lx);
}

static void definition(ptx_Lexer *lx, Tails *tails) {
  ptx_Space space;
  bool is_extern = keyword(lx, ".extern");
  while (keyword(lx, ".visible") || keyword(lx, ".weak") ||
         keyword(lx, ".common"))
    continue;
  bool is_entry = keyword(lx, ".entry");
  if (is_entry || keyword(lx, ".func")) {
    function(lx, is_entry, tails);
  } else if (accept_space(lx, &space)) {
    *tails->variables = variables(lx, space, is_extern);
    for (ptx_Variable *v = *tails->variables; v; v = v->next) {
      v->name->variable = v;
      tails->variables = &v->next;
    }
  } else {
    expected(lx, "a function or a variable");
  }
}

static void module(ptx_Lexer *lx) {
  Tails tails = {&lx->module->functions, &lx->module->variables};
  header(lx);
  while (lx->token != TK_END) {
    if (keyword(lx, ".target")) {
      target(lx);
    } else if (keyword(lx, ".address_size")) {
      if (!keyword(lx, "64")) expected(lx, "an address size of 64");
    } else if (keyword(lx, ".section")) {
      while (lx->token != TK_END && !accept(lx, '}')) ptx_next(lx);
    } else if (keyword(lx, ".pragma") || keyword(lx, ".alias")) {
      skip_list(lx, ';');
    } else if (!accept(lx, ';') && !accept_debug(lx)) {
      definition(lx, &tails);
    }
  }
}

static bool try_read(ptx_Lexer *lx, const char *data, size_t size) {
  if (setjmp(lx->failure)) return false;
  ptx_start(lx, data, size);
  module(lx);
  return true;
}

ptx_Module *ptx_read(const char *data, size_t size, ptx_Error *error) {
  ptx_Lexer lx = {.module = calloc(1, sizeof(ptx_Module)), .error = error};
  *error = (ptx_Error){1, "out of host memory"};
  if (lx.module && try_read(&lx, data, size)) return lx.module;
  ptx_free(lx.module);
  return NULL;
}
