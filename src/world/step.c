/* All that can fail on one rank alone is done before the ranks meet. After the
 * meeting the others count on this rank, so a failure then breaks the world. */
#include "world/step.h"

#include "kernel/replay.h"
#include "memory/order.h"
#include "world/carry.h"

bool cg_check_reach(const cg_World *w, const cg_Device *device, cg_Error *err) {
  return w->size == 1 || device->cu->in_system_memory ||
         (w->nccl && device->context == w->context) ||
         cg_fail(err,
                 "the arrays of %s cannot reach the other ranks; use those of "
                 "world.device",
                 device->card->id);
}

static bool meet_and_route(cg_World *w, const cg_Intent *i, cg_Route *route,
                           cg_Error *err) {
  *route = (cg_Route){w->rank, w->size, w->numbers, .legs = w->legs};
  return cg_meet(w, i, cg_count_rows(&i->shape), err) &&
         cg_find_route(route, i, err);
}

bool cg_find_result(cg_World *w, const cg_Intent *i, cg_Shape *result,
                    cg_Error *err) {
  cg_Route route;
  if (!meet_and_route(w, i, &route, err)) return false;
  *result = i->shape;
  if (result->rank == 0) result->rank = 1;
  result->extent[0] = route.result;
  return cg_shape_check(result, err);
}

static bool touch_rows(const cg_Array *a, int64_t first, int64_t count,
                       cg_Stream *stream, cg_Access access, cg_Error *err) {
  cg_Layout rows = a->layout;
  cg_narrow(&rows, 0, first, count, 1);
  cg_Array part = cg_view(a, &rows);
  return cg_touch(&part, stream, access, err);
}

/* Only the halos and the rows beside them are used, so that another stream can
 * work on the rest meanwhile. A halo at the end of the domain stays as it is.
 */
static bool touch_edges(const cg_Array *a, int64_t width, cg_Stream *stream,
                        cg_Error *err) {
  int64_t n = a->layout.shape.extent[0];
  int64_t edge = n - 2 * width < width ? n - 2 * width : width;
  return touch_rows(a, 0, width, stream, CG_UPDATES, err) &&
         touch_rows(a, width, edge, stream, CG_READS, err) &&
         touch_rows(a, n - width - edge, edge, stream, CG_READS, err) &&
         touch_rows(a, n - width, width, stream, CG_UPDATES, err);
}

static bool touch(const cg_World *w, const cg_Intent *i, const cg_Array *a,
                  const cg_Array *result, cg_Stream *stream, cg_Error *err) {
  switch (i->verb) {
  case CG_EXCHANGE_HALOS: return touch_edges(a, i->option, stream, err);
  case CG_ALL_REDUCE: return cg_touch(a, stream, CG_UPDATES, err);
  case CG_SEND: return cg_touch(a, stream, CG_READS, err);
  case CG_RECEIVE: return cg_touch(a, stream, CG_STORES, err);
  case CG_BROADCAST:
    return cg_touch(a, stream, i->option == w->rank ? CG_READS : CG_STORES,
                    err);
  default:
    return cg_touch(a, stream, CG_READS, err) &&
           cg_touch(result, stream, CG_OVERWRITES, err);
  }
}

/* Two ranks' graphs belong together if they were recorded in the same meetings
 * of all ranks, and if the tokens of all their pairs add up to 0. */
static void note_in_graph(cg_Graph *g, const cg_World *w, const cg_Intent *i) {
  g->meets = true;
  if (cg_is_pairwise(i))
    g->balance = (g->balance + w->token) & CG_DIGEST_BITS;
  else
    g->digest = cg_digest_more(g->digest, w->token);
}

/* The CPU device would put its work off until a wait. Another rank that has
 * begun its part could then keep this one waiting in a later meeting. */
static bool run_if_on_cpu(const cg_World *w, cg_Stream *stream, cg_Error *err) {
  if (!stream->device->cu->in_system_memory) return true;
  bool ran = cg_sync(stream, err);
  if (w->broken.text[0]) *err = w->broken;
  return ran && !w->broken.text[0];
}

static CUdeviceptr address_of(const cg_Array *a) {
  return cg_array_bytes(a) ? cg_array_address(a) : 0;
}

bool cg_queue_together(cg_World *w, const cg_Intent *i, const cg_Array *a,
                       const cg_Array *result, cg_Error *err) {
  cg_Device *device = a->storage->device;
  cg_Stream *stream = cg_stream_on(device);
  cg_Graph *recording = device->session->recording;
  cg_Route route;
  if (!cg_usable(device, err) ||
      (w->size > 1 && !cg_not_captured(stream, "meet other ranks", err)) ||
      !touch(w, i, a, result, stream, err) ||
      !meet_and_route(w, i, &route, err))
    return false;
  if (!cg_carry(w, device, i, &route, address_of(a),
                i->verb == CG_SEND ? 0 : address_of(result), err))
    return w->size > 1 && cg_break(w, err);
  cg_end_overwrites(device, true);
  if (w->size == 1) return true;
  if (!recording) return run_if_on_cpu(w, stream, err);
  note_in_graph(recording, w, i);
  return true;
}

static bool replay_together(const cg_Graph *g, cg_Stream *stream,
                            cg_Error *err) {
  cg_World *w = g->device->session->world;
  cg_Intent intent = {CG_REPLAY, .option = g->digest};
  int64_t balance = 0;
  if (!cg_not_captured(stream, "meet other ranks", err) ||
      !cg_meet(w, &intent, g->balance, err))
    return false;
  for (int k = 0; k < w->size; k++)
    balance = (balance + w->numbers[k]) & CG_DIGEST_BITS;
  if (balance)
    return cg_fail(err, "the ranks disagree: they call graphs whose sends and "
                        "receives were not recorded together");
  return cg_launch_graph(g, stream, err) ? run_if_on_cpu(w, stream, err)
                                         : cg_break(w, err);
}

bool cg_replay(const cg_Graph *g, cg_Stream *stream, cg_Error *err) {
  return cg_order_replay(g, stream, err) &&
         (g->meets ? replay_together : cg_launch_graph)(g, stream, err);
}
