/* Digests of intents, and their words in an error. */
#include "world/intent.h"

const char *const cg_verbs[] = {
    "all_reduce", "reduce_scatter", "broadcast",  "send",
    "receive",    "all_gather",     "all_to_all", "exchange_halos",
    "barrier",    "cg.world",       NULL};
const char *const cg_ops[] = {"sum", "prod", "max", "min", NULL};

int64_t cg_digest_more(int64_t digest, int64_t number) {
  uint64_t bits = (uint64_t)digest;
  for (int round = 0; round < 2; round++) {
    bits = (bits + (uint64_t)number + 1) * UINT64_C(0x9E3779B97F4A7C15);
    bits ^= bits >> 32;
  }
  return (int64_t)(bits & CG_DIGEST_BITS);
}

int64_t cg_digest(const cg_Intent *i) {
  const int64_t fields[] = {cg_is_pairwise(i) ? CG_SEND : i->verb,
                            i->midway,
                            i->on_gpu,
                            i->recorded,
                            i->periodic,
                            i->dtype,
                            i->shape.rank};
  int64_t digest = cg_digest_more(0, cg_is_pairwise(i) ? 0 : i->option);
  for (size_t k = 0; k < sizeof fields / sizeof *fields; k++)
    digest = cg_digest_more(digest, fields[k]);
  for (int axis = cg_rows_vary(i); axis < i->shape.rank; axis++)
    digest = cg_digest_more(digest, i->shape.extent[axis]);
  return digest;
}

static cg_Text option_text(const cg_Intent *i) {
  long long n = i->option;
  switch (i->verb) {
  case CG_ALL_REDUCE:
  case CG_REDUCE_SCATTER: return cg_text(" (%s)", cg_ops[n]);
  case CG_BROADCAST:
  case CG_RECEIVE: return cg_text(" from rank %lld", n);
  case CG_SEND: return cg_text(" to rank %lld", n);
  case CG_EXCHANGE_HALOS:
    return cg_text(" (width %lld%s)", n, i->periodic ? ", periodic" : "");
  default: return (cg_Text){""};
  }
}

/* An extent in which ranks may differ is shown as N. */
static void add_array(const cg_Intent *i, cg_Error *err) {
  cg_append(err, " with %s, shape ", cg_dtypes[i->dtype].name);
  if (!cg_rows_vary(i) || i->shape.rank == 0) {
    cg_append(err, "%s", cg_shape_text(&i->shape).text);
    return;
  }
  cg_append(err, "N");
  for (int axis = 1; axis < i->shape.rank; axis++)
    cg_append(err, "x%lld", (long long)i->shape.extent[axis]);
}

/* The device and the recording are only named where they are the difference. */
static void add_side(int rank, const cg_Intent *i, const cg_Intent *other,
                     bool is_second, cg_Error *err) {
  bool is_alike =
      i->verb == other->verb || (cg_is_pairwise(i) && cg_is_pairwise(other));
  cg_append(err, "rank %d ", rank);
  if (i->midway) {
    cg_append(err, "is midway through %s", cg_verbs[i->call]);
    return;
  }
  if (i->verb == CG_END)
    cg_append(err, "has ended");
  else if (i->verb == CG_REPLAY)
    cg_append(err, "calls %s graph", is_alike && is_second ? "another" : "a");
  else
    cg_append(err, "calls %s%s", cg_verbs[i->verb], option_text(i).text);
  if (i->verb < CG_BARRIER) add_array(i, err);
  if (is_alike && i->on_gpu != other->on_gpu)
    cg_append(err, " on %s", i->on_gpu ? "a GPU" : "the CPU device");
  if (is_alike && i->recorded && !other->recorded)
    cg_append(err, " inside cg.record");
}

void cg_contrast(int a, const cg_Intent *of_a, int b, const cg_Intent *of_b,
                 cg_Error *err) {
  cg_set_error(err, "the ranks disagree: ");
  add_side(a, of_a, of_b, false, err);
  cg_append(err, ", but ");
  add_side(b, of_b, of_a, true, err);
  if (of_a->midway != of_b->midway)
    cg_append(err, "; rank %d has left the earlier call after an error",
              of_a->midway ? b : a);
}
