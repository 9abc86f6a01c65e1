/* Keeping a storage's uses, and waiting for those that conflict. */
#include "memory/order.h"

#include <string.h>

#include "memory/alias.h"
#include "memory/hold.h"

static bool conflicts(const cg_Use *a, const cg_Use *b) {
  return (a->writes || b->writes) && cg_ranges_meet(a->bytes, b->bytes);
}

/* Whether all that would wait for the old use will wait for the later one. */
static bool stands_in(const cg_Use *later, const cg_Use *old) {
  return later->bytes.first <= old->bytes.first &&
         later->bytes.end >= old->bytes.end &&
         (later->writes ||
          (!old->writes && later->point.stream == old->point.stream));
}

static void forget(cg_Storage *s, int i) {
  memmove(&s->uses[i], &s->uses[i + 1],
          (size_t)(--s->nuses - i) * sizeof(cg_Use));
}

static bool are_reads_of_one_epoch(const cg_Use *a, const cg_Use *b) {
  return !a->writes && !b->writes && a->point.epoch == b->point.epoch;
}

static bool are_of_one_stream(const cg_Use *a, const cg_Use *b) {
  return a->point.stream == b->point.stream;
}

/* Puts the oldest use that has a later one of its kind into that one. */
static bool merge_two(cg_Storage *s,
                      bool (*are_alike)(const cg_Use *, const cg_Use *)) {
  for (int i = 0; i < CG_USES; i++)
    for (int k = i + 1; k < CG_USES; k++)
      if (are_alike(&s->uses[i], &s->uses[k])) {
        cg_widen_use(&s->uses[k], &s->uses[i]);
        forget(s, i);
        return true;
      }
  return false;
}

/* A stencil reads many views of one array. Merging those first keeps the writes
 * narrow, so that no reader waits for a write to other rows. If each use has
 * its own stream, the later use waits for the oldest and stands in for it. */
static bool make_room(cg_Storage *s, cg_Use *later, cg_Error *err) {
  if (merge_two(s, are_reads_of_one_epoch) || merge_two(s, are_of_one_stream))
    return true;
  if (!cg_follow(later->point.stream, s->uses[0].point, err)) return false;
  cg_widen_use(later, &s->uses[0]);
  forget(s, 0);
  return true;
}

static bool remember(cg_Storage *s, cg_Use use, cg_Error *err) {
  cg_Stream *stream = use.point.stream;
  for (int i = s->nuses; i-- > 0;)
    if (cg_is_past(s->uses[i].point) || stands_in(&use, &s->uses[i]))
      forget(s, i);
  if (s->nuses == CG_USES && !make_room(s, &use, err)) return false;
  s->uses[s->nuses++] = use;
  stream->used = true;
  bool owned = s->nuses == 1 && use.writes && use.bytes.first == 0 &&
               use.bytes.end == SIZE_MAX && !s->read_only && !s->aliased &&
               !cg_has_unset(s) && !(s->shared && stream->number);
  s->owned = owned ? use.point.epoch : 0;
  return true;
}

void cg_note_birth(cg_Storage *s, cg_Stream *stream) {
  s->nuses = 1;
  s->uses[0] = cg_whole_use(stream, CG_UPDATES);
  s->owned = stream->epoch;
  stream->used = true;
}

/* Makes a stream wait for a storage's uses that conflict with a new one. The
 * CPU waits instead if there is no stream, or if that is another device's. */
static bool follow_conflicts(const cg_Storage *s, const cg_Use *use,
                             cg_Stream *stream, cg_Error *err) {
  bool on_cpu = !stream || stream->device != s->device;
  for (const cg_Use *u = s->uses; u < s->uses + s->nuses; u++)
    if (conflicts(u, use) &&
        !(on_cpu ? cg_await(u->point, err) : cg_follow(stream, u->point, err)))
      return false;
  return true;
}

/* The same for a storage and all its aliases. */
static bool follow_all_conflicts(const cg_Storage *s, const cg_Use *use,
                                 cg_Stream *stream, cg_Error *err) {
  const cg_Storage *alias = NULL;
  while (s->aliased && (alias = cg_next_alias(s, alias))) {
    cg_Use there = *use;
    there.bytes = cg_range_in_alias(s, use->bytes, alias);
    if (!follow_conflicts(alias, &there, stream, err)) return false;
  }
  return follow_conflicts(s, use, stream, err);
}

bool cg_order(cg_Storage *s, cg_Use use, cg_Dtype dtype, cg_Error *err) {
  cg_Device *device = s->device;
  cg_Stream *stream = use.point.stream;
  if (s->promised)
    return cg_fail(err,
                   "the array is still being computed by a fused function");
  if (!cg_check_access(&(cg_Array){.storage = s}, use.writes, err))
    return false;
  if (device->session->recording)
    return cg_hold(device->session->recording, s, use, dtype, err);
  if (!cg_check_set(s, &use, err)) return false;
  /* Where there is nothing to overlap with, the details only cost time. */
  if (!device->nstreams && !s->memory.pinned)
    use = cg_whole_use(stream, CG_UPDATES);
  return (!s->shared || cg_follow(stream, cg_now(&device->stream), err)) &&
         follow_all_conflicts(s, &use, stream, err) && remember(s, use, err);
}

cg_Use cg_array_use(const cg_Array *a, cg_Stream *stream, cg_Access access) {
  int64_t span[2] = {0, 0};
  size_t size = cg_dtypes[a->dtype].size;
  cg_Use use = cg_whole_use(stream, access);
  if (!cg_span(&a->layout, span)) span[0] = span[1] = 0;
  size_t first = (size_t)span[0] * size, end = (size_t)span[1] * size;
  use.bytes =
      (cg_Range){first, end && end == a->storage->bytes ? SIZE_MAX : end};
  /* A view with gaps leaves some bytes of its range as they were. */
  use.replaces = use.replaces && end - first == cg_array_bytes(a);
  return use;
}

bool cg_touch_on_cpu(const cg_Array *a, cg_Access access, cg_Error *err) {
  cg_Storage *s = a->storage;
  cg_Stream *main = &s->device->stream;
  cg_Use use = cg_array_use(a, main, access);
  return cg_usable(s->device, err) && cg_check_access(a, access, err) &&
         cg_check_set(s, &use, err) &&
         (!s->shared || cg_await(cg_now(main), err)) &&
         follow_all_conflicts(s, &use, NULL, err);
}

bool cg_follow_uses(const cg_Storage *s, cg_Stream *stream) {
  cg_Error ignored;
  for (int i = 0; i < s->nuses; i++)
    if (!cg_follow(stream, s->uses[i].point, &ignored)) return false;
  return true;
}

/* Work that failed has ended too. */
static bool is_over(cg_Point point, bool wait) {
  CUresult code = cg_reach(point, wait ? CG_WAIT : CG_ASK);
  return !code || code == CU_CHECK_FAILED || code == CU_INTERRUPTED ||
         cg_result(code)->sticky;
}

/* The host may have work queued on our pinned memory, so that is waited for.
 * Work on memory that it has lent is its own concern. A lost device is idle. */
bool cg_is_idle(const cg_Storage *s, bool wait) {
  cg_Error ignored;
  bool hosts_too = s->shared && s->memory.pinned;
  if (s->nuses == 0 && !hosts_too) return true;
  if (!cg_enter(s->device, &ignored)) return !cg_usable(s->device, &ignored);
  bool idle = !hosts_too || is_over(cg_now(&s->device->stream), true);
  for (int i = 0; idle && i < s->nuses; i++)
    idle = is_over(s->uses[i].point, wait);
  cg_leave(s->device);
  return idle;
}
