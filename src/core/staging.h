/* Moving contiguous bytes between ordinary host memory and a device. */
#ifndef CG_STAGING_H
#define CG_STAGING_H

#include "core/device.h"

typedef enum { CG_DOWNLOAD, CG_UPLOAD } cg_Direction;

/* Within an entered device. The host memory is in use until the next wait. */
CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *host, size_t bytes);

void cg_staging_close(cg_Device *device);

#endif
