#include "core/session.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "core/blas.h"
#include "core/failure.h"
#include "core/mailbox.h"
#include "core/module.h"
#include "core/staging.h"

static void add_device(cg_Session *session, cg_Card *card) {
  int index = session->ndevices++;
  cg_Device *device = &session->devices[index];
  *device = (cg_Device){.card = card,
                        .cu = card->cu,
                        .index = index,
                        .stream.device = device,
                        .modules = &session->modules};
}

/* Not strtod, which follows the host's locale. */
static bool read_time_limit(double *seconds, cg_Error *err) {
  const char *text = getenv("CUDAGRID_CPU_TIME_LIMIT"), *c = text ? text : "";
  double scale = 1;
  for (*seconds = 0; *c >= '0' && *c <= '9'; c++)
    *seconds = 10 * *seconds + (*c - '0');
  for (c += *c == '.'; *c >= '0' && *c <= '9'; c++)
    *seconds += (*c - '0') * (scale /= 10);
  return !*c || cg_fail(err,
                        "CUDAGRID_CPU_TIME_LIMIT must be seconds, such as 2.5; "
                        "got '%.40s'",
                        text);
}

static cg_Device *cpu_device(cg_Session *session, cg_Error *err) {
  double time_limit;
  if (session->devices) return session->devices;
  if (!read_time_limit(&time_limit, err) || !cg_cpu_card(&session->cpu, err) ||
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

static const char *chosen_name(void) {
  const char *name = getenv("CUDAGRID_DEVICE");
  return name && *name ? name : NULL;
}

cg_Device *cg_default_device(cg_Session *session, cg_Error *err) {
  const char *name = chosen_name();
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
  if (device->index == 0 && !chosen_name() &&
      !atomic_flag_test_and_set(&announced))
    fprintf(stderr, "cudagrid: using the CPU device (%s)\n",
            cg_cards()->problem.text);
  return session->current = &device->stream;
}

bool cg_session_close(cg_Session *session, cg_Error *err) {
  bool ok = true;
  for (int i = 0; i < session->ndevices; i++) {
    cg_Device *device = &session->devices[i];
    cg_Error later;
    /* The wait also flushes what kernels have printed. */
    if (device->context && cg_usable(device, &later) &&
        !cg_sync(&device->stream, ok ? err : &later))
      ok = false;
    cg_blas_close(device);
    cg_heap_close(device);
    cg_staging_close(device);
    cg_failures_close(&device->stream);
    cg_mailbox_close(&device->stream);
  }
  cg_modules_close(session);
  for (int i = 0; i < session->ndevices; i++)
    cg_device_close(&session->devices[i]);
  free(session->devices);
  *session = (cg_Session){0};
  return ok;
}
