/* Entering a device, so that the driver may be called, and turning the
 * driver's codes into errors. */
#ifndef CG_DEVICE_H
#define CG_DEVICE_H

#include "runtime/state.h"

/* Refuses a device that a fault has lost, and any device in a forked child. */
bool cg_usable(const cg_Device *device, cg_Error *err);

/* Driver calls stand between these two, which leave the thread's own context as
 * it was. They may nest. Nothing may raise a Lua error in between. */
bool cg_enter(cg_Device *device, cg_Error *err);
void cg_leave(cg_Device *device);

/* These do the same from any thread, and need no device. The calls in between
 * cannot spoil a graph that the host is capturing. */
CUresult cg_push_context(const cg_Driver *cu, CUcontext context, int *mode);
void cg_pop_context(const cg_Driver *cu, int mode);

/* Turns a code into an error, in the device's own words or else as "cannot
 * <action>: ...". A fault that ruins the context marks the card as lost. */
bool cg_check(cg_Device *device, CUresult code, const char *action,
              cg_Error *err);

/* Leaves the device and checks the code, which is how most functions end. */
bool cg_finish(cg_Device *device, CUresult code, const char *action,
               cg_Error *err);

/* Refuses a driver that lacks the functions for streams and graphs. */
bool cg_has_graphs(const cg_Device *device, cg_Error *err);

/* Gives CU_HOST_CAPTURING while the host captures the stream in its own graph,
 * which anything but queueing work would spoil. The device must be entered. */
CUresult cg_stream_status(const cg_Stream *stream);

/* Allocates page-locked memory that kernels can reach, in an entered device. */
CUresult cg_map_pinned(const cg_Driver *cu, size_t bytes, void **memory,
                       CUdeviceptr *address);

/* Writes a line to the host's log, or else to stderr. */
CG_PRINTF(2) void cg_log(const cg_Session *session, const char *format, ...);

/* Gives up the context, once all that lives in it has gone. */
void cg_release_context(cg_Device *device);

#endif
