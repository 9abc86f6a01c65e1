/* What pictures need of the system. */
#include <string.h>

#include "bind/array/array.h"
#include "formats/png.h"

/* core.shows_color(): whether stdout is a terminal that wants colour. */
static int shows_color(lua_State *L) {
  const char *term = os_variable("TERM");
  lua_pushboolean(L, os_is_terminal(stdout) && !os_variable("NO_COLOR") &&
                         term && strcmp(term, "dumb") != 0);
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
                  .palette = (const void *)luaL_checkstring(L, 6)};
  p.channels = size / p.rows / p.columns;
  cgl_try(L, S, cg_png_save(path, &p, &S->err));
  return 0;
}

const luaL_Reg cgl_picture_exports[] = {{"core.shows_color", shows_color},
                                        {"core.save_png", save_png},
                                        {NULL, NULL}};
