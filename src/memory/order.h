/* Storage remembers the queued work that uses it. New work on another stream,
 * or on the host, waits for that where both reach the same bytes and either one
 * writes. */
#ifndef CG_ORDER_H
#define CG_ORDER_H

#include "memory/array.h"
#include "memory/unset.h"
#include "runtime/session.h"

#define CG_READ_ONLY "read-only, as the host lent it; work on its copy()"

/* What work does to an array. The first two are 0 and 1, so that a caller may
 * pass a boolean which says whether the work may write. */
typedef enum {
  CG_READS,
  CG_UPDATES,   /* It may read and write. */
  CG_OVERWRITES /* It writes, and does not read. */
} cg_Access;

/* Announces work that is about to be queued on the use's stream, with no wait
 * for that stream in between. It refuses to write what is read-only, and to
 * read what is unset; see core/unset.h. In a recording the graph takes hold of
 * the storage instead. The dtype is for messages. */
bool cg_order(cg_Storage *storage, cg_Use use, cg_Dtype dtype, cg_Error *err);

static inline cg_Use cg_whole_use(cg_Stream *stream, cg_Access access) {
  return (cg_Use){.point = cg_now(stream),
                  .bytes = {0, SIZE_MAX},
                  .writes = access != CG_READS,
                  .reads = access != CG_OVERWRITES,
                  .replaces = access == CG_OVERWRITES};
}

cg_Use cg_array_use(const cg_Array *a, cg_Stream *stream, cg_Access access);

/* Makes a use cover another's bytes too. */
void cg_widen_use(cg_Use *use, const cg_Use *other);

static inline bool cg_owns(const cg_Stream *stream, const cg_Storage *s) {
  return s->owned == stream->epoch && !stream->device->session->recording;
}

/* cg_order for a live array of the stream's device. */
static inline bool cg_touch(const cg_Array *a, cg_Stream *stream,
                            cg_Access access, cg_Error *err) {
  return cg_owns(stream, a->storage) ||
         cg_order(a->storage, cg_array_use(a, stream, access), a->dtype, err);
}

/* Waits until the host may read or write a pinned array in place. */
bool cg_touch_on_host(const cg_Array *a, cg_Access access, cg_Error *err);

/* Memory is only there once its stream has come so far. Forgets other uses. */
void cg_note_birth(cg_Storage *storage, cg_Stream *stream);

/* These keep any failure for a later call. The first makes a stream wait for
 * all the uses. */
bool cg_follow_uses(const cg_Storage *storage, cg_Stream *stream);
bool cg_is_idle(const cg_Storage *storage, bool wait);

#endif
