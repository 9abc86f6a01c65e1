/* The terminal, on POSIX: its colours, lines of input, and Ctrl-C for a prompt.
 */
#include <errno.h>
#include <locale.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os.h"

static struct sigaction hosts;
static bool (*catcher)(void);

bool os_is_terminal(FILE *file) {
  return isatty(fileno(file));
}

bool os_shows_color(void) {
  const char *term = os_variable("TERM");
  return os_is_terminal(stdout) && term && strcmp(term, "dumb") != 0;
}

static void on_interrupt(int number) {
  if (catcher()) return;
  signal(number, SIG_DFL);
  raise(number);
}

/* Without SA_RESTART, the signal also ends a read of the terminal. */
void os_catch_interrupts(bool (*handler)(void)) {
  catcher = handler;
  sigaction(SIGINT, &(struct sigaction){.sa_handler = on_interrupt}, &hosts);
}

void os_release_interrupts(void) {
  sigaction(SIGINT, &hosts, NULL);
}

char *os_read_line(bool *interrupted) {
  char *line = NULL;
  size_t room = 0;
  bool has_line = getline(&line, &room, stdin) > 0;
  *interrupted = ferror(stdin) && errno == EINTR;
  clearerr(stdin);
  if (has_line && !*interrupted) return line;
  free(line);
  return NULL;
}

bool os_has_input(void) {
  return poll(&(struct pollfd){STDIN_FILENO, POLLIN, 0}, 1, 0) > 0;
}

void os_in_utf8(void (*work)(void *job), void *job) {
  locale_t utf8 = newlocale(LC_CTYPE_MASK, "C.UTF-8", (locale_t)0);
  locale_t before = uselocale(utf8);
  work(job);
  uselocale(before);
  if (utf8) freelocale(utf8);
}
