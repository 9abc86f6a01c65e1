/* Running a graph, in order with other work on what it holds. */
#include "kernel/replay.h"

#include <stdlib.h>

#include "kernel/lookup.h"
#include "memory/hold.h"
#include "memory/order.h"
#include "memory/temporary.h"
#include "runtime/failure.h"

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
    if (cg_owns(stream, h->storage)) continue;
    if (!cg_order(h->storage, use, h->dtype, err)) return false;
    if (cg_has_unset(h->storage)) cg_note_overwrite(h->storage, h->unset);
  }
  for (size_t i = 0; i < g->nmodules; i++)
    if (!cg_touch_variables(g->modules[i], stream, err)) return false;
  return true;
}

bool cg_may_replay(const cg_Graph *g, const cg_Stream *stream, cg_Error *err) {
  const cg_Device *device = g->device;
  if (device->session->recording)
    return cg_fail(err, "a graph cannot be called inside cg.record; call the "
                        "function that it was recorded from");
  if (stream->device != device)
    return cg_fail(err, "the graph was recorded on %s, but %s is current",
                   device->card->id, stream->device->card->id);
  for (const cg_Hold *h = g->holds; h < g->holds + g->nholds; h++)
    if (h->storage->freed)
      return cg_refuse_array(&(cg_Array){.storage = h->storage},
                             "an array that the graph uses", err);
  return true;
}

bool cg_order_replay(const cg_Graph *g, cg_Stream *stream, cg_Error *err) {
  return cg_may_replay(g, stream, err) && order_holds(g, stream, err) &&
         (!g->failures || cg_follow(stream, g->failures->last, err));
}

bool cg_launch_graph(const cg_Graph *g, cg_Stream *stream, cg_Error *err) {
  cg_Device *device = g->device;
  if (g->failures) cg_note_replay(g->failures, stream);
  if (!cg_enter(device, err)) return false;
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
  cg_end_reuse(g);
  while (g->nholds) cg_storage_release(g->holds[--g->nholds].storage);
  while (g->nmodules) g->modules[--g->nmodules]->refs--;
  *g->link = g->next;
  if (g->next) g->next->link = g->link;
  free(g->holds);
  free(g->modules);
  free(g);
}
