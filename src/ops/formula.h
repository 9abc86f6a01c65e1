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

typedef uint16_t cg_Position; /* An index into the list of sizes. */

/* The divisions take no negative number. The last three give 1 or 0. */
#define CG_OPERATORS(X)                                                        \
  X(CONSTANT) X(PLUS) X(TIMES) X(FLOOR) X(CEIL) X(LESS) X(EQUAL) X(DIVIDES)

#define CG_OPERATOR(name) CG_##name,
typedef enum { CG_OPERATORS(CG_OPERATOR) } cg_Operator;

typedef struct {
  uint8_t operation;
  /* The value that the term had for the recipe's writer, clamped to the range
   * from -2 to 2. The recipe only serves calls for which that is the same. */
  int8_t clamped;
  cg_Position a, b;
  int64_t constant;
} cg_Term;

/* Adds the terms' values to the inputs in 'sizes'. Gives false as soon as one
 * differs from its term's 'clamped', or is past CG_MAX_SIZE. */
bool cg_evaluate(const cg_Term *terms, int count, int64_t *sizes, int inputs);

#endif
