/* The world is the processes that a launcher has started together, which are
 * its ranks. MPI can start only once, so a process has one such world until it
 * exits, and lends it to one session at a time. Without a launcher, each
 * session has a world of its own, with one rank. */
#ifndef CG_WORLD_H
#define CG_WORLD_H

#include "runtime/state.h"
#include "world/meeting.h"

/* Whether joining would use MPI. */
bool cg_has_company(void);

/* Sets the session's world, and gives the device that this rank should use. It
 * waits for the other ranks. After a failure it may be called again. */
cg_Device *cg_join_world(cg_Session *session, cg_Error *err);

/* The session's work must be over. */
void cg_leave_world(cg_Session *session);

#endif
