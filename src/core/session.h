/* Everything that one Lua state has of cudagrid. A zeroed session is ready, and
 * touches no driver until a device is asked for. */
#ifndef CG_SESSION_H
#define CG_SESSION_H

#include "core/device.h"

enum { CG_MAX_DEVICES = 1 + 64 };

typedef struct {
  cg_Card cpu;
  cg_Device *devices; /* the CPU device, then the GPUs once they are wanted */
  int ndevices;
  cg_Stream *current; /* NULL until first needed */
  cg_Module *modules;
  size_t module_load; /* the weight of those loaded since a collection */
  bool checking;
} cg_Session;

/* Fills in 'devices'. Having no GPU is no failure, but a broken driver is. */
bool cg_session_devices(cg_Session *session, cg_Error *err);

/* By a name such as "gpu", "gpu:1" or "cpu". The last needs no driver. */
bool cg_is_device_name(const char *name);
cg_Device *cg_find_device(cg_Session *session, const char *name, cg_Error *err);

cg_Device *cg_default_device(cg_Session *session, cg_Error *err);

/* The current stream: at first, that of the default device. A fall back to the
 * CPU device is announced, once in a process. */
cg_Stream *cg_current(cg_Session *session, cg_Error *err);

/* Waits for the devices and frees everything, referred to or not. Returns
 * false for a fault that nothing had reported. */
bool cg_session_close(cg_Session *session, cg_Error *err);

#endif
