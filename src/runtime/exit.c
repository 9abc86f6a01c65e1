/* Waiting, for a while, for the work of a script that ends the process. */
#include "runtime/exit.h"

#include <stdio.h>

#include "cpu/cpu.h"
#include "runtime/failure.h"
#include "runtime/stream.h"

/* Seconds. The script has asked to end, and a kernel may never do so. */
enum { PATIENCE = 5 };

static os_Lock lock = OS_LOCK;
static cg_Session *sessions;

void cg_say_at_exit(const char *text) {
  fflush(stdout);
  fprintf(stderr, "cudagrid: %s\n", text);
}

/* The CPU device runs its work when asked, and keeps the deadline itself. */
static bool ends_by(const cg_Stream *stream, double deadline) {
  const cg_Driver *cu = stream->device->cu;
  while (cu->has_graphs && cu->StreamQuery(stream->handle) == CU_NOT_READY) {
    if (os_now() > deadline) return false;
    os_nap();
  }
  return true;
}

static void finish(cg_Device *device, double deadline) {
  cg_Error err;
  bool abandoned = false;
  if (!device->context || device->depth || cg_is_settled(device)) return;
  for (cg_Stream *s = &device->stream; s && cg_enter(device, &err);
       s = s->next) {
    CUresult code = CU_SUCCESS;
    if (cg_stream_status(s)) {
      /* The host is capturing the stream, whose work has therefore not run. */
    } else if (ends_by(s, deadline)) {
      code = cg_wait(s);
    } else {
      abandoned = true;
      code = cg_verdict(s, device->serial, CU_SUCCESS);
    }
    if (!cg_finish(device, code, "wait for the device", &err))
      cg_say_at_exit(err.text);
  }
  if (abandoned)
    cg_say_at_exit(
        cg_text("%s was still running %d s after os.exit, and was stopped",
                device->card->id, PATIENCE)
            .text);
}

/* Another thread may be using its session at this moment. And if no script is
 * running, then main has returned, after which CUDA must not be called. */
static bool is_exiting(const cg_Session *session) {
  return os_is_this_thread(session->thread) &&
         session->script_runs(session->script);
}

void cg_exit_finish(void) {
  if (os_forked()) return; /* The work is the parent's, and so is the lock. */
  double deadline = os_now() + PATIENCE;
  cpu_stop_at(deadline);
  os_lock(&lock);
  for (cg_Session **link = &sessions, *s; (s = *link);) {
    if (!is_exiting(s)) {
      link = &s->next;
      continue;
    }
    *link = s->next;
    for (int i = 0; i < s->ndevices; i++) finish(&s->devices[i], deadline);
  }
  os_unlock(&lock);
}

/* Handlers run last to first, and ours must come before the driver's. So it is
 * registered again if a GPU starts after the CPU device. */
void cg_exit_watch(const cg_Device *device) {
  static bool registered[2];
  cg_Session *session = device->session, *s;
  bool *done = &registered[device->cu->in_system_memory];
  os_lock(&lock);
  if (!*done) *done = os_at_exit(cg_exit_finish);
  for (s = sessions; s && s != session;) s = s->next;
  if (!s) session->next = sessions, sessions = session;
  os_unlock(&lock);
}

void cg_exit_forget(cg_Session *session) {
  if (!session->ndevices || os_forked()) return;
  os_lock(&lock);
  cg_Session **link = &sessions;
  while (*link && *link != session) link = &(*link)->next;
  if (*link) *link = session->next;
  os_unlock(&lock);
}
