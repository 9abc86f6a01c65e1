/* Moving contiguous bytes between ordinary system memory, or a file, and a
 * device, which must be entered. */
#ifndef CG_STAGING_H
#define CG_STAGING_H

#include "runtime/device.h"

typedef enum { CG_DOWNLOAD, CG_UPLOAD } cg_Direction;

/* The buffer is in use until the next wait. */
CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes);

enum { CG_CHUNK = 2 << 20 };

/* A lane is one worker's way to the device. */
typedef struct {
  char *chunk;   /* It has room for CG_CHUNK bytes. */
  CUresult code; /* The worker must stop once this tells of a failure. */
  cg_Stream *stream;
  CUevent done; /* It is NULL if the chunk is ordinary memory. */
} cg_Lane;

/* Uploads the start of the lane's chunk, which may then be filled again. */
void cg_send_chunk(cg_Lane *lane, CUdeviceptr address, size_t bytes);

/* Calls a feeder that has so many bytes to send, and waits for those. If they
 * are many, several threads call it at once, each with a lane of its own. */
typedef void cg_Feeder(void *job, cg_Lane *lane);
CUresult cg_feed(cg_Stream *stream, cg_Feeder *feeder, void *job, size_t bytes);

void cg_staging_close(cg_Device *device, bool entered);

#endif
