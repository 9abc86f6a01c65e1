/* Before data moves, the ranks that take part meet on the CPU, through MPI, and
 * compare their intents. Each then queues its part. So the GPUs are only ever
 * given work that matches, and a mistake is an error at its own line. Scripts
 * run ahead of their GPUs, which hides the time that a meeting takes.
 *
 * Sends and receives meet in pairs, so ranks could wait for each other in
 * different meetings. A rank that has waited for long therefore takes part in a
 * census, which tells every rank what all the others are waiting for. */
#ifndef CG_MEETING_H
#define CG_MEETING_H

#include "libs/mpi.h"
#include "libs/nccl.h"
#include "runtime/card.h"
#include "world/intent.h"

/* What a rank tells the others, in a pair, a census or a disagreement. */
typedef struct {
  cg_Intent intent;
  int64_t meetings; /* How many meetings of all ranks it has finished. */
  int64_t balance;  /* The sum of the tokens of its finished pairs. */
} cg_Report;

/* MPI may still use the buffers here after a wait has been given up. So the one
 * world of a process is never freed. A world of one has no MPI. */
typedef struct cg_World {
  int rank, size;
  const cg_Mpi *mpi;
  cg_Handle comm, census_comm;
  ncclComm nccl;     /* It is NULL unless the ranks have joined on GPUs. */
  CUcontext context; /* This and the card are NCCL's. */
  const cg_Card *card;
  /* If it has a text, then the ranks are out of step for good, and every later
   * call fails with it. */
  cg_Error broken;

  int64_t begun; /* How many meetings of any kind this rank has begun. */
  /* The last meeting's token, which no other meeting has. The two ranks of a
   * pair have opposite tokens, so the tokens of all ranks add up to 0. */
  int64_t token;
  /* What each rank brought to the last meeting of all, and two words more. */
  int64_t *numbers;
  int64_t *pairs; /* How often this rank has met each other one alone. */
  cg_Report own, *reports;

  int64_t censuses; /* How many this rank has begun. */
  bool in_census;
  cg_Handle census;
  cg_Report counted, *count; /* What it has told the last, and what all did. */

  struct cg_Leg *legs; /* These two have room for any route; see route.h. */
  cg_Handle *requests;
} cg_World;

/* Waits for the other ranks, or for the other of a pair, and fails if they have
 * another intent. The world stays usable then. It breaks at Ctrl-C, and if the
 * ranks could never meet. 'number' has at most 62 bits. */
bool cg_meet(cg_World *world, const cg_Intent *intent, int64_t number,
             cg_Error *err);

/* Waits until every rank has come to its end, and leaves no request open. */
bool cg_meet_at_end(cg_World *world);

/* Waits for requests that the other ranks are sure to answer soon. */
void cg_complete(const cg_World *world, cg_Handle *requests, int count);

/* Breaks the world with the error of a call that has failed on this rank alone,
 * and gives false. */
bool cg_break(cg_World *world, const cg_Error *err);

#endif
