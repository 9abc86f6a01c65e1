/* Turning the status of one of NVIDIA's libraries into an error. */
#ifndef CG_LIBS_FAILURE_H
#define CG_LIBS_FAILURE_H

#include "runtime/stream.h"

/* Undoes cg_enter. A library hides a kernel's fault behind its status, so a
 * wait fetches the real code. */
static inline bool cg_finish_library(cg_Device *device, const char *title,
                                     int status, bool lacks_memory,
                                     const char *action, cg_Error *err) {
  CUresult code = status ? cg_wait(cg_stream_on(device)) : CU_SUCCESS;
  if (!code && lacks_memory) code = CU_OUT_OF_MEMORY;
  return cg_finish(device, code, action, err) &&
         (!status ||
          cg_fail(err, "cannot %s: %s gives status %d", action, title, status));
}

#endif
