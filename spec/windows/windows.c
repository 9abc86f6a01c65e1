/* What the tests need of Windows itself, as the Lua module "windows". */
#include <winsock2.h>

#include <fenv.h>
#include <lauxlib.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/windows/arithmetic.h"
#include "base/os/windows/system.h"

/* start(program, command_line) does not wait for the program. */
static int start(lua_State *L) {
  STARTUPINFOA startup = {.cb = sizeof startup};
  PROCESS_INFORMATION child;
  if (!CreateProcessA(luaL_checkstring(L, 1), (char *)luaL_checkstring(L, 2),
                      NULL, NULL, FALSE, 0, NULL, NULL, &startup, &child))
    return luaL_error(L, "cannot start %s", lua_tostring(L, 1));
  CloseHandle(child.hProcess);
  CloseHandle(child.hThread);
  return 0;
}

static int nap(lua_State *L) {
  (void)L;
  Sleep(3);
  return 0;
}

int luaopen_windows(lua_State *L) {
  static const luaL_Reg functions[] = {{"start", start}, {"nap", nap}};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    lua_pushcfunction(L, functions[i].func);
    lua_setfield(L, -2, functions[i].name);
  }
  lua_pushstring(L, cg_text("%016llx", (unsigned long long)os_entropy()).text);
  lua_setfield(L, -2, "unique");
  return 1;
}
