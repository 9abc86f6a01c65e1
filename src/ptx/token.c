/* The smallest rules: single tokens, and passing over what is not kept. */
#include <errno.h>
#include <stdlib.h>

#include "ptx/syntax.h"

void ptx_expected(ptx_Lexer *lx, const char *what) {
  if (lx->token == TK_END) ptx_fail(lx, "expected %s, but the text ends", what);
  int shown = lx->length > 40 ? 40 : (int)lx->length;
  ptx_fail(lx, "expected %s, found '%.*s'", what, shown, lx->start);
}

void ptx_expect(ptx_Lexer *lx, int token) {
  if (ptx_accept(lx, token)) return;
  if (token == ';') lx->line = lx->previous_line;
  ptx_expected(lx, (char[]){'\'', (char)token, '\'', 0});
}

ptx_Name *ptx_name(ptx_Lexer *lx) {
  if (lx->token != TK_WORD) ptx_expected(lx, "a name");
  ptx_Name *result = ptx_intern(lx, lx->start, lx->length);
  ptx_next(lx);
  return result;
}

bool ptx_accept_integer(ptx_Lexer *lx, uint64_t *value) {
  if (lx->token != TK_NUMBER) return false;
  bool binary = lx->start[0] == '0' && (lx->start[1] | 32) == 'b';
  char *end;
  errno = 0;
  *value = strtoull(lx->start + (binary ? 2 : 0), &end, binary ? 2 : 0);
  if (errno || end + (*end == 'U') != lx->start + lx->length) return false;
  return ptx_accept(lx, TK_NUMBER);
}

unsigned ptx_integer(ptx_Lexer *lx, unsigned max) {
  uint64_t value;
  if (!ptx_accept_integer(lx, &value)) ptx_expected(lx, "an integer");
  if (value > max) {
    lx->line = lx->previous_line;
    ptx_fail(lx, "%llu is above the limit of %u", (unsigned long long)value,
             max);
  }
  return (unsigned)value;
}

void ptx_check_nesting(ptx_Lexer *lx, int depth) {
  if (depth > PTX_MAX_NESTING)
    ptx_fail(lx, "operands nest more than %d deep", PTX_MAX_NESTING);
}

void ptx_skip(ptx_Lexer *lx) {
  for (size_t depth = 0; lx->token != TK_END && lx->token != ';';
       ptx_next(lx)) {
    int t = lx->token;
    bool closes = t == ')' || t == ']' || t == '}';
    if (depth == 0 && (closes || t == ',')) return;
    if (closes) depth--;
    if (t == '(' || t == '[' || t == '{') depth++;
  }
}

void ptx_skip_list(ptx_Lexer *lx, int closer) {
  do ptx_skip(lx);
  while (ptx_accept(lx, ','));
  ptx_expect(lx, closer);
}
