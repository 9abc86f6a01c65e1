/* The kernels of modules, and their launchers. */
#include "bind/kernel/kernel.h"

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
    cgl_set_plain(L);
    lua_rawseti(L, -2, i + 1);
  }
  cgl_set_plain(L);
  return 1;
}

static void plan(lua_State *L, cgl_State *S, cgl_Launcher *l,
                 cg_Device *device) {
  cgl_try(L, S,
          cg_launch_prepare(&l->launch, live(L, l->kernel), device, &S->err));
}

static int over(lua_State *L) {
  cgl_State *S = cgl_begin(L, 3);
  cg_Request request = {0};
  cgl_self(L, S, CGL_KERNEL);
  cgl_request_over(L, S, 2, "block axes shared", &request);
  return cgl_push_launcher(L, S, CGL_LAUNCHER, &request, plan);
}

static int with(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cgl_self(L, S, CGL_KERNEL);
  cgl_request_with(L, 2, "grid block shared", &request);
  return cgl_push_launcher(L, S, CGL_LAUNCHER, &request, plan);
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
  cgl_Launcher *l = lua_touserdata(L, 1); /* scripts cannot get the metatable */
  cg_Kernel *k = live(L, l->kernel);
  cg_Stream *stream = S->session.current; /* set since the launcher was made */
  if (l->launch.device != stream->device) plan(L, S, l, stream->device);
  cgl_pack(L, S, k);
  cgl_try(L, S, cg_launch(&l->launch, k, stream, &S->err));
  if (S->session.checking) cgl_check_launch(L, S, k);
  return 0;
}

static int launcher_text(lua_State *L) {
  const cgl_Launcher *l = cgl_self(L, cgl_begin(L, 1), CGL_LAUNCHER);
  return cgl_launcher_text(L, l, live(L, l->kernel)->entry.name);
}

static int grid(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Request request = {0};
  cg_Plan found;
  cgl_request_over(L, S, 1, "block axes", &request);
  cgl_try(L, S, cg_plan(&request, &cg_any_kernel, &found, &S->err));
  cgl_push_plan(L, S, &request, &found);
  return 1;
}

void cgl_open_kernel(lua_State *L) {
  static const luaL_Reg metamethods[] = {
      {"__call", cgl_refuse_call}, {"__gc", collect}, {NULL, NULL}};
  static const luaL_Reg methods[] = {
      {"over", over}, {"with", with}, {NULL, NULL}};
  static const luaL_Reg fields[] = {
      {"name", get_name}, {"params", get_params}, {NULL, NULL}};
  cgl_define(L, CGL_KERNEL,
             &(cgl_Class){"kernel", metamethods, methods, fields});
  cgl_define_launcher(L, CGL_LAUNCHER, "launcher", launch, launcher_text);
  cgl_export(L, CGL_PUBLIC, (luaL_Reg[]){{"grid", grid}, {NULL, NULL}});
}
