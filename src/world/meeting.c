/* Meetings of all ranks and of pairs, and the census that finds a deadlock. */
#include "world/meeting.h"

#include <string.h>

#include "runtime/poll.h"

/* In seconds. Ranks may outnumber the cores, so one that waits lets the others
 * run. But that takes longer than a prompt meeting does. */
#define YIELD_AFTER 50e-6
#define CENSUS_AFTER 0.2

/* The CPU device's data has the tag 0. */
enum { REPORT_TAG = 1 };

bool cg_break(cg_World *w, const cg_Error *err) {
  if (!w->broken.text[0]) w->broken = *err;
  return false;
}

static bool are_done(const cg_World *w, cg_Handle *requests, int count) {
  int64_t status[8];
  int done = 1;
  for (int i = 0; done && i < count; i++)
    w->mpi->Test(&requests[i], &done, status);
  return done;
}

void cg_complete(const cg_World *w, cg_Handle *requests, int count) {
  while (!are_done(w, requests, count)) os_yield();
}

static void gather(const cg_World *w, const cg_Report *own, cg_Report *all,
                   cg_Handle comm, cg_Handle *request) {
  const cg_Mpi *mpi = w->mpi;
  *request = 0;
  mpi->Iallgather(own, sizeof *own, mpi->byte, all, sizeof *own, mpi->byte,
                  comm, request);
}

static void begin_census(cg_World *w) {
  w->counted = w->own;
  w->censuses++;
  w->in_census = true;
  gather(w, &w->counted, w->count, w->census_comm, &w->census);
}

/* The reports were made at different times. They show one state of the world
 * only if no meeting had ended for some of its ranks and not for others. */
static bool is_one_state(const cg_World *w) {
  int64_t balance = 0;
  for (const cg_Report *r = w->count; r < w->count + w->size; r++) {
    if (r->meetings != w->count->meetings) return false;
    balance = (balance + r->balance) & CG_DIGEST_BITS;
  }
  return balance == 0;
}

/* In that state every rank waits, so all are stuck unless some meeting is
 * complete. A rank that waits for one which is in no pair is the best clue. */
static void judge_census(cg_World *w) {
  int stuck = -1;
  bool in_ring = true;
  if (!is_one_state(w)) return;
  for (int rank = w->size; rank-- > 0;) {
    const cg_Intent *i = &w->count[rank].intent;
    if (!cg_is_pairwise(i)) continue;
    const cg_Intent *other = &w->count[i->option].intent;
    if (cg_is_pairwise(other) && other->option == rank) return;
    if (in_ring || !cg_is_pairwise(other)) stuck = rank;
    in_ring &= cg_is_pairwise(other);
  }
  if (stuck < 0) return;
  const cg_Intent *i = &w->count[stuck].intent;
  cg_contrast(stuck, i, (int)i->option, &w->count[i->option].intent,
              &w->broken);
  if (in_ring)
    cg_append(&w->broken,
              ", and so on in a ring; a send waits for its receive, so let one "
              "rank receive first");
}

typedef struct {
  cg_World *world;
  cg_Handle *requests;
  int count;
  double start;
} Wait;

static CUresult ask(void *about) {
  const Wait *wait = about;
  cg_World *w = wait->world;
  if (are_done(w, wait->requests, wait->count)) return CU_SUCCESS;
  double waited = os_now() - wait->start;
  if (waited > YIELD_AFTER) os_yield();
  if (waited < CENSUS_AFTER) return CU_NOT_READY;
  if (!w->in_census) begin_census(w);
  w->in_census = !are_done(w, &w->census, 1);
  if (!w->in_census) judge_census(w);
  return w->broken.text[0] ? CU_ILLEGAL_STATE : CU_NOT_READY;
}

static bool await(cg_World *w, cg_Handle *requests, int count, cg_Error *err) {
  CUresult code = cg_poll(ask, &(Wait){w, requests, count, os_now()});
  if (!code) return true;
  if (code == CU_INTERRUPTED)
    cg_set_error(&w->broken,
                 "rank %d was interrupted while it waited for other ranks",
                 w->rank);
  *err = w->broken;
  err->code = code == CU_INTERRUPTED ? code : 0;
  return false;
}

static bool disagree(const cg_World *w, int other, cg_Error *err) {
  const cg_Intent *own = &w->own.intent, *others = &w->reports[other].intent;
  if (w->rank < other)
    cg_contrast(w->rank, own, other, others, err);
  else
    cg_contrast(other, others, w->rank, own, err);
  return false;
}

static bool meet_in_pair(cg_World *w, int other, cg_Error *err) {
  const cg_Mpi *mpi = w->mpi;
  cg_Report *own = &w->own, *theirs = &w->reports[other];
  cg_Handle requests[2] = {0};
  mpi->Irecv(theirs, sizeof *own, mpi->byte, other, REPORT_TAG, w->comm,
             &requests[0]);
  mpi->Isend(own, sizeof *own, mpi->byte, other, REPORT_TAG, w->comm,
             &requests[1]);
  if (!await(w, requests, 2, err)) return false;
  int64_t pair = cg_digest_more(w->rank + other, (int64_t)w->rank * other);
  int64_t token = cg_digest_more(pair, ++w->pairs[other]);
  w->token = (w->rank < other ? token : -token) & CG_DIGEST_BITS;
  own->balance = (own->balance + w->token) & CG_DIGEST_BITS;
  return (own->intent.verb != theirs->intent.verb &&
          cg_digest(&own->intent) == cg_digest(&theirs->intent)) ||
         disagree(w, other, err);
}

/* One reduction gives the greatest digest, the least, and each rank's number.
 * Whole intents are only gathered to explain a disagreement, which every rank
 * has then seen and so comes to at once. */
static bool meet_all(cg_World *w, int64_t number, cg_Error *err) {
  const cg_Mpi *mpi = w->mpi;
  int64_t digest = cg_digest(&w->own.intent), *ends = w->numbers + w->size;
  cg_Handle request = 0;
  memset(w->numbers, 0, (size_t)w->size * sizeof number);
  w->numbers[w->rank] = number;
  ends[0] = digest;
  ends[1] = -digest;
  mpi->Iallreduce(mpi->in_place, w->numbers, w->size + 2, mpi->i64, mpi->max,
                  w->comm, &request);
  if (!await(w, &request, 1, err)) return false;
  w->token = ++w->own.meetings;
  if (ends[0] == -ends[1]) return true;
  gather(w, &w->own, w->reports, w->comm, &request);
  cg_complete(w, &request, 1);
  int other = 0;
  while (cg_digest(&w->reports[other].intent) == digest) other++;
  return disagree(w, other, err);
}

bool cg_meet(cg_World *w, const cg_Intent *intent, int64_t number,
             cg_Error *err) {
  /* The other GPUs may be waiting for steps that a lost one will never run. */
  if (w->card && w->card->lost) cg_break(w, &w->card->fault);
  if (w->broken.text[0])
    return cg_fail(err, "the world cannot be used any more: %s",
                   w->broken.text);
  if (w->size == 1) {
    w->numbers[0] = number;
    return true;
  }
  if (os_forked())
    return cg_fail(err, "a forked process cannot use its parent's world");
  w->begun++;
  w->own.intent = *intent;
  return cg_is_pairwise(intent) ? meet_in_pair(w, (int)intent->option, err)
                                : meet_all(w, number, err);
}

/* A rank that goes on gets the error that this one has ended, and may catch it.
 * MPI cannot cancel a census, so one that any rank has begun is completed. */
bool cg_meet_at_end(cg_World *w) {
  const cg_Mpi *mpi = w->mpi;
  cg_Handle request = 0;
  cg_Error err;
  while (!cg_meet(w, &(cg_Intent){.verb = CG_END}, 0, &err))
    if (w->broken.text[0]) return false;
  int64_t most = w->censuses;
  mpi->Iallreduce(mpi->in_place, &most, 1, mpi->i64, mpi->max, w->comm,
                  &request);
  cg_complete(w, &request, 1);
  if (w->in_census) cg_complete(w, &w->census, 1);
  if (w->censuses == most) return true;
  begin_census(w);
  cg_complete(w, &w->census, 1);
  return true;
}
