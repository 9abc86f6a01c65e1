/* A call of the world as a step of a stream, or of a graph. */
#ifndef CG_WORLD_STEP_H
#define CG_WORLD_STEP_H

#include "memory/array.h"
#include "runtime/graph.h"
#include "world/meeting.h"

/* Refuses a device whose arrays cannot reach the other ranks. */
bool cg_check_reach(const cg_World *world, const cg_Device *device,
                    cg_Error *err);

/* Meets the other ranks, and moves nothing. It sets the shape of the result
 * that all_gather or all_to_all would give. */
bool cg_find_result(cg_World *world, const cg_Intent *intent, cg_Shape *result,
                    cg_Error *err);

/* Meets the other ranks, and queues this rank's part on the current stream. The
 * arrays are live and dense, and are the same for a call that works in place.
 */
bool cg_queue_together(cg_World *world, const cg_Intent *intent,
                       const cg_Array *a, const cg_Array *result,
                       cg_Error *err);

/* Replays a graph. If that has such steps, then all ranks must do so. */
bool cg_replay(const cg_Graph *graph, cg_Stream *stream, cg_Error *err);

#endif
