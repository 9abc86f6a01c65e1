/* Choosing a job's library. */
#include "libs/jobs/routine.h"

#include "libs/blas.h"
#include "libs/jobs/cufft.h"
#include "libs/jobs/fftw.h"
#include "libs/jobs/lapack.h"
#include "libs/jobs/solver.h"
#include "memory/unset.h"
#include "runtime/stream.h"

/* cuSOLVER waits for its own kernels in these. The CPU device refuses to record
 * them too, so that a program which runs there also runs on a GPU. */
static bool may_wait(cg_Device *device, const cg_Job *job, cg_Error *err) {
  if (job->routine != CG_SYEVD && job->routine != CG_GESVD) return true;
  return cg_may_wait(cg_stream_on(device),
                     job->routine == CG_SYEVD ? "find eigenvalues"
                                              : "find singular values",
                     err);
}

bool cg_prepare_job(cg_Device *device, const cg_Job *job, size_t *work,
                    cg_Error *err) {
  if (work) *work = 0;
  if (!may_wait(device, job, err)) return false;
  if (!device->cu->in_system_memory)
    return (job->routine == CG_TRANSFORM ? cg_fft_prepare : cg_solver_prepare)(
        device, job, work, err);
  if (job->routine == CG_TRANSFORM)
    return cg_has_library(cg_fftw(job->a.dtype), "FFTW", err);
  if (work) *work = cg_lapack_work(job);
  return cg_has_library(cg_lapack(), "LAPACK", err);
}

static void run_on_cpu(const void *data, const CUdeviceptr *addresses) {
  cg_Job job = *(const cg_Job *)data;
  for (int i = 0; i < CG_JOB_ARRAYS; i++) job.arrays[i].address = addresses[i];
  (job.routine == CG_TRANSFORM ? cg_fftw_run : cg_lapack_run)(&job);
}

static bool queue_on_cpu(cg_Device *device, const cg_Job *job, cg_Error *err) {
  _Static_assert((int)CG_JOB_ARRAYS <= (int)CU_HOST_ADDRESSES, "they must fit");
  CUhostWork work = {run_on_cpu, job, sizeof *job,
                     .read_only = job->routine == CG_TRANSFORM};
  for (int i = 0; i < CG_JOB_ARRAYS; i++)
    work.addresses[i] = job->arrays[i].address;
  if (!cg_enter(device, err)) return false;
  CUstream queue = cg_queue(cg_stream_on(device));
  return cg_finish(device, device->cu->LaunchHostWork(&work, queue),
                   "call a library", err);
}

bool cg_run_job(cg_Device *device, const cg_Job *job, cg_Error *err) {
  cg_before_kernel(cg_stream_on(device));
  bool queued =
      (device->cu->in_system_memory   ? queue_on_cpu
       : job->routine == CG_MULTIPLY  ? cg_multiply
       : job->routine == CG_TRANSFORM ? cg_fft_run
                                      : cg_solver_run)(device, job, err);
  cg_end_overwrites(device, queued);
  return queued;
}
