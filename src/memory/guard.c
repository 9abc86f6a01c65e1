/* Writing poison and guard bands, and finding where a band was damaged. */
#include "memory/guard.h"

#include <string.h>

#include "memory/copy.h"
#include "memory/staging.h"
#include "runtime/graph.h"
#include "runtime/poll.h"
#include "runtime/stream.h"

typedef unsigned char Guards[2][CG_GUARD];

unsigned char cg_poison(cg_Dtype dtype) {
  return cg_dtypes[dtype].kind >= CG_FLOAT ? 0xFF : 0xCD;
}

/* An overrun reads the bands of its inputs too. They differ between arrays,
 * or a copy would go unseen, and hold floats of like size, or a sum would. */
static void make_pattern(const cg_Storage *s, Guards out) {
  uint64_t state = s->address;
  for (int side = 0; side < 2; side++)
    for (size_t i = 0; i < CG_GUARD; i++) {
      state = state * 6364136223846793005U + 1442695040888963407U;
      out[side][i] = i % 2 ? 0x40 : (unsigned char)(state >> 56);
    }
}

/* Waits even after a failure, as the buffer is about to go. */
static CUresult move_guards(const cg_Storage *s, cg_Direction direction,
                            Guards bytes) {
  cg_Stream *stream = cg_stream_on(s->device);
  CUdeviceptr address[] = {s->address - CG_GUARD, s->address + s->bytes};
  CUresult code = CU_SUCCESS;
  if (!cg_poll_stream(stream)) return CU_INTERRUPTED;
  for (int side = 0; !code && side < 2; side++)
    code = cg_move_bytes(stream, direction, address[side], (char *)bytes[side],
                         CG_GUARD);
  CUresult waited = cg_wait(stream);
  return code ? code : waited;
}

static CUresult write_guards(const cg_Storage *s) {
  Guards pattern;
  make_pattern(s, pattern);
  return move_guards(s, CG_UPLOAD, pattern);
}

static bool set(const cg_Array *a, cg_Error *err) {
  const cg_Storage *s = a->storage;
  cg_Device *device = s->device;
  unsigned char poison[CG_LARGEST_ELEMENT];
  memset(poison, cg_poison(a->dtype), sizeof poison);
  if (!cg_fill(a, poison, err)) return false;
  if (s->memory.pinned) return true;
  if (!cg_enter(device, err)) return false;
  CUresult code =
      s->guard
          ? write_guards(s)
          : device->cu->MemUnsetAsync(s->address, cg_stream_on(device)->handle);
  return cg_finish(device, code, "set an array's guard bands", err);
}

/* This is part of making the array, and not of what a graph does with it. */
bool cg_guard_set(const cg_Array *a, cg_Error *err) {
  cg_Session *session = a->storage->device->session;
  struct cg_Graph *recording = session->recording;
  session->recording = NULL;
  bool ok = set(a, err);
  session->recording = recording;
  return ok;
}

static cg_Text find_damage(const cg_Array *a, Guards found) {
  size_t size = cg_dtypes[a->dtype].size, count = a->storage->bytes / size;
  Guards pattern;
  make_pattern(a->storage, pattern);
  for (size_t i = 0; i < CG_GUARD; i++) {
    if (found[1][i] != pattern[1][i])
      return cg_text("past the end, at element %zu of %zu",
                     count + i / size + 1, count);
    if (found[0][CG_GUARD - 1 - i] != pattern[0][CG_GUARD - 1 - i])
      return cg_text("before the start, at element %lld of %zu",
                     -(long long)(i / size), count);
  }
  return (cg_Text){""};
}

bool cg_guard_check(const cg_Array *a, cg_Text *damage, cg_Error *err) {
  const cg_Storage *s = a->storage;
  cg_Device *device = s->device;
  Guards found;
  damage->text[0] = 0;
  if (!s->guard) return true;
  if (!cg_enter(device, err)) return false;
  CUresult code = move_guards(s, CG_DOWNLOAD, found);
  if (!code) *damage = find_damage(a, found);
  if (damage->text[0]) code = write_guards(s);
  return cg_finish(device, code, "check an array's guard bands", err);
}
