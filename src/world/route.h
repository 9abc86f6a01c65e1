/* A route lists the legs by which one rank does its part of a call. It is only
 * arithmetic on rows, and is the same for NCCL and for MPI. */
#ifndef CG_ROUTE_H
#define CG_ROUTE_H

#include "world/intent.h"

/* A leg reads the call's array at 'from', or writes its result at 'to', or does
 * both. The result of a call that works in place is its array. */
typedef enum {
  CG_COPY_LEG,    /* It stays within this rank, and runs before the others. */
  CG_SEND_LEG,    /* It reads. */
  CG_RECEIVE_LEG, /* It writes. */
  CG_SPREAD_LEG,  /* The bytes that 'rank' has at 'to' go to all the others. */
  CG_REDUCE_LEG,  /* All ranks read, and 'rank' writes. */
  CG_ALL_REDUCE_LEG /* All ranks read and write at 'to'. */
} cg_LegKind;

typedef struct cg_Leg {
  cg_LegKind kind;
  int rank;
  size_t from, to, bytes;
} cg_Leg;

enum { CG_LEGS_PER_RANK = 4 }; /* No route has more for each rank. */

typedef struct {
  int rank, size;
  const int64_t *rows; /* The rows of each rank's array. */
  size_t row;          /* The bytes of a row. */
  cg_Leg *legs;
  int count;
  int64_t result; /* The rows of the result, if that is a new array. */
} cg_Route;

/* An array with no axes counts as one row. */
static inline int64_t cg_count_rows(const cg_Shape *shape) {
  return shape->rank ? shape->extent[0] : 1;
}

/* Tells where a rank's share of n begins, from 0. The first ranks get one more
 * where n does not divide evenly. The share of rank 'size' begins at n. */
static inline int64_t cg_share_start(int64_t n, int rank, int size) {
  return n / size * rank + (rank < n % size ? rank : n % size);
}

static inline int64_t cg_share_size(int64_t n, int rank, int size) {
  return n / size + (rank < n % size);
}

/* Sets the fields from 'row' on. It fails on all ranks or on none. */
bool cg_find_route(cg_Route *route, const cg_Intent *intent, cg_Error *err);

#endif
