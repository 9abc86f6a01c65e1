/* The host's own memory, on a GPU if there is one. A real host has its CUDA
 * code in place of this. Any failure ends the program. */
#ifndef BUFFER_H
#define BUFFER_H

#include <stddef.h>

typedef struct {
  void *context, *stream; /* NULL without a GPU */
  void *data;
  size_t bytes;
} Buffer;

/* CUDAGRID_DEVICE=cpu keeps it off the GPU, and "gpu" insists on one. */
Buffer buffer_open(size_t bytes);
void buffer_close(Buffer *buffer);

/* On its stream. They wait. */
void buffer_write(const Buffer *buffer, const void *from);
void buffer_read(const Buffer *buffer, void *to);

#endif
