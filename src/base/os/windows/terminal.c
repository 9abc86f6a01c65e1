/* The console of Windows: its colours, lines of input, and Ctrl-C for a prompt.
 */
#include <conio.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "base/os/windows/system.h"

static bool (*catcher)(void);
static atomic_uint caught;
static atomic_bool is_reading, is_cancelled;

static HANDLE handle_of(FILE *file) {
  return fileno(file) < 0 ? INVALID_HANDLE_VALUE : win_handle(fileno(file));
}

/* _isatty would also be true of NUL. */
bool os_is_terminal(FILE *file) {
  return GetConsoleMode(handle_of(file), &(DWORD){0});
}

static UINT hosts_code_page;

static void restore_code_page(void) {
  SetConsoleOutputCP(hosts_code_page);
}

/* Lua writes its bytes later and by itself, so the setting has to stay. But the
 * console outlives the process, and so gets its own back at the end. */
static void switch_to_utf8(void) {
  hosts_code_page = GetConsoleOutputCP();
  if (SetConsoleOutputCP(CP_UTF8)) atexit(restore_code_page);
}

static void show_utf8(void) {
  static os_Once once = OS_ONCE;
  os_once(&once, switch_to_utf8);
}

/* A console needs no TERM, but one that is set still counts. */
bool os_shows_color(void) {
  const char *term = os_variable("TERM");
  DWORD mode;
  if (!GetConsoleMode(handle_of(stdout), &mode)) return false;
  show_utf8();
  return !(term && strcmp(term, "dumb") == 0) &&
         SetConsoleMode(handle_of(stdout),
                        mode | ENABLE_PROCESSED_OUTPUT |
                            ENABLE_VIRTUAL_TERMINAL_PROCESSING);
}

/* Ctrl-C ends a read of the console by itself, but not one of a pipe. */
static BOOL WINAPI on_interrupt(DWORD event) {
  if (event != CTRL_C_EVENT) return FALSE;
  if (!catcher()) ExitProcess(STATUS_CONTROL_C_EXIT);
  is_cancelled = true;
  if (is_reading) CancelIoEx(handle_of(stdin), NULL);
  caught++;
  return TRUE;
}

void os_catch_interrupts(bool (*handler)(void)) {
  catcher = handler;
  SetConsoleCtrlHandler(on_interrupt, TRUE);
}

void os_release_interrupts(void) {
  SetConsoleCtrlHandler(on_interrupt, FALSE);
}

/* These two give the next unit of input, or EOF. The console keeps the rest of
 * a line for the next call. */
static int next_byte(void) {
  return getc(stdin);
}

static int next_typed(void) {
  wchar_t unit;
  DWORD count;
  do {
    if (!ReadConsoleW(handle_of(stdin), &unit, 1, &count, NULL) || count == 0)
      return EOF;
  } while (unit == '\r');
  return unit;
}

/* Gives the units of a line, each of 'size' bytes, and then a 0. It gives NULL
 * if there are none. */
static void *read_units(int (*next)(void), size_t size) {
  cg_Error ignored;
  char *line = NULL, *more;
  size_t count = 0;
  for (int unit = 0; unit != '\n' && (unit = next()) != EOF;) {
    if (!(more = cg_grow(line, count + 1, size, &ignored))) break;
    line = more;
    memcpy(line + size * count++, &unit, size);
    memset(line + size * count, 0, size);
  }
  return line;
}

/* On Windows, a person ends the input with Ctrl-Z at the start of a line. */
static char *read_typed(bool *aborted) {
  enum { CTRL_Z = 26 };
  show_utf8();
  SetLastError(0);
  wchar_t *wide = read_units(next_typed, sizeof *wide);
  *aborted = !wide && GetLastError() == ERROR_OPERATION_ABORTED;
  char *line = wide && *wide != CTRL_Z ? win_narrow_copy(wide) : NULL;
  free(wide);
  return line;
}

char *os_read_line(bool *interrupted) {
  enum { PATIENCE_MS = 100 };
  unsigned before = caught;
  bool aborted = false;
  is_cancelled = false;
  is_reading = true;
  char *line =
      os_is_terminal(stdin) ? read_typed(&aborted) : read_units(next_byte, 1);
  is_reading = false;
  clearerr(stdin);
  *interrupted = aborted || (is_cancelled && !(line && strchr(line, '\n')));
  if (!*interrupted) return line;
  /* The console ends the read first, and only then starts the handler's thread.
   * Coming late, the handler would stop whatever is read or run next. */
  for (int i = 0; caught == before && i < PATIENCE_MS; i++) Sleep(1);
  free(line);
  return NULL;
}

bool os_has_input(void) {
  return _kbhit();
}

/* The C library passes bytes on as they are, so it is the console that must
 * take them to be UTF-8. */
void os_in_utf8(void (*work)(void *job), void *job) {
  show_utf8();
  work(job);
}
