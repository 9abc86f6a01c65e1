/* A session's devices: naming them, and choosing one. */
#include "runtime/session.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/graph.h"
#include "runtime/stream.h"

static void add_device(cg_Session *session, cg_Card *card) {
  int index = session->ndevices++;
  cg_Device *device = &session->devices[index];
  *device = (cg_Device){.card = card,
                        .cu = card->cu,
                        .session = session,
                        .index = index,
                        .stream = {.device = device, .epoch = 1},
                        .heap.limit = session->memory_limit,
                        .epochs = 1,
                        .serial = 1};
}

/* Gives the text after the number. strtod would follow the host's locale. */
static const char *read_decimal(const char *text, double *n) {
  const char *c = text ? text : "";
  double scale = 1;
  for (*n = 0; *c >= '0' && *c <= '9'; c++) *n = 10 * *n + (*c - '0');
  for (c += *c == '.'; *c >= '0' && *c <= '9'; c++)
    *n += (*c - '0') * (scale /= 10);
  return c;
}

bool cg_read_seconds(const char *variable, double *seconds, cg_Error *err) {
  const char *text = os_variable(variable);
  return !text || !*read_decimal(text, seconds) ||
         cg_fail(err, "%s must be seconds, such as 2.5; got '%.40s'", variable,
                 text);
}

/* A unit such as "G" or "GiB" counts in powers of 1024, and "GB" of 1000. */
static bool read_memory_limit(size_t *limit, cg_Error *err) {
  static const char prefixes[] = "KMGT";
  const char *text = os_variable("CUDAGRID_MEMORY_LIMIT");
  double bytes;
  const char *number_end = read_decimal(text, &bytes);
  const char *unit = number_end + strspn(number_end, " ");
  const char *prefix = *unit ? strchr(prefixes, *unit) : NULL;
  bool decimal = prefix && strcmp(unit + 1, "B") == 0;
  bool known = !*unit || decimal ||
               (prefix && (!unit[1] || strcmp(unit + 1, "iB") == 0));
  if (prefix)
    bytes *= pow(decimal ? 1000 : 1024, (double)(prefix - prefixes + 1));
  if (!known || (text && !strpbrk(text, "0123456789")) || bytes > 0x1p53)
    return cg_fail(err,
                   "CUDAGRID_MEMORY_LIMIT must be bytes, such as 500000000 or "
                   "1.5GiB; got '%.40s'",
                   text);
  *limit = (size_t)ceil(bytes);
  return true;
}

static cg_Device *cpu_device(cg_Session *session, cg_Error *err) {
  double time_limit = 0;
  if (session->devices) return session->devices;
  if (!cg_read_seconds("CUDAGRID_CPU_TIME_LIMIT", &time_limit, err) ||
      !read_memory_limit(&session->memory_limit, err) ||
      !cg_cpu_card(&session->cpu, err) ||
      !(session->devices = cg_new(CG_MAX_DEVICES, sizeof(cg_Device), err)))
    return NULL;
  add_device(session, &session->cpu);
  session->devices->time_limit = time_limit;
  return session->devices;
}

bool cg_session_devices(cg_Session *session, cg_Error *err) {
  const cg_Cards *cards = cg_cards();
  if (cards->broken) return cg_fail(err, "%s", cards->problem.text);
  if (!cpu_device(session, err)) return false;
  while (session->ndevices <= cards->count &&
         session->ndevices < CG_MAX_DEVICES)
    add_device(session, &cards->list[session->ndevices - 1]);
  return true;
}

bool cg_is_device_name(const char *name) {
  if (strcmp(name, "gpu") == 0 || strcmp(name, "cpu") == 0) return true;
  return strncmp(name, "gpu:", 4) == 0 && name[4] &&
         !name[4 + strspn(name + 4, "0123456789")];
}

cg_Device *cg_find_device(cg_Session *session, const char *name,
                          cg_Error *err) {
  if (!cg_is_device_name(name)) {
    cg_set_error(err,
                 "'%.40s' names no device; write \"gpu\", \"gpu:N\" or \"cpu\"",
                 name);
  } else if (strcmp(name, "cpu") == 0) {
    return cpu_device(session, err);
  } else if (cg_session_devices(session, err)) {
    long ordinal = name[3] ? strtol(name + 4, NULL, 10) : 0;
    int gpus = session->ndevices - 1;
    if (ordinal < gpus) return &session->devices[1 + ordinal];
    if (gpus == 0)
      cg_set_error(err, "%s", cg_cards()->problem.text);
    else
      cg_set_error(err, "there is no %.40s; the last GPU is gpu:%d", name,
                   gpus - 1);
  }
  return NULL;
}

/* A default stream belongs to no one context. */
static CUresult find_owner(const cg_Driver *cu, CUcontext *context,
                           CUstream stream, CUdevice *card) {
  CUcontext own = *context;
  CUresult code = cu->has_ownership ? CU_SUCCESS : CU_NOT_SUPPORTED;
  int mode;
  if (!code && (uintptr_t)stream > CU_STREAM_PER_THREAD)
    code = cu->StreamGetCtx(stream, &own);
  if (!code && *context && own != *context) code = CU_INVALID_CONTEXT;
  if (code || !(*context = own) || (code = cg_push_context(cu, own, &mode)))
    return code;
  code = cu->CtxGetDevice(card);
  cg_pop_context(cu, mode);
  return code;
}

bool cg_session_choose(cg_Session *session, const char *name, CUcontext context,
                       CUstream stream, cg_Error *err) {
  if (!name && !context && !stream) return true;
  cg_Device *device = cg_find_device(session, name ? name : "gpu", err);
  if (!(session->chosen = device) || !(context || stream)) return device;
  if (device->cu->in_system_memory)
    return cg_fail(err, "the CPU device takes no CUDA context or stream");
  if ((uintptr_t)stream == CU_STREAM_PER_THREAD)
    return cg_fail(err, "cudaStreamPerThread cannot be the main stream, as it "
                        "is another stream on each thread; give one from "
                        "cudaStreamCreate, or NULL");
  if (!cg_usable(device, err)) return false;
  CUdevice card = device->card->handle;
  CUresult code = find_owner(device->cu, &context, stream, &card);
  if (code)
    return cg_fail(
        err, "cannot use the host's context and stream: %s (CUDA_ERROR_%s, %d)",
        code == CU_INVALID_CONTEXT ? "they are gone, or do not belong together"
                                   : cg_result(code)->meaning,
        cg_result(code)->name, code);
  for (int i = 1; i < session->ndevices; i++)
    if (session->devices[i].card->handle == card)
      session->chosen = &session->devices[i];
  if (session->chosen != device && name && strcmp(name, "gpu") != 0)
    return cg_fail(err, "the host's context is on %s, not on %s",
                   session->chosen->card->id, device->card->id);
  session->chosen->host_context = context;
  session->chosen->stream.handle = stream;
  session->chosen->stream.borrowed = stream != NULL;
  return true;
}

cg_Device *cg_default_device(cg_Session *session, cg_Error *err) {
  const char *name = os_variable("CUDAGRID_DEVICE");
  if (session->chosen) return session->chosen;
  if (!name)
    return cg_session_devices(session, err)
               ? &session->devices[session->ndevices > 1]
               : NULL;
  cg_Device *device = cg_find_device(session, name, err);
  if (!device) cg_append(err, " (CUDAGRID_DEVICE is '%.40s')", name);
  return device;
}

cg_Stream *cg_current(cg_Session *session, cg_Error *err) {
  static atomic_flag announced = ATOMIC_FLAG_INIT;
  if (session->current) return session->current;
  cg_Device *device = cg_default_device(session, err);
  if (!device) return NULL;
  if (device->index == 0 && !os_variable("CUDAGRID_DEVICE") &&
      !session->chosen &&
      (session->log || !atomic_flag_test_and_set(&announced)))
    cg_log(session, "using the CPU device (%s)", cg_cards()->problem.text);
  return session->current = &device->stream;
}

bool cg_use(cg_Stream *stream, cg_Error *err) {
  cg_Session *session = stream->device->session;
  cg_Stream *previous = session->current;
  if (!cg_recordable(stream->device, err)) return false;
  if (previous && previous != stream && previous->device->nstreams)
    cg_end_epoch(previous);
  session->current = stream;
  return true;
}
