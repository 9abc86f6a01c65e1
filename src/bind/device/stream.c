/* Streams. Each has a single userdata at a time, so that '==' works. */
#include "runtime/stream.h"
#include "bind/base/collector.h"
#include "bind/device/device.h"
#include "memory/pool.h"
#include "runtime/lap.h"

enum { LEAST_ALLOWANCE = 32 };

/* Gives the empty userdata on top of the stack its stream, or replaces it with
 * the one that has it. No finalizer runs before the stream is referred to. */
static void attach(lua_State *L, cgl_State *S, cg_Stream *stream) {
  *(cg_Stream **)lua_touserdata(L, -1) = stream;
  stream->refs++;
  cgl_push_private(L, S, "streams");
  lua_pushlightuserdata(L, stream);
  lua_rawget(L, -2);
  if (lua_isnil(L, -1)) {
    lua_pushlightuserdata(L, stream);
    lua_pushvalue(L, -4);
    lua_rawset(L, -4);
    lua_pop(L, 2);
  } else {
    lua_replace(L, -3);
    lua_pop(L, 1);
  }
}

static cg_Stream *live(lua_State *L, cg_Stream *const *stream) {
  if (!*stream) cgl_raise(L, "the stream was collected");
  return *stream;
}

static cg_Stream *self(lua_State *L, int arguments) {
  return live(L, cgl_self(L, cgl_begin(L, arguments), CGL_STREAM));
}

/* The collector cannot see what a stream costs, so it runs when their number
 * has doubled. */
static void collect_streams(lua_State *L, cgl_State *S, cg_Device *device) {
  if (++S->streams_opened <= LEAST_ALLOWANCE) return;
  cgl_collect(L);
  S->streams_opened = 0;
  for (const cg_Stream *s = &device->stream; s; s = s->next)
    S->streams_opened -= s->refs > 0;
}

static int open_stream(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  cg_Device *device = cgl_stream(L, S)->device;
  collect_streams(L, S, device);
  cgl_new(L, S, CGL_STREAM, sizeof(cg_Stream *));
  cg_Stream *stream = cg_stream_open(device, &S->err);
  cgl_try(L, S, stream);
  attach(L, S, stream);
  return 1;
}

static int use(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  cgl_run_writes(L, S);
  cg_Stream **handle = cgl_test(L, S, 1, CGL_STREAM);
  cg_Stream *stream = handle ? live(L, handle) : &cgl_device(L, S, 1)->stream;
  cgl_new(L, S, CGL_STREAM, sizeof(cg_Stream *));
  cg_Stream *previous = S->session.current;
  cg_Device *initial =
      previous ? NULL : cg_default_device(&S->session, &S->err);
  if (initial) previous = &initial->stream;
  attach(L, S, previous ? previous : stream);
  cgl_try(L, S, cg_visit(stream, &S->err) && cg_use(stream, &S->err));
  if (!handle) S->session.named = stream->device;
  return 1;
}

static int wait_for(lua_State *L, cgl_State *S, cg_Stream *stream) {
  cgl_run_writes(L, S);
  cgl_try(L, S, cg_sync(stream, &S->err));
  cg_tidy(stream->device, false);
  return 0;
}

static int sync_current(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  return wait_for(L, S, cgl_stream(L, S));
}

/* Waits, unless the work is part of a fused function, a recording or a capture.
 */
static int wait_if_alone(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  cg_Stream *stream = cgl_stream(L, S);
  if (S->fusion.depth || !cg_may_wait(stream, "wait", &S->err)) return 0;
  return wait_for(L, S, stream);
}

static int sync_stream(lua_State *L) {
  return wait_for(L, cgl_state(L), self(L, 1));
}

static int follow(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Stream *stream = self(L, 2);
  cgl_try(L, S, cg_event_precede(cgl_event(L, S, 2), stream, &S->err));
  return 0;
}

static int get_device(lua_State *L) {
  cgl_push_device(L, cgl_state(L), self(L, 1)->device);
  return 1;
}

static int text(lua_State *L) {
  const cg_Stream *s = self(L, 1);
  lua_pushfstring(L, "stream%s on %s",
                  s->number ? cg_text(" %d", s->number).text : "",
                  s->device->card->id);
  return 1;
}

static int collect(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Stream **stream = cgl_self(L, S, CGL_STREAM);
  if (*stream && !S->closed) (*stream)->refs--;
  *stream = NULL;
  return 0;
}

const luaL_Reg cgl_stream_exports[] = {{"stream:__tostring", text},
                                       {"stream:__gc", collect},
                                       {"stream:sync", sync_stream},
                                       {"stream:wait", follow},
                                       {"stream.device", get_device},
                                       {"cg.stream", open_stream},
                                       {"cg.use", use},
                                       {"cg.sync", sync_current},
                                       {"core.wait_if_alone", wait_if_alone},
                                       {NULL, NULL}};
