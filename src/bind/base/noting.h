/* What the rest of the binding must know about fused functions: whether an
 * operation is to be noted on the tape, and how work that is never noted lets
 * the tape catch up first. bind/ops/ has the functions themselves. */
#ifndef CG_BIND_BASE_NOTING_H
#define CG_BIND_BASE_NOTING_H

#include "bind/base/error.h"
#include "fuse/schedule.h"

/* Gives what cgl_is_noting compares with, to recognise a finalizer. */
int cgl_collector_state(lua_State *L);

bool cgl_is_in_finalizer(lua_State *L, const cgl_State *S);

/* Whether the running code is part of a fused function. */
static inline bool cgl_is_noting(lua_State *L, const cgl_State *S) {
  return S->fusion.depth && !S->fusion.running && !S->fusion.off &&
         !cgl_is_in_finalizer(L, S);
}

static inline bool cgl_has_tape(const cgl_State *S) {
  return S->fusion.tape.last && !S->fusion.running;
}

/* Whether work on an array may be noted. The tape orders work by its storage,
 * so it cannot have memory that other names reach. */
static inline bool cgl_can_note(const cg_Array *a) {
  return !a->storage->aliased && a->storage->memory.origin != CG_VARIABLE;
}

/* Is like cg_want, for an array that need not be live. If it gives true, the
 * caller must call cgl_run_tape before anything that may raise. */
static inline bool cgl_want(cgl_State *S, const cg_Array *a, bool writes) {
  return cgl_has_tape(S) && cg_is_live(a) &&
         cg_want(&S->fusion.tape, a->storage, writes);
}

/* Runs the nodes that are wanted, and all the writes. This and the functions
 * below may run finalizers. */
static inline void cgl_run_tape(lua_State *L, cgl_State *S) {
  if (S->fusion.run(L, S)) lua_error(L);
}

/* Comes before a read or a write of an array, which is still live afterwards.
 */
static inline void cgl_catch_up(lua_State *L, cgl_State *S, const cg_Array *a,
                                bool writes) {
  if (!cgl_want(S, a, writes)) return;
  cgl_run_tape(L, S);
  cgl_check_live(L, a);
}

/* Comes before a wait, an event or a change of stream. */
static inline void cgl_run_writes(lua_State *L, cgl_State *S) {
  if (cgl_has_tape(S) && S->fusion.tape.effects) cgl_run_tape(L, S);
}

/* Computes every result that the script can still reach. It comes before work
 * whose reads and writes are not known, such as the host's. */
void cgl_run_everything(lua_State *L, cgl_State *S);

#endif
