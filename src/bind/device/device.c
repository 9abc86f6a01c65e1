/* Devices. Their userdata point into the session, and are made once each, so
 * that '==' works. */
#include "bind/device/device.h"

#include "bind/base/collector.h"
#include "driver/libcuda.h"
#include "kernel/module.h"
#include "libs/cublas.h"
#include "libs/jobs/cufft.h"
#include "libs/jobs/cusolver.h"
#include "libs/jobs/fftw.h"
#include "libs/jobs/lapack.h"
#include "libs/libedit.h"
#include "libs/libjpeg.h"
#include "libs/libpng.h"
#include "libs/nvrtc.h"
#include "libs/zlib.h"
#include "memory/pool.h"
#include "runtime/poll.h"

void cgl_push_device(lua_State *L, cgl_State *S, cg_Device *device) {
  cgl_push_private(L, S, "devices");
  lua_rawgeti(L, -1, device->index);
  if (lua_isnil(L, -1)) {
    lua_pop(L, 1);
    *(cg_Device **)cgl_new(L, S, CGL_DEVICE, sizeof(cg_Device *)) = device;
    lua_pushvalue(L, -1);
    lua_rawseti(L, -3, device->index);
  }
  lua_remove(L, -2);
}

cg_Device *cgl_device(lua_State *L, cgl_State *S, int index) {
  cg_Device **handle = cgl_test(L, S, index, CGL_DEVICE);
  if (handle) return *handle;
  if (lua_type(L, index) != LUA_TSTRING)
    cgl_refuse(L, index, "the device", "a device or its name", "");
  cg_Device *device =
      cg_find_device(&S->session, cgl_name(L, index, "the name"), &S->err);
  cgl_try(L, S, device);
  return device;
}

static cg_Device *self(lua_State *L) {
  return *(cg_Device **)cgl_self(L, cgl_begin(L, 1), CGL_DEVICE);
}

static int get_name(lua_State *L) {
  lua_pushstring(L, self(L)->card->name);
  return 1;
}

static int get_kind(lua_State *L) {
  lua_pushstring(L, self(L)->card->kind);
  return 1;
}

static int get_id(lua_State *L) {
  lua_pushstring(L, self(L)->card->id);
  return 1;
}

static void set_list(lua_State *L, const char *key, const int *list,
                     int count) {
  int64_t wide[3] = {0};
  for (int i = 0; i < count; i++) wide[i] = list[i];
  cgl_push_list(L, wide, count);
  cgl_set_plain(L);
  lua_setfield(L, -2, key);
}

static int get_limits(lua_State *L) {
  const cg_Limits *limits = &self(L)->card->limits;
  lua_newtable(L);
  set_list(L, "block", limits->block, 3);
  set_list(L, "grid", limits->grid, 3);
  set_list(L, "capability", limits->capability, 2);
  cgl_set_integer(L, "threads", limits->threads);
  cgl_set_integer(L, "shared", limits->shared_opt_in);
  cgl_set_integer(L, "warp", limits->warp);
  cgl_set_integer(L, "multiprocessors", limits->multiprocessors);
  cgl_set_integer(L, "memory", (int64_t)limits->memory);
  cgl_set_boolean(L, "watchdog", limits->watchdog);
  cgl_set_plain(L);
  return 1;
}

static int memory(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Usage usage;
  cgl_try(L, S, cg_usage(self(L), &usage, &S->err));
  lua_newtable(L);
  cgl_set_integer(L, "used", (int64_t)usage.used);
  cgl_set_integer(L, "cached", (int64_t)usage.cached);
  cgl_set_integer(L, "free", (int64_t)usage.free);
  cgl_set_integer(L, "total", (int64_t)usage.total);
  cgl_set_plain(L);
  return 1;
}

static void trim_device(lua_State *L, cgl_State *S, cg_Device *device) {
  cgl_force_collection(L);
  cg_fft_forget(device);
  cgl_try(L, S, cg_poll_device(device, &S->err));
  cg_modules_sweep(&S->session);
  cgl_try(L, S, cg_trim(device, &S->err));
}

static int trim(lua_State *L) {
  trim_device(L, cgl_state(L), self(L));
  return 0;
}

static size_t bytes_held(lua_State *L, cgl_State *S, cg_Device *device) {
  cg_Usage usage = {0};
  cgl_try(L, S, !device->context || cg_usage(device, &usage, &S->err));
  return usage.used + usage.cached;
}

static int memory_limit(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Device *device = *(cg_Device **)cgl_self(L, S, CGL_DEVICE);
  size_t previous = device->heap.limit;
  if (!lua_isnoneornil(L, 2)) {
    size_t limit = (size_t)cgl_integer(L, 2, "a memory limit", 0, CG_MAX_SIZE);
    /* Blocks that were kept under a limit are of no use without one. */
    if (limit ? bytes_held(L, S, device) > limit : previous && device->context)
      trim_device(L, S, device);
    size_t held = limit ? bytes_held(L, S, device) : 0;
    if (held > limit)
      cgl_raise(L,
                "cannot limit %s to %s, as the blocks of its live arrays take "
                "%s; free some first",
                device->card->id, cg_bytes_text(limit).text,
                cg_bytes_text(held).text);
    device->heap.limit = limit;
  }
  cgl_push_integer(L, (int64_t)previous);
  return 1;
}

static int time_limit(lua_State *L) {
  cg_Device *device = *(cg_Device **)cgl_self(L, cgl_begin(L, 2), CGL_DEVICE);
  double previous = device->time_limit;
  if (!lua_isnoneornil(L, 2)) {
    if (lua_type(L, 2) != LUA_TNUMBER || !(lua_tonumber(L, 2) >= 0))
      cgl_refuse(L, 2, "a time limit", "seconds, or 0 for none", "");
    if (!device->cu->has_diagnosis)
      cgl_raise(L,
                "%s cannot stop a kernel; only the CPU device has a time limit",
                device->card->id);
    device->time_limit = lua_tonumber(L, 2);
  }
  lua_pushnumber(L, previous);
  return 1;
}

static int device_text(lua_State *L) {
  const cg_Card *card = self(L)->card;
  lua_pushfstring(L, "%s (%s, sm_%d%d, %s)", card->id, card->name,
                  card->limits.capability[0], card->limits.capability[1],
                  cg_bytes_text(card->limits.memory).text);
  return 1;
}

static int devices(lua_State *L) {
  cgl_State *S = cgl_begin(L, 0);
  cgl_try(L, S, cg_session_devices(&S->session, &S->err));
  lua_newtable(L);
  for (int i = 1, count = S->session.ndevices; i <= count; i++) {
    cgl_push_device(L, S, &S->session.devices[i % count]); /* the CPU last */
    lua_rawseti(L, -2, i);
  }
  cgl_set_plain(L);
  return 1;
}

static int find_device(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const char *name =
      lua_isnoneornil(L, 1) ? NULL : cgl_name(L, 1, "a device's name");
  cg_Device *device = name ? cg_find_device(&S->session, name, &S->err)
                           : cgl_stream(L, S)->device;
  if (device) {
    cgl_push_device(L, S, device);
    return 1;
  }
  cgl_try(L, S, cg_is_device_name(name));
  lua_pushnil(L);
  lua_pushstring(L, S->err.text);
  return 2;
}

static int checking(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  bool previous = S->session.checking;
  if (!lua_isnoneornil(L, 1))
    S->session.checking = cgl_boolean(L, 1, "the argument of cg.checking");
  lua_pushboolean(L, previous);
  return 1;
}

static int driver(lua_State *L) {
  const cg_Libcuda *cuda = cg_libcuda();
  int version = cuda->driver.version;
  lua_newtable(L);
  if (cuda->path[0]) cgl_set_string(L, "path", cuda->path);
  if (version)
    cgl_set_string(L, "cuda",
                   cg_text("%d.%d", version / 1000, version % 1000 / 10).text);
  if (cg_cards()->count == 0)
    cgl_set_string(L, "problem", cg_cards()->problem.text);
  return 1;
}

static void set_library(lua_State *L, const char *key, const cg_Library *file) {
  lua_newtable(L);
  cgl_set_string(L, file->path[0] ? "path" : "problem",
                 file->path[0] ? file->path : file->problem);
  lua_setfield(L, -2, key);
}

/* core.libraries(device) loads and describes those that it would use. */
static int libraries(lua_State *L) {
  const cg_Card *card = self(L)->card;
  lua_newtable(L);
  set_library(L, "nvrtc", &cg_nvrtc(cg_newest_cuda(card))->file);
  if (card->cu->runs_libraries) {
    set_library(L, "cublas", &cg_cublas(cg_newest_cuda(card))->file);
    set_library(L, "cufft", cg_cufft(cg_newest_cuda(card)));
    set_library(L, "cusolver", &cg_cusolver(cg_newest_cuda(card))->file);
  } else {
    const cg_Library *fftw = cg_fftw(CG_F32);
    set_library(L, "fftw", fftw->path[0] ? cg_fftw(CG_F64) : fftw);
    set_library(L, "lapack", cg_lapack());
  }
  set_library(L, "zlib", &cg_zlib()->file);
  set_library(L, "libpng", cg_libpng());
  set_library(L, "libjpeg", cg_libjpeg());
  if (!OS_IS_WINDOWS) set_library(L, "libedit", cg_libedit());
  return 1;
}

const luaL_Reg cgl_device_exports[] = {{"device:__tostring", device_text},
                                       {"device:memory", memory},
                                       {"device:memory_limit", memory_limit},
                                       {"device:trim", trim},
                                       {"device:time_limit", time_limit},
                                       {"device.name", get_name},
                                       {"device.kind", get_kind},
                                       {"device.id", get_id},
                                       {"device.limits", get_limits},
                                       {"cg.devices", devices},
                                       {"cg.device", find_device},
                                       {"cg.checking", checking},
                                       {"core.driver", driver},
                                       {"core.libraries", libraries},
                                       {NULL, NULL}};

void cgl_open_handles(lua_State *L) {
  lua_newtable(L);
  lua_setfield(L, CGL_PRIVATE, "devices");
  lua_newtable(L);
  lua_newtable(L);
  cgl_set_string(L, "__mode", "v");
  lua_setmetatable(L, -2);
  lua_setfield(L, CGL_PRIVATE, "streams");
}
