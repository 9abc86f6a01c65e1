/* What pictures need of the system. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "bind/bind.h"

/* core.shows_color(): whether stdout is a terminal that wants colour. */
static int shows_color(lua_State *L) {
  const char *refused = getenv("NO_COLOR"), *term = getenv("TERM");
  lua_pushboolean(L, isatty(STDOUT_FILENO) && !(refused && *refused) && term &&
                         strcmp(term, "dumb") != 0);
  return 1;
}

void cgl_open_picture(lua_State *L) {
  static const luaL_Reg functions[] = {{"shows_color", shows_color},
                                       {NULL, NULL}};
  cgl_export(L, CGL_PRIVATE, functions);
}
