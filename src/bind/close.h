/* The end of a session. */
#ifndef CG_BIND_CLOSE_H
#define CG_BIND_CLOSE_H

#include "runtime/state.h"

/* Waits for the devices and frees everything, referred to or not. A fault that
 * nothing had reported goes to the log. */
void cg_session_close(cg_Session *session);

#endif
