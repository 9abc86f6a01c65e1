/* From the legs of a route to the calls of NCCL and of MPI. */
#include "world/carry.h"

#include <stdlib.h>
#include <string.h>

#include "runtime/stream.h"

/* A complex sum is the sum of the parts. */
static size_t element_size(const cg_Intent *i) {
  return cg_dtypes[cg_part_of(i->dtype)].size;
}

/* Gives the place of a reduction's elements in the list i32, i64, f32, f64. */
static int element_type(const cg_Intent *i) {
  return 2 * (cg_dtypes[i->dtype].kind >= CG_FLOAT) + (element_size(i) == 8);
}

static int nccl_type(const cg_Intent *i) {
  return (int[]){NCCL_I32, NCCL_I64, NCCL_F32, NCCL_F64}[element_type(i)];
}

static int nccl_op(const cg_Intent *i) {
  return (int[]){NCCL_SUM, NCCL_PROD, NCCL_MAX, NCCL_MIN}[i->option];
}

static int queue_leg(ncclComm comm, const cg_Intent *i, const cg_Leg *leg,
                     CUdeviceptr from, CUdeviceptr to, CUstream queue) {
  const cg_Nccl *nccl = cg_nccl();
  size_t bytes = leg->bytes, count = bytes / element_size(i);
  from += leg->from, to += leg->to;
  switch (leg->kind) {
  case CG_SEND_LEG:
    return nccl->Send(from, bytes, NCCL_U8, leg->rank, comm, queue);
  case CG_RECEIVE_LEG:
    return nccl->Recv(to, bytes, NCCL_U8, leg->rank, comm, queue);
  case CG_SPREAD_LEG:
    return nccl->Broadcast(to, to, bytes, NCCL_U8, leg->rank, comm, queue);
  case CG_REDUCE_LEG:
    return nccl->Reduce(from, to, count, nccl_type(i), nccl_op(i), leg->rank,
                        comm, queue);
  case CG_ALL_REDUCE_LEG:
    return nccl->AllReduce(to, to, count, nccl_type(i), nccl_op(i), comm,
                           queue);
  default: return 0;
  }
}

/* Gives the bytes of each rank's share if all are equal, and else 0. NCCL then
 * has one call for the whole route, which is faster than a leg for each rank.
 */
static size_t even_share(const cg_Intent *i, const cg_Route *r) {
  int64_t rows = r->rows[0];
  if (i->verb == CG_REDUCE_SCATTER)
    return rows % r->size ? 0 : (size_t)(rows / r->size) * r->row;
  for (int k = 0; i->verb == CG_ALL_GATHER && k < r->size; k++)
    if (r->rows[k] != rows) return 0;
  return i->verb == CG_ALL_GATHER ? (size_t)rows * r->row : 0;
}

static int queue_on_gpu(ncclComm comm, const cg_Intent *i, const cg_Route *r,
                        CUdeviceptr from, CUdeviceptr to, CUstream queue) {
  const cg_Nccl *nccl = cg_nccl();
  size_t share = even_share(i, r);
  if (share && i->verb == CG_ALL_GATHER)
    return nccl->AllGather(to + (size_t)r->rank * share, to, share, NCCL_U8,
                           comm, queue);
  if (share)
    return nccl->ReduceScatter(from, to, share / element_size(i), nccl_type(i),
                               nccl_op(i), comm, queue);
  int code = nccl->GroupStart();
  if (code) return code;
  for (int k = 0; !code && k < r->count; k++)
    code = queue_leg(comm, i, &r->legs[k], from, to, queue);
  int ended = nccl->GroupEnd();
  return code ? code : ended;
}

/* MPI counts in ints, and a reduction takes scratch of the size that it moves.
 * So a long leg goes in chunks. */
enum { CHUNK = 16 << 20 };

static void start_chunk(const cg_World *w, const cg_Intent *i,
                        const cg_Leg *leg, const CUdeviceptr *places, size_t at,
                        cg_Handle *request) {
  const cg_Mpi *m = w->mpi;
  /* NOLINTBEGIN(performance-no-int-to-ptr) */
  void *from = (void *)(uintptr_t)(places[0] + leg->from + at);
  void *to = (void *)(uintptr_t)(places[1] + leg->to + at);
  /* NOLINTEND(performance-no-int-to-ptr) */
  int bytes = leg->bytes - at < CHUNK ? (int)(leg->bytes - at) : CHUNK;
  *request = 0;
  if (leg->kind == CG_SEND_LEG) {
    m->Isend(from, bytes, m->byte, leg->rank, 0, w->comm, request);
  } else if (leg->kind == CG_RECEIVE_LEG) {
    m->Irecv(to, bytes, m->byte, leg->rank, 0, w->comm, request);
  } else if (leg->kind == CG_SPREAD_LEG) {
    m->Ibcast(to, bytes, m->byte, leg->rank, w->comm, request);
  } else {
    int count = bytes / (int)element_size(i);
    cg_Handle type =
        (cg_Handle[]){m->i32, m->i64, m->f32, m->f64}[element_type(i)];
    cg_Handle op = (cg_Handle[]){m->sum, m->prod, m->max, m->min}[i->option];
    if (leg->kind == CG_REDUCE_LEG)
      m->Ireduce(from, to, count, type, op, leg->rank, w->comm, request);
    else
      m->Iallreduce(m->in_place, to, count, type, op, w->comm, request);
  }
}

/* It is the data of a CUhostWork. */
typedef struct {
  cg_World *world;
  cg_Intent intent;
  int count;
  cg_Leg legs[];
} Work;

/* Kernels that were queued before may keep a rank for long. So the ranks meet
 * once more, which Ctrl-C can end, before MPI is given any array. */
static void run_on_cpu(const void *data, const CUdeviceptr *places) {
  const Work *work = data;
  cg_World *w = work->world;
  cg_Error err;
  if (!cg_meet(w, &work->intent, 0, &err)) {
    cg_break(w, &err);
    return;
  }
  for (size_t at = 0;; at += CHUNK) {
    int started = 0;
    for (const cg_Leg *leg = work->legs; leg < work->legs + work->count; leg++)
      if (leg->kind != CG_COPY_LEG && at < leg->bytes)
        start_chunk(w, &work->intent, leg, places, at, &w->requests[started++]);
    if (started == 0) return;
    cg_complete(w, w->requests, started);
  }
}

static CUresult queue_on_cpu(cg_World *w, const cg_Driver *cu,
                             const cg_Intent *i, const cg_Route *r,
                             CUdeviceptr from, CUdeviceptr to, CUstream queue) {
  size_t legs = (size_t)r->count * sizeof(cg_Leg);
  Work *work = malloc(sizeof *work + legs);
  if (!work) return CU_OUT_OF_MEMORY;
  *work = (Work){w, *i, r->count};
  work->intent.midway = true;
  memcpy(work->legs, r->legs, legs);
  CUhostWork call = {run_on_cpu, work, sizeof *work + legs, 1, {from, to}};
  CUresult code = cu->LaunchHostWork(&call, queue);
  free(work);
  return code;
}

bool cg_carry(cg_World *w, cg_Device *device, const cg_Intent *i,
              const cg_Route *r, CUdeviceptr from, CUdeviceptr to,
              cg_Error *err) {
  const cg_Driver *cu = device->cu;
  cg_Stream *stream = cg_stream_on(device);
  CUstream queue = cg_queue(stream);
  CUresult code = CU_SUCCESS;
  int of_nccl = 0;
  if (!cg_enter(device, err)) return false;
  cg_before_kernel(stream);
  for (const cg_Leg *leg = r->legs; !code && leg < r->legs + r->count; leg++)
    if (leg->kind == CG_COPY_LEG)
      code = cu->MemcpyDtoDAsync(to + leg->to, from + leg->from, leg->bytes,
                                 queue);
  if (!code && w->size > 1) {
    if (i->on_gpu)
      of_nccl = queue_on_gpu(w->nccl, i, r, from, to, queue);
    else
      code = queue_on_cpu(w, cu, i, r, from, to, queue);
  }
  return cg_finish(device, code, "move an array between ranks", err) &&
         cg_nccl_check(of_nccl, "move an array between ranks", err);
}
