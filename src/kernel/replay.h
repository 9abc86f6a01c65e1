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

/* Queues the graph's work, if cg_may_replay allows it. */
bool cg_replay(const cg_Graph *graph, cg_Stream *stream, cg_Error *err);

/* It never waits, so a finalizer may use it. */
void cg_graph_close(cg_Graph *graph);

#endif
