#include "core/failure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/graph.h"
#include "core/module.h"

static CUresult clear(cg_Stream *stream) {
  stream->failures->record->message = 0;
  stream->failures->cleared = cg_now(stream);
  stream->used = true;
  return stream->device->cu->MemsetD32Async(stream->failures->claim, 0, 1,
                                            stream->handle);
}

void cg_failures_close(cg_Stream *stream, bool entered) {
  cg_Failures *f = stream->failures;
  if (!f) return;
  if (entered && f->record) stream->device->cu->MemFreeHost((void *)f->record);
  if (entered && f->claim) stream->device->cu->MemFree(f->claim);
  free(f);
  stream->failures = NULL;
}

/* The claim is on the device, as every thread of a grid may try for it. */
static CUresult allocate(cg_Stream *stream) {
  const cg_Driver *cu = stream->device->cu;
  cg_Failures *f = stream->failures;
  void *record = NULL;
  CUresult code = cg_stream_status(stream);
  if (!code)
    code = cg_map_host(cu, sizeof(cg_Record), &record, &f->record_address);
  f->record = record;
  if (!code) code = cu->MemAlloc(&f->claim, sizeof(uint32_t));
  return code ? code : clear(stream);
}

cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err) {
  const cg_Graph *recording = stream->device->session->recording;
  if (recording) stream = recording->stream;
  if (stream->failures) return stream->failures;
  if (!cg_enter(stream->device, err)) return NULL;
  stream->failures = cg_new(1, sizeof(cg_Failures), err);
  CUresult code = stream->failures ? allocate(stream) : CU_SUCCESS;
  if (code) cg_failures_close(stream, true);
  cg_finish(stream->device, code, "allocate for a kernel's checks", err);
  return stream->failures;
}

static const char *find_message(const cg_Device *device, const cg_Record *r) {
  const cg_Module *m = device->session->modules;
  while (m && (uintptr_t)m != r->module) m = m->next;
  uint32_t number = 1;
  for (size_t at = 0; m && at < m->messages_size; number++) {
    if (number == r->message) return m->messages + at;
    at += strlen(m->messages + at) + 1;
  }
  return "a kernel failed, and its report was overwritten";
}

static void word(const char *message, const cg_Record *r, cg_Error *err) {
  static const cg_Dtype dtypes[] = {[CG_SIGNED_HOLE] = CG_I64,
                                    [CG_UNSIGNED_HOLE] = CG_U64,
                                    [CG_FLOAT_HOLE] = CG_F64};
  size_t next = 0;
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
    } else if (next < sizeof r->values / sizeof *r->values) {
      cg_Value value = cg_decode(dtypes[*c], &r->values[next++]);
      cg_append(err, "%s", cg_value_text(value, dtypes[*c], 17).text);
    }
  }
}

static bool collect(cg_Stream *stream) {
  cg_Failures *f = stream->failures;
  if (f && f->record->message && !cg_stream_status(stream)) {
    cg_Record record = *f->record;
    if (!f->worded)
      word(find_message(stream->device, &record), &record, &f->failure);
    clear(stream); /* it can only fail on a lost device */
    f->worded = true;
  }
  if (f && f->worded) stream->device->failed = f;
  return f && f->worded;
}

CUresult cg_verdict(cg_Stream *stream, CUresult code) {
  bool failed = collect(stream);
  for (cg_Stream *s = &stream->device->stream; s && stream->follows && !failed;
       s = s->next)
    failed = collect(s);
  return failed && !code ? CU_CHECK_FAILED : code;
}

void cg_failure_take(cg_Device *device, const char *more, cg_Error *err) {
  cg_Failures *f = device->failed;
  cg_set_error(err, "%s%s%s", f ? f->failure.text : "",
               f && *more ? "\nand the device found that " : "", more);
  if (f) f->worded = false;
  device->failed = NULL;
}
