/* Storage remembers the queued work that uses it. New work on another stream,
 * or on the CPU, waits for such work where both reach the same bytes and either
 * one writes. */
#ifndef CG_ORDER_H
#define CG_ORDER_H

#include "memory/array.h"
#include "memory/unset.h"
#include "runtime/stream.h"

/* What work does to an array. The first two are 0 and 1, so that a caller may
 * pass a boolean which says whether the work may write. */
typedef enum {
  CG_READS,
  CG_UPDATES,   /* It may read and write. */
  CG_STORES,    /* It does not read, and is taken to set every element. */
  CG_OVERWRITES /* It does not read, and is sure to set every element. */
} cg_Access;

/* Announces work that is about to be queued on the use's stream, with no wait
 * for that stream in between. It refuses to write what is read-only, and to
 * read what is unset; see unset.h. In a recording the graph takes hold of
 * the storage instead, and CG_OVERWRITES may give the storage another address;
 * see temporary.h. The dtype is for messages. */
bool cg_order(cg_Storage *storage, cg_Use use, cg_Dtype dtype, cg_Error *err);

static inline cg_Use cg_whole_use(cg_Stream *stream, cg_Access access) {
  return (cg_Use){.point = cg_now(stream),
                  .bytes = {0, SIZE_MAX},
                  .writes = access != CG_READS,
                  .reads = access < CG_STORES,
                  .replaces = access >= CG_STORES,
                  .may_skip = access == CG_STORES};
}

cg_Use cg_array_use(const cg_Array *a, cg_Stream *stream, cg_Access access);

/* Whether the stream's present epoch may do anything to the storage, because
 * all other work on it is already ordered before. This is the fast path. */
static inline bool cg_owns(const cg_Stream *stream, const cg_Storage *s) {
  return s->owned == stream->epoch && !stream->device->session->recording;
}

static inline bool cg_check_access(const cg_Array *a, cg_Access access,
                                   cg_Error *err) {
  return access == CG_READS || !cg_is_read_only(a) ||
         cg_fail(err, "the array is %s", cg_why_read_only(a));
}

/* Calls cg_order for a live array of the stream's device. */
static inline bool cg_touch(const cg_Array *a, cg_Stream *stream,
                            cg_Access access, cg_Error *err) {
  return cg_check_access(a, access, err) &&
         (cg_owns(stream, a->storage) ||
          cg_order(a->storage, cg_array_use(a, stream, access), a->dtype, err));
}

/* Waits until the CPU may read or write a pinned array in place. */
bool cg_touch_on_cpu(const cg_Array *a, cg_Access access, cg_Error *err);

/* Counts an allocation as the only use so far, since pooled memory is only
 * there once its stream has come that far. */
void cg_note_birth(cg_Storage *storage, cg_Stream *stream);

/* The first makes a stream wait for all of a storage's uses, and the second
 * tells whether they are over. Both leave any failure for a later call. */
bool cg_follow_uses(const cg_Storage *storage, cg_Stream *stream);
bool cg_is_idle(const cg_Storage *storage, bool wait);

#endif
