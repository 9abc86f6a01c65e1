/* A key has all that a recipe may depend on in a call, apart from the values of
 * its inputs. The inputs are the distinct extents and strides of its arrays,
 * other than -1, 0 and 1. The key only tells which of them stands where. That
 * is enough to know which axes broadcast, and most of those that merge. */
#ifndef CG_KEY_H
#define CG_KEY_H

#include "ops/call.h"

enum { CG_KEY_WORDS = 2048 };

typedef struct {
  int length; /* It may pass CG_KEY_WORDS, and the key is then useless. */
  uint64_t words[CG_KEY_WORDS];
} cg_Key;

/* CG_HUGE is a whole number that only u64 holds. CG_FRACTION is any number that
 * no integer dtype holds, and CG_IMAGINARY any complex value. */
typedef enum {
  CG_BOOLEAN,
  CG_NEGATIVE,
  CG_ZERO,
  CG_POSITIVE,
  CG_HUGE,
  CG_FRACTION,
  CG_IMAGINARY
} cg_Class;

/* How an array lies against the call's 'out'. */
typedef enum { CG_APART, CG_SAME_START, CG_OVERLAPS } cg_Overlap;

/* An operand's first word in a key. An array's is followed by a word for
 * each axis. lua/cudagrid/ops/recipe/view.lua explains the
 * fields. */
typedef struct {
  /* A plain number's dtype is the one that it needs. */
  __extension__ uint64_t form : 4, dtype : 8, rank : 4, overlap : 4, offset : 8,
      class : 4;
  __extension__ int64_t beyond : 8, exponent : 24;
} cg_Operand;

static inline void cg_key_add(cg_Key *key, uint64_t word) {
  if (key->length < CG_KEY_WORDS) key->words[key->length] = word;
  key->length++;
}

/* Gives -1, 0 and 1 as they are. Any other size becomes one of the call's
 * inputs, and this gives its position, counted from 2, with the size's sign. */
uint32_t cg_name_size(cg_Call *call, int64_t size);

/* The first two also add to the call's inputs. */
void cg_key_layout(cg_Key *key, cg_Call *call, const cg_Layout *layout);
void cg_key_array(cg_Key *key, cg_Call *call, const cg_Array *array);
void cg_key_number(cg_Key *key, cg_Value value);
void cg_key_scalar(cg_Key *key, cg_Dtype dtype);
void cg_key_bytes(cg_Key *key, const char *bytes, size_t length);

#endif
