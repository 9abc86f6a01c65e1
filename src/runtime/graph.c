/* Beginning and ending the capture of a graph. */
#include "runtime/graph.h"

#include <stdlib.h>

#include "runtime/device.h"

static os_SharedLock recordings = OS_SHARED_LOCK;
static _Thread_local int own_recordings;

bool cg_exclude_recordings(void) {
  return own_recordings == 0 && os_lock_as_writer(&recordings);
}

void cg_admit_recordings(bool excluded) {
  if (excluded) os_unlock_shared(&recordings);
}

static void count_recordings(int change) {
  if (own_recordings == 0) os_lock_as_reader(&recordings);
  own_recordings += change;
  if (own_recordings == 0) os_unlock_shared(&recordings);
}

static CUresult begin_capture(cg_Device *device) {
  const cg_Driver *cu = device->cu;
  CUstream stream = device->recorder;
  CUresult code =
      stream ? CU_SUCCESS : cu->StreamCreate(&stream, CU_STREAM_NON_BLOCKING);
  if (code) return code;
  device->recorder = stream;
  count_recordings(1);
  code = cu->StreamBeginCapture(stream, CU_CAPTURE_RELAXED);
  if (code) count_recordings(-1);
  return code;
}

cg_Graph *cg_record_begin(cg_Device *device, cg_Error *err) {
  cg_Session *session = device->session;
  if (session->recording) {
    cg_set_error(err, "cg.record cannot be used inside cg.record");
    return NULL;
  }
  cg_Graph *g = cg_has_graphs(device, err) ? cg_new(1, sizeof *g, err) : NULL;
  if (!g || !cg_enter(device, err) ||
      !cg_finish(device, begin_capture(device), "begin a recording", err)) {
    free(g);
    return NULL;
  }
  g->device = device;
  g->number = ++device->recordings;
  g->next = session->graphs;
  g->link = &session->graphs;
  if (g->next) g->next->link = &g->next;
  return session->recording = session->graphs = g;
}

static CUresult end_capture(cg_Graph *g, bool keep) {
  const cg_Device *device = g->device;
  CUgraph graph = NULL;
  CUgraphExec exec = NULL;
  CUresult code = device->cu->StreamEndCapture(device->recorder, &graph);
  if (!code && keep)
    code = device->cu->GraphInstantiateWithFlags(&exec, graph, 0);
  if (!code) g->exec = exec;
  if (graph) device->cu->GraphDestroy(graph);
  return code;
}

bool cg_record_end(cg_Graph *g, bool keep, cg_Error *err) {
  cg_Device *device = g->device;
  device->session->recording = NULL;
  bool ok = cg_enter(device, err) &&
            cg_finish(device, end_capture(g, keep), "record a graph", err);
  count_recordings(-1);
  return ok;
}

bool cg_recordable(const cg_Device *device, cg_Error *err) {
  const cg_Graph *recording = device->session->recording;
  return !recording || recording->device == device ||
         cg_fail(err,
                 "cg.record is recording on %s, and cannot take in work on %s",
                 recording->device->card->id, device->card->id);
}
