/* What the tests need of Windows itself, as the Lua module "windows". */
#include <fenv.h>
#include <lauxlib.h>
#include <math.h>

#include "base/os/windows/arithmetic.h"
#include "base/os/windows/system.h"

#include <psapi.h>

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

/* set_variable(name, value) reaches those that Wine would not pass on. */
static int set_variable(lua_State *L) {
  win_Path name, value;
  win_widen(name, NATIVE_PATH, luaL_checkstring(L, 1));
  win_widen(value, NATIVE_PATH, luaL_checkstring(L, 2));
  SetEnvironmentVariableW(name, value);
  return 0;
}

static DWORD WINAPI close_soon(void *file) {
  Sleep(50);
  return !CloseHandle(file);
}

/* scan(path) keeps a file open for a moment, as a virus scanner does. */
static int scan(lua_State *L) {
  HANDLE file =
      win_open(luaL_checkstring(L, 1), GENERIC_READ, NULL, OPEN_EXISTING, 0);
  if (!file) return luaL_error(L, "cannot open the file");
  CloseHandle(CreateThread(NULL, 0, close_soon, file, 0, NULL));
  return 0;
}

/* owner(library, symbol) names the file in which cudagrid finds a symbol. */
static int owner(lua_State *L) {
  void *library = os_open_library(luaL_checkstring(L, 1));
  lua_pushstring(L, os_library_path(library, luaL_checkstring(L, 2)));
  return 1;
}

/* modules() joins the paths of all the DLLs that are loaded. */
static int modules(lua_State *L) {
  HMODULE list[256];
  DWORD bytes = 0;
  K32EnumProcessModules(GetCurrentProcess(), list, sizeof list, &bytes);
  lua_pushliteral(L, "");
  for (size_t i = 0; i < bytes / sizeof(HMODULE); i++) {
    lua_pushstring(L, os_library_path(list[i], ""));
    lua_concat(L, 2);
  }
  return 1;
}

/* console() gives the code page of the output, and whether it takes colours. */
static int console(lua_State *L) {
  DWORD mode = 0;
  GetConsoleMode(GetStdHandle(STD_OUTPUT_HANDLE), &mode);
  lua_pushinteger(L, GetConsoleOutputCP());
  lua_pushboolean(L, (mode & ENABLE_VIRTUAL_TERMINAL_PROCESSING) != 0);
  return 2;
}

static win_Path keys;

static DWORD WINAPI press_keys(void *unused) {
  (void)unused;
  for (const wchar_t *key = keys; *key; key++) {
    INPUT_RECORD press = {
        KEY_EVENT,
        .Event.KeyEvent = {.bKeyDown = TRUE,
                           .wRepeatCount = 1,
                           .wVirtualKeyCode = *key == '\r' ? VK_RETURN : 0,
                           .uChar.UnicodeChar = *key}};
    if (*key == '\a')
      Sleep(1000);
    else
      WriteConsoleInputW(GetStdHandle(STD_INPUT_HANDLE), &press, 1,
                         &(DWORD){0});
  }
  return 0;
}

/* type(text) begins to type at the console. Each "\a" is a pause of a second.
 */
static int type(lua_State *L) {
  win_widen(keys, NATIVE_PATH, luaL_checkstring(L, 1));
  CloseHandle(CreateThread(NULL, 0, press_keys, NULL, 0, NULL));
  return 0;
}

static uint64_t next_random(void) {
  static uint64_t state = 1;
  state = state * 6364136223846793005U + 1442695040888963407U;
  return state >> 33;
}

/* Numbers with few bits set, which lie far apart, make ties and near ties. */
static double sparse_number(int digits, int least, int most) {
  double x = 1;
  for (uint64_t n = next_random() % 4; n > 0; n--)
    x += ldexp(1, -1 - (int)(next_random() % (digits - 1)));
  return ldexp(next_random() % 2 ? x : -x,
               least + (int)(next_random() % (most - least)));
}

static bool differ(double a, double b) {
  return a != b || !signbit(a) != !signbit(b);
}

/* wrong_fmas(count) counts the results of the code for old processors that
 * differ from this processor's. It gives nil if this is an old one. */
static int wrong_fmas(lua_State *L) {
  static const int modes[] = {FE_TONEAREST, FE_TONEAREST, FE_TOWARDZERO,
                              FE_DOWNWARD, FE_UPWARD};
  double (*volatile quick)(double, double, double) = fma;
  float (*volatile quickf)(float, float, float) = fmaf;
  lua_Integer wrong = 0;
  if (!__builtin_cpu_supports("fma")) return 0;
  for (lua_Integer i = luaL_checkinteger(L, 1); i > 0; i--) {
    int scale = i % 3 == 0   ? 0
                : i % 3 == 1 ? -1
                             : 1; /* To each end of the range */
    double a = sparse_number(53, -30, 30),
           b = ldexp(sparse_number(53, -30, 0), 1020 * scale);
    double c = ldexp(sparse_number(53, -200, 3), 1020 * scale);
    float x = (float)sparse_number(24, -10, 10),
          y = (float)ldexp(sparse_number(24, -20, 0), 124 * scale);
    float z = (float)ldexp(sparse_number(24, -140, 3), 124 * scale);
    fesetround(modes[i % 5]);
    wrong += differ(win_slow_fma(a, b, c), quick(a, b, c)) +
             differ(win_slow_fmaf(x, y, z), quickf(x, y, z));
    fesetround(FE_TONEAREST);
  }
  lua_pushinteger(L, wrong);
  return 1;
}

/* Leaves long double with the 53 bits that it has in a host from Microsoft's
 * compiler. A program from MinGW gives its first thread all 64. */
static int narrow_long_doubles(lua_State *L) {
  (void)L;
  __asm__ volatile("fldcw %0" : : "m"((uint16_t){0x27F}));
  return 0;
}

int luaopen_windows(lua_State *L) {
  static const luaL_Reg functions[] = {
      {"start", start},
      {"nap", nap},
      {"set_variable", set_variable},
      {"scan", scan},
      {"owner", owner},
      {"modules", modules},
      {"console", console},
      {"type", type},
      {"wrong_fmas", wrong_fmas},
      {"narrow_long_doubles", narrow_long_doubles}};
  lua_newtable(L);
  for (size_t i = 0; i < sizeof functions / sizeof *functions; i++) {
    lua_pushcfunction(L, functions[i].func);
    lua_setfield(L, -2, functions[i].name);
  }
  lua_pushstring(L, cg_text("%016llx", (unsigned long long)os_entropy()).text);
  lua_setfield(L, -2, "unique");
  return 1;
}
