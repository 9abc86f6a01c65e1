/* Reading a line at a terminal with libedit, which adds editing and history. */
#ifndef CG_LIBEDIT_H
#define CG_LIBEDIT_H

#include "driver/library.h"

const cg_Library *cg_libedit(void);

/* What the tab key does. Either text may be empty, and both are valid until the
 * next completion. */
typedef struct {
  const char *insertion; /* It goes in at the cursor. */
  const char *listing;   /* It is shown below the line. */
} cg_Completion;

typedef struct {
  const char *prompt;
  const char *history; /* The file that keeps earlier lines, or NULL. */
  /* It gets the part of the line that lies before the cursor. */
  cg_Completion (*complete)(void *user, const char *text, size_t length);
  void *user;
} cg_Editing;

/* Gives a line, to be freed with free, once cg_libedit has found the library.
 * It gives NULL at the end of the input, and after a signal. A process has one
 * terminal, so only one thread may call this at a time. */
char *cg_edit_line(const cg_Editing *editing);

#endif
