/* Fourier transforms by cuFFT, and each device's cache of their plans. */
#ifndef CG_CUFFT_H
#define CG_CUFFT_H

#include "driver/library.h"
#include "libs/jobs/job.h"

/* Loads the newest cuFFT up to a major version of CUDA; see cg_Library. */
const cg_Library *cg_cufft(int newest);

/* These are cg_prepare_job and cg_run_job, for a transform on a GPU. */
bool cg_fft_prepare(cg_Device *device, const cg_Job *job, size_t *work,
                    cg_Error *err);
bool cg_fft_run(cg_Device *device, const cg_Job *job, cg_Error *err);

/* Drops the cached plans. Each goes once no work and no graph uses it. */
void cg_fft_forget(cg_Device *device);

#endif
