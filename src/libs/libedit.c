/* This uses libedit's own interface. Its imitation of GNU Readline would clash
 * with the real one, which many interpreters have loaded. */
#include "libs/libedit.h"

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

/* A tab in pasted text is a part of that text. */
static unsigned char complete(EditLine *e, int key) {
  const LineInfo *line = lib.el_line(e);
  size_t length = (size_t)(line->cursor - line->start);
  cg_Completion found =
      os_has_input() ? (cg_Completion){"\t", ""}
                     : editing->complete(editing->user, line->start, length);
  (void)key;
  if (*found.insertion) lib.el_insertstr(e, found.insertion);
  if (!*found.listing) return CC_REFRESH;
  printf("\n%s\n", found.listing);
  return CC_REDISPLAY;
}

/* Gives whether the history may be saved. Saving would replace any other kind
 * of file, and change the mode even of /dev/null. */
static bool load_history(void) {
  static const char mark[] = "_HiStOrY_V2_";
  const char *path = editing->history;
  char start[sizeof mark] = "";
  uint64_t size = 0;
  cg_Error ignored;
  if (!path || !os_can_read(path)) return path;
  FILE *file = os_open_regular(path, &size, &ignored);
  if (!file) return false;
  os_read_at(file, 0, start, sizeof mark - 1, &ignored);
  fclose(file);
  if (strcmp(start, mark) != 0) return size == 0;
  lib.history(history, &(HistEvent){0}, H_CLEAR);
  return lib.history(history, &(HistEvent){0}, H_LOAD, path) >= 0;
}

static bool open_editor(void) {
  static const char *const keys[][2] = {{"^I", "complete"},
                                        {"^R", "em-inc-search-prev"},
                                        {"^W", "ed-delete-prev-word"},
                                        {"\\e[1~", "ed-move-to-beg"},
                                        {"\\e[4~", "ed-move-to-end"},
                                        {"\\e[3~", "ed-delete-next-char"},
                                        {"\\e[1;5D", "ed-prev-word"},
                                        {"\\e[1;5C", "em-next-word"}};
  HistEvent event;
  if (!history && !(history = lib.history_init())) return false;
  if (!(editor = lib.el_init("cudagrid", stdin, stdout, stderr))) return false;
  lib.history(history, &event, H_SETSIZE, LINES_KEPT);
  lib.history(history, &event, H_SETUNIQUE, 1);
  lib.el_set(editor, EL_HIST, lib.history, history);
  lib.el_set(editor, EL_EDITOR, "emacs");
  /* Without libedit's handlers, Ctrl-Z would leave the terminal in raw mode. */
  lib.el_set(editor, EL_SIGNAL, 1);
  lib.el_set(editor, EL_PROMPT, prompt);
  lib.el_set(editor, EL_ADDFN, "complete", "Complete a name", complete);
  for (size_t i = 0; i < sizeof keys / sizeof keys[0]; i++)
    lib.el_set(editor, EL_BIND, keys[i][0], keys[i][1], NULL);
  lib.el_source(editor, NULL); /* The user's .editrc has the last word. */
  load_history();
  return true;
}

/* Another prompt may have added to the file, so that is read again first. */
static void remember(char *line) {
  line[strcspn(line, "\n")] = 0;
  if (!line[strspn(line, " \t")]) return;
  bool may_save = load_history();
  lib.history(history, &(HistEvent){0}, H_ENTER, line);
  if (may_save) lib.history(history, &(HistEvent){0}, H_SAVE, editing->history);
}

static void read_line(void *result) {
  cg_Error ignored;
  if (!editor && !open_editor()) return;
  lib.el_resize(editor);
  const char *line = lib.el_gets(editor, &(int){0});
  char *copy = line ? cg_strdup(line, &ignored) : NULL;
  if (copy) remember(copy);
  *(char **)result = copy;
}

/* In the locale "C", which Lua starts in, libedit drops all but ASCII. */
char *cg_edit_line(const cg_Editing *how) {
  char *line = NULL;
  editing = how;
  os_in_utf8(read_line, (void *)&line);
  return line;
}
