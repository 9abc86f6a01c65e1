/* Finding a session's devices, and choosing the one that scripts work on. */
#ifndef CG_SESSION_H
#define CG_SESSION_H

#include "runtime/state.h"

/* Chooses the default device by a name, a context or a stream, any of which may
 * be NULL. The device then works in that context, with that main stream. */
bool cg_session_choose(cg_Session *session, const char *name, CUcontext context,
                       CUstream stream, cg_Error *err);

/* Fills in 'devices'. Having no GPU is no failure, but a broken driver is. */
bool cg_session_devices(cg_Session *session, cg_Error *err);

/* Devices have names such as "gpu", "gpu:1" and "cpu". The last needs no
 * driver. */
bool cg_is_device_name(const char *name);
cg_Device *cg_find_device(cg_Session *session, const char *name, cg_Error *err);

cg_Device *cg_default_device(cg_Session *session, cg_Error *err);

/* Gives the current stream, which is at first the default device's main one. A
 * fall back to the CPU device is announced, once in a process. */
cg_Stream *cg_current(cg_Session *session, cg_Error *err);

/* Makes a stream current. */
bool cg_use(cg_Stream *stream, cg_Error *err);

/* Reads an environment variable, and leaves 'seconds' alone if it is unset. */
bool cg_read_seconds(const char *variable, double *seconds, cg_Error *err);

#endif
