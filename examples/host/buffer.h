/* Memory that the host application owns, on a GPU if there is one. A real host
 * would have its own CUDA code instead. Any failure ends the program. */
#ifndef BUFFER_H
#define BUFFER_H

#include <stddef.h>

typedef struct {
  void *context, *stream; /* Both are NULL without a GPU. */
  void *data;
  size_t bytes;
} Buffer;

/* CUDAGRID_DEVICE=cpu keeps the buffer off the GPU; "gpu" insists on one. */
Buffer buffer_open(size_t bytes);
void buffer_close(Buffer *buffer);

/* These copy the whole buffer on its stream, and wait for the copy. */
void buffer_write(const Buffer *buffer, const void *from);
void buffer_read(const Buffer *buffer, void *to);

#endif
