/* The grammar rules that the parser's files share. A failure jumps back to
 * ptx_read, or to the caller of ptx_initial. */
#ifndef CG_PTX_SYNTAX_H
#define CG_PTX_SYNTAX_H

#include <string.h>

#include "ptx/lexer.h"

enum { PTX_MAX_NESTING = 64 };

/* token.c */

_Noreturn void ptx_expected(ptx_Lexer *lx, const char *what);
void ptx_expect(ptx_Lexer *lx, int token);
ptx_Name *ptx_name(ptx_Lexer *lx);
bool ptx_accept_integer(ptx_Lexer *lx, uint64_t *value);
unsigned ptx_integer(ptx_Lexer *lx, unsigned max);
void ptx_check_nesting(ptx_Lexer *lx, int depth);

/* ptx_skip passes tokens up to a ',', a ';' or an unmatched closing bracket.
 * ptx_skip_list passes a whole list with commas, and the token that ends it. */
void ptx_skip(ptx_Lexer *lx);
void ptx_skip_list(ptx_Lexer *lx, int closer);

static inline bool ptx_accept(ptx_Lexer *lx, int token) {
  if (lx->token != token) return false;
  ptx_next(lx);
  return true;
}

static inline bool ptx_at(const ptx_Lexer *lx, const char *text) {
  return strncmp(lx->start, text, lx->length) == 0 && !text[lx->length];
}

static inline bool ptx_keyword(ptx_Lexer *lx, const char *text) {
  return ptx_at(lx, text) && ptx_accept(lx, lx->token);
}

/* expression.c */

/* Sets the kind and value of 'out'. False, with nothing read, unless there is a
 * constant expression that has a value. */
bool ptx_expression(ptx_Lexer *lx, ptx_Operand *out);

/* Reads an optional "+ 8" after a name. Gives false if it is no integer. */
bool ptx_offset(ptx_Lexer *lx, uint64_t *offset);

/* operand.c */

/* Parentheses make lists in a call, and group an expression elsewhere. */
ptx_Operand *ptx_operands(ptx_Lexer *lx, bool in_call);

/* declaration.c */

bool ptx_accept_space(ptx_Lexer *lx, ptx_Space *space);
void ptx_attribute(ptx_Lexer *lx);
ptx_Variable *ptx_variables(ptx_Lexer *lx, ptx_Space space, bool is_extern);
ptx_Variable *ptx_params(ptx_Lexer *lx, bool of_kernel, int *count);

/* body.c */

void ptx_body(ptx_Lexer *lx, ptx_Function *f);
bool ptx_accept_debug(ptx_Lexer *lx, const ptx_Origin **origin);

#endif
