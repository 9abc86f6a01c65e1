/* cudagrid: CUDA for Lua. This is the interface for a host: a C or C++ program
 * that runs Lua scripts, and shares GPU memory with them. It needs no CUDA
 * toolkit. Link with your Lua, and with `pkg-config --cflags --libs
 * cudagrid-5.4` (put your Lua's version there). cudagrid.so exports the same
 * functions.
 *
 *   cudagrid_Options options = {.size = sizeof options, .stream = stream};
 *   if (cudagrid_open(L, &options)) fail(lua_tostring(L, -1));
 *   lua_setglobal(L, "cg");
 *   ...
 *   int64_t shape[] = {count, 3};
 *   cudagrid_Array points = {.data = buffer, .rank = 2, .shape = shape};
 *   uint64_t loan;
 *   lua_getglobal(L, "update");
 *   if (cudagrid_lend(L, &points, &loan) || lua_pcall(L, 1, 0, 0)) report(L);
 *   cudagrid_revoke(L, loan);
 *
 * Errors. A function that returns int returns 0 on success. On failure it
 * returns one of lua_pcall's codes, and pushes a message in place of its
 * result. It raises no Lua error, and needs four free slots on the stack.
 *
 * Order. Each device has a main stream, which is the host's if the host gave
 * one. Scripts queue their work there unless they make streams of their own.
 * What the host has queued on the main stream runs before a script's later use
 * of memory that the two share, on any stream. A script's work on an array runs
 * before what the host queues on the main stream after taking or revoking that
 * array, or after cudagrid_join. On the CPU device, where the host accesses the
 * memory directly, those calls wait instead.
 *
 * Threads. Every call, from C or Lua, leaves the thread's CUDA context as it
 * found it. A state serves one thread at a time; states share nothing but the
 * GPU. lua_close waits for the state's streams and frees all its resources.
 * Call it before destroying a context or stream that you gave to cudagrid, and
 * never while capturing that stream. A child that is forked after the first use
 * of a device gets an error from every call that needs a device.
 *
 * Graphs. While the host captures its stream, scripts may repeat launches,
 * fills and copies that they have made before, and the host must keep those
 * arrays and kernels alive. A call that would spoil the capture raises instead.
 * While a script is in cg.record, CUDA refuses cuCtxSynchronize on every
 * thread, and such a call makes the recording fail. Wait for streams instead.
 *
 * Libraries. cudagrid needs only Lua's base, string, table and math. */
#ifndef CUDAGRID_H
#define CUDAGRID_H

#include <stddef.h>
#include <stdint.h>

#define CUDAGRID_VERSION "0.1.0"

#ifdef __cplusplus
extern "C" {
#endif

#include <lua.h>

#ifndef _WIN32
#define CUDAGRID_API __attribute__((visibility("default")))
#elif defined CUDAGRID_BUILDING
#define CUDAGRID_API __declspec(dllexport)
#else
#define CUDAGRID_API
#endif

/* Opening */

/* For package.preload, or luaL_requiref: pushes the module's table. It loads no
 * driver and sets no global. Its main streams are not ordered with CUDA's
 * default stream, so a host that shares memory should use cudagrid_open. */
CUDAGRID_API int luaopen_cudagrid(lua_State *L);

/* What scripts may not do. A script that tries gets an error that says so.
 *
 * With DENY_FOREIGN_CODE and DENY_UNCHECKED, every kernel is compiled from Lua
 * with its indices checked. A script's mistake then cannot reach memory outside
 * its arrays, write to a read-only array, or cost the process its GPU by a bad
 * address. With DENY_FILES, cudagrid opens no file that a script names. With
 * DENY_CACHE, it neither reads nor writes the kernel cache, and each state
 * compiles its own kernels.
 *
 * The flags guard against mistakes, and are no sandbox for a hostile script:
 * - They do nothing about Lua's own io, os, package and debug, or bytecode. And
 *   cudagrid's compiler runs in the same state, so a script that can change the
 *   standard libraries can make it emit any code, and leave that in the cache.
 * - A kernel may run for ever, and nothing can stop one on a GPU.
 * - cg.empty shows what was in its memory before, which may be the host's data.
 * - A script may fill the host's memory with Lua values, modules and graphs. */
enum {
  /* cg.load, load_array, load_arrays, load_image, save, save_arrays, save_png,
   * link with a path, compile (for #include), repl, and world where it would
   * join other processes; see 'source' */
  CUDAGRID_DENY_FILES = 1,
  CUDAGRID_DENY_FOREIGN_CODE = 2, /* cg.load, load_string, compile and link */
  /* the option {unchecked = true}, and raw pointers: cg.wrap, address,
   * read_into, and write_from with anything but a string */
  CUDAGRID_DENY_UNCHECKED = 4,
  CUDAGRID_DENY_CACHE = 8 /* the kernel cache on disk; no error */
};

/* Zero the struct, then set 'size' and the fields that you need. Later versions
 * add fields at the end. A field that this library lacks must be zero. */
typedef struct cudagrid_Options {
  size_t size; /* sizeof(cudagrid_Options) */

  /* The default device, in place of CUDAGRID_DEVICE: "gpu", "gpu:1" or "cpu".
   * A context or a stream implies its own. */
  const char *device;

  /* A CUcontext. With NULL, cudagrid uses the context of 'stream', or else the
   * primary context, which the CUDA runtime uses too. */
  void *context;

  /* A CUstream or cudaStream_t, to be the main stream. With NULL, cudagrid
   * makes one that is ordered with CUDA's default stream. cudaStreamPerThread
   * is refused, because it names a different stream on each thread. */
  void *stream;

  /* The most bytes that the state's own arrays may take on all devices, or 0
   * for no limit. Pinned arrays and the scratch memory of operations count, and
   * each array is rounded up to 512 bytes. These do not count: loans, what the
   * driver and cuBLAS keep for themselves, and the variables and allocations of
   * a module that was loaded or compiled from CUDA C. */
  size_t quota;

  uint64_t deny; /* CUDAGRID_DENY_ flags */

  /* The callbacks get 'user', run on the state's thread, and must not call Lua
   * or cudagrid. */
  void *user;

  /* Receives each line that would go to stderr, with no newline: the notice of
   * a fallback to the CPU device, progress, and failures found at lua_close. */
  void (*log)(void *user, const char *line);

  /* cg.kernel(f) needs the text that f was loaded from. This callback returns
   * the text for a chunk name as it was given to lua_load, or NULL. The text is
   * copied at once. With no text from here or from cg.sources, a chunk named
   * "@path" is read from that file, unless files are denied. Any other chunk
   * must have its text as its name, as luaL_loadstring arranges. */
  const char *(*source)(void *user, const char *chunk, size_t *length);
} cudagrid_Options;

/* Opens the library with options, which may be NULL, and pushes its table,
 * which `require "cudagrid"` then returns too. Opening it twice fails. */
CUDAGRID_API int cudagrid_open(lua_State *L, const cudagrid_Options *options);

/* Streams */

/* Gets the main stream of a device, or of the default device for NULL. The
 * stream lasts until lua_close. The CPU device's main stream is NULL. */
CUDAGRID_API int cudagrid_stream(lua_State *L, const char *device,
                                 void **stream);

/* Makes each main stream wait for all that scripts have queued, and makes the
 * default device's main stream current again. */
CUDAGRID_API int cudagrid_join(lua_State *L);

/* Waits for all that scripts have queued. The next wait reports a kernel's
 * failure, so calling this keeps the failure from reaching a later script.
 * Unlike a script's waits on a GPU, this wait is not ended by Ctrl-C. */
CUDAGRID_API int cudagrid_sync(lua_State *L);

/* Arrays */

enum { CUDAGRID_READ_ONLY = 1 };

typedef struct cudagrid_Array {
  void *data;         /* the first element; system memory for the CPU device */
  const char *device; /* as in the options; NULL for the default one */
  const char *dtype;  /* such as "u8", "bf16" or "c64"; NULL for f32 */
  int rank;           /* 0 to 8 */
  unsigned flags;
  const int64_t *shape;
  const int64_t *strides; /* in elements; NULL for row-major with no gaps */
} cudagrid_Array;

/* Pushes an array over the host's memory, with no copy. The memory must stay
 * valid until the loan is revoked or the state is closed. '*loan' gets the
 * number to revoke it with, or 0 after a failure. 'loan' may be NULL.
 *
 * A read-only array refuses every write by cudagrid or a Lua kernel. A module's
 * kernel accepts it only for a parameter that is declared const. An array whose
 * strides let elements coincide is always read-only. The host may lend the same
 * memory more than once, or lend the memory of an array that it has taken,
 * since cudagrid finds overlaps and orders work by address. */
CUDAGRID_API int cudagrid_lend(lua_State *L, const cudagrid_Array *array,
                               uint64_t *loan);

/* Ends a loan: its array, views and graphs raise from now on. Work that is
 * already queued still runs, so on a GPU free the memory in the order of the
 * main stream, or after waiting for that stream. The call never fails, and does
 * nothing for 0 or a loan that has ended. */
CUDAGRID_API void cudagrid_revoke(lua_State *L, uint64_t loan);

/* Takes the array at a stack index: describes it in 'array', for the host to
 * read or write on the main stream. It pushes nothing. The description is valid
 * while the value stays on the stack and no Lua code runs, and work that the
 * host queues in that time is safe. For a pinned array the call waits, and the
 * pointer is valid on the CPU too. An array that cg.record made is refused
 * until its graph has run, or it has been filled. */
CUDAGRID_API int cudagrid_toarray(lua_State *L, int index,
                                  cudagrid_Array *array);

/* Like cudagrid_toarray, for use in a lua_CFunction: a failure raises. */
CUDAGRID_API void cudagrid_checkarray(lua_State *L, int index,
                                      cudagrid_Array *array);

/* DLPack. Include dlpack.h for the structs; the legacy one predates DLPack 1.0.
 * A tensor names no stream, so both sides use it on the main stream. */

struct DLManagedTensorVersioned;
struct DLManagedTensor;

/* Like cudagrid_lend, for GPU memory, or system memory on the CPU device.
 * Managed memory goes to the current GPU, or else to the default one. cudagrid
 * owns the tensor even after a failure. Once no array or queued work uses the
 * tensor, a later call on the state's thread calls its deleter, at the latest
 * lua_close. Like a callback, the deleter must not call Lua or cudagrid. */
CUDAGRID_API int cudagrid_from_dlpack(lua_State *L,
                                      struct DLManagedTensorVersioned *tensor,
                                      uint64_t *loan);
CUDAGRID_API int cudagrid_from_dlpack_legacy(lua_State *L,
                                             struct DLManagedTensor *tensor,
                                             uint64_t *loan);

/* Like cudagrid_toarray, but the memory stays until the tensor's deleter is
 * called, whatever scripts free. The deleter may be called on any thread, and
 * after lua_close if the context still exists. After lua_close it waits only
 * for CUDA's default stream, so finish other work on the memory first. A
 * read-only array cannot be exported as a legacy tensor, and one from cg.wrap
 * cannot be exported at all. */
CUDAGRID_API int cudagrid_to_dlpack(lua_State *L, int index,
                                    struct DLManagedTensorVersioned **tensor);
CUDAGRID_API int cudagrid_to_dlpack_legacy(lua_State *L, int index,
                                           struct DLManagedTensor **tensor);

#ifdef __cplusplus
}
#endif

#endif
