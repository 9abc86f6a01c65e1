/* A script that calls os.exit does not close its state, and so would leave
 * failures unreported, and lines unprinted. So a handler of the process's
 * exit waits for its work. It frees nothing. */
#ifndef CG_EXIT_H
#define CG_EXIT_H

#include "runtime/state.h"

/* Lists a device's session for the handler, once that device has a module. */
void cg_exit_watch(const cg_Device *device);
void cg_exit_forget(cg_Session *session);

/* This is the handler. Another one that must come after it may call it. */
void cg_exit_finish(void);

/* Writes a line to stderr, since an earlier handler may have closed the host's
 * log. */
void cg_say_at_exit(const char *text);

#endif
