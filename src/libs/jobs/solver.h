/* The solvers on a GPU, by cuSOLVER. */
#ifndef CG_SOLVER_H
#define CG_SOLVER_H

#include "libs/jobs/job.h"

/* These are cg_prepare_job and cg_run_job, for a solver on a GPU. */
bool cg_solver_prepare(cg_Device *device, const cg_Job *job, size_t *work,
                       cg_Error *err);
bool cg_solver_run(cg_Device *device, const cg_Job *job, cg_Error *err);

#endif
