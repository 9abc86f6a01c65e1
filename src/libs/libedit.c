/* This uses libedit's own interface. Its imitation of GNU Readline would clash
 * with the real one, which many interpreters have loaded. */
#include "libs/libedit.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "base/os.h"

typedef struct editline EditLine;
typedef struct history History;

typedef struct {
  const char *start, *cursor, *end;
} LineInfo;

typedef struct {
  int number;
  const char *text;
} HistEvent;

enum { EL_PROMPT, EL_EDITOR = 2, EL_SIGNAL, EL_BIND, EL_ADDFN = 9, EL_HIST };
enum { H_SETSIZE = 1, H_ENTER = 10, H_LOAD = 17, H_SAVE, H_CLEAR, H_SETUNIQUE };
enum { CC_REFRESH = 4, CC_REDISPLAY = 8 };

enum { LINES_KEPT = 1000 };

#define FUNCTIONS(F)                                                           \
  F(EditLine *, el_init, (const char *, FILE *, FILE *, FILE *))               \
  F(int, el_set, (EditLine *, int, ...))                                       \
  F(int, el_source, (EditLine *, const char *))                                \
  F(void, el_resize, (EditLine *))                                             \
  F(const char *, el_gets, (EditLine *, int *))                                \
  F(const LineInfo *, el_line, (EditLine *))                                   \
  F(int, el_insertstr, (EditLine *, const char *))                             \
  F(History *, history_init, (void))                                           \
  F(int, history, (History *, HistEvent *, int, ...))

typedef struct {
  cg_Library file;
#define F(result, name, params) result(*name) params; /* NOLINT */
  FUNCTIONS(F)
#undef F
} Libedit;

/* Like the library, the editor and its history last as long as the process. */
static Libedit lib;
static EditLine *editor;
static History *history;
static const cg_Editing *editing;

const cg_Library *cg_libedit(void) {
#define F(result, name, params) {#name, offsetof(Libedit, name)},
  static const cg_Symbol symbols[] = {FUNCTIONS(F){0}};
#undef F
  static const cg_Wanted wanted = {
      .title = "libedit",
      .variable = "CUDAGRID_LIBEDIT",
      .advice = "install the package libedit2 (libedit outside Debian and "
                "Ubuntu)",
      .files = {"libedit.so.0", "libedit.so.2"},
      .symbols = symbols};
  return cg_system_library(&wanted, &lib);
}

static const char *prompt(EditLine *e) {
  (void)e;
  return editing->prompt;
}

static unsigned char complete(EditLine *e, int key) {
  const LineInfo *line = lib.el_line(e);
  cg_Completion found = editing->complete(editing->user, line->start,
                                          (size_t)(line->cursor - line->start));
  (void)key;
  if (*found.insertion) lib.el_insertstr(e, found.insertion);
  if (!*found.listing) return CC_REFRESH;
  printf("\n%s\n", found.listing);
  return CC_REDISPLAY;
}

static bool open_editor(void) {
  static const char *const keys[][2] = {{"^I", "complete"},
                                        {"^R", "em-inc-search-prev"},
                                        {"^W", "ed-delete-prev-word"},
                                        {"\\e[3~", "ed-delete-next-char"}};
  HistEvent event;
  if (!history && !(history = lib.history_init())) return false;
  if (!(editor = lib.el_init("cudagrid", stdin, stdout, stderr))) return false;
  lib.history(history, &event, H_SETSIZE, LINES_KEPT);
  lib.history(history, &event, H_SETUNIQUE, 1);
  lib.el_set(editor, EL_HIST, lib.history, history);
  lib.el_set(editor, EL_EDITOR, "emacs");
  lib.el_set(editor, EL_SIGNAL,
             1); /* Or Ctrl-Z would leave the terminal raw. */
  lib.el_set(editor, EL_PROMPT, prompt);
  lib.el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
  for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++)
    lib.el_set(editor, EL_BIND, keys[i][0], keys[i][1], NULL);
  lib.el_source(editor, NULL); /* The user's .editrc has the last word. */
  if (editing->history) lib.history(history, &event, H_LOAD, editing->history);
  return true;
}

/* Another prompt may have added to the file, so that is read again first. */
static void remember(char *line) {
  const char *path = editing->history;
  HistEvent event;
  line[strcspn(line, "\n")] = 0;
  if (!line[strspn(line, " \t")]) return;
  if (path && os_can_read(path)) {
    lib.history(history, &event, H_CLEAR);
    lib.history(history, &event, H_LOAD, path);
  }
  lib.history(history, &event, H_ENTER, line);
  if (path) lib.history(history, &event, H_SAVE, path);
}

typedef struct {
  char *line;
  bool interrupted;
} Reading;

static void read_line(void *job) {
  Reading *r = job;
  cg_Error ignored;
  int count = 0;
  if (!editor && !open_editor()) return;
  lib.el_resize(editor);
  const char *line = lib.el_gets(editor, &count);
  r->interrupted = count < 0 && errno == EINTR;
  if (line && (r->line = cg_strdup(line, &ignored))) remember(r->line);
}

/* In the locale "C", which Lua starts in, libedit drops all but ASCII. */
char *cg_edit_line(const cg_Editing *how, bool *interrupted) {
  Reading reading = {0};
  editing = how;
  os_in_utf8(read_line, &reading);
  *interrupted = reading.interrupted;
  return reading.line;
}
