/* What the launchers of all kernels share. A launcher has no finalizer, which
 * makes one cheap: it keeps its kernel alive through a table that both have as
 * their user value. That table also holds the kernel's recent launchers, which
 * never change, so that planning the same launch again only finds the last one.
 */
#include "bind/kernel/kernel.h"

enum { RECENT = 7 };

void *cgl_new_kernel(lua_State *L, cgl_State *S, cgl_Type type, size_t size) {
  void *kernel = cgl_new(L, S, type, size);
  lua_createtable(L, RECENT + 1, 0);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, RECENT + 1);
  lua_setuservalue(L, -2);
  return kernel;
}

cgl_Launcher *cgl_new_launcher(lua_State *L, cgl_State *S, cgl_Type type,
                               const cg_Request *request, cgl_Plan *plan) {
  cgl_Launcher *l = cgl_new(L, S, type, sizeof *l);
  l->kernel = lua_touserdata(L, 1);
  l->launch.request = *request;
  lua_getuservalue(L, 1);
  lua_setuservalue(L, -2);
  plan(L, S, l, cgl_stream(L, S)->device);
  return l;
}

int cgl_push_launcher(lua_State *L, cgl_State *S, cgl_Type type,
                      const cg_Request *request, cgl_Plan *plan) {
  cg_Device *device = cgl_stream(L, S)->device;
  int slot = 1 + (int)(cg_request_hash(request) % RECENT);
  lua_getuservalue(L, 1);
  lua_rawgeti(L, -1, slot);
  const cgl_Launcher *l = lua_touserdata(L, -1);
  if (l && l->launch.device == device &&
      cg_request_equal(&l->launch.request, request))
    return 1;
  cgl_new_launcher(L, S, type, request, plan);
  lua_pushvalue(L, -1);
  lua_rawseti(L, -4, slot);
  return 1;
}

/* Only __index calls this, so argument 1 is a launcher of either kind. */
static int get_plan(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const cgl_Launcher *l = lua_touserdata(L, 1);
  cgl_push_plan(L, S, &l->launch.request, &l->launch.plan);
  return 1;
}

void cgl_define_launcher(lua_State *L, cgl_Type type, const char *name,
                         lua_CFunction launch, lua_CFunction text) {
  static const luaL_Reg fields[] = {{"plan", get_plan}, {NULL, NULL}};
  const luaL_Reg metamethods[] = {
      {"__call", launch}, {"__tostring", text}, {NULL, NULL}};
  cgl_define(L, type, &(cgl_Class){name, metamethods, NULL, fields});
}

int cgl_launcher_text(lua_State *L, const cgl_Launcher *l, const char *name) {
  lua_pushfstring(L, "launcher of %s: %s blocks of %s threads", name,
                  cg_triple_text(l->launch.plan.grid).text,
                  cg_triple_text(l->launch.plan.block).text);
  return 1;
}

int cgl_refuse_call(lua_State *L) {
  cgl_raise(L, "a kernel needs a grid: write kernel:over(shape)(...) or "
               "kernel:with{grid = , block = }(...)");
}

void cgl_check_launch(lua_State *L, cgl_State *S, const cg_Kernel *k) {
  if (S->session.recording) return;
  cgl_try(L, S, cg_sync(S->session.current, &S->err));
  cgl_check_fences(L, S, k);
}
