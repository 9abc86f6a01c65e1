/* Moving contiguous bytes between ordinary system memory and a device. */
#ifndef CG_STAGING_H
#define CG_STAGING_H

#include "runtime/device.h"

typedef enum { CG_DOWNLOAD, CG_UPLOAD } cg_Direction;

/* The device must be entered. The buffer is in use until the next wait. */
CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes);

void cg_staging_close(cg_Device *device, bool entered);

#endif
