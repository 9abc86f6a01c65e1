/* Keeping a storage's uses, and waiting for those that conflict. */
#include "core/order.h"

#include <string.h>

#include "core/graph.h"

static bool conflicts(const cg_Use *a, const cg_Use *b) {
  return (a->writes || b->writes) && a->first < b->end && b->first < a->end;
}

/* Whether all that would wait for the old use will wait for the later one. */
static bool replaces(const cg_Use *later, const cg_Use *old) {
  return later->first <= old->first && later->end >= old->end &&
         (later->writes ||
          (!old->writes && later->point.stream == old->point.stream));
}

void cg_widen_use(cg_Use *use, const cg_Use *other) {
  if (other->first < use->first) use->first = other->first;
  if (other->end > use->end) use->end = other->end;
  use->writes |= other->writes;
}

static void forget(cg_Storage *s, int i) {
  memmove(&s->uses[i], &s->uses[i + 1],
          (size_t)(--s->nuses - i) * sizeof(cg_Use));
}

/* The oldest use that can goes into the next of its stream. If each has its own
 * stream, the later use waits for the oldest and stands in for it. */
static bool make_room(cg_Storage *s, cg_Use *later, cg_Error *err) {
  for (int i = 0; i < CG_USES; i++)
    for (int k = i + 1; k < CG_USES; k++)
      if (s->uses[i].point.stream == s->uses[k].point.stream) {
        cg_widen_use(&s->uses[k], &s->uses[i]);
        forget(s, i);
        return true;
      }
  if (!cg_follow(later->point.stream, s->uses[0].point, err)) return false;
  cg_widen_use(later, &s->uses[0]);
  forget(s, 0);
  return true;
}

static bool remember(cg_Storage *s, cg_Use use, cg_Error *err) {
  cg_Stream *stream = use.point.stream;
  for (int i = s->nuses; i-- > 0;)
    if (cg_is_past(s->uses[i].point) || replaces(&use, &s->uses[i]))
      forget(s, i);
  if (s->nuses == CG_USES && !make_room(s, &use, err)) return false;
  s->uses[s->nuses++] = use;
  stream->used = true;
  bool owned = s->nuses == 1 && use.writes && use.first == 0 &&
               use.end == SIZE_MAX && !s->read_only &&
               !(s->shared && stream->number);
  s->owned = owned ? use.point.epoch : 0;
  return true;
}

void cg_note_birth(cg_Storage *s, cg_Stream *stream) {
  s->nuses = 1;
  s->uses[0] = cg_whole_use(stream, true);
  s->owned = stream->epoch;
  stream->used = true;
}

static bool check_writable(const cg_Storage *s, bool writes, cg_Error *err) {
  return !writes || !s->read_only || cg_fail(err, "the array is " CG_READ_ONLY);
}

bool cg_order(cg_Storage *s, cg_Use use, cg_Dtype dtype, cg_Error *err) {
  cg_Device *device = s->device;
  cg_Stream *stream = use.point.stream;
  if (!check_writable(s, use.writes, err)) return false;
  if (device->session->recording)
    return cg_hold(device->session->recording, s, use, dtype, err);
  /* Where there is nothing to overlap with, the details only cost time. */
  if (!device->nstreams && !s->title.pinned) use = cg_whole_use(stream, true);
  if (s->shared && !cg_follow(stream, cg_now(&device->stream), err))
    return false;
  for (int i = 0; i < s->nuses; i++)
    if (conflicts(&s->uses[i], &use) &&
        !cg_follow(stream, s->uses[i].point, err))
      return false;
  return remember(s, use, err);
}

cg_Use cg_array_use(const cg_Array *a, cg_Stream *stream, bool writes) {
  int64_t span[2];
  size_t size = cg_dtypes[a->dtype].size;
  if (!cg_span(&a->layout, span)) return (cg_Use){cg_now(stream), 0, 0, writes};
  size_t end = (size_t)span[1] * size;
  return (cg_Use){cg_now(stream), (size_t)span[0] * size,
                  end == a->storage->bytes ? SIZE_MAX : end, writes};
}

static bool wait_for(cg_Point point, cg_Error *err) {
  cg_Device *device = point.stream->device;
  return cg_is_past(point) ||
         (cg_enter(device, err) && cg_finish(device, cg_reach(point, true),
                                             "wait for a pinned array", err));
}

bool cg_touch_on_host(const cg_Array *a, bool writes, cg_Error *err) {
  const cg_Storage *s = a->storage;
  cg_Stream *main = &s->device->stream;
  cg_Use use = cg_array_use(a, main, writes);
  if (!cg_usable(s->device, err) || (s->shared && !wait_for(cg_now(main), err)))
    return false;
  for (const cg_Use *u = s->uses; u < s->uses + s->nuses; u++)
    if (conflicts(u, &use) && !wait_for(u->point, err)) return false;
  return true;
}

bool cg_follow_uses(const cg_Storage *s, cg_Stream *stream) {
  cg_Error ignored;
  for (int i = 0; i < s->nuses; i++)
    if (!cg_follow(stream, s->uses[i].point, &ignored)) return false;
  return true;
}

/* Work that failed has ended too. */
static bool is_over(cg_Point point, bool wait) {
  CUresult code = cg_reach(point, wait);
  return !code || code == CU_CHECK_FAILED || code == CU_INTERRUPTED ||
         cg_result(code)->sticky;
}

/* The host may have work queued on our pinned memory, but its own is its own
 * concern. A lost device does no more. */
bool cg_is_idle(const cg_Storage *s, bool wait) {
  cg_Error ignored;
  bool hosts_too = s->shared && s->title.pinned;
  if (s->nuses == 0 && !hosts_too) return true;
  if (!cg_enter(s->device, &ignored)) return !cg_usable(s->device, &ignored);
  bool idle = !hosts_too || is_over(cg_now(&s->device->stream), true);
  for (int i = 0; idle && i < s->nuses; i++)
    idle = is_over(s->uses[i].point, wait);
  cg_leave(s->device);
  return idle;
}
