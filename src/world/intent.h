/* An intent is what a rank is about to do with the others. Ranks compare their
 * intents before any data moves, since NCCL and MPI do not. */
#ifndef CG_INTENT_H
#define CG_INTENT_H

#include "base/dtype.h"
#include "base/shape.h"

/* Those before CG_BARRIER move an array. cg_verbs has their names in Lua. */
typedef enum {
  CG_ALL_REDUCE,
  CG_REDUCE_SCATTER,
  CG_BROADCAST,
  CG_SEND,
  CG_RECEIVE,
  CG_ALL_GATHER,
  CG_ALL_TO_ALL,
  CG_EXCHANGE_HALOS,
  CG_BARRIER,
  CG_JOIN,
  CG_REPLAY,
  CG_END
} cg_Verb;

typedef enum { CG_SUM, CG_PROD, CG_MAX, CG_MIN } cg_Op;

/* These lists end with NULL. */
extern const char *const cg_verbs[], *const cg_ops[];

typedef struct {
  cg_Verb verb;
  /* One call of a script may take several meetings, and even several verbs. In
   * all but the first it is midway, so that a rank which has left the call
   * after an error cannot pair its next call with the rest of this one. */
  bool midway;
  cg_Verb call;
  bool on_gpu, recorded, periodic;
  cg_Dtype dtype;
  /* The op of a reduction, the root of a broadcast, the other rank of a send or
   * a receive, the width of halos, or the digest of a graph's steps. */
  int64_t option;
  /* Only the verbs of cg_rows_vary may have different first extents. */
  cg_Shape shape;
} cg_Intent;

static inline bool cg_is_pairwise(const cg_Intent *i) {
  return i->verb == CG_SEND || i->verb == CG_RECEIVE;
}

static inline bool cg_rows_vary(const cg_Intent *i) {
  return i->verb >= CG_ALL_GATHER && i->verb <= CG_EXCHANGE_HALOS;
}

/* Digests have 62 bits, so that they are positive as MPI's signed integers. */
#define CG_DIGEST_BITS ((INT64_C(1) << 62) - 1)

/* Gives the digest of what 'digest' stands for, followed by one more number. */
int64_t cg_digest_more(int64_t digest, int64_t number);

/* Intents that agree have one digest. So have a send and a receive of the same
 * kind of array, whatever their ranks, and also two such sends. */
int64_t cg_digest(const cg_Intent *intent);

/* Sets the error "rank <a> calls ..., but rank <b> calls ...". */
void cg_contrast(int a, const cg_Intent *of_a, int b, const cg_Intent *of_b,
                 cg_Error *err);

#endif
