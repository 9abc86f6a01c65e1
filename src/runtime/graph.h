/* Recording work in a graph, and replaying it.
 *
 * The work of all a device's streams is captured on one that is kept for this,
 * in relaxed mode. So the real streams stay free to allocate, load and wait,
 * and the host's may be of any kind. */
#ifndef CG_GRAPH_H
#define CG_GRAPH_H

#include "memory/order.h"

typedef struct {
  cg_Storage *storage;
  cg_Use use;     /* All of the graph's together, but for its point. */
  cg_Range unset; /* The bytes that were unset, and that the graph leaves so. */
  cg_Dtype dtype;
} cg_Hold;

/* It replays addresses, so it has a reference to all that they belong to. */
typedef struct cg_Graph {
  struct cg_Graph *next, **link; /* in its session */
  cg_Device *device;
  uint64_t number; /* Among the recordings on that device, from 1. */
  struct cg_Failures *failures; /* NULL if no kernel of it can fail */
  CUgraphExec exec;
  cg_Hold *holds;
  cg_Module **modules;
  size_t nholds, nmodules, launches;
} cg_Graph;

/* Sets the session's 'recording', until the next ends that. */
cg_Graph *cg_record_begin(cg_Device *device, cg_Error *err);
bool cg_record_end(cg_Graph *graph, bool keep, cg_Error *err);

bool cg_hold(cg_Graph *graph, cg_Storage *storage, cg_Use use, cg_Dtype dtype,
             cg_Error *err);
bool cg_hold_launch(cg_Graph *graph, cg_Module *module, cg_Error *err);

bool cg_replay(const cg_Graph *graph, cg_Stream *stream, cg_Error *err);

/* Never waits, so a finalizer may use it. */
void cg_graph_close(cg_Graph *graph);

/* A wait for a whole context would spoil any thread's recording. These stand
 * around one, and hold it back until those are over. */
bool cg_exclude_recordings(void);
void cg_admit_recordings(bool excluded);

#endif
