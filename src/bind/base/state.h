/* What the binding keeps for one Lua state, and its kinds of userdata.
 *
 * Any Lua allocation may raise, and may run finalizers. So a userdata exists,
 * zeroed and with its metatable, before the resource that it will own. Every
 * function that Lua calls has the cgl_State as its first upvalue. */
#ifndef CG_BIND_BASE_STATE_H
#define CG_BIND_BASE_STATE_H

#include "bind/base/compat.h"
#include "cudagrid.h"
#include "fuse/tape.h"
#include "kernel/cache.h"
#include "memory/array.h"
#include "runtime/profile.h"

typedef enum {
  CGL_ARRAY,
  CGL_DEVICE,
  CGL_STREAM,
  CGL_EVENT,
  CGL_GRAPH,
  CGL_MODULE,
  CGL_KERNEL,
  CGL_GENERIC,
  CGL_LAUNCHER,
  CGL_ARGUMENT,
  CGL_SCRATCH,
  CGL_WORLD,
  CGL_NTYPES
} cgl_Type;

enum { CGL_KNOWN = 61 };

typedef struct cgl_State cgl_State;

enum { CGL_MAX_FRESH = 1024 };

/* The state of fused functions; see noting.h. */
typedef struct {
  cg_Tape tape;
  int depth;      /* How many calls of fused functions are under way. */
  bool running;   /* The tape is being run. */
  bool off;       /* CUDAGRID_FUSE is 0. */
  int collector;  /* What cgl_collector_state gave as the outermost call began.
                   */
  uint64_t calls; /* How many calls have ended. */
  cg_Value value; /* What the last node that gives a Lua value gave. */
  /* A list in the registry holds the nodes' recipes, and 'anchors' counts them.
   */
  int anchors_ref, anchors;
  /* The fresh arrays, a list in the registry that holds them, and their
   * metatable; see bind/array/fresh.c. */
  cg_Array *fresh[CGL_MAX_FRESH];
  int nfresh, fresh_ref, metatable_ref;
  const void *metatable;
  /* This runs the due nodes. It gives Lua's status, with an error on top. */
  int (*run)(lua_State *L, cgl_State *S);
  int runner_ref;
} cgl_Fusion;

/* Lines of the user's script; see runtime/message.h. */
typedef struct {
  const uint64_t *sites;
  int count;
} cgl_Sites;

struct cgl_State {
  cg_Session session;
  bool closed; /* Other finalizers may still run after the state's own. */
  const void *metatable[CGL_NTYPES];
  int metatable_ref[CGL_NTYPES];
  const void *complex; /* The metatable of complex values. */
  int private_ref;     /* The table that the Lua half knows as cudagrid.core. */
  cg_Array *known[CGL_KNOWN]; /* See cgl_to_array. */
  /* The operations' kernels. They outlast finalizers, which may use them. */
  struct cg_Generic *lasting;
  int streams_opened; /* Since a collection, less those that survived it. */
  int bells_kept;     /* Events with a descriptor that survived a collection. */
  int paused;    /* Calls of cgl_pause_collector that have not been undone. */
  uint64_t deny; /* This and 'source' are from the host's cudagrid_Options. */
  const char *(*source)(void *user, const char *chunk, size_t *length);
  bool observed;       /* cg.profile or a profiler of NVIDIA's wants spans. */
  cg_Profile *profile; /* It is set during cg.profile. */
  cg_Cache cache;      /* It is opened at first need. */
  cgl_Sites cited;     /* The next span's lines, if not the caller's. */
  uint64_t recipes;    /* How many recipes have been written. */
  cgl_Fusion fusion;
  cg_Error err;
};

/* Gives the state, even if it is closed. */
static inline cgl_State *cgl_state(lua_State *L) {
  return lua_touserdata(L, lua_upvalueindex(1));
}

/* The first pushes a zeroed userdata of a type. The second gives the userdata
 * at 'index' if it has that type, and else NULL. */
void *cgl_new(lua_State *L, cgl_State *S, cgl_Type type, size_t size);
void *cgl_test(lua_State *L, cgl_State *S, int index, cgl_Type type);

/* Pushes a field of cudagrid.core. */
void cgl_push_private(lua_State *L, cgl_State *S, const char *key);

/* Reads a plain number or a boolean, and gives false for anything else. */
bool cgl_to_value(lua_State *L, int index, cg_Value *value);

/* Reads a complex value, which is a table that cg.complex has made. Gives false
 * for anything else, and if a script has spoiled its fields. */
bool cgl_to_complex(lua_State *L, int index, cg_Value *value);

/* Reads a number, a boolean or a complex value. None of them has a dtype. */
static inline bool cgl_to_plain(lua_State *L, int index, cg_Value *value) {
  return cgl_to_value(L, index, value) || cgl_to_complex(L, index, value);
}

static inline cg_Array **cgl_known(cgl_State *S, const void *object) {
  return &S->known[(uint32_t)(uintptr_t)object % CGL_KNOWN];
}

/* Gives the array at 'index', or NULL. An array that was seen lately is known
 * by its address, which saves a launch three calls of Lua's API for each
 * argument. The address is forgotten when the array is dropped, before Lua can
 * reuse it. */
static inline cg_Array *cgl_to_array(lua_State *L, cgl_State *S, int index) {
  cg_Array *a = lua_touserdata(L, index), **known = cgl_known(S, a);
  if (!a || *known == a) return a;
  a = cgl_test(L, S, index, CGL_ARRAY);
  if (a && a->storage) *known = a;
  return a;
}

/* Gives up an array's reference to its storage, as its finalizer does. */
static inline void cgl_drop(cgl_State *S, cg_Array *a) {
  if (a->storage && !S->closed) {
    if (a->owner) a->storage->noted.handle = NULL;
    cg_storage_release(a->storage);
  }
  a->storage = NULL;
  *cgl_known(S, a) = NULL;
}

#endif
