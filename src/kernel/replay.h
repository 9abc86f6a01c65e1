/* The life of a graph after its recording. */
#ifndef CG_REPLAY_H
#define CG_REPLAY_H

#include "kernel/module.h"
#include "runtime/graph.h"

/* Counts a launch in the graph that is being recorded, and holds its module. */
bool cg_hold_launch(cg_Graph *graph, cg_Module *module, cg_Error *err);

/* Refuses a replay in a recording, on another device or with a freed array. */
bool cg_may_replay(const cg_Graph *graph, const cg_Stream *stream,
                   cg_Error *err);

/* A replay is these two. The first calls cg_may_replay, and announces the uses
 * of the graph's storage. Only the driver can make the second fail. */
bool cg_order_replay(const cg_Graph *graph, cg_Stream *stream, cg_Error *err);
bool cg_launch_graph(const cg_Graph *graph, cg_Stream *stream, cg_Error *err);

/* It never waits, so a finalizer may use it. */
void cg_graph_close(cg_Graph *graph);

#endif
