/* A host that tests can steer from Lua. It has one buffer, in system memory and
 * perhaps on a GPU too, and wraps each function of cudagrid.h. A wrapper raises
 * when its function fails. */
#include <lauxlib.h>
#include <lualib.h>
#include <malloc.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os.h"
#include "bind/host/dlpack.h"
#include "cudagrid.h"
#include "driver/libcuda.h"

enum { BYTES = 1 << 16, BALLAST = 256 << 20, MOST_AXES = 9, THREADS = 8 };

static _Alignas(16) char memory[BYTES];
static char lines[1 << 14];
static atomic_int deleted;

/* Set while 'run' has a GPU. */
static struct {
  const cg_Driver *cu;
  CUcontext context;
  CUstream stream;
  CUdeviceptr buffer;
} gpu;

static void must(CUresult code) {
  if (!code) return;
  fprintf(stderr, "embedder: the driver gave %d\n", code);
  abort();
}

static int checked(lua_State *L, int status, int results) {
  return status ? lua_error(L) : results;
}

static lua_Number number(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  lua_Number n =
      lua_isboolean(L, -1) ? lua_toboolean(L, -1) : lua_tonumber(L, -1);
  lua_pop(L, 1);
  return n;
}

static bool flag(lua_State *L, int table, const char *key) {
  return number(L, table, key) != 0;
}

static const char *text(lua_State *L, int table, const char *key) {
  lua_getfield(L, table, key);
  const char *s = lua_tostring(L, -1);
  lua_pop(L, 1);
  return s;
}

/* Gives -1 if there is none. */
static int list(lua_State *L, const char *key, int64_t *out) {
  int count = 0;
  lua_getfield(L, 1, key);
  if (lua_isnil(L, -1)) return -1;
  for (; lua_rawgeti(L, -1, count + 1), !lua_isnil(L, -1); lua_pop(L, 1))
    out[count++] = (int64_t)lua_tonumber(L, -1);
  return count;
}

static void set(lua_State *L, const char *key, double n) {
  lua_pushnumber(L, n);
  lua_setfield(L, -2, key);
}

static void set_list(lua_State *L, const char *key, const int64_t *items,
                     int count) {
  lua_newtable(L);
  for (int i = 0; i < count; i++) {
    lua_pushnumber(L, (lua_Number)items[i]);
    lua_rawseti(L, -2, i + 1);
  }
  lua_setfield(L, -2, key);
}

static char *buffer(bool on_host) {
  if (!gpu.cu || on_host) return memory;
  return (char *)(uintptr_t)gpu.buffer; /* NOLINT */
}

/* The host's own work */

static void enter(void) {
  must(gpu.cu->CtxPushCurrent(gpu.context));
}

static void leave(void) {
  CUcontext popped;
  must(gpu.cu->CtxPopCurrent(&popped));
}

/* fill(value [, pointer, count]): u32s, after milliseconds of other work */
static int fill(lua_State *L) {
  unsigned value = (unsigned)luaL_checknumber(L, 1);
  char *to = lua_isnone(L, 2) ? buffer(false) : lua_touserdata(L, 2);
  size_t count = (size_t)luaL_optnumber(L, 3, BYTES >> 2);
  if (!gpu.cu) {
    for (size_t i = 0; i < count; i++) memcpy(to + 4 * i, &value, 4);
    return 0;
  }
  enter();
  for (int i = 0; i < 50; i++)
    must(gpu.cu->MemsetD8Async(gpu.buffer + BYTES, 0, BALLAST, gpu.stream));
  must(gpu.cu->MemsetD32Async((uintptr_t)to, value, count, gpu.stream));
  leave();
  return 0;
}

static void read_into(unsigned *values, const void *from, size_t count) {
  if (!gpu.cu) {
    memcpy(values, from, 4 * count);
    return;
  }
  enter();
  must(gpu.cu->MemcpyDtoHAsync(values, (uintptr_t)from, 4 * count, gpu.stream));
  must(gpu.cu->StreamSynchronize(gpu.stream));
  leave();
}

/* read(count [, pointer]) gives as many u32s. */
static int read_values(lua_State *L) {
  unsigned values[16];
  int count = (int)luaL_checknumber(L, 1);
  read_into(values, lua_isnone(L, 2) ? buffer(false) : lua_touserdata(L, 2),
            (size_t)count);
  for (int i = 0; i < count; i++) lua_pushnumber(L, values[i]);
  return count;
}

/* capture(f, times): f runs while the host records its stream in the strictest
 * mode, and the graph then runs so many times. */
static int capture(lua_State *L) {
  CUgraph graph;
  CUgraphExec exec;
  int times = (int)luaL_checknumber(L, 2);
  enter();
  must(gpu.cu->StreamBeginCapture(gpu.stream, CU_CAPTURE_GLOBAL));
  lua_settop(L, 1);
  int status = lua_pcall(L, 0, 0, 0);
  must(gpu.cu->StreamEndCapture(gpu.stream, &graph));
  must(gpu.cu->GraphInstantiateWithFlags(&exec, graph, 0));
  while (times-- > 0) must(gpu.cu->GraphLaunch(exec, gpu.stream));
  must(gpu.cu->GraphExecDestroy(exec));
  must(gpu.cu->GraphDestroy(graph));
  leave();
  return checked(L, status, 0);
}

/* Arrays */

/* lend{shape, strides, offset, dtype, device, flags, on_host} */
static int lend(lua_State *L) {
  int64_t shape[MOST_AXES], strides[MOST_AXES];
  uint64_t loan = 99;
  cudagrid_Array a = {
      .data = buffer(flag(L, 1, "on_host")) + (int)number(L, 1, "offset"),
      .device = text(L, 1, "device"),
      .dtype = text(L, 1, "dtype"),
      .rank = list(L, "shape", shape),
      .flags = (unsigned)number(L, 1, "flags"),
      .shape = shape,
      .strides = list(L, "strides", strides) < 0 ? NULL : strides};
  int status = cudagrid_lend(L, &a, &loan);
  if ((status != 0) != (loan == 0)) abort();
  checked(L, status, 0);
  lua_pushnumber(L, (lua_Number)loan);
  return 2;
}

static int pointer(lua_State *L) {
  lua_pushlightuserdata(L, memory);
  return 1;
}

static int revoke(lua_State *L) {
  cudagrid_revoke(L, (uint64_t)luaL_checknumber(L, 1));
  return 0;
}

static int take(lua_State *L) {
  cudagrid_Array a;
  cudagrid_checkarray(L, 1, &a);
  lua_newtable(L);
  lua_pushfstring(L, "%s on %s", a.dtype, a.device);
  lua_setfield(L, -2, "kind");
  set(L, "flags", a.flags);
  set_list(L, "shape", a.shape, a.rank);
  set_list(L, "strides", a.strides, a.rank);
  lua_pushlightuserdata(L, a.data);
  return 2;
}

/* Gives the rank or cudagrid_toarray's message, whether it succeeded, and how
 * many values it pushed. */
static int probe(lua_State *L) {
  cudagrid_Array a;
  int top = lua_gettop(L), status = cudagrid_toarray(L, -1, &a);
  int pushed = lua_gettop(L) - top;
  if (!status) lua_pushinteger(L, a.rank);
  lua_pushboolean(L, !status);
  lua_pushinteger(L, pushed);
  return 3;
}

static int join(lua_State *L) {
  return checked(L, cudagrid_join(L), 0);
}

static int sync_all(lua_State *L) {
  return checked(L, cudagrid_sync(L), 0);
}

static int has_the_hosts_stream(lua_State *L) {
  void *stream;
  checked(L, cudagrid_stream(L, NULL, &stream), 0);
  lua_pushboolean(L, stream == gpu.stream);
  return 1;
}

/* DLPack */

static void count_versioned(DLManagedTensorVersioned *t) {
  deleted++;
  free(t);
}

static void count_legacy(DLManagedTensor *t) {
  deleted++;
  free(t->manager);
}

/* import{newer, type, code, bits, legacy}, and the rest as for
 * lend. It is on the heap, so that a sanitizer sees a late use. */
static int import(lua_State *L) {
  struct {
    DLManagedTensorVersioned versioned;
    DLManagedTensor legacy;
    int64_t shape[MOST_AXES], strides[MOST_AXES];
  } t = {0}, *copy;
  uint64_t loan;
  bool legacy = flag(L, 1, "legacy"),
       has_strides = list(L, "strides", t.strides) >= 0;
  int type = (int)number(L, 1, "type");
  DLTensor tensor = {.data = buffer(flag(L, 1, "on_host")),
                     .device_type = type     ? type
                                    : gpu.cu ? DL_CUDA
                                             : DL_CPU,
                     .rank = list(L, "shape", t.shape),
                     .code = (uint8_t)number(L, 1, "code"),
                     .bits = (uint8_t)number(L, 1, "bits"),
                     .lanes = 1,
                     .byte_offset = (uint64_t)number(L, 1, "offset")};
  t.versioned = (DLManagedTensorVersioned){
      1 + (uint32_t)number(L, 1, "newer"), 3,     NULL, count_versioned,
      (uint64_t)number(L, 1, "flags"),     tensor};
  if (!(copy = malloc(sizeof t))) abort();
  *copy = t;
  tensor.shape = copy->shape;
  tensor.strides = has_strides ? copy->strides : NULL;
  copy->versioned.tensor = tensor;
  copy->legacy = (DLManagedTensor){tensor, copy, count_legacy};
  checked(L,
          legacy ? cudagrid_from_dlpack_legacy(L, &copy->legacy, &loan)
                 : cudagrid_from_dlpack(L, &copy->versioned, &loan),
          0);
  lua_pushnumber(L, (lua_Number)loan);
  return 2;
}

static int count_deleted(lua_State *L) {
  lua_pushnumber(L, deleted);
  return 1;
}

/* The tensor that 'export' made last, until 'delete' or the end of 'run'. */
static DLManagedTensorVersioned *exported;

static void *delete_exported(void *unused) {
  if (exported) exported->deleter(exported);
  exported = NULL;
  return unused;
}

static int delete_on_a_thread(lua_State *L) {
  pthread_t thread;
  (void)L;
  if (pthread_create(&thread, NULL, delete_exported, NULL)) abort();
  pthread_join(thread, NULL);
  return 0;
}

static int export(lua_State *L) {
  delete_exported(NULL);
  checked(L, cudagrid_to_dlpack(L, 1, &exported), 0);
  const DLTensor *t = &exported->tensor;
  lua_newtable(L);
  lua_pushfstring(L, "%d.%d: type %d/%d, code %d/%d/%d", (int)exported->major,
                  (int)exported->minor, t->device_type, t->device_id, t->code,
                  t->bits, t->lanes);
  lua_setfield(L, -2, "kind");
  set(L, "flags", (double)exported->flags);
  set_list(L, "shape", t->shape, t->rank);
  set_list(L, "strides", t->strides, t->rank);
  lua_pushlightuserdata(L, (char *)t->data + t->byte_offset);
  return 2;
}

/* Exports an array and imports it again, as legacy tensors or not. */
static int round_trip(lua_State *L) {
  DLManagedTensorVersioned *t;
  DLManagedTensor *old;
  return checked(L,
                 lua_toboolean(L, 2)
                     ? cudagrid_to_dlpack_legacy(L, 1, &old) ||
                           cudagrid_from_dlpack_legacy(L, old, NULL)
                     : cudagrid_to_dlpack(L, 1, &t) ||
                           cudagrid_from_dlpack(L, t, NULL),
                 1);
}

/* States */

typedef struct {
  const char *code;
  cudagrid_Options options;
  uint64_t later; /* an option of some later version */
  long budget;    /* allocations that opening may make; 0 for any number */
  lua_Alloc allocate;
  void *context;
  bool bare, starved;
  char error[4096];
} Job;

static void *allocate(void *context, void *old, size_t old_size, size_t size) {
  Job *job = context;
  bool grows = size > 0 && (!old || size > old_size);
  if (grows && job->budget == 1) return NULL;
  job->budget -= grows;
  return job->allocate(job->context, old, old_size, size);
}

static void log_line(void *user, const char *line) {
  size_t used = strlen(lines);
  (void)user;
  snprintf(lines + used, sizeof lines - used, "%s\n", line);
}

static const char *find_source(void *user, const char *chunk, size_t *length) {
  const Job *job = user;
  *length = strlen(job->code);
  return strcmp(chunk, "=script") == 0 ? job->code : NULL;
}

int luaopen_embedder(lua_State *L);

static int open_library(lua_State *L, Job *job) {
  if (job->budget) {
    job->allocate = lua_getallocf(L, &job->context);
    lua_setallocf(L, allocate, job);
    job->starved = cudagrid_open(L, &job->options) != 0;
    lua_setallocf(L, job->allocate, job->context);
    if (!job->starved) return 0;
    lua_pop(L, 1);
  }
  return cudagrid_open(L, &job->options);
}

static void *do_job(void *argument) {
  Job *job = argument;
  lua_State *L = luaL_newstate();
  luaL_openlibs(L);
  if (job->bare &&
      luaL_dostring(L, "io, os, debug, package, require, coroutine, load, "
                       "loadstring, getfenv, string.dump = nil"))
    abort();
  int status = open_library(L, job);
  if (!status) {
    lua_setglobal(L, "cg");
    luaopen_embedder(L);
    lua_setglobal(L, "host");
    status = luaL_loadbuffer(L, job->code, strlen(job->code), "=script") ||
             lua_pcall(L, 0, 0, 0);
  }
  if (status)
    snprintf(job->error, sizeof job->error, "%s", lua_tostring(L, -1));
  lua_close(L);
  return NULL;
}

static void *symbol(const char *name) {
  return os_symbol(os_open_library(cg_libcuda()->path), name);
}

static CUcontext current_context(void) {
  CUresult (*get)(CUcontext *);
  CUcontext context;
  *(void **)&get = symbol("cuCtxGetCurrent");
  must(get(&context));
  return context;
}

static void open_gpu(bool own_context, bool own_stream) {
  CUresult (*create)(CUcontext *, unsigned, CUdevice);
  gpu.cu = &cg_libcuda()->driver;
  *(void **)&create = symbol("cuCtxCreate_v2");
  must(own_context ? create(&gpu.context, 0, 0)
                   : gpu.cu->DevicePrimaryCtxRetain(&gpu.context, 0));
  if (!own_context) enter();
  must(gpu.cu->MemAlloc(&gpu.buffer, BYTES + BALLAST));
  if (own_stream)
    must(gpu.cu->StreamCreate(&gpu.stream, CU_STREAM_NON_BLOCKING));
  leave();
}

static void close_gpu(bool own_context) {
  CUresult (*destroy)(CUcontext);
  *(void **)&destroy = symbol("cuCtxDestroy_v2");
  if (current_context()) abort();
  enter();
  must(gpu.cu->StreamSynchronize(gpu.stream));
  must(gpu.cu->MemFree(gpu.buffer));
  if (gpu.stream) must(gpu.cu->StreamDestroy(gpu.stream));
  leave();
  must(own_context ? destroy(gpu.context) : gpu.cu->DevicePrimaryCtxRelease(0));
  memset(&gpu, 0, sizeof gpu);
}

static int primary_is_active(lua_State *L) {
  CUresult (*get)(CUdevice, unsigned *, int *);
  unsigned flags;
  int active;
  *(void **)&get = symbol("cuDevicePrimaryCtxGetState");
  must(get(0, &flags, &active));
  lua_pushboolean(L, active);
  return 1;
}

/* run(code, options) runs code in a new state that has the globals cg and host.
 * With 'gpu', the host has a buffer there. It gives the log, the first u32 of a
 * tensor that is still exported, and whether opening starved. */
static int run(lua_State *L) {
  bool own_context = flag(L, 2, "own_context");
  unsigned survivor = 0;
  Job job = {.code = luaL_checkstring(L, 1),
             .later = (uint64_t)number(L, 2, "later"),
             .bare = flag(L, 2, "bare"),
             .budget = (long)number(L, 2, "budget")};
  if (flag(L, 2, "gpu")) open_gpu(own_context, flag(L, 2, "own_stream"));
  job.options = (cudagrid_Options){
      .size = sizeof job.options + (size_t)(long)number(L, 2, "larger"),
      .device = text(L, 2, "device"),
      .context = own_context ? gpu.context : NULL,
      .stream = flag(L, 2, "default_stream") ? (void *)1
                : flag(L, 2, "per_thread")   ? (void *)2
                                             : gpu.stream,
      .quota = (size_t)number(L, 2, "quota"),
      .deny = (uint64_t)number(L, 2, "deny"),
      .user = &job,
      .log = log_line,
      .source = flag(L, 2, "no_source") ? NULL : find_source};
  lines[0] = 0;
  do_job(&job);
  if (exported) read_into(&survivor, exported->tensor.data, 1);
  if (exported) delete_on_a_thread(L);
  if (gpu.cu) close_gpu(own_context);
  lua_pushstring(L, job.error[0] ? job.error : lines);
  lua_pushnumber(L, survivor);
  lua_pushboolean(L, job.starved);
  if (job.error[0]) lua_pop(L, 2);
  return checked(L, job.error[0], 3);
}

/* threads(code) runs it in a state on each of eight, and gives their errors. */
static int threads(lua_State *L) {
  pthread_t ids[THREADS];
  Job jobs[THREADS];
  for (int i = 0; i < THREADS; i++) {
    jobs[i] = (Job){.code = luaL_checkstring(L, 1),
                    .options = {.size = sizeof(cudagrid_Options),
                                .user = &jobs[i],
                                .source = find_source}};
    if (pthread_create(&ids[i], NULL, do_job, &jobs[i])) abort();
  }
  for (int i = 0; i < THREADS; i++) {
    pthread_join(ids[i], NULL);
    lua_pushstring(L, jobs[i].error);
  }
  lua_concat(L, THREADS);
  return 1;
}

static int reopen(lua_State *L) {
  return checked(L, cudagrid_open(L, NULL), 1);
}

static int heap_bytes(lua_State *L) {
#ifdef _WIN32
  size_t bytes = 0;
  for (_HEAPINFO block = {0}; _heapwalk(&block) == _HEAPOK;)
    if (block._useflag == _USEDENTRY) bytes += block._size;
#else
  struct mallinfo2 info = mallinfo2();
  size_t bytes = info.uordblks + info.hblkhd;
#endif
  lua_pushnumber(L, (lua_Number)bytes);
  return 1;
}

int luaopen_embedder(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"fill", fill},
      {"read", read_values},
      {"capture", capture},
      {"lend", lend},
      {"pointer", pointer},
      {"revoke", revoke},
      {"take", take},
      {"probe", probe},
      {"join", join},
      {"sync", sync_all},
      {"has_the_hosts_stream", has_the_hosts_stream},
      {"import", import},
      {"deleted", count_deleted},
      {"export", export},
      {"delete", delete_on_a_thread},
      {"round_trip", round_trip},
      {"run", run},
      {"threads", threads},
      {"reopen", reopen},
      {"primary_is_active", primary_is_active},
      {"heap_bytes", heap_bytes}};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    lua_pushcfunction(L, functions[i].func);
    lua_setfield(L, -2, functions[i].name);
  }
  return 1;
}
