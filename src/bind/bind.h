/* What the files of the Lua binding share.
 *
 * Any Lua allocation may raise, and may run finalizers. So a userdata exists,
 * zeroed and with its metatable, before the resource that it will own. Every
 * function has the cgl_State as its first upvalue. */
#ifndef CG_BIND_H
#define CG_BIND_H

#include "bind/compat.h"
#include "cudagrid.h"
#include "memory/order.h"
#include "runtime/event.h"

typedef enum {
  CGL_ARRAY,
  CGL_DEVICE,
  CGL_STREAM,
  CGL_EVENT,
  CGL_GRAPH,
  CGL_MODULE,
  CGL_KERNEL,
  CGL_LAUNCHER,
  CGL_GENERIC,
  CGL_GENERIC_LAUNCHER,
  CGL_ARGUMENT,
  CGL_SCRATCH,
  CGL_NTYPES
} cgl_Type;

enum { CGL_KNOWN = 61 };

typedef struct {
  cg_Session session;
  bool closed; /* other finalizers may still run after the state's own */
  const void *metatable[CGL_NTYPES];
  int metatable_ref[CGL_NTYPES];
  int private_ref; /* the table that the Lua half knows as cudagrid.core */
  cg_Array *known[CGL_KNOWN]; /* see cgl_to_array */
  struct cg_Generic
      *lasting;       /* the operations' kernels, which finalizers use */
  int streams_opened; /* since a collection, less those that survived it */
  int paused;    /* Calls of cgl_pause_collector that have not been undone. */
  uint64_t deny; /* this and the next are the host's options */
  const char *(*source)(void *user, const char *chunk, size_t *length);
  cg_Error err;
} cgl_State;

/* object.c */

typedef struct {
  const char *name;
  const luaL_Reg *metamethods, *methods, *fields;
} cgl_Class;

/* The state, even if closed. */
static inline cgl_State *cgl_state(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

/* Whether a frame, with its "Sl" filled in, is a line of the user's code. */
bool cgl_is_users(const lua_Debug *frame);

/* Blames the nearest line of the user's code. */
CG_PRINTF(2) _Noreturn void cgl_raise(lua_State *L, const char *format, ...);

/* The same with the message, of any length, on top of the stack. */
_Noreturn void cgl_throw(lua_State *L);

/* The same with a hint after the message, for the name at 'typed'. The right
 * ones lie below the message, as words or as the keys of a table. */
_Noreturn void cgl_misnamed(lua_State *L, int typed);

static inline cgl_State *cgl_live_state(lua_State *L) {
  cgl_State *S = cgl_state(L);
  if (S->closed) cgl_raise(L, "cudagrid is closed");
  return S;
}

/* The live state, for a function that takes up to 'max' arguments. */
cgl_State *cgl_begin(lua_State *L, int max);

/* Raises the state's error unless 'ok'. */
#define cgl_try(L, S, ok) ((ok) ? (void)0 : cgl_fail(L, S))
_Noreturn void cgl_fail(lua_State *L, cgl_State *S);

/* Raises if the host has denied any of these CUDAGRID_DENY_ flags. */
void cgl_permit(lua_State *L, const cgl_State *S, uint64_t flags,
                const char *what);

void *cgl_new(lua_State *L, cgl_State *S, cgl_Type type, size_t size);
void *cgl_test(lua_State *L, cgl_State *S, int index, cgl_Type type);
void *cgl_self(lua_State *L, cgl_State *S, cgl_Type type);
void cgl_push_private(lua_State *L, cgl_State *S, const char *key);

/* Looks argument 2 up among the methods and fields of argument 1. */
int cgl_index(lua_State *L);

/* These run within luaopen_cudagrid, whose stack holds the following. */
enum { CGL_STATE = 1, CGL_PUBLIC, CGL_PRIVATE };
void cgl_export(lua_State *L, int table, const luaL_Reg *functions);
void cgl_define(lua_State *L, cgl_Type type, const cgl_Class *class);

/* convert.c; 'what' names a value in an error */

cg_Text cgl_describe(lua_State *L, int index);
bool cgl_to_value(lua_State *L, int index, cg_Value *value);

/* These take a typed scalar too, as the number that it holds. */
bool cgl_to_element(lua_State *L, int index, cg_Value *value);
void cgl_encode(lua_State *L, int index, cg_Dtype dtype, void *out,
                const char *what);

int64_t cgl_integer(lua_State *L, int index, const char *what, int64_t min,
                    int64_t max);
const char *cgl_name(lua_State *L, int index, const char *what);
cg_Dtype cgl_dtype(lua_State *L, int index, cg_Dtype fallback);
cg_Shape cgl_shape(lua_State *L, int index);

/* A number, or a list of at most 'room'. Returns the count. */
int cgl_integers(lua_State *L, int index, const char *what, int64_t min,
                 int64_t *out, int room);

/* Checks for nil or a table with only such keys, as in "block axes". */
bool cgl_options(lua_State *L, int index, const char *keys);

/* Pushes an option's value, unless it is nil. */
bool cgl_option(lua_State *L, int index, const char *key);

void cgl_push_integer(lua_State *L, int64_t n);
void cgl_push_value(lua_State *L, cg_Value value);
void cgl_push_list(lua_State *L, const int64_t *list, int count);
void cgl_push_shape(lua_State *L, cgl_State *S, const cg_Shape *shape);

/* Has the table on top of the stack, which is for the user, print as such. */
void cgl_set_plain(lua_State *L);

void cgl_set_integer(lua_State *L, const char *key, int64_t n);
void cgl_set_string(lua_State *L, const char *key, const char *text);
void cgl_set_boolean(lua_State *L, const char *key, bool value);

/* data.c; CG_UNTYPED elements are cg_Values */

/* Pushes a userdata, so that an error leaks nothing. The second frees at once
 * all the scratch on the running function's stack. */
void *cgl_scratch(lua_State *L, const cg_Shape *shape, cg_Dtype dtype);
void cgl_free_scratch(lua_State *L);

/* Pushes scratch with no memory yet, to own a block from malloc. */
void **cgl_new_block(lua_State *L, cgl_State *S);

/* 'like', if any, supplies the axes that an empty table cannot show. */
cg_Shape cgl_nested_shape(lua_State *L, int index, const cg_Shape *like);

/* From nested tables, a single value or a function of the indices. */
void *cgl_gather(lua_State *L, int index, const cg_Shape *shape,
                 cg_Dtype dtype);

void cgl_push_nested(lua_State *L, cgl_State *S, const cg_Array *a);
void cgl_push_bytes(lua_State *L, cgl_State *S, const cg_Array *a);

/* device.c, stream.c and event.c */

cg_Stream *cgl_stream(lua_State *L, cgl_State *S); /* the current one */
const cg_Event *cgl_event(lua_State *L, cgl_State *S, int index);
cg_Device *cgl_device(lua_State *L, cgl_State *S, int index);
void cgl_push_device(lua_State *L, cgl_State *S, cg_Device *device);

/* collector.c */

/* A full collection, whose finalizers stay out of any recording. The first does
 * nothing while the script or the host has stopped the collector. */
void cgl_collect(lua_State *L);
void cgl_force_collection(lua_State *L);

/* Between these, only the two above collect. The second takes the result of the
 * first. Lua 5.1 does not pause, as it cannot say whether to resume. */
bool cgl_pause_collector(lua_State *L);
void cgl_resume_collector(lua_State *L, bool paused);

/* array.c and allocate.c */

static inline cg_Array **cgl_known(cgl_State *S, const void *object) {
  return &S->known[(uint32_t)(uintptr_t)object % CGL_KNOWN];
}

/* The array at 'index', or NULL. One seen lately is known by its address, which
 * saves a launch three calls of Lua's API for each argument. An array forgets
 * its address when released, before Lua can reuse it. */
static inline cg_Array *cgl_to_array(lua_State *L, cgl_State *S, int index) {
  cg_Array *a = lua_touserdata(L, index), **known = cgl_known(S, a);
  if (!a || *known == a) return a;
  a = cgl_test(L, S, index, CGL_ARRAY);
  if (a && a->storage) *known = a;
  return a;
}

void cgl_check_live(lua_State *L, const cg_Array *a);

/* Argument 1, which must be a live array. */
cg_Array *cgl_array(lua_State *L, cgl_State *S);
void cgl_push_view(lua_State *L, cgl_State *S, const cg_Array *a,
                   const cg_Layout *layout);
cg_Array *cgl_push_array(lua_State *L, cgl_State *S, cg_Device *device,
                         const cg_Shape *shape, cg_Dtype dtype);

cg_Array *cgl_push_pinned(lua_State *L, cgl_State *S, cg_Device *device,
                          const cg_Shape *shape, cg_Dtype dtype);

/* Runs the collector if it is due, before so many bytes are imported. */
void cgl_collect_for_outside(lua_State *L, cg_Device *device, size_t bytes);

/* Gives up an array's reference to its storage, as its finalizer does. */
static inline void cgl_drop(cgl_State *S, cg_Array *a) {
  if (a->storage && !S->closed) cg_storage_release(a->storage);
  a->storage = NULL;
  *cgl_known(S, a) = NULL;
}

/* construct.c: uploads the scratch on top of the stack to the array below it,
 * pops it, and gives 1. */
int cgl_upload(lua_State *L, const cg_Array *a, const void *data);

/* copy.c: these set the part of 'a' that 'layout' is, to the value at 'index'.
 * The second also takes an array or nested tables there. */

void cgl_fill(lua_State *L, cgl_State *S, const cg_Array *a,
              const cg_Layout *layout, int index);
void cgl_assign(lua_State *L, cgl_State *S, const cg_Array *a,
                const cg_Layout *layout, int index);

/* Each file's opener. */
void cgl_open_data(lua_State *L);
void cgl_open_array(lua_State *L);
void cgl_open_view(lua_State *L);
void cgl_open_copy(lua_State *L);
void cgl_open_construct(lua_State *L);
void cgl_open_sequence(lua_State *L);
void cgl_open_device(lua_State *L);
void cgl_open_stream(lua_State *L);
void cgl_open_event(lua_State *L);
void cgl_open_graph(lua_State *L);
void cgl_open_npy(lua_State *L);
void cgl_open_picture(lua_State *L);
void cgl_open_reflect(lua_State *L);
void cgl_open_host(lua_State *L);
void cgl_open_helpers(lua_State *L);
void cgl_open_module(lua_State *L);
void cgl_open_kernel(lua_State *L);
void cgl_open_generic(lua_State *L);
void cgl_open_argument(lua_State *L);
void cgl_open_compare(lua_State *L);
void cgl_open_operation(lua_State *L);
void cgl_open_step(lua_State *L);

/* import.c: runs the Lua half. */
void cgl_run_lua_half(lua_State *L);

/* Adds methods to a class that is already defined. */
void cgl_extend(lua_State *L, const char *name, const luaL_Reg *methods);

#endif
