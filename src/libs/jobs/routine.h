/* Running a job with the library that suits its device: cuBLAS, cuFFT or
 * cuSOLVER on a GPU, and FFTW or LAPACK on the CPU device. */
#ifndef CG_ROUTINE_H
#define CG_ROUTINE_H

#include "libs/jobs/job.h"

/* Opens the library, and makes whatever else the job needs, such as a plan. It
 * may wait, so it must come before the job's arrays are touched. It needs no
 * addresses. If 'work' is not NULL, it gets the bytes of the job's scratch. It
 * takes no product, for which the recipe's writer has opened cuBLAS. */
bool cg_prepare_job(cg_Device *device, const cg_Job *job, size_t *work,
                    cg_Error *err);

/* Queues a prepared job on the current stream. */
bool cg_run_job(cg_Device *device, const cg_Job *job, cg_Error *err);

#endif
