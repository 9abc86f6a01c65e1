/* The solvers for the CPU device, by LAPACK. */
#ifndef CG_LAPACK_H
#define CG_LAPACK_H

#include "driver/library.h"
#include "libs/jobs/job.h"

/* Loads the library; see cg_Library. */
const cg_Library *cg_lapack(void);

/* Gives the bytes of a job's scratch. */
size_t cg_lapack_work(const cg_Job *job);

/* Does a job at once. Its addresses are those of system memory. */
void cg_lapack_run(const cg_Job *job);

#endif
