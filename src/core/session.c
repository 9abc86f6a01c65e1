#include "core/session.h"

#include <stdlib.h>
#include <string.h>

#include "core/module.h"
#include "core/staging.h"

bool cg_session_devices(cg_Session *session, cg_Error *err) {
  const cg_Cards *cards = cg_cards();
  if (cards->broken) return cg_fail(err, "%s", cards->problem.text);
  if (session->devices) return true;
  session->devices = cg_new((size_t)cards->count, sizeof(cg_Device), err);
  if (!session->devices) return false;
  for (int i = 0; i < cards->count; i++) {
    cg_Card *card = &cards->list[i];
    cg_Device *device = &session->devices[i];
    *device = (cg_Device){
        .card = card, .cu = card->cu, .index = i, .stream.device = device};
  }
  session->ndevices = cards->count;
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
    cg_set_error(err, "'%.40s' names no device; write \"gpu\" or \"gpu:N\"",
                 name);
  } else if (strcmp(name, "cpu") == 0) {
    cg_set_error(err, "this version of cudagrid has no CPU device");
  } else if (cg_session_devices(session, err)) {
    long ordinal = name[3] ? strtol(name + 4, NULL, 10) : 0;
    if (ordinal < session->ndevices) return &session->devices[ordinal];
    if (session->ndevices == 0)
      cg_set_error(err, "%s", cg_cards()->problem.text);
    else
      cg_set_error(err, "there is no %.40s; the last GPU is gpu:%d", name,
                   session->ndevices - 1);
  }
  return NULL;
}

cg_Stream *cg_current(cg_Session *session, cg_Error *err) {
  if (session->current) return session->current;
  const char *name = getenv("CUDAGRID_DEVICE");
  bool chosen = name && *name;
  cg_Device *device = cg_find_device(session, chosen ? name : "gpu", err);
  if (device)
    session->current = &device->stream;
  else if (chosen)
    cg_append(err, " (CUDAGRID_DEVICE is '%.40s')", name);
  return session->current;
}

bool cg_session_close(cg_Session *session, cg_Error *err) {
  bool ok = true;
  for (int i = 0; i < session->ndevices; i++) {
    cg_Device *device = &session->devices[i];
    /* The wait also flushes what kernels have printed. */
    if (ok && device->context && !device->card->lost &&
        !cg_sync(&device->stream, err))
      ok = !device->card->lost;
    cg_heap_close(device);
    cg_staging_close(device);
  }
  cg_modules_close(session);
  for (int i = 0; i < session->ndevices; i++)
    cg_device_close(&session->devices[i]);
  free(session->devices);
  *session = (cg_Session){0};
  return ok;
}
