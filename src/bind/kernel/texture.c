/* cg.texture and cg.surface, and the copies around their launches. */
#include <string.h>

#include "bind/array/array.h"
#include "bind/base/argument.h"
#include "bind/device/device.h"
#include "bind/kernel/kernel.h"

enum { LARGEST_TEXEL = 16 };

static int choice(lua_State *L, const char *key, const char *const names[],
                  const char *wanted, int fallback) {
  if (!cgl_option(L, 2, key)) return fallback;
  for (int i = 0; lua_type(L, -1) == LUA_TSTRING && names[i]; i++)
    if (strcmp(cgl_name(L, -1, key), names[i]) == 0) return i;
  cgl_refuse(L, lua_gettop(L), key, wanted, "");
}

static void read_sampling(lua_State *L, cg_TextureKind *kind) {
  static const char *const filters[] = {"nearest", "linear", NULL};
  static const char *const modes[] = {[CU_ADDRESS_WRAP] = "wrap",
                                      [CU_ADDRESS_CLAMP] = "clamp",
                                      [CU_ADDRESS_MIRROR] = "mirror",
                                      [CU_ADDRESS_BORDER] = "border",
                                      NULL};
  int top = lua_gettop(L);
  kind->interpolates =
      choice(L, "filter", filters, "\"nearest\" or \"linear\"", 0);
  kind->address =
      choice(L, "address", modes,
             "\"clamp\", \"border\", \"wrap\" or \"mirror\"", kind->address);
  kind->normalized = cgl_flag(L, 2, "normalized", false);
  kind->is_sampled = lua_gettop(L) > top; /* One of those three was given. */
  kind->as_float = cgl_flag(L, 2, "as_float", kind->interpolates);
}

static void read_channels(lua_State *L, cg_TextureKind *kind) {
  cg_Shape *shape = &kind->texels;
  if (!cgl_option(L, 2, "channels")) return;
  kind->channels = (int)cgl_integer(L, -1, "channels", 1, 4);
  if (kind->channels == 3)
    cgl_refuse(L, lua_gettop(L), "channels", "1, 2 or 4",
               "; GPUs have no texels of 3, so add a fourth");
  if (kind->channels == 1) return;
  if (shape->rank == 0 || shape->extent[shape->rank - 1] != kind->channels)
    cgl_raise(L, "%d channels need a last axis of %d, got shape %s",
              kind->channels, kind->channels, cg_shape_text(shape).text);
  shape->rank--;
}

static void check_writable(lua_State *L, const cg_Array *a) {
  if (cg_is_read_only(a))
    cgl_raise(L, "a surface is written to, but the array is %s",
              cg_why_read_only(a));
  for (int i = 0; i < a->layout.shape.rank; i++)
    if (a->layout.stride[i] == 0 && a->layout.shape.extent[i] > 1)
      cgl_raise(L, "a surface is written to, but this view repeats its "
                   "elements; use its copy()");
}

/* The driver copies texels only from aligned, dense memory of the device. */
static bool needs_staging(const cg_Array *a) {
  return !a->dense || a->storage->memory.pinned ||
         cg_array_address(a) % LARGEST_TEXEL;
}

static int push_texture(lua_State *L, bool is_surface) {
  cgl_State *S = cgl_begin(L, 2);
  const cg_Array *a = cgl_to_array(L, S, 1);
  if (!a)
    cgl_bad_argument(L, is_surface ? "surface" : "texture", 1, 1, "an array",
                     "");
  cg_TextureKind kind = {a->layout.shape, a->dtype, 1, is_surface,
                         .address = CU_ADDRESS_CLAMP};
  if (cgl_options(L, 2,
                  is_surface ? "channels"
                             : "filter address normalized as_float channels")) {
    read_sampling(L, &kind);
    read_channels(L, &kind);
  }
  lua_settop(L, 1);
  cgl_check_live(L, a);
  if (is_surface) check_writable(L, a);
  cg_Device *device = a->storage->device;
  cgl_try(L, S, cg_check_texture(device, &kind, &S->err));
  const cg_Array *dense = a;
  if (needs_staging(a))
    dense = cgl_push_array(L, S, device, &a->layout.shape, a->dtype);
  cgl_Texture *t = cgl_new(L, S, CGL_ARRAY, sizeof *t);
  *t = (cgl_Texture){{.dtype = a->dtype}, kind, a, dense};
  t->texels.storage = cgl_allocate_texture(L, S, device, &kind);
  uint64_t handle = cg_texture_handle(t->texels.storage);
  cgl_Argument *argument =
      cgl_push_argument(L, S, CGL_TEXTURE, sizeof handle, 1);
  memcpy(argument->bytes, &handle, sizeof handle);
  argument->arrays[argument->narrays++] = &t->texels;
  lua_createtable(L, 3, 0);
  for (int i = 1; i <= lua_gettop(L) - 2; i++) {
    lua_pushvalue(L, i);
    lua_rawseti(L, -2, i);
  }
  lua_setuservalue(L, -2);
  return 1;
}

static int texture(lua_State *L) {
  return push_texture(L, false);
}

static int surface(lua_State *L) {
  return push_texture(L, true);
}

static void assign(lua_State *L, cgl_State *S, const cg_Array *to,
                   const cg_Array *from) {
  int top = lua_gettop(L);
  cgl_push_view(L, S, from, &from->layout);
  cgl_assign(L, S, to, &to->layout, top + 1);
  cgl_drop(S, lua_touserdata(L, top + 1));
  lua_settop(L, top);
}

static void copy_texels(lua_State *L, cgl_State *S, const cgl_Texture *t,
                        bool back) {
  if (!back && t->dense != t->source) assign(L, S, t->dense, t->source);
  cgl_catch_up(L, S, t->dense, back);
  cgl_check_live(L, t->dense);
  cgl_check_live(L, &t->texels);
  cg_Storage *texels = t->texels.storage;
  cgl_try(L, S,
          cgl_span(L, S, texels->device, "copy", 0,
                   cg_texture_copy(texels, t->dense, back, &S->err)));
  if (back && t->dense != t->source) assign(L, S, t->source, t->dense);
}

void cgl_copy_textures(lua_State *L, cgl_State *S, int count, bool back) {
  luaL_checkstack(L, LUA_MINSTACK, "a launch with textures");
  for (int i = 2; i < 2 + count; i++) {
    const cgl_Argument *argument = cgl_test(L, S, i, CGL_ARGUMENT);
    for (size_t n = 0; argument && n < argument->narrays; n++) {
      const cg_Array *a = argument->arrays[n];
      cgl_check_live(L, a);
      const cgl_Texture *t = cgl_as_texture(a);
      if (t && (!back || t->kind.is_surface)) copy_texels(L, S, t, back);
    }
  }
}

const luaL_Reg cgl_texture_exports[] = {
    {"cg.texture", texture}, {"cg.surface", surface}, {NULL, NULL}};
