/* A recipe holds no extent or stride of its own. It holds formulas, from which
 * each call computes its sizes: merged extents, strides, grids and the shapes
 * of results. lua/cudagrid/ops/recipe/formula.lua writes them.
 *
 * A call's sizes are one list. It begins with the inputs, which key.h finds,
 * and each term of the formulas adds one more, from two earlier ones. */
#ifndef CG_FORMULA_H
#define CG_FORMULA_H

#include "base/shape.h"

enum { CG_MAX_SIZES = 2048 };

typedef uint16_t cg_Size; /* A position in the list of sizes. */

/* The divisions take no negative number. The last three give 1 or 0. */
#define CG_OPERATORS(X)                                                        \
  X(CONSTANT) X(PLUS) X(TIMES) X(FLOOR) X(CEIL) X(LESS) X(EQUAL) X(DIVIDES)

#define CG_OPERATOR(name) CG_##name,
typedef enum { CG_OPERATORS(CG_OPERATOR) } cg_Operator;

typedef struct {
  uint8_t operation;
  int8_t class; /* The recipe only holds while the term has this class. */
  cg_Size a, b;
  int64_t constant;
} cg_Term;

/* Each of -1, 0 and 1 is a class of its own. All that is above them has the
 * class 2, and all that is below has -2. */
static inline int cg_size_class(int64_t n) {
  return n > 1 ? 2 : n < -1 ? -2 : (int)n;
}

/* Adds the terms' values to the inputs in 'sizes'. Gives false as soon as one
 * has another class, or is past CG_MAX_SIZE. */
bool cg_evaluate(const cg_Term *terms, int count, int64_t *sizes, int inputs);

#endif
