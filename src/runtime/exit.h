/* A script that calls os.exit does not close its state, and so would leave
 * failures unreported, and lines unprinted. A handler of the process's exit
 * finishes that work. It frees nothing. */
#ifndef CG_EXIT_H
#define CG_EXIT_H

#include "runtime/session.h"

/* Lists a device's session for the handler, once that device has a module. */
void cg_exit_watch(const cg_Device *device);
void cg_exit_forget(cg_Session *session);

/* Notes that the calling thread is the one that uses a session now. */
static inline void cg_note_thread(cg_Session *session) {
  atomic_store_explicit(&session->thread, pthread_self(), memory_order_relaxed);
}

#endif
