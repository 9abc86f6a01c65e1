/* Parses the operands of an instruction. */
#include "ptx/syntax.h"

static ptx_Operand *list(ptx_Lexer *lx, int closer, bool in_call, int depth);

static bool at_end(const ptx_Lexer *lx) {
  return lx->token < TK_END ? strchr(",;)]}", lx->token) != NULL
                            : lx->token != TK_NUMBER;
}

/* offset | '[' (name offset | expression) ']' */
static bool after_name(ptx_Lexer *lx, ptx_Operand *op) {
  if (!ptx_accept(lx, '[')) return ptx_offset(lx, &op->value);
  bool understood = ptx_expression(lx, op) && op->kind == PTX_INTEGER;
  if (!understood && lx->token == TK_WORD) {
    op->items = ptx_new(lx, sizeof *op);
    op->items->name = ptx_name(lx);
    understood = ptx_offset(lx, &op->value);
  }
  op->kind = PTX_ELEMENT;
  understood &= lx->token == ']';
  ptx_skip_list(lx, ']');
  return understood;
}

/* '[' list ']' | '{' list '}' | '(' list ')' | expression
 * | ['!' | '-'] name (after_name | '|' operand) */
static ptx_Operand *operand(ptx_Lexer *lx, bool in_call, int depth) {
  ptx_Operand *op = ptx_new(lx, sizeof *op);
  int first = lx->token;
  bool understood = true;
  ptx_check_nesting(lx, depth);
  if (first == '[' || first == '{' || (first == '(' && in_call)) {
    ptx_next(lx);
    op->kind = first == '[' ? PTX_ADDRESS : PTX_LIST;
    op->mark = (char)first;
    op->items = list(lx, first == '(' ? ')' : first + 2, false, depth + 1);
    ptx_keyword(lx, ".unified");
  } else if (first != TK_WORD && at_end(lx)) {
    ptx_expected(lx, "an operand");
  } else if ((first == TK_WORD && !ptx_at(lx, "WARP_SZ")) ||
             !ptx_expression(lx, op)) {
    if (ptx_accept(lx, '!') || ptx_accept(lx, '-')) op->mark = (char)first;
    if (lx->token == TK_WORD) op->name = ptx_name(lx);
    if (op->name && ptx_accept(lx, '|')) {
      ptx_Operand *pair = ptx_new(lx, sizeof *pair);
      *pair = (ptx_Operand){.kind = PTX_LIST, .mark = '|', .items = op};
      op->next = operand(lx, false, depth + 1);
      return pair;
    }
    understood = op->name && after_name(lx, op);
  }
  if (!understood || !at_end(lx)) {
    op->kind = PTX_UNREAD;
    ptx_skip(lx);
  }
  return op;
}

static ptx_Operand *list(ptx_Lexer *lx, int closer, bool in_call, int depth) {
  ptx_Operand *first = NULL, **tail = &first;
  if (ptx_accept(lx, closer)) return NULL;
  do {
    *tail = operand(lx, in_call, depth);
    tail = &(*tail)->next;
  } while (ptx_accept(lx, ','));
  ptx_expect(lx, closer);
  return first;
}

ptx_Operand *ptx_operands(ptx_Lexer *lx, bool in_call) {
  return list(lx, ';', in_call, 0);
}
