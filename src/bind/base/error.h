/* Raising errors, which blame the nearest line of the user's code. */
#ifndef CG_BIND_BASE_ERROR_H
#define CG_BIND_BASE_ERROR_H

#include "bind/base/state.h"
#include "runtime/session.h"

CG_PRINTF(2) _Noreturn void cgl_raise(lua_State *L, const char *format, ...);

/* Raises the message, of any length, on top of the stack. */
_Noreturn void cgl_throw(lua_State *L);

/* Raises that message with a hint for the mistyped name at 'typed'. The right
 * names lie below the message, as words or as the keys of a table. */
_Noreturn void cgl_misnamed(lua_State *L, int typed);

/* Raises again the error on top of the stack, which a script's function has
 * raised. Lua's message for a yield speaks only of a C call, so it is replaced
 * by "cannot yield inside <place>". */
_Noreturn void cgl_rethrow(lua_State *L, const char *place);

/* Every value of the wrong kind is refused in one format: "<what> must be
 * <wanted>, got <the value at index><advice>". Advice is "" or begins with ";
 * ". */
_Noreturn void cgl_refuse(lua_State *L, int index, const char *what,
                          const char *wanted, const char *advice);

/* Does that for an argument of a kernel or an operation, whose position counts
 * from 1 or is CGL_OUT. */
enum { CGL_OUT = 0 };
_Noreturn void cgl_bad_argument(lua_State *L, const char *name, int position,
                                int index, const char *wanted,
                                const char *advice);

/* The first raises the state's error, and the second does so unless 'ok'. */
_Noreturn void cgl_fail(lua_State *L, cgl_State *S);
#define cgl_try(L, S, ok) ((ok) ? (void)0 : cgl_fail(L, S))

/* Gives a few words on any value, to follow "got" in a message. */
cg_Text cgl_describe(lua_State *L, int index);

/* Whether a value is cg itself, as the first argument of cg:zeros(3) is. */
bool cgl_is_library(lua_State *L, int index);

/* Finds the nearest line of the user's code, or 0 if none is on the stack. It
 * does not raise, and fails only for lack of memory. */
bool cgl_find_site(lua_State *L, cgl_State *S, uint64_t *site);

/* Gives the state, or raises if it is closed. It also notes the calling thread,
 * because os.exit waits only for the sessions that its own thread used last. */
static inline cgl_State *cgl_enter_state(lua_State *L, cgl_State *S) {
  if (S->closed) cgl_raise(L, "cudagrid is closed");
  atomic_store_explicit(&S->session.thread, os_thread(), memory_order_relaxed);
  os_use_long_doubles();
  return S;
}

static inline cgl_State *cgl_live_state(lua_State *L) {
  return cgl_enter_state(L, cgl_state(L));
}

/* Gives the live state, for a function that takes up to 'max' arguments. */
cgl_State *cgl_begin(lua_State *L, int max);

/* Raises if the host has denied any of these CUDAGRID_DENY_ flags. */
void cgl_permit(lua_State *L, const cgl_State *S, uint64_t flags,
                const char *what);

static inline void cgl_check_live(lua_State *L, const cg_Array *a) {
  if (cg_is_live(a)) return;
  cg_refuse_array(a, "the array", &cgl_state(L)->err);
  cgl_fail(L, cgl_state(L));
}

/* Gives the current stream, or raises if no device can be had. */
static inline cg_Stream *cgl_stream(lua_State *L, cgl_State *S) {
  cg_Stream *stream = cg_current(&S->session, &S->err);
  cgl_try(L, S, stream);
  return stream;
}

#endif
