/* The process's environment, clock, exit and Ctrl-C, on Windows. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/windows/system.h"

#include <bcrypt.h>

static os_Lock lock = OS_LOCK;
static int watchers;
static atomic_uint interrupts;
static _Atomic HANDLE courier; /* The thread that brought the last Ctrl-C. */

/* The driver's state is the process's, so closing a Lua state must not unload
 * this library. */
__attribute__((constructor)) static void stay_loaded(void) {
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS |
                         GET_MODULE_HANDLE_EX_FLAG_PIN,
                     (const wchar_t *)&lock, &(HMODULE){0});
}

/* Windows calls the handlers on a new thread, the latest first, until one gives
 * TRUE. Among them is the C library's, which calls what `signal` was given. */
static BOOL WINAPI on_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  HANDLE earlier =
      atomic_exchange(&courier, OpenThread(SYNCHRONIZE, FALSE, os_thread()));
  if (earlier) CloseHandle(earlier);
  interrupts++;
  return FALSE;
}

unsigned os_watch_interrupts(void) {
  unsigned before = os_interrupts();
  os_lock(&lock);
  if (watchers++ == 0) SetConsoleCtrlHandler(on_interrupt, TRUE);
  os_unlock(&lock);
  return before;
}

void os_unwatch_interrupts(void) {
  os_lock(&lock);
  if (--watchers == 0) SetConsoleCtrlHandler(on_interrupt, FALSE);
  os_unlock(&lock);
}

/* Whoever sees the count rise expects that the host's handler has run, so this
 * waits for that thread. The wait has an end, as the handler may wait for us.
 */
unsigned os_interrupts(void) {
  enum { PATIENCE_MS = 1000 };
  unsigned count = interrupts;
  HANDLE thread = courier ? atomic_exchange(&courier, NULL) : NULL;
  if (!thread) return count;
  WaitForSingleObject(thread, PATIENCE_MS);
  CloseHandle(thread);
  return interrupts;
}

double os_now(void) {
  LARGE_INTEGER ticks, rate;
  QueryPerformanceCounter(&ticks);
  QueryPerformanceFrequency(&rate);
  return (double)ticks.QuadPart / (double)rate.QuadPart;
}

/* Sleep(1) lasts until the next tick, which may be 16 ms away. Before its
 * version 1803, Windows 10 has nothing better. */
void os_yield(void) {
  SwitchToThread();
}

void os_nap(void) {
  enum { HIGH_RESOLUTION = 2 };
  const LARGE_INTEGER soon = {.QuadPart =
                                  -1000}; /* 1000 times 100 ns from now */
  HANDLE timer =
      CreateWaitableTimerExW(NULL, NULL, HIGH_RESOLUTION, TIMER_ALL_ACCESS);
  if (timer && SetWaitableTimer(timer, &soon, 0, NULL, NULL, FALSE))
    WaitForSingleObject(timer, INFINITE);
  else
    Sleep(1);
  if (timer) CloseHandle(timer);
}

/* A process on Windows has no way to fork. */
void os_watch_forks(void) {}

bool os_forked(void) {
  return false;
}

static void (*_Atomic exit_handler)(void);

/* This tells whether the process has ended its other threads, and begun to
 * unload its libraries. No header declares it. */
BOOLEAN NTAPI RtlDllShutdownInProgress(void);

static void on_exit(void) {
  if (!RtlDllShutdownInProgress()) exit_handler();
}

static bool at_exit_of(const wchar_t *library, const char *function) {
  HMODULE module = GetModuleHandleW(library);
  int (*add)(void (*)(void));
  *(void **)&add = module ? os_symbol(module, function) : NULL;
  return add && add(on_exit) == 0;
}

/* A DLL's own atexit would call the handler when the driver is gone. So it goes
 * on the list that `exit` runs, in each C library that the host may be using.
 */
bool os_at_exit(void (*handler)(void)) {
  exit_handler = handler;
  bool in_new = at_exit_of(L"ucrtbase.dll", "_crt_atexit");
  return at_exit_of(L"msvcrt.dll", "atexit") || in_new;
}

uint64_t os_entropy(void) {
  uint64_t bits = (uint64_t)(os_now() * 1e9);
  BCryptGenRandom(NULL, (UCHAR *)&bits, sizeof bits,
                  BCRYPT_USE_SYSTEM_PREFERRED_RNG);
  return bits;
}

/* Callers do not free a variable's value, so one copy of each is kept. This
 * takes over the text. */
static const char *kept(char *text) {
  static char **values;
  static size_t count;
  cg_Error ignored;
  char *value = NULL, **more;
  os_lock(&lock);
  for (size_t i = 0; i < count && !value; i++)
    if (strcmp(values[i], text) == 0) value = values[i];
  if (!value && (more = cg_grow(values, count, sizeof *values, &ignored)))
    (values = more)[count++] = value = text;
  os_unlock(&lock);
  if (value != text) free(text);
  return value;
}

/* getenv would lose the characters that the user's code page lacks. */
const char *os_variable(const char *name) {
  wchar_t key[64];
  DWORD room =
      win_widen(key, 64, name) ? GetEnvironmentVariableW(key, NULL, 0) : 0;
  wchar_t *wide = room > 1 ? calloc(room, sizeof *wide) : NULL;
  if (!wide) return NULL;
  GetEnvironmentVariableW(key, wide, room);
  char *text = *wide ? win_narrow_copy(wide) : NULL;
  free(wide);
  return text ? kept(text) : NULL;
}
