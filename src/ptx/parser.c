/* Recursive descent over a module, down to the heads of its functions. A
 * failure jumps back to ptx_read, which frees the module and with it everything
 * allocated. */
#include <stdlib.h>

#include "ptx/syntax.h"

typedef struct {
  ptx_Function **functions; /* the ends of the module's lists */
  ptx_Variable **variables;
} Tails;

static void extents(ptx_Lexer *lx, unsigned out[3]) {
  int axis = 0;
  out[1] = out[2] = 1;
  do out[axis++] = ptx_integer(lx, 1 << 20);
  while (axis < 3 && ptx_accept(lx, ','));
}

/* The directives between a function's parameters and its body. */
static void tuning(ptx_Lexer *lx, ptx_Function *f) {
  while (lx->token == TK_DIRECTIVE) {
    if (ptx_keyword(lx, ".reqntid")) {
      extents(lx, f->reqntid);
    } else if (ptx_keyword(lx, ".maxntid")) {
      extents(lx, f->maxntid);
    } else if (ptx_keyword(lx, ".pragma")) {
      ptx_skip_list(lx, ';');
    } else {
      f->has_clusters |=
          ptx_at(lx, ".reqnctapercluster") || ptx_at(lx, ".explicitcluster");
      do ptx_next(lx);
      while (lx->token == TK_NUMBER || lx->token == ',');
    }
  }
}

/* [attribute] params name params tuning (';' | body) */
static void function(ptx_Lexer *lx, bool is_entry, Tails *tails) {
  ptx_Function *f = ptx_new(lx, sizeof *f);
  f->is_entry = is_entry;
  if (ptx_keyword(lx, ".attribute")) ptx_attribute(lx);
  f->results = ptx_params(lx, false, &f->nresults);
  f->line = lx->line;
  f->name = ptx_name(lx);
  f->params = ptx_params(lx, is_entry, &f->nparams);
  tuning(lx, f);
  if (ptx_accept(lx, ';')) return;
  if (f->name->function)
    ptx_fail(lx, "'%.100s' is defined twice", f->name->text);
  ptx_body(lx, f);
  f->id = lx->module->nfunctions++;
  f->name->function = *tails->functions = f;
  tails->functions = &f->next;
}

static void target(ptx_Lexer *lx) {
  do {
    const char *text = ptx_name(lx)->text;
    char *suffix;
    if (strncmp(text, "sm_", 3) != 0) continue;
    lx->module->target = (int)(strtoul(text + 3, &suffix, 10) % 10000);
    lx->module->one_target = *suffix == 'a';
  } while (ptx_accept(lx, ','));
}

static void header(ptx_Lexer *lx) {
  if (!ptx_keyword(lx, ".version"))
    ptx_expected(lx, "'.version', which begins PTX");
  char *end = NULL;
  unsigned long major = strtoul(lx->start, &end, 10);
  if (lx->token != TK_NUMBER || *end != '.' || major > 99)
    ptx_expected(lx, "a version such as 7.0");
  lx->module->version = (int)(major * 10 + strtoul(end + 1, NULL, 10) % 10);
  ptx_next(lx);
  if (!ptx_keyword(lx, ".target")) ptx_expected(lx, "'.target'");
  target(lx);
}

static void definition(ptx_Lexer *lx, Tails *tails) {
  ptx_Space space;
  bool is_extern = ptx_keyword(lx, ".extern");
  while (ptx_keyword(lx, ".visible") || ptx_keyword(lx, ".weak") ||
         ptx_keyword(lx, ".common"))
    continue;
  bool is_entry = ptx_keyword(lx, ".entry");
  if (is_entry || ptx_keyword(lx, ".func")) {
    function(lx, is_entry, tails);
  } else if (ptx_accept_space(lx, &space)) {
    *tails->variables = ptx_variables(lx, space, is_extern);
    for (ptx_Variable *v = *tails->variables; v; v = v->next) {
      v->name->variable = v;
      tails->variables = &v->next;
    }
  } else {
    ptx_expected(lx, "a function or a variable");
  }
}

static void module(ptx_Lexer *lx) {
  Tails tails = {&lx->module->functions, &lx->module->variables};
  const ptx_Origin *unused;
  header(lx);
  while (lx->token != TK_END) {
    if (ptx_keyword(lx, ".target")) {
      target(lx);
    } else if (ptx_keyword(lx, ".address_size")) {
      if (!ptx_keyword(lx, "64")) ptx_expected(lx, "an address size of 64");
    } else if (ptx_keyword(lx, ".section")) {
      while (lx->token != TK_END && !ptx_accept(lx, '}')) ptx_next(lx);
    } else if (ptx_keyword(lx, ".pragma")) {
      ptx_skip_list(lx, ';');
    } else if (ptx_keyword(lx, ".alias")) {
      ptx_Name *alias = ptx_name(lx);
      ptx_expect(lx, ',');
      alias->alias = ptx_name(lx);
    } else if (!ptx_accept(lx, ';') && !ptx_accept_debug(lx, &unused)) {
      definition(lx, &tails);
    }
  }
}

static bool try_read(ptx_Lexer *lx, const char *data, size_t size) {
  if (setjmp(lx->error->jump)) return false;
  ptx_start(lx, data, size);
  module(lx);
  return true;
}

ptx_Module *ptx_read(const char *data, size_t size, ptx_Error *error) {
  ptx_Lexer lx = {.module = calloc(1, sizeof(ptx_Module)), .error = error};
  *error = (ptx_Error){.line = 1, .text = "out of system memory"};
  if (lx.module && try_read(&lx, data, size)) return lx.module;
  ptx_free(lx.module);
  return NULL;
}
