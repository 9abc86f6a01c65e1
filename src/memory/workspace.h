/* A workspace is scratch memory that a library such as cuBLAS uses on one
 * stream. It is storage, so that a graph holds it and is ordered with its other
 * users. */
#ifndef CG_WORKSPACE_H
#define CG_WORKSPACE_H

#include "memory/storage.h"

/* Announces work that uses the workspace, which the first call allocates. */
bool cg_workspace_use(cg_Stream *stream, size_t bytes, cg_Error *err);

/* Frees a stream's workspace. The device must be entered, and idle. */
void cg_workspace_close(cg_Stream *stream);

#endif
