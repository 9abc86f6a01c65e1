/* Moving contiguous bytes between ordinary system memory, or a file, and a
 * device, which must be entered. */
#ifndef CG_STAGING_H
#define CG_STAGING_H

#include "runtime/device.h"

typedef enum { CG_DOWNLOAD, CG_UPLOAD } cg_Direction;

/* The buffer is in use until the next wait. */
CUresult cg_move_bytes(cg_Stream *stream, cg_Direction direction,
                       CUdeviceptr address, char *buffer, size_t bytes);

enum { CG_CHUNK = 1 << 20 };

/* A chute is one worker's way to the device. It has two chunks of memory, so
 * that the worker fills one while the other is on the bus. */
typedef struct {
  CUresult code; /* The worker must stop once this tells of a failure. */
  cg_Stream *stream;
  char *chunks;
  CUevent *done; /* There is one for each chunk, or NULL in ordinary memory. */
  int turn;      /* The chunk that is being filled, and its bytes so far. */
  size_t used;
} cg_Chute;

/* The first gives room for up to CG_CHUNK bytes, and the second uploads them.
 * Small uploads share a chunk, and so need no wait each. */
char *cg_chute_room(cg_Chute *chute, size_t bytes);
void cg_chute_send(cg_Chute *chute, CUdeviceptr address, size_t bytes);

/* A feeder sends a job's bytes down a chute. cg_feed calls it, and waits until
 * they have arrived. If 'bytes', their total, is large, several threads call
 * the feeder at once, each with a chute of its own. */
typedef void cg_Feeder(void *job, cg_Chute *chute);
CUresult cg_feed(cg_Stream *stream, cg_Feeder *feeder, void *job, size_t bytes);

void cg_staging_close(cg_Device *device, bool entered);

#endif
