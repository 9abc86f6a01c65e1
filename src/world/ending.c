/* Lua closes its state in the same way after an error and after success. Only
 * the status at the process's exit tells them apart, so the job ends there. */
#include "world/ending.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "runtime/exit.h"

static cg_World *world;
static bool has_ended;

/* The watching thread reads these. */
static _Atomic double deadline, limit; /* The first is 0 unless joining. */
static atomic_uint interrupts;
static atomic_int own_rank;
static _Atomic(ncclComm) watched;

/* A launcher ends the other ranks when one exits without finalizing MPI. */
static _Noreturn void quit(const char *why) {
  cg_say_at_exit(why);
  _Exit(EXIT_FAILURE);
}

/* After a network error, NCCL's kernels wait for ever. The usual cause is a
 * rank that has died, so the launcher first gets time to name that one. */
static void look_at_links(void) {
  enum { LOOKS_OF_GRACE = 30 };
  static int looks;
  ncclComm nccl = watched;
  cg_Error err;
  int code = 0;
  if (nccl) cg_nccl()->CommGetAsyncError(nccl, &code);
  if (!code || ++looks < LOOKS_OF_GRACE) return;
  cg_nccl_check(code, cg_text("keep rank %d linked", own_rank).text, &err);
  quit(err.text);
}

static void look(void) {
  double due = deadline;
  if (due == 0)
    look_at_links();
  else if (os_interrupts() != interrupts)
    quit("interrupted while joining the other ranks");
  else if (os_now() > due)
    quit(cg_text("not every rank has joined within %g s; unless one has "
                 "failed, call cg.world() "
                 "before any long work, or raise CUDAGRID_JOIN_TIME_LIMIT",
                 limit)
             .text);
}

bool cg_start_watch(cg_Error *err) {
  static bool started;
  if (!started) started = os_keep_watch(look);
  return started || cg_fail(err, "cannot start a thread to watch the ranks");
}

void cg_begin_joining(double seconds) {
  interrupts = os_watch_interrupts();
  limit = seconds;
  deadline = os_now() + (seconds > 0 ? seconds : 1e18);
}

void cg_end_joining(int rank, ncclComm nccl) {
  deadline = 0;
  own_rank = rank;
  watched = nccl;
  os_unwatch_interrupts();
}

static void end_job(const char *why, int status) {
  cg_Error line;
  cg_set_error(&line, "rank %d ends the job: %s", world->rank, why);
  cg_say_at_exit(line.text);
  os_await_reader(); /* At an abort, MPICH's launcher drops what is unread. */
  os_dismiss_witness();
  world->mpi->Abort(world->mpi->world, status);
}

/* MPI_Finalize calls this first. Each rank has waited for its GPU by the time
 * of the meeting, so none leaves while another still needs its data. NCCL is
 * not closed, since that would wait for graphs that os.exit has left behind. */
static int say_farewell(cg_Handle comm, int key, void *value, void *extra) {
  (void)comm, (void)key, (void)value, (void)extra;
  if (!cg_meet_at_end(world)) end_job(world->broken.text, EXIT_FAILURE);
  cg_set_error(&world->broken, "MPI has been finalized");
  watched = NULL;
  has_ended = true;
  os_dismiss_witness();
  return 0;
}

static int copy_nothing(cg_Handle comm, int key, void *extra, void *value,
                        void *copy, int *is_copied) {
  (void)comm, (void)key, (void)extra, (void)value, (void)copy;
  return *is_copied = 0;
}

static void at_exit(int status) {
  if (os_forked() || has_ended) return;
  cg_exit_finish();
  if (status & 0xFF)
    end_job(cg_text("it has failed, with status %d", status).text, status);
  world->mpi->Finalize();
}

bool cg_plan_ending(cg_World *w, bool mpi_is_ours, cg_Error *err) {
  int key;
  world = w;
  w->mpi->Comm_create_keyval(copy_nothing, say_farewell, &key, NULL);
  w->mpi->Comm_set_attr(w->mpi->self, key, NULL);
  if (!mpi_is_ours) return true;
  /* MPICH's launcher reports a killed rank only by the id of its process, so
   * another process, the witness, is to say which rank it was. */
  if (os_variable("MPI_LOCALRANKID")) os_call_witness(w->rank);
  return os_at_exit_with_status(at_exit) ||
         cg_fail(err, "cannot have the process finalize MPI as it exits");
}
