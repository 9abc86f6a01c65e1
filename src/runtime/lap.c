/* Joining the work of other streams and devices into a lap. */
#include "runtime/lap.h"

#include "runtime/stream.h"

bool cg_visit(cg_Stream *stream, cg_Error *err) {
  cg_Device *device = stream->device;
  stream->visited = ++device->visits;
  return !device->gate || device->gate->stream == stream ||
         device->session->recording ||
         cg_event_precede(device->gate, stream, err);
}

/* It grows whenever a stream of another device is waited for. */
static uint64_t epochs_elsewhere(const cg_Device *home) {
  const cg_Session *session = home->session;
  uint64_t sum = 0;
  for (int i = 0; i < session->ndevices; i++)
    if (i != home->index && session->devices[i].context)
      sum += session->devices[i].epochs;
  return sum;
}

static bool join_streams(cg_Stream *home, cg_Lap *lap, cg_Error *err) {
  for (cg_Stream *s = &home->device->stream; s; s = s->next) {
    if (s == home || s->visited <= lap->visits) continue;
    if (!cg_follow(home, cg_now(s), err)) return false;
    lap->other_streams = true;
  }
  return true;
}

/* A stream cannot wait for another device, so the CPU does. */
static bool join_devices(const cg_Device *home, cg_Error *err) {
  for (int i = 0; i < home->session->ndevices; i++) {
    cg_Device *device = &home->session->devices[i];
    if (device == home || !device->context || device->card->lost ||
        cg_is_settled(device))
      continue;
    for (cg_Stream *s = &device->stream; s; s = s->next)
      if (!cg_sync(s, err)) return false;
  }
  return true;
}

/* Holds the next lap's work back until its first event has happened. */
static bool hold_back(const cg_Event *event, cg_Stream *current,
                      cg_Error *err) {
  if (event->lap.other_streams) event->stream->device->gate = event;
  return cg_visit(current, err) &&
         (!event->lap.other_devices || cg_event_sync(event, err));
}

cg_Event *cg_lap(cg_Stream *current, const cg_Event *start, cg_Error *err) {
  cg_Stream *home = start ? start->stream : current;
  cg_Lap lap = start ? start->lap : (cg_Lap){0};
  if ((start && !join_streams(home, &lap, err)) ||
      !join_devices(home->device, err))
    return NULL;
  cg_Event *event = cg_event_place(home, err);
  if (!event) return NULL;
  lap.visits = home->device->visits;
  lap.epochs_elsewhere = epochs_elsewhere(home->device);
  if (start && lap.epochs_elsewhere != start->lap.epochs_elsewhere)
    lap.other_devices = true;
  event->lap = lap;
  if (hold_back(event, current, err)) return event;
  cg_event_release(event);
  return NULL;
}
