/* cg.load_image, and what the pictures of the Lua half need of the system. */
#include "bind/array/array.h"
#include "files/image.h"
#include "files/png.h"

/* core.shows_color(): whether stdout is a terminal that wants colour. */
static int shows_color(lua_State *L) {
  lua_pushboolean(L, os_shows_color() && !os_variable("NO_COLOR"));
  return 1;
}

/* core.save_png(path, cells, rows, columns, scale, palette) */
static int save_png(lua_State *L) {
  cgl_State *S = cgl_live_state(L);
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "save_png");
  const char *path = cgl_name(L, 1, "the path");
  size_t size;
  cg_Picture p = {.cells = (const void *)luaL_checklstring(L, 2, &size),
                  .rows = (size_t)luaL_checknumber(L, 3),
                  .columns = (size_t)luaL_checknumber(L, 4),
                  .scale = (size_t)luaL_checknumber(L, 5),
                  .palette = (const void *)luaL_optstring(L, 6, NULL)};
  p.channels = size / p.rows / p.columns;
  cgl_try(L, S, cg_png_save(path, &p, &S->err));
  return 0;
}

static int load_image(lua_State *L) {
  cgl_State *S = cgl_begin(L, 2);
  cg_Pixels p;
  cgl_permit(L, S, CUDAGRID_DENY_FILES, "cg.load_image");
  const char *path = cgl_name(L, 1, "the path");
  bool upright =
      !cgl_options(L, 2, "upright") || cgl_flag(L, 2, "upright", true);
  void **block = cgl_new_block(L, S);
  cgl_try(L, S, cg_image_read(path, &p, &S->err));
  *block = p.data;
  cg_Shape shape = cg_pixels_shape(&p);
  cg_Layout view = upright ? cg_upright(&p) : cg_dense(&shape);
  cgl_write(L, S,
            cgl_push_array(L, S, cgl_stream(L, S)->device, &shape, p.dtype),
            p.data);
  cgl_free_scratch(L);
  cgl_reorder(L, S, &view);
  return 1;
}

const luaL_Reg cgl_picture_exports[] = {{"cg.load_image", load_image},
                                        {"core.shows_color", shows_color},
                                        {"core.save_png", save_png},
                                        {NULL, NULL}};
