/* Recording work in a graph. memory/hold.h keeps what the work uses, and
 * kernel/replay.h runs the graph.
 *
 * The work of all a device's streams is captured on one that is kept for this,
 * in relaxed mode. So the real streams stay free to allocate, load and wait,
 * and the host's may be of any kind. */
#ifndef CG_GRAPH_H
#define CG_GRAPH_H

#include "runtime/state.h"

/* A graph replays addresses, so it refers to the storage and the modules that
 * they belong to. */
typedef struct cg_Graph {
  struct cg_Graph *next, **link; /* In its session's list. */
  cg_Device *device;
  uint64_t number; /* Among the recordings on that device, from 1. */
  struct cg_Failures *failures; /* NULL if none of its kernels can fail. */
  CUgraphExec exec;
  struct cg_Hold *holds;
  struct cg_Module **modules;
  size_t nholds, nmodules, launches;
  /* These tell which steps it shares with other ranks; see world/step.c. */
  bool meets;
  int64_t digest, balance;
} cg_Graph;

/* Between these two, the graph is the session's 'recording'. */
cg_Graph *cg_record_begin(cg_Device *device, cg_Error *err);
bool cg_record_end(cg_Graph *graph, bool keep, cg_Error *err);

/* During a recording, this refuses work on any other device. */
bool cg_recordable(const cg_Device *device, cg_Error *err);

/* A wait for a whole context would spoil any thread's recording. These stand
 * around such a wait, and hold it back until no thread records. */
bool cg_exclude_recordings(void);
void cg_admit_recordings(bool excluded);

#endif
