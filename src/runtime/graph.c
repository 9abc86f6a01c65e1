/* Capturing a graph, holding what it uses, and replaying it. */
#include "runtime/graph.h"

#include <pthread.h>
#include <stdlib.h>

#include "kernel/module.h"
#include "runtime/failure.h"

static pthread_rwlock_t recordings = PTHREAD_RWLOCK_INITIALIZER;
static _Thread_local int own_recordings;

bool cg_exclude_recordings(void) {
  return own_recordings == 0 && pthread_rwlock_wrlock(&recordings) == 0;
}

void cg_admit_recordings(bool excluded) {
  if (excluded) pthread_rwlock_unlock(&recordings);
}

static void count_recordings(int change) {
  if (own_recordings == 0) pthread_rwlock_rdlock(&recordings);
  own_recordings += change;
  if (own_recordings == 0) pthread_rwlock_unlock(&recordings);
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

static bool add_hold(cg_Graph *g, cg_Storage *s, const cg_Use *use,
                     cg_Dtype dtype, cg_Error *err) {
  cg_Hold *holds = cg_grow(g->holds, g->nholds, sizeof *holds, err);
  if (!holds) return false;
  g->holds = holds;
  holds[s->hold = g->nholds++] = (cg_Hold){
      .storage = s, .use.bytes = use->bytes, .unset = s->unset, .dtype = dtype};
  s->refs++;
  return true;
}

/* A hold counts as a read only where the graph needs what another graph has
 * yet to write. An array that this recording made is held before it is unset.
 */
bool cg_hold(cg_Graph *g, cg_Storage *s, cg_Use use, cg_Dtype dtype,
             cg_Error *err) {
  if (!cg_recordable(s->device, err)) return false;
  bool held = s->hold < g->nholds && g->holds[s->hold].storage == s;
  if (!held && !add_hold(g, s, &use, dtype, err)) return false;
  cg_Hold *h = &g->holds[s->hold];
  cg_widen_use(&h->use, &use);
  h->use.reads |= use.reads && cg_ranges_meet(h->unset, use.bytes);
  h->unset = cg_unset_after(h->unset, &use);
  if (s->recording == g->number && use.writes && s->bytes > 0) {
    s->unset = (cg_Range){0, SIZE_MAX};
    s->owned = 0;
  }
  return true;
}

bool cg_hold_launch(cg_Graph *g, cg_Module *m, cg_Error *err) {
  size_t i = g->nmodules;
  while (i > 0 && g->modules[i - 1] != m) i--;
  if (i == 0) {
    cg_Module **modules =
        cg_grow(g->modules, g->nmodules, sizeof(cg_Module *), err);
    if (!modules) return false;
    g->modules = modules;
    modules[g->nmodules++] = m;
    m->refs++;
  }
  g->launches++;
  return true;
}

static bool order_holds(const cg_Graph *g, cg_Stream *stream, cg_Error *err) {
  for (const cg_Hold *h = g->holds; h < g->holds + g->nholds; h++) {
    cg_Use use = h->use;
    use.point = cg_now(stream);
    if (h->storage->freed)
      return cg_fail(err, "an array that the graph uses was %s",
                     cg_fate(h->storage));
    if (cg_owns(stream, h->storage)) continue;
    if (!cg_order(h->storage, use, h->dtype, err)) return false;
    if (cg_has_unset(h->storage)) cg_note_overwrite(h->storage, h->unset);
  }
  for (size_t i = 0; i < g->nmodules; i++)
    if (!cg_touch_variables(g->modules[i], stream, err)) return false;
  return true;
}

bool cg_replay(const cg_Graph *g, cg_Stream *stream, cg_Error *err) {
  cg_Device *device = g->device;
  if (device->session->recording)
    return cg_fail(err, "a graph cannot be called inside cg.record; call the "
                        "function that it was recorded from");
  if (stream->device != device)
    return cg_fail(err, "the graph was recorded on %s, but %s is current",
                   device->card->id, stream->device->card->id);
  if (!order_holds(g, stream, err) ||
      (g->failures && !cg_failures_replay(g->failures, stream, err)) ||
      !cg_enter(device, err))
    return false;
  cg_before_kernel(stream);
  CUresult code = cg_stream_status(stream);
  if (!code) code = device->cu->GraphLaunch(g->exec, stream->handle);
  if (!code) cg_note_launch(stream, "a graph");
  cg_end_overwrites(device, !code);
  return cg_finish(device, code, "replay a graph", err);
}

void cg_graph_close(cg_Graph *g) {
  cg_Device *device = g->device;
  cg_Error ignored;
  if (device->session->recording == g) cg_record_end(g, false, &ignored);
  if (g->exec && cg_enter(device, &ignored)) {
    device->cu->GraphExecDestroy(g->exec);
    cg_leave(device);
  }
  if (g->failures) g->failures->dropped = true;
  while (g->nholds) cg_storage_release(g->holds[--g->nholds].storage);
  while (g->nmodules) g->modules[--g->nmodules]->refs--;
  *g->link = g->next;
  if (g->next) g->next->link = g->link;
  free(g->holds);
  free(g->modules);
  free(g);
}
