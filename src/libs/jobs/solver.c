/* A device's cuSOLVER handle, and the choice of a function for each job. The
 * handle has scratch of its own, so it is opaque storage that every job writes.
 * That keeps the jobs of different streams apart. */
#include "libs/jobs/solver.h"

#include <limits.h>
#include <stdlib.h>

#include "libs/blas.h"
#include "libs/cublas.h"
#include "libs/failure.h"
#include "libs/jobs/cusolver.h"
#include "memory/order.h"
#include "memory/pool.h"
#include "runtime/graph.h"

typedef struct cg_Solver {
  const cg_Cusolver *library;
  cg_Device *device;
  cg_Storage *storage;
  cusolverHandle handle;
  void *settings[CG_SETTINGS];
} Solver;

/* Jacobi's method takes so many matrices at once, which bounds its scratch. */
enum { JACOBI_BATCH = 1 << 14 };

static bool finish(cg_Device *device, int status, const char *action,
                   cg_Error *err) {
  return cg_finish_library(device, "cuSOLVER", status,
                           status == CUSOLVER_ALLOC_FAILED, action, err);
}

static void destroy(void *owner) {
  Solver *s = owner;
  const cg_Device *device = s->device;
  int mode;
  if (s->handle && !cg_push_context(device->cu, device->context, &mode)) {
    bool excluded = cg_exclude_recordings();
    for (int i = 0; i < CG_SETTINGS; i++)
      if (s->settings[i]) s->library->DestroySettings[i](s->settings[i]);
    s->library->Destroy(s->handle);
    cg_admit_recordings(excluded);
    cg_pop_context(device->cu, mode);
  }
  free(s);
}

static int create(Solver *s) {
  cusolverHandle handle;
  int status = s->library->Create(&handle);
  if (!status) s->handle = handle;
  for (int i = 0; !status && i < CG_SETTINGS; i++)
    status = s->library->CreateSettings[i](&s->settings[i]);
  return status;
}

static bool open_solver(cg_Device *device, cg_Error *err) {
  const cg_Cusolver *library = cg_cusolver(cg_newest_cuda(device->card));
  if (!cg_has_library(&library->file, "cuSOLVER", err)) return false;
  cg_Storage *storage = cg_reserve_opaque(device, 0, err);
  Solver *s = storage ? cg_new(1, sizeof *s, err) : NULL;
  if (s) {
    *s = (Solver){library, device, .storage = storage};
    storage->memory.owner = s;
    storage->memory.release = destroy;
  }
  if (s && cg_enter(device, err) &&
      finish(device, create(s), "start cuSOLVER", err))
    device->solver = s;
  else if (storage)
    cg_storage_release(storage);
  return device->solver;
}

/* Gives how many matrices of a job one call takes, or 0 if they go one by one.
 */
static int64_t count_at_once(const cg_Job *job) {
  int64_t count = cg_count_of(&job->a);
  int rows = cg_rows_of(&job->a);
  bool by_jacobi =
      job->routine == CG_GESVD
          ? rows <= CG_SMALL_SVD
          : job->routine == CG_SYEVD && count > 1 && rows <= CG_SMALL_SYEVD;
  if (by_jacobi) return count < JACOBI_BATCH ? count : JACOBI_BATCH;
  return job->addresses.layout.shape.rank ? count : 0;
}

/* This is a call for one matrix, or for 'count' of them if that is not 0. If
 * 'needed' is set, the functions that take a Call queue nothing, and only raise
 * it to the bytes of scratch that they would use. Each gives cuSOLVER's status.
 */
typedef struct {
  const Solver *solver;
  const cg_Solvers *f;
  const cg_Job *job;
  int count;
  size_t *needed;
} Call;

static size_t element_size(const Call *c) {
  return cg_dtypes[c->job->a.dtype].size;
}

static int need(const Call *c, int status, size_t bytes) {
  if (!status && bytes > *c->needed) *c->needed = bytes;
  return status;
}

/* Counts the elements of the job's scratch that follow so many bytes. */
static int room_after(const Call *c, size_t skipped) {
  size_t room =
      ((size_t)cg_count_of(&c->job->work) - skipped) / element_size(c);
  return room < INT_MAX ? (int)room : INT_MAX;
}

static size_t matrix_bytes(const Call *c) {
  const cg_Batch *a = &c->job->a;
  return (size_t)cg_rows_of(a) * (size_t)cg_columns_of(a) * element_size(c);
}

/* The scratch of an SVD begins with a copy of the matrix. */
static size_t after_copy(const Call *c) {
  return (matrix_bytes(c) + 255) / 256 * 256;
}

/* The polar decomposition is several times faster than the other methods. But
 * it perturbs a matrix that is nearly singular, and its result is then no use.
 */
static int by_polar(const Call *c, bool *is_exact) {
  const cg_Job *job = c->job;
  const cg_Cusolver *library = c->solver->library;
  int m = cg_rows_of(&job->a), n = cg_columns_of(&job->a);
  int type = cg_is_complex(job->a.dtype) ? CUBLAS_C128 : CUBLAS_F64;
  size_t on_device = 0, on_host = 0;
  double perturbation = 0;
#define PROBLEM                                                                \
  c->solver->handle, c->solver->settings[CG_POLAR_SETTINGS], job->option,      \
      cg_columns_of(&job->b) < m, m, n, type, job->a.address, m, CUBLAS_F64,   \
      job->vector.address, type, job->b.address, m, type, job->c.address, n,   \
      type
  int status = library->gesvdp_size(PROBLEM, &on_device, &on_host);
  if (status || c->needed)
    return status ? status : need(c, 0, after_copy(c) + on_device);
  void *scratch = malloc(on_host + 1);
  if (!scratch) return CUSOLVER_ALLOC_FAILED;
  status =
      library->gesvdp(PROBLEM, job->work.address + after_copy(c), on_device,
                      scratch, on_host, job->info.address, &perturbation);
#undef PROBLEM
  cg_Device *device = c->solver->device;
  device->cu->StreamSynchronize(cg_queue(cg_stream_on(device)));
  free(scratch);
  *is_exact = perturbation == 0;
  return status;
}

/* The classic method works on the copy. It gives the adjoint of V, which goes
 * where the matrix was until cuBLAS has turned it into V. */
static int by_bidiagonal(const Call *c) {
  const cg_Job *job = c->job;
  cusolverHandle h = c->solver->handle;
  int m = cg_rows_of(&job->a), n = cg_columns_of(&job->a), size = 0;
  if (c->needed) {
    int status = c->f->gesvd_size(h, m, n, &size);
    return need(c, status, after_copy(c) + (size_t)size * element_size(c));
  }
  signed char of_v = job->option ? 'A' : 'N', of_u = of_v;
  if (job->option && cg_columns_of(&job->b) < m) of_u = 'S';
  int status = c->f->gesvd(h, of_u, of_v, m, n, job->work.address, m,
                           job->vector.address, job->b.address, m,
                           job->a.address, n, job->work.address + after_copy(c),
                           room_after(c, after_copy(c)), 0, job->info.address);
  if (status || !job->option) return status;
  return cg_blas_adjoint(c->solver->device, job->a.dtype, n, job->a.address,
                         job->c.address);
}

static int decompose(const Call *c) {
  cg_Device *device = c->solver->device;
  bool is_done = false;
  int status = c->needed ? 0
                         : (int)device->cu->MemcpyDtoDAsync(
                               c->job->work.address, c->job->a.address,
                               matrix_bytes(c), cg_queue(cg_stream_on(device)));
  if (!status && cg_columns_of(&c->job->a) > CG_SMALL_SVD)
    status = by_polar(c, &is_done);
  return status || is_done ? status : by_bidiagonal(c);
}

static int measure(const Call *c) {
  const cg_Job *job = c->job;
  const cg_Solvers *f = c->f;
  void *const *settings = c->solver->settings;
  cusolverHandle h = c->solver->handle;
  int m = cg_rows_of(&job->a), n = cg_columns_of(&job->a), size = 0, status = 0;
  switch (job->routine) {
  case CG_GETRF:
    if (!c->count) status = f->getrf_size(h, m, n, 0, m, &size);
    break;
  case CG_POTRF:
    if (!c->count) status = f->potrf_size(h, CUSOLVER_LOWER, n, 0, n, &size);
    break;
  case CG_GEQRF: status = f->geqrf_size(h, m, n, 0, m, &size); break;
  case CG_ORGQR:
    status =
        f->orgqr_size(h, m, n, cg_columns_of(&job->vector), 0, m, 0, &size);
    break;
  case CG_SYEVD:
    status =
        c->count
            ? f->syevj_size(h, job->option, CUSOLVER_LOWER, n, 0, n, 0, &size,
                            settings[CG_SYEVJ_SETTINGS], c->count)
            : f->syevd_size(h, job->option, CUSOLVER_LOWER, n, 0, n, 0, &size);
    break;
  case CG_GESVD:
    if (!c->count) return decompose(c);
    status = f->gesvdj_size(h, job->option, m, n, 0, m, 0, 0, m, 0, n, &size,
                            settings[CG_GESVDJ_SETTINGS], c->count);
    break;
  default: break;
  }
  return need(c, status, (size_t)size * element_size(c));
}

static int queue(const Call *c) {
  const cg_Job *job = c->job;
  const cg_Solvers *f = c->f;
  void *const *settings = c->solver->settings;
  cusolverHandle h = c->solver->handle;
  CUdeviceptr a = job->a.address, b = job->b.address, work = job->work.address;
  CUdeviceptr vector = job->vector.address, info = job->info.address;
  int m = cg_rows_of(&job->a), n = cg_columns_of(&job->a),
      room = room_after(c, 0);
  switch (job->routine) {
  case CG_GETRF: return f->getrf(h, m, n, a, m, work, vector, info);
  case CG_GETRS:
    return f->getrs(h, false, n, cg_columns_of(&job->b), a, n, vector, b, n,
                    info);
  case CG_POTRF:
    return c->count ? f->potrf_all(h, CUSOLVER_LOWER, n, job->addresses.address,
                                   n, info, c->count)
                    : f->potrf(h, CUSOLVER_LOWER, n, a, n, work, room, info);
  case CG_GEQRF: return f->geqrf(h, m, n, a, m, vector, work, room, info);
  case CG_ORGQR:
    return f->orgqr(h, m, n, cg_columns_of(&job->vector), a, m, vector, work,
                    room, info);
  case CG_SYEVD:
    return c->count
               ? f->syevj(h, job->option, CUSOLVER_LOWER, n, a, n, vector, work,
                          room, info, settings[CG_SYEVJ_SETTINGS], c->count)
               : f->syevd(h, job->option, CUSOLVER_LOWER, n, a, n, vector, work,
                          room, info);
  default:
    return c->count ? f->gesvdj(h, job->option, m, n, a, m, vector, b, m,
                                job->c.address, n, work, room, info,
                                settings[CG_GESVDJ_SETTINGS], c->count)
                    : decompose(c);
  }
}

/* Only cuBLAS has LU factors for a whole batch. */
static bool is_for_cublas(const cg_Job *job) {
  return job->routine <= CG_GETRS && job->addresses.layout.shape.rank;
}

bool cg_solver_prepare(cg_Device *device, const cg_Job *job, size_t *work,
                       cg_Error *err) {
  if ((is_for_cublas(job) || job->routine == CG_GESVD) &&
      !cg_blas_open(device, err))
    return err->code ? false
                     : cg_fail(err, "cuBLAS is needed: %s",
                               cg_text("%s", err->text).text);
  if (is_for_cublas(job)) return true;
  if (!device->solver && !open_solver(device, err)) return false;
  if (!work) return true;
  const Solver *s = device->solver;
  Call c = {s, &s->library->of[cg_letter_of(job->a.dtype)], job,
            (int)count_at_once(job), work};
  return cg_enter(device, err) &&
         finish(device, measure(&c), "size a solver's scratch", err);
}

bool cg_solver_run(cg_Device *device, const cg_Job *job, cg_Error *err) {
  if (is_for_cublas(job)) return cg_blas_solve(device, job, err);
  const Solver *s = device->solver;
  cg_Stream *stream = cg_stream_on(device);
  if (!cg_order(s->storage, cg_whole_use(stream, CG_UPDATES), CG_U8, err) ||
      !cg_enter(device, err))
    return false;
  int64_t total = cg_count_of(&job->a), most = count_at_once(job);
  int status = s->library->SetStream(s->handle, cg_queue(stream));
  for (int64_t i = 0; !status && i < total; i += most ? most : 1) {
    cg_Job part = cg_job_item(job, i);
    Call c = {s, &s->library->of[cg_letter_of(job->a.dtype)], &part,
              (int)(most < total - i ? most : total - i), NULL};
    status = queue(&c);
  }
  return finish(device, status, "factor a matrix", err);
}
