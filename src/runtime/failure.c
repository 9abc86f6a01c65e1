/* Making failure slots, and reading them after a wait. */
#include "runtime/failure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "runtime/device.h"
#include "runtime/graph.h"
#include "runtime/printer.h"

static uint64_t bit_of(const cg_Stream *stream) {
  return UINT64_C(1) << cg_stream_slot(stream);
}

/* Empties the slot. Launches that are already queued still find the claim
 * taken, and so can only note that they failed too. */
static CUresult clear(cg_Failures *f) {
  cg_Stream *stream = f->last.stream;
  f->slot->serial = 0;
  f->last = cg_now(stream);
  stream->used = true;
  return stream->device->cu->MemsetD32Async(f->claim, 0, 1, stream->handle);
}

static void destroy(const cg_Driver *cu, cg_Failures *f, bool entered) {
  if (entered && f->slot) cu->MemFreeHost(f->slot);
  if (entered && f->claim) cu->MemFree(f->claim);
  free(f);
}

void cg_failures_close(cg_Device *device, bool entered) {
  while (device->failures) {
    cg_Failures *f = device->failures;
    device->failures = f->next;
    destroy(device->cu, f, entered);
  }
}

static CUresult allocate(cg_Failures *f) {
  const cg_Driver *cu = f->last.stream->device->cu;
  void *slot = NULL;
  CUresult code = cg_stream_status(f->last.stream);
  if (!code)
    code = cg_map_pinned(cu, sizeof(cg_FailureSlot), &slot, &f->slot_address);
  if (code) return code;
  f->slot = memset(slot, 0, sizeof(cg_FailureSlot));
  f->slot->ring = cg_printer_address(f->last.stream->device);
  code = cu->MemAlloc(&f->claim, sizeof(cg_Claim));
  return code ? code : clear(f);
}

static cg_Failures *add(cg_Stream *stream, bool of_graph, cg_Error *err) {
  cg_Device *device = stream->device;
  cg_Failures *f = cg_new(1, sizeof *f, err);
  if (!f || !cg_enter(device, err)) {
    free(f);
    return NULL;
  }
  f->last.stream = stream;
  f->of_graph = of_graph;
  f->streams = of_graph ? 0 : bit_of(stream);
  CUresult code = allocate(f);
  if (code) {
    destroy(device->cu, f, true);
  } else {
    f->next = device->failures;
    device->failures = f;
  }
  cg_finish(device, code, "allocate for a kernel's checks", err);
  return code ? NULL : f;
}

cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err) {
  cg_Graph *g = stream->device->session->recording;
  cg_flush_lines(stream->device, CU_NOT_READY);
  if (!g)
    return stream->failures ? stream->failures
                            : (stream->failures = add(stream, false, err));
  for (cg_Failures *f = stream->device->failures; f && !g->failures;
       f = f->next)
    if (f->dropped && !f->streams) (g->failures = f)->dropped = false;
  return g->failures ? g->failures : (g->failures = add(stream, true, err));
}

void cg_note_replay(cg_Failures *f, cg_Stream *stream) {
  cg_flush_lines(stream->device, CU_NOT_READY);
  f->newest = cg_next_serial(stream->device);
  if (!f->streams) f->first = f->newest;
  f->streams |= bit_of(stream);
  f->last = cg_now(stream);
  stream->used = true;
}

static void word(const cg_Device *device, const cg_FailureSlot *r,
                 cg_Error *err) {
  const cg_Messages *own =
      cg_find_messages(device->session->messages, r->messages);
  if (own && own->word) {
    own->word(own, r, err);
    return;
  }
  const char *message =
      cg_find_message(device->session->messages, r->messages, r->message);
  static const cg_Dtype dtypes[] = {[CG_SIGNED_HOLE] = CG_I64,
                                    [CG_UNSIGNED_HOLE] = CG_U64,
                                    [CG_FLOAT_HOLE] = CG_F64};
  size_t next = 0;
  if (!message) message = "a kernel failed, and its report was overwritten";
  cg_set_error(err, "%s", "");
  for (const unsigned char *c = (const void *)message; *c; c++) {
    if (*c == CG_THREAD_HOLE) {
      cg_append(
          err,
          "block (%" PRId64 ", %" PRId64 ", %" PRId64 "), thread (%u, %u, %u)",
          r->origin[0] + r->block[0], r->origin[1] + r->block[1],
          r->origin[2] + r->block[2], r->thread[0], r->thread[1], r->thread[2]);
    } else if (*c > CG_THREAD_HOLE) {
      cg_append(err, "%c", *c);
    } else if (next == sizeof r->values / sizeof *r->values) {
      continue;
    } else if (*c == CG_SITE_HOLE) {
      cg_append(
          err, "%s",
          cg_site_text(&device->session->scripts, r->values[next++]).text);
    } else {
      cg_Value value = cg_decode(dtypes[*c], &r->values[next++]);
      cg_append(err, "%s", cg_value_text(value, dtypes[*c], 17).text);
    }
  }
}

static uint64_t larger(uint64_t a, uint64_t b) {
  return a > b ? a : b;
}

/* A kernel may be running, so nothing is read ahead of its serial number. */
static uint64_t widen(const cg_Device *device, const _Atomic uint32_t *field) {
  uint32_t serial = atomic_load_explicit(field, memory_order_acquire);
  return serial ? device->serial - (uint32_t)(device->serial - serial) : 0;
}

/* A graph's serial numbers are those of its recording, so any of its replays
 * may be the one that failed. */
static void read_slot(cg_Failures *f) {
  const cg_Device *device = f->last.stream->device;
  uint64_t late = f->of_graph ? 0 : widen(device, &f->slot->late);
  uint64_t when = widen(device, &f->slot->serial);
  if (when && cg_stream_status(f->last.stream)) return;
  if (when && f->of_graph) when = larger(f->first, f->raised + 1);
  if (!when || late < when) f->last_suspect = larger(f->last_suspect, late);
  if (!f->failed_at && f->last_suspect > f->raised) {
    f->failed_at = f->raised + 1;
    cg_set_error(&f->failure,
                 "work that was queued behind a failed kernel %s too",
                 f->of_graph ? "may have failed" : "has failed");
  }
  if (!when) return;
  if (!f->failed_at) word(device, f->slot, &f->failure);
  if (!f->failed_at) f->failed_at = when;
  f->last_suspect = larger(f->last_suspect, f->of_graph ? f->newest : when);
  clear(f); /* It can only fail on a lost device. */
}

static void read_lost_lines(cg_Failures *f) {
  uint64_t lost = f->slot->lost;
  if (lost == f->lost) return;
  if (f->failed_at) {
    cg_append(&f->failure, "\nand ");
  } else {
    cg_set_error(&f->failure, "%s", "");
    f->failed_at = f->raised + 1;
  }
  cg_say_lost_lines(lost - f->lost, &f->failure);
  f->lost = lost;
}

/* Up to which serial number a wait on a stream covers those launches. */
static uint64_t coverage(const cg_Failures *f, const cg_Stream *stream,
                         uint64_t serial) {
  if (f->of_graph ? f->streams & bit_of(stream) : f->last.stream == stream)
    return serial;
  uint64_t horizon = 0;
  for (uint64_t rest = f->streams; rest; rest &= rest - 1)
    horizon = larger(horizon, stream->horizons[__builtin_ctzll(rest)]);
  return serial < horizon ? serial : horizon;
}

static bool has_failed(cg_Stream *stream, uint64_t serial, CUresult code) {
  bool failed = false;
  cg_flush_lines(stream->device, code);
  for (cg_Failures *f = stream->device->failures; f; f = f->next) {
    uint64_t covered = coverage(f, stream, serial);
    if (covered) read_slot(f), read_lost_lines(f);
    f->covered = f->failed_at && f->failed_at <= covered ? covered : 0;
    failed |= f->covered != 0;
    if (code || f->failed_at || f->last.stream != stream) continue;
    /* All its launches are known to be over. */
    if (f->of_graph && f->newest <= serial) f->streams = 0;
    if (serial == stream->device->serial)
      atomic_store_explicit(&f->slot->late, 0, memory_order_relaxed);
  }
  return failed;
}

/* What a failed kernel left may have been copied to this GPU, perhaps by way of
 * a third. So every stream that some GPU has followed is looked at. */
static cg_Device *find_failed_source(const cg_Session *session) {
  cg_Error ignored;
  for (int i = 1; i < session->ndevices; i++)
    for (cg_Stream *s = &session->devices[i].stream; s; s = s->next) {
      if (!s->exported || !cg_enter(s->device, &ignored)) continue;
      bool failed = has_failed(s, s->exported, CU_NOT_READY);
      cg_leave(s->device);
      if (failed) return s->device;
    }
  return NULL;
}

CUresult cg_verdict(cg_Stream *stream, uint64_t serial, CUresult code) {
  cg_Device *device = stream->device;
  bool failed = has_failed(stream, serial, code);
  device->blamed =
      !failed && !code && device->session->has_exported && device->cu->has_peers
          ? find_failed_source(device->session)
          : NULL;
  return (failed || device->blamed) && !code ? CU_CHECK_FAILED : code;
}
