/* Everything that one Lua state has of cudagrid. A zeroed session is ready, and
 * touches no driver until a device is asked for. */
#ifndef CG_SESSION_H
#define CG_SESSION_H

#include <pthread.h>

#include "runtime/device.h"
#include "runtime/site.h"

enum { CG_MAX_DEVICES = 1 + 64 };

struct cg_Session {
  cg_Card cpu;
  cg_Device *devices; /* the CPU device, then the GPUs once they are wanted */
  int ndevices;
  cg_Stream *current; /* NULL until first needed */
  struct cg_Graph *graphs, *recording;
  cg_Module *modules;
  size_t module_load; /* the weight of those loaded since a collection */
  bool checking;
  struct cg_Printer *printers[CG_MAX_DEVICES]; /* NULL until a kernel prints. */

  /* For core/exit.h */
  cg_Session *next;
  _Atomic pthread_t thread;          /* The last to use the session. */
  bool (*script_runs)(void *script); /* Whether its Lua state is in a call. */
  void *script;

  /* The scripts that have called an operation which can fail */
  cg_Scripts scripts;

  /* What a host may set, before any device is used */
  bool hosted;
  cg_Device *chosen;     /* as the default */
  size_t quota, charged; /* bytes of arrays; a quota of 0 is none */
  void (*log)(void *user, const char *line);
  void *user;
  uint64_t loans; /* so far */
};

/* Chooses the default device by a name, a context or a stream, any of which may
 * be NULL, and makes the last two its own. */
bool cg_session_choose(cg_Session *session, const char *name, CUcontext context,
                       CUstream stream, cg_Error *err);

/* A line for the host, or else for stderr. */
CG_PRINTF(2) void cg_log(const cg_Session *session, const char *format, ...);

/* Fills in 'devices'. Having no GPU is no failure, but a broken driver is. */
bool cg_session_devices(cg_Session *session, cg_Error *err);

/* By a name such as "gpu", "gpu:1" or "cpu". The last needs no driver. */
bool cg_is_device_name(const char *name);
cg_Device *cg_find_device(cg_Session *session, const char *name, cg_Error *err);

cg_Device *cg_default_device(cg_Session *session, cg_Error *err);

/* The current stream: at first, that of the default device. A fall back to the
 * CPU device is announced, once in a process. */
cg_Stream *cg_current(cg_Session *session, cg_Error *err);

/* The current stream if it is on a device, and else that device's main one. */
static inline cg_Stream *cg_stream_on(cg_Device *device) {
  cg_Stream *current = device->session->current;
  return current && current->device == device ? current : &device->stream;
}

/* Where a stream's work goes, if it is of a kind that a graph can hold. */
static inline CUstream cg_queue(const cg_Stream *stream) {
  const cg_Device *device = stream->device;
  return device->session->recording ? device->recorder : stream->handle;
}

/* Refuses any other device than that of a recording. */
bool cg_recordable(const cg_Device *device, cg_Error *err);

bool cg_use(cg_Stream *stream, cg_Error *err);

/* Waits for the devices and frees everything, referred to or not. A fault that
 * nothing had reported goes to the log. */
void cg_session_close(cg_Session *session);

#endif
