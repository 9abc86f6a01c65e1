/* Making array objects, with the help of Lua's collector when memory is short.
 */
#include "bind/array/array.h"
#include "kernel/module.h"
#include "memory/guard.h"
#include "memory/order.h"
#include "memory/pool.h"
#include "memory/temporary.h"
#include "runtime/poll.h"
#include "runtime/stream.h"

typedef struct {
  cg_Device *device;
  size_t bytes, guard;
  bool pinned;
  const cg_TextureKind *texture; /* It is NULL for an array. */
  /* The array is an output in a recording, so a temporary's block will do. */
  bool reuses;
} Wanted;

/* The quota is for all devices together. */
static void trim(lua_State *L, cgl_State *S, cg_Device *device) {
  cgl_try(L, S, cg_poll_device(device, &S->err));
  cg_modules_sweep(&S->session);
  for (int i = 0; S->session.quota && i < S->session.ndevices; i++) {
    cg_settle(&S->session.devices[i]);
    cg_tidy(&S->session.devices[i], true);
  }
  cgl_try(L, S, cg_trim(device, &S->err));
}

static _Noreturn void out_of_memory(lua_State *L, cgl_State *S,
                                    const Wanted *w) {
  const cg_Session *session = &S->session;
  cg_Text wanted = cg_bytes_text(w->bytes);
  cg_Usage usage;
  if (!cg_within_quota(session, w->bytes + 2 * w->guard))
    cgl_raise(
        L,
        "out of memory: %s wanted, with %s in live arrays and a quota of %s "
        "from the host; free some, or work in parts",
        wanted.text, cg_bytes_text(session->charged).text,
        cg_bytes_text(session->quota).text);
  if (w->pinned)
    cgl_raise(
        L,
        "out of memory: the system cannot pin %s more; free some, or work "
        "in parts",
        wanted.text);
  /* A failed attempt may leave the pool holding all that it could get. */
  cgl_try(L, S,
          cg_trim(w->device, &S->err) && cg_usage(w->device, &usage, &S->err));
  size_t limit = w->device->heap.limit;
  if (limit == usage.total && usage.used + usage.free >= limit)
    cgl_raise(L,
              "out of memory on %s: %s wanted, with %s in the blocks of live "
              "arrays and a memory limit of %s; free some, work in parts, or "
              "raise the limit",
              w->device->card->id, wanted.text,
              cg_bytes_text(usage.used + usage.cached).text,
              cg_bytes_text(limit).text);
  cgl_raise(L,
            "out of memory on %s: %s wanted, with %s free of %s and %s in live "
            "arrays; free some, or work in parts",
            w->device->card->id, wanted.text, cg_bytes_text(usage.free).text,
            cg_bytes_text(usage.total).text, cg_bytes_text(usage.used).text);
}

/* If asked 'generously', a recording may take a larger block than it needs. */
static cg_Storage *take_block(const Wanted *w, bool generously, cg_Error *err) {
  size_t more = generously && w->device->session->recording
                    ? cg_room_to_grow(w->device, w->bytes, w->guard)
                    : 0;
  cg_Storage *storage = cg_allocate(w->device, w->bytes + more, w->guard, err);
  if (storage && more) cg_storage_resize(storage, w->bytes);
  return storage;
}

/* Tries as it is, then after a collection, then with an empty pool too. Gives
 * NULL instead once the block of a temporary will do. */
static cg_Storage *allocate(lua_State *L, cgl_State *S, const Wanted *w) {
  cg_Device *device = w->device;
  size_t outside = w->pinned ? w->bytes : 0, bytes = w->bytes - outside;
  if (bytes > device->card->limits.memory ||
      (outside && outside > os_total_memory()))
    out_of_memory(L, S, w);
  if (w->pinned || w->texture)
    cgl_collect_for_outside(L, device, w->bytes);
  else if (S->session.recording)
    cgl_collect_for_graph(L, device, bytes, w->guard);
  else
    cgl_collect_for_pool(L, device, bytes);
  for (int attempt = 0; attempt < 3; attempt++) {
    if (attempt > 0) cgl_collect_fully(L, device, bytes, outside, true);
    if (w->reuses && cg_can_reuse(device, bytes, w->guard)) return NULL;
    if (attempt == 2) trim(L, S, device);
    cg_Storage *storage = w->texture
                              ? cg_texture_new(device, w->texture, &S->err)
                          : w->pinned ? cg_pin(device, outside, &S->err)
                                      : take_block(w, attempt == 0, &S->err);
    if (storage && S->profile) cg_note_peak(S->profile, &S->session);
    if (storage) return storage;
    cgl_try(L, S, S->err.code == CU_OUT_OF_MEMORY);
  }
  out_of_memory(L, S, w);
}

static void fill_in(lua_State *L, cgl_State *S, cg_Device *device, cg_Array *a,
                    bool pinned, bool reuses) {
  bool checking = S->session.checking; /* A finalizer may change it. */
  size_t bytes = cg_array_bytes(a);
  size_t guard = checking && !pinned ? cg_guard_size(device) : 0;
  cg_Storage *block =
      allocate(L, S, &(Wanted){device, bytes, guard, pinned, NULL, reuses});
  if (!block) {
    if (!a->storage)
      a->storage = cg_storage_new(device, CG_POOLED, bytes, &S->err);
    cgl_try(L, S, a->storage);
    cg_reuse(S->session.recording, a->storage, guard);
    return;
  }
  if (a->storage)
    cg_storage_fulfil(a->storage, block);
  else
    a->storage = block;
  if (checking) cgl_try(L, S, cg_guard_set(a, &S->err));
}

/* A recording takes hold of the array at once. It is then a temporary, even if
 * it is scratch of which the work uses only a part. */
void cgl_give_memory(lua_State *L, cgl_State *S, cg_Device *device,
                     cg_Array *a) {
  bool recorded = S->session.recording;
  fill_in(L, S, device, a, false, recorded);
  if (recorded)
    cgl_try(L, S, cg_touch(a, cg_stream_on(device), CG_OVERWRITES, &S->err));
}

cg_Storage *cgl_allocate_texture(lua_State *L, cgl_State *S, cg_Device *device,
                                 const cg_TextureKind *kind) {
  return allocate(L, S,
                  &(Wanted){device, cg_texture_bytes(kind), .texture = kind});
}

static cg_Array *push(lua_State *L, cgl_State *S, const cg_Shape *shape,
                      cg_Dtype dtype) {
  cg_Array *a = cgl_new(L, S, CGL_ARRAY, sizeof *a);
  *a = (cg_Array){NULL, dtype, true, true, .layout = cg_dense(shape)};
  return a;
}

cg_Array *cgl_push_array(lua_State *L, cgl_State *S, cg_Device *device,
                         const cg_Shape *shape, cg_Dtype dtype) {
  cg_Array *a = push(L, S, shape, dtype);
  fill_in(L, S, device, a, false, false);
  return a;
}

cg_Array *cgl_push_output(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype) {
  cg_Array *a = push(L, S, shape, dtype);
  cgl_give_memory(L, S, device, a);
  return a;
}

cg_Array *cgl_push_pinned(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype) {
  cg_Array *a = push(L, S, shape, dtype);
  fill_in(L, S, device, a, true, false);
  return a;
}

cg_Array *cgl_array(lua_State *L, cgl_State *S) {
  cg_Array *a = cgl_self(L, S, CGL_ARRAY);
  cgl_check_live(L, a);
  return a;
}

cg_Array *cgl_push_view(lua_State *L, cgl_State *S, const cg_Array *a,
                        const cg_Layout *layout) {
  cg_Array *view = cgl_new(L, S, CGL_ARRAY, sizeof *view);
  cgl_check_live(L, a);
  *view = cg_view(a, layout);
  view->storage->refs++;
  return view;
}
