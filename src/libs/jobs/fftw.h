/* Fourier transforms for the CPU device, by FFTW. */
#ifndef CG_FFTW_H
#define CG_FFTW_H

#include "driver/library.h"
#include "libs/jobs/job.h"

/* Loads the library for a dtype's precision; see cg_Library. */
const cg_Library *cg_fftw(cg_Dtype dtype);

/* Does a job at once. Its addresses are those of system memory. */
void cg_fftw_run(const cg_Job *job);

#endif
