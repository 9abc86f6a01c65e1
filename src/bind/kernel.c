/* Kernel and launcher objects. A launcher has no finalizer, which makes one
 * cheap: it keeps its kernel alive through a table that both have as their user
 * value. That table also holds the kernel's recent launchers, which never
 * change, so that planning the same launch again only finds the last one. */
#include "bind/kernel.h"

enum { RECENT = 7 };

typedef struct {
  cg_Kernel **kernel;
  cg_Launch launch;
} Launcher;

cg_Kernel **cgl_push_kernel(lua_State *L, cgl_State *S) {
  cg_Kernel **kernel = cgl_new(L, S, CGL_KERNEL, sizeof(cg_Kernel *));
  lua_createtable(L, RECENT + 1, 0);
  lua_pushvalue(L, -2);
  lua_rawseti(L, -2, RECENT + 1);
  lua_setuservalue(L, -2);
  return kernel;
}

static cg_Kernel *live(lua_State *L, cg_Kernel *const *kernel) {
  if (!*kernel) cgl_raise(L, "the kernel was collected");
  return *kernel;
}

static cg_Kernel *self(lua_State *L) {
  return live(L, cgl_self(L, cgl_begin(L, 1), CGL_KERNEL));
}

static int get_name(lua_State *L) {
  lua_pushstring(L, self(L)->entry.name);
  return 1;
}

static int get_params(lua_State *L) {
  static const char *const kinds[] = {
      [CG_PARAM_POINTER] = "pointer", [CG_PARAM_INTEGER] = "integer",
      [CG_PARAM_FLOAT] = "float",     [CG_PARAM_WORD] = "word",
      [CG_PARAM_BITS] = "bits",       [CG_PARAM_STRUCT] = "struct"};
  cgl_State *S = cgl_state(L);
  cg_Kernel *const *kernel = cgl_self(L, S, CGL_KERNEL);
  int count = self(L)->nparams;
  lua_createtable(L, count, 0);
  for (int i = 0; i < count; i++) {
    lua_newtable(L);
    cg_Param p = live(L, kernel)->params[i];
    if (p.name) cgl_set_string(L, "name", p.name);
    cgl_set_string(L, "kind", kinds[p.kind]);
    cgl_set_integer(L, "size", (int64_t)p.size);
    if (p.dtype != CG_UNTYPED)
      cgl_set_string(L, "dtype", cg_dtypes[p.dtype].name);
    if (p.is_const) cgl_set_boolean(L, "const", true);
    lua_rawseti(L, -2, i + 1);
  }
  return 1;
}

static int push_launcher(lua_State *L, cgl_State *S, cg_Kernel **kernel,
                         const cg_Request *request) {
  cg_Device *device = cgl_stream(L, S)->device;
  int slot = 1 + (int)(cg_request_hash(request) % RECENT);
  lua_getuservalue(L, 1);
  lua_rawgeti(L, -1, slot);
  Launcher *l = lua_touserdata(L, -1);
  if (l && l->launch.device == device &&
      cg_request_equal(&l->launch.request, request))
    return 1;
  l = cgl_new(L, S, CGL_LAUNCHER, sizeof *l);
  l->kernel = kernel;
  l->launch.request = *request;
  lua_pushvalue(L, -3);
  lua_setuservalue(L, -2);
  cgl_try(L, S,
          cg_launch_prepare(&l->launch, live(L, kernel), device, &S->err));
  lua_pushvalue(L, -1);
  lua_rawseti(L, -4, slot);
  return 1;
}

static int over(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Request request = {0};
  cg_Kernel **kernel = cgl_self(L, S, CGL_KERNEL);
  cgl_request_over(L, S, 2, "block axes shared", &request);
  return push_launcher(L, S, kernel, &request);
}

static int with(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cg_Kernel **kernel = cgl_self(L, S, CGL_KERNEL);
  cgl_request_with(L, 2, &request);
  return push_launcher(L, S, kernel, &request);
}

static int refuse_call(lua_State *L) {
  cgl_raise(L, "a kernel needs a grid: write kernel:over(shape)(...) or "
               "kernel:with{grid = , block = }(...)");
}

static int collect(lua_State *L) {
  cgl_State *S = cgl_state(L);
  cg_Kernel **kernel = cgl_self(L, S, CGL_KERNEL);
  if (*kernel && S->closed) (*kernel)->module = NULL; /* gone already */
  if (*kernel) cg_kernel_close(*kernel);
  *kernel = NULL;
  return 0;
}

static int launch(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  Launcher *l = lua_touserdata(L, 1); /* scripts cannot reach the metatable */
  cg_Kernel *k = live(L, l->kernel);
  cg_Stream *stream = S->session.current; /* set since the launcher was made */
  if (l->launch.device != stream->device)
    cgl_try(L, S, cg_launch_prepare(&l->launch, k, stream->device, &S->err));
  cgl_pack(L, S, k, stream->device);
  cgl_try(L, S, cg_launch(&l->launch, k, stream, &S->err));
  if (S->session.checking) {
    cgl_try(L, S, cg_sync(stream, &S->err));
    cgl_check_fences(L, S, k);
  }
  return 0;
}

static int get_plan(lua_State *L) {
  cgl_State *S = cgl_begin(L, 1);
  const Launcher *l = cgl_self(L, S, CGL_LAUNCHER);
  cgl_push_plan(L, S, &l->launch.request, &l->launch.plan);
  return 1;
}

static int launcher_text(lua_State *L) {
  const Launcher *l = cgl_self(L, cgl_begin(L, 1), CGL_LAUNCHER);
  lua_pushfstring(L, "launcher of %s: %s blocks of %s threads",
                  live(L, l->kernel)->entry.name,
                  cg_triple_text(l->launch.plan.grid).text,
                  cg_triple_text(l->launch.plan.block).text);
  return 1;
}

static int grid(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cg_Plan plan;
  cgl_request_over(L, S, 1, "block axes", &request);
  cgl_try(L, S, cg_plan(&request, &cg_any_kernel, &plan, &S->err));
  cgl_push_plan(L, S, &request, &plan);
  return 1;
}

void cgl_open_kernel(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__call", refuse_call}, {"__gc", collect}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"over", over}, {"with", with}, {NULL, NULL}};
  static const luaL_Reg fields[] = {
      {"name", get_name}, {"params", get_params}, {NULL, NULL}};
  static const luaL_Reg launcher_metamethods[] = {
      {"__call", launch}, {"__tostring", launcher_text}, {NULL, NULL}};
  static const luaL_Reg launcher_fields[] = {{"plan", get_plan}, {NULL, NULL}};
  cgl_define(L, CGL_KERNEL,
             &(cgl_Class){"kernel", metamethods, methods, fields});
  cgl_define(
      L, CGL_LAUNCHER,
      &(cgl_Class){"launcher", launcher_metamethods, NULL, launcher_fields});
  cgl_export(L, CGL_PUBLIC, (luaL_Reg[]){{"grid", grid}, {NULL, NULL}});
}
