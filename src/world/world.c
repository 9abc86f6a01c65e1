/* Joining: starting MPI, picking a GPU, and linking the GPUs with NCCL. */
#include "world/world.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/device.h"
#include "runtime/exit.h"
#include "runtime/session.h"
#include "world/ending.h"
#include "world/route.h"

#define JOIN_TIME_LIMIT 300 /* seconds */

static os_Lock lock = OS_LOCK;
static cg_World shared;
static const cg_Session *holder;
static int local_rank; /* Its place among the ranks on this machine. */

bool cg_has_company(void) {
  return cg_launcher().variable || cg_host_has_mpi();
}

static bool make_room(cg_World *w, cg_Error *err) {
  size_t size = (size_t)w->size, legs = CG_LEGS_PER_RANK * size;
  return (w->numbers = cg_new(size + 2, sizeof *w->numbers, err)) &&
         (w->pairs = cg_new(size, sizeof *w->pairs, err)) &&
         (w->reports = cg_new(size, sizeof *w->reports, err)) &&
         (w->count = cg_new(size, sizeof *w->count, err)) &&
         (w->legs = cg_new(legs, sizeof *w->legs, err)) &&
         (w->requests = cg_new(legs, sizeof *w->requests, err));
}

static void free_world(cg_World *w) {
  free(w->numbers);
  free(w->pairs);
  free(w->reports);
  free(w->count);
  free(w->legs);
  free(w->requests);
  free(w);
}

static cg_Device *join_alone(cg_Session *session, cg_Error *err) {
  const cg_Stream *current = cg_current(session, err);
  cg_World *w = current ? cg_new(1, sizeof *w, err) : NULL;
  if (!w) return NULL;
  w->size = 1;
  if (!make_room(w, err)) {
    free_world(w);
    return NULL;
  }
  session->world = w;
  return current->device;
}

/* Our own communicators keep our messages apart from a host's. On them, an
 * error inside MPI ends the job, so no call's result needs a check. */
static void open_communicators(cg_World *w) {
  const cg_Mpi *mpi = w->mpi;
  cg_Handle machine = 0;
  mpi->Comm_dup(mpi->world, &w->comm);
  mpi->Comm_set_errhandler(w->comm, mpi->fatal);
  mpi->Comm_dup(w->comm, &w->census_comm);
  mpi->Comm_rank(w->comm, &w->rank);
  mpi->Comm_size(w->comm, &w->size);
  mpi->Comm_split_type(w->comm, mpi->by_machine, 0, mpi->no_info, &machine);
  mpi->Comm_rank(machine, &local_rank);
  mpi->Comm_free(&machine);
}

/* An MPI that does not understand its launcher takes itself to be alone. */
static bool has_all_ranks(const cg_World *w, cg_Launcher launcher,
                          cg_Error *err) {
  if (w->size >= launcher.size) return true;
  return cg_fail(
      err,
      "the launcher started %d processes or more, but %s sees %d; use the "
      "launcher of that MPI, give srun the right --mpi option, or "
      "set CUDAGRID_MPI to the path of the launcher's MPI",
      launcher.size, w->mpi->file.path, w->size);
}

static bool start_mpi(cg_World *w, double limit, cg_Error *err) {
  const cg_Mpi *mpi = cg_mpi();
  /* A lone Open MPI sets a launcher's variables as it starts. */
  cg_Launcher launcher = cg_launcher();
  int started, finalized, level;
  if (!cg_has_library(&mpi->file, "MPI", err)) {
    if (launcher.variable)
      cg_append(err, " (%s shows a launcher)", launcher.variable);
    return false;
  }
  mpi->Initialized(&started);
  mpi->Finalized(&finalized);
  if (finalized) return cg_fail(err, "MPI has been finalized");
  if (!cg_start_watch(err)) return false;
  os_watch_forks();
  w->mpi = mpi;
  cg_begin_joining(limit);
  if (!started) mpi->Init_thread(NULL, NULL, CG_MPI_SERIALIZED, &level);
  open_communicators(w);
  cg_end_joining(w->rank, NULL);
  return (cg_plan_ending(w, !started, err) && make_room(w, err) &&
          (started || has_all_ranks(w, launcher, err))) ||
         cg_break(w, err);
}

/* A choice of the host's, the script's or the environment's stands, and only
 * the first GPU can be current without one. A launcher may show each rank only
 * its own GPU, and so the local rank wraps around. */
static cg_Device *pick_device(cg_Session *session, cg_Error *err) {
  const char *name = os_variable("CUDAGRID_DEVICE");
  const cg_Stream *current = cg_current(session, err);
  if (!current) return NULL;
  if (session->chosen || session->named == current->device ||
      current->device->index != 1 || (name && strcmp(name, "gpu") != 0))
    return current->device;
  return &session->devices[1 + local_rank % (session->ndevices - 1)];
}

/* NCCL outlives the session, so it gets its own reference to the context. */
static bool link_gpus(cg_World *w, cg_Device *device, ncclId id, double limit,
                      cg_Error *err) {
  cg_Handle request = 0;
  CUcontext kept;
  w->mpi->Ibcast(&id, sizeof id, w->mpi->byte, 0, w->comm, &request);
  cg_complete(w, &request, 1);
  if (!cg_enter(device, err)) return false;
  cg_begin_joining(limit);
  int code = cg_nccl()->CommInitRank(&w->nccl, w->size, id, w->rank);
  cg_end_joining(w->rank, code ? NULL : w->nccl);
  cg_leave(device);
  w->context = device->context;
  w->card = device->card;
  device->cu->DevicePrimaryCtxRetain(&kept, device->card->handle);
  if (cg_nccl_check(code, "link the GPUs", err)) return true;
  if (code == NCCL_INVALID_USAGE)
    cg_append(
        err,
        "; each rank needs a GPU of its own, and rank %d has %s. Start no more "
        "ranks on a machine than it has GPUs, and call cg.world before cg.use",
        w->rank, device->card->id);
  return false;
}

static bool open_gpu(const cg_World *w, cg_Device *device, ncclId *id,
                     cg_Error *err) {
  if (!cg_has_library(&cg_nccl()->file, "NCCL", err) || !cg_enter(device, err))
    return false;
  int code = w->rank == 0 && !w->nccl ? cg_nccl()->GetUniqueId(id) : 0;
  cg_leave(device);
  return cg_nccl_check(code, "link the GPUs", err);
}

static cg_Device *join_others(cg_World *w, cg_Session *session, cg_Error *err) {
  double limit = JOIN_TIME_LIMIT;
  ncclId id = {{0}};
  if (!cg_read_seconds("CUDAGRID_JOIN_TIME_LIMIT", &limit, err) ||
      (!w->mpi && !start_mpi(w, limit, err)))
    return NULL;
  cg_Device *device = pick_device(session, err);
  if (!device) return NULL;
  bool on_gpu = !device->cu->in_system_memory, links = on_gpu && w->size > 1;
  if ((links && !open_gpu(w, device, &id, err)) ||
      !cg_meet(w, &(cg_Intent){CG_JOIN, .on_gpu = on_gpu}, 0, err))
    return NULL;
  if (links && !w->nccl && !link_gpus(w, device, id, limit, err)) {
    cg_break(w, err);
    return NULL;
  }
  cg_exit_watch(device);
  session->world = w;
  return session->chosen = device;
}

static bool borrow(const cg_Session *session, cg_Error *err) {
  os_lock(&lock);
  if (!holder) holder = session;
  bool is_ours = holder == session;
  os_unlock(&lock);
  return is_ours ||
         cg_fail(err, "another Lua state of this process is using the world");
}

cg_Device *cg_join_world(cg_Session *session, cg_Error *err) {
  if (session->world) return cg_default_device(session, err);
  if (!cg_has_company()) return join_alone(session, err);
  return borrow(session, err) ? join_others(&shared, session, err) : NULL;
}

void cg_leave_world(cg_Session *session) {
  if (session->world && session->world != &shared) free_world(session->world);
  if (os_forked()) return; /* The lock is the parent's. */
  os_lock(&lock);
  if (holder == session) holder = NULL;
  os_unlock(&lock);
}
