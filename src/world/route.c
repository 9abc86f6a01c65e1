/* The routes of the calls. Two ranks list the legs between them in one order.
 */
#include "world/route.h"

/* Its arguments count rows. */
static void add(cg_Route *r, cg_LegKind kind, int rank, int64_t from,
                int64_t to, int64_t rows) {
  if (rows > 0 && r->row > 0)
    r->legs[r->count++] = (cg_Leg){kind, rank, (size_t)from * r->row,
                                   (size_t)to * r->row, (size_t)rows * r->row};
}

static void gather(cg_Route *r) {
  for (int k = 0; k < r->size; r->result += r->rows[k++]) {
    if (k == r->rank) add(r, CG_COPY_LEG, k, 0, r->result, r->rows[k]);
    if (r->size > 1) add(r, CG_SPREAD_LEG, k, 0, r->result, r->rows[k]);
  }
}

static void scatter(cg_Route *r, int64_t n) {
  for (int k = 0; k < r->size; k++)
    add(r, r->size > 1 ? CG_REDUCE_LEG : CG_COPY_LEG, k,
        cg_share_start(n, k, r->size), 0, cg_share_size(n, k, r->size));
  r->result = cg_share_size(n, r->rank, r->size);
}

static void deal(cg_Route *r, int64_t n) {
  for (int k = 0; k < r->size; k++) {
    int64_t coming = cg_share_size(r->rows[k], r->rank, r->size);
    add(r, k == r->rank ? CG_COPY_LEG : CG_SEND_LEG, k,
        cg_share_start(n, k, r->size), r->result, cg_share_size(n, k, r->size));
    if (k != r->rank) add(r, CG_RECEIVE_LEG, k, 0, r->result, coming);
    r->result += coming;
  }
}

/* Gives the rank that is so many places further on, or -1 past an end. */
static int neighbour(const cg_Route *r, const cg_Intent *i, int places) {
  int k = r->rank + places;
  return i->periodic ? (k + r->size) % r->size : k < r->size ? k : -1;
}

static int64_t least(int64_t a, int64_t b) {
  return a < b ? a : b;
}

/* Passes inner rows on to higher ranks if 'way' is 1, and to lower ones if it
 * is -1. A halo takes its rows from as many ranks as it needs, since a share
 * may be thin or empty. 'gap' counts the inner rows between giver and taker. */
static void pass_rows(cg_Route *r, const cg_Intent *i, int way) {
  int64_t width = i->option, n = r->rows[r->rank], gap = 0;
  int k;
  for (int d = 1; gap < width && (k = neighbour(r, i, way * d)) >= 0; d++) {
    int64_t rows = least(n - 2 * width, width - gap);
    if (k == r->rank) break;
    add(r, CG_SEND_LEG, k, way > 0 ? n - width - rows : width, 0, rows);
    gap += r->rows[k] - 2 * width;
  }
  gap = 0;
  for (int d = 1; gap < width && (k = neighbour(r, i, -way * d)) >= 0; d++) {
    int64_t rows = least(r->rows[k] - 2 * width, width - gap);
    add(r, k == r->rank ? CG_COPY_LEG : CG_RECEIVE_LEG, k,
        way > 0 ? n - width - rows : width,
        way > 0 ? width - gap - rows : n - width + gap, rows);
    gap += rows;
  }
}

static bool exchange(cg_Route *r, const cg_Intent *i, cg_Error *err) {
  int64_t inner = 0;
  for (int k = 0; k < r->size && inner < i->option; k++)
    inner += r->rows[k] - 2 * i->option;
  if (i->periodic && inner < i->option)
    return cg_fail(err,
                   "'exchange_halos' cannot fill periodic halos of width %lld, "
                   "as all ranks together have only %lld inner row%s",
                   (long long)i->option, (long long)inner,
                   inner == 1 ? "" : "s");
  pass_rows(r, i, 1);
  pass_rows(r, i, -1);
  return true;
}

bool cg_find_route(cg_Route *r, const cg_Intent *i, cg_Error *err) {
  int64_t n = cg_count_rows(&i->shape), among_others = r->size > 1 ? n : 0;
  int other = (int)i->option;
  r->row = cg_dtypes[i->dtype].size;
  for (int axis = 1; axis < i->shape.rank; axis++)
    r->row *= (size_t)i->shape.extent[axis];
  r->count = 0;
  r->result = 0;
  switch (i->verb) {
  case CG_ALL_REDUCE: add(r, CG_ALL_REDUCE_LEG, 0, 0, 0, among_others); break;
  case CG_BROADCAST: add(r, CG_SPREAD_LEG, other, 0, 0, among_others); break;
  case CG_SEND: add(r, CG_SEND_LEG, other, 0, 0, n); break;
  case CG_RECEIVE: add(r, CG_RECEIVE_LEG, other, 0, 0, n); break;
  case CG_ALL_GATHER: gather(r); break;
  case CG_REDUCE_SCATTER: scatter(r, n); break;
  case CG_ALL_TO_ALL: deal(r, n); break;
  default: return exchange(r, i, err);
  }
  return true;
}
