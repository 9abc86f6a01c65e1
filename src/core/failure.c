#include "core/failure.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "core/module.h"

static CUresult clear(cg_Stream *stream) {
  stream->failures->record->message = 0;
  return stream->device->cu->MemsetD32Async(stream->failures->claim, 0, 1,
                                            stream->handle);
}

static void destroy(cg_Stream *stream, bool entered) {
  cg_Failures *f = stream->failures;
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
  CUresult code = cu->MemAllocHost(&record, sizeof(cg_Record));
  if (code) return code;
  f->record = record;
  code = cu->MemHostGetDevicePointer(&f->record_address, record, 0);
  if (!code) code = cu->MemAlloc(&f->claim, sizeof(uint32_t));
  return code ? code : clear(stream);
}

cg_Failures *cg_failures(cg_Stream *stream, cg_Error *err) {
  if (stream->failures) return stream->failures;
  if (!cg_enter(stream->device, err)) return NULL;
  stream->failures = cg_new(1, sizeof(cg_Failures), err);
  CUresult code = stream->failures ? allocate(stream) : CU_SUCCESS;
  if (code) destroy(stream, true);
  cg_finish(stream->device, code, "allocate for a kernel's checks", err);
  return stream->failures;
}

void cg_failures_close(cg_Stream *stream) {
  cg_Error ignored;
  if (!stream->failures) return;
  bool entered = cg_enter(stream->device, &ignored);
  destroy(stream, entered);
  if (entered) cg_leave(stream->device);
}

static const char *find_message(const cg_Device *device, const cg_Record *r) {
  const cg_Module *m = *device->modules;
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

bool cg_failure_pending(const cg_Stream *stream) {
  const cg_Failures *f = stream->failures;
  return f && (f->worded || f->record->message);
}

bool cg_failure_collect(cg_Stream *stream) {
  cg_Failures *f = stream->failures;
  if (!f->record->message) return f->worded;
  cg_Record record = *f->record;
  if (!f->worded)
    word(find_message(stream->device, &record), &record, &f->failure);
  clear(stream); /* it can only fail on a lost device */
  return f->worded = true;
}

void cg_failure_take(cg_Stream *stream, const char *more, cg_Error *err) {
  cg_Failures *f = stream->failures;
  bool worded = f && f->worded;
  cg_set_error(err, "%s%s%s", worded ? f->failure.text : "",
               worded && *more ? "\nand the device found that " : "", more);
  if (f) f->worded = false;
}
