/* Moving contiguous bytes between ordinary system memory and a device. */
#ifndef CG_STAGING_H
#define CG_STAGING_H

#include "runtime/device.h"

typedef enum { CG_DOWNLOAD, CG_UPLOAD } cg_Direction;

/* The device must be entered. The buffer is in use until the next wait. */
CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes);

/* A transfer with ordinary memory may block in the driver until all earlier
 * work is done. One of up to this size goes through the device's page-locked
 * 'tray' instead, so that it is queued behind that work, and its wait can be
 * interrupted. */
enum { CG_TRAY = 256 << 10 };

/* Allocates the tray at first need, in an entered device. */
CUresult cg_tray_open(cg_Device *device);

void cg_staging_close(cg_Device *device);

#endif
