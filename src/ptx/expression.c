/* Evaluates constant expressions, as in C, over 64-bit integers and doubles. */
#include <stdio.h>
#include <stdlib.h>

#include "ptx/syntax.h"

typedef struct {
  ptx_OperandKind kind;
  bool is_unsigned;
  union {
    uint64_t u; /* Also a PTX_SINGLE's bits, which allow no arithmetic. */
    int64_t i;
    double f;
  };
} Value;

static Value truth(bool holds) {
  return (Value){PTX_INTEGER, false, .u = holds};
}

/* strtod wants the locale's point, so it gets none: 1.5e3 becomes 15e2. */
static bool decimal(const ptx_Lexer *lx, double *out) {
  char text[800], *end = lx->start;
  size_t n = 0;
  long exponent = 0;
  bool point = false;
  if (lx->length > sizeof text - 32) return false;
  for (; (*end >= '0' && *end <= '9') || (*end == '.' && !point); end++)
    if (*end == '.')
      point = true;
    else
      text[n++] = *end, exponent -= point;
  if ((*end | 32) == 'e') {
    long written = strtol(end + 1, &end, 10);
    exponent += written > 9999 ? 9999 : written < -9999 ? -9999 : written;
  } else if (!point) {
    return false;
  }
  snprintf(text + n, sizeof text - n, "e%ld", exponent);
  *out = strtod(text, NULL);
  return end == lx->start + lx->length;
}

static bool hexadecimal(const ptx_Lexer *lx, char letter, size_t digits) {
  return lx->length == digits + 2 && lx->start[0] == '0' &&
         (lx->start[1] | 32) == letter &&
         strspn(lx->start + 2, "0123456789abcdefABCDEF") == digits;
}

static bool literal(ptx_Lexer *lx, Value *v) {
  if (lx->token != TK_NUMBER) return false;
  bool suffixed = lx->start[lx->length - 1] == 'U';
  if (ptx_accept_integer(lx, &v->u)) {
    v->kind = PTX_INTEGER;
    v->is_unsigned = suffixed || v->i < 0;
    return true;
  }
  v->kind = hexadecimal(lx, 'f', 8) ? PTX_SINGLE : PTX_DOUBLE;
  if (v->kind == PTX_SINGLE || hexadecimal(lx, 'd', 16))
    v->u = strtoull(lx->start + 2, NULL, 16);
  else if (!decimal(lx, &v->f))
    return false;
  return ptx_accept(lx, TK_NUMBER);
}

static bool conditional(ptx_Lexer *lx, Value *v, int depth);

/* ('+' | '-' | '!' | '~' | cast) unary | '(' conditional ')' | literal */
static bool unary(ptx_Lexer *lx, Value *v, int depth) {
  int sign = lx->token;
  ptx_check_nesting(lx, depth);
  if (ptx_accept(lx, '(')) {
    bool to_unsigned = ptx_keyword(lx, ".u64");
    if (!to_unsigned && !ptx_keyword(lx, ".s64"))
      return conditional(lx, v, depth + 1) && ptx_accept(lx, ')');
    if (!ptx_accept(lx, ')') || !unary(lx, v, depth + 1)) return false;
    v->is_unsigned = to_unsigned;
    return v->kind == PTX_INTEGER;
  }
  if (ptx_keyword(lx, "WARP_SZ")) {
    *v = (Value){PTX_INTEGER, false, .u = 32};
    return true;
  }
  if (sign >= TK_END || !strchr("+-!~", sign)) return literal(lx, v);
  ptx_next(lx);
  if (!unary(lx, v, depth + 1)) return false;
  if (v->kind != PTX_INTEGER) {
    if (sign == '-') v->u ^= 1ULL << (v->kind == PTX_SINGLE ? 31 : 63);
    return sign == '-' || sign == '+';
  }
  if (sign == '-') v->u = 0 - v->u;
  if (sign == '!') *v = truth(!v->u);
  if (sign == '~') *v = (Value){PTX_INTEGER, true, .u = ~v->u};
  return true;
}

enum { LESS = 1, EQUAL = 2, GREATER = 4 };

/* 'code' is a character, or the outcomes for which a comparison holds. */
static const struct Operator {
  char text[3], level, code;
} operators[] = {
    {"||", 1, 'o'},
    {"&&", 2, 'a'},
    {"==", 6, EQUAL},
    {"!=", 6, LESS | GREATER},
    {"<=", 7, LESS | EQUAL},
    {">=", 7, GREATER | EQUAL},
    {"<<", 8, '<'},
    {">>", 8, '>'},
    {"|", 3, '|'},
    {"^", 4, '^'},
    {"&", 5, '&'},
    {"<", 7, LESS},
    {">", 7, GREATER},
    {"+", 9, '+'},
    {"-", 9, '-'},
    {"*", 10, '*'},
    {"/", 10, '/'},
    {"%", 10, '%'},
    {"", 0, 0},
};

static bool apply_doubles(int code, Value *a, double b) {
  switch (code) {
  case '+': a->f += b; return true;
  case '-': a->f -= b; return true;
  case '*': a->f *= b; return true;
  case '/': a->f /= b; return true;
  default:
    *a = truth(code & (a->f < b ? LESS : a->f > b ? GREATER : EQUAL));
    return code < ' ';
  }
}

static bool apply(int code, Value *a, Value b) {
  if (a->kind != b.kind || b.kind == PTX_SINGLE) return false;
  if (b.kind == PTX_DOUBLE) return apply_doubles(code, a, b.f);
  if ((code == '/' || code == '%') && b.u == 0) return false;
  if (code != '<' && code != '>') a->is_unsigned |= b.is_unsigned;
  bool plain = a->is_unsigned;
  switch (code) {
  case 'o': *a = truth(a->u || b.u); break;
  case 'a': *a = truth(a->u && b.u); break;
  case '|': a->u |= b.u; break;
  case '^': a->u ^= b.u; break;
  case '&': a->u &= b.u; break;
  case '+': a->u += b.u; break;
  case '-': a->u -= b.u; break;
  case '*': a->u *= b.u; break;
  case '%': a->u %= b.u; break;
  case '<': a->u <<= b.u & 63; break;
  case '>':
    a->u = plain ? a->u >> (b.u & 63) : (uint64_t)(a->i >> (b.u & 63));
    break;
  case '/':
    a->u = plain ? a->u / b.u : b.i == -1 ? 0 - a->u : (uint64_t)(a->i / b.i);
    break;
  default: {
    bool less = plain ? a->u < b.u : a->i < b.i;
    *a = truth(code & (less ? LESS : a->u == b.u ? EQUAL : GREATER));
  }
  }
  return true;
}

/* unary {operator binary}, for operators above a level */
static bool binary(ptx_Lexer *lx, Value *v, int level, int depth) {
  if (!unary(lx, v, depth)) return false;
  while (lx->token < TK_END && !strchr(",;]", lx->token)) {
    const struct Operator *op = operators;
    while (strncmp(lx->start, op->text, strlen(op->text)) != 0) op++;
    if (op->level <= level) break;
    for (const char *c = op->text; *c; c++) ptx_next(lx);
    Value right;
    if (!binary(lx, &right, op->level, depth) || !apply(op->code, v, right))
      return false;
  }
  return true;
}

/* binary ['?' conditional ':' conditional] */
static bool conditional(ptx_Lexer *lx, Value *v, int depth) {
  Value yes, no;
  if (!binary(lx, v, 0, depth)) return false;
  if (!ptx_accept(lx, '?')) return true;
  if (v->kind != PTX_INTEGER || !conditional(lx, &yes, depth + 1) ||
      !ptx_accept(lx, ':') || !conditional(lx, &no, depth + 1))
    return false;
  *v = v->u ? yes : no;
  return true;
}

bool ptx_expression(ptx_Lexer *lx, ptx_Operand *out) {
  char *start = lx->start;
  int line = lx->line;
  Value v;
  if (conditional(lx, &v, 0)) {
    out->kind = v.kind;
    out->value = v.u;
    return true;
  }
  lx->cursor = start;
  lx->line = line;
  ptx_next(lx);
  return false;
}

bool ptx_offset(ptx_Lexer *lx, uint64_t *offset) {
  ptx_Operand sum;
  if (lx->token != '+' && lx->token != '-') return true;
  if (!ptx_expression(lx, &sum)) return false;
  *offset = sum.value;
  return sum.kind == PTX_INTEGER;
}
