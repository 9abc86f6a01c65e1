/* How the ranks of a job end: together if all goes well, and else at once. */
#ifndef CG_ENDING_H
#define CG_ENDING_H

#include "world/meeting.h"

/* Starts a thread that ends this process where nothing could raise an error:
 * if NCCL loses a link, and if joining is interrupted or takes too long. */
bool cg_start_watch(cg_Error *err);

/* These stand around the calls that block until all ranks have made them. After
 * the second, the thread watches 'nccl', unless that is NULL. */
void cg_begin_joining(double seconds);
void cg_end_joining(int rank, ncclComm nccl);

/* Has the world's ranks meet when MPI is finalized. If MPI is ours, then the
 * process's exit does that, or ends the job if its status is not 0. */
bool cg_plan_ending(cg_World *world, bool mpi_is_ours, cg_Error *err);

#endif
