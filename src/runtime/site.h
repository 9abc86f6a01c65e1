/* A site is a line of the user's script, as one number. An operation passes its
 * caller's site to its kernel, so that a failure which only the device can find
 * still cites that line, however much later it is raised. */
#ifndef CG_SITE_H
#define CG_SITE_H

#include "base/error.h"

/* The names of the scripts that sites lie in. A zeroed list is empty. */
typedef struct {
  cg_Text *names;
  size_t count;
  size_t latest; /* The index of the name that was asked for last. */
} cg_Scripts;

/* Gives a site, which is never 0, or else 0 for lack of memory. */
uint64_t cg_site(cg_Scripts *scripts, const char *name, int line,
                 cg_Error *err);

/* As in "script.lua:3: ", or empty for a number that is no site. */
cg_Text cg_site_text(const cg_Scripts *scripts, uint64_t site);

#endif
