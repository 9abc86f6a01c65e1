/* Reads JSON value by value, for a caller that knows what must come, and writes
 * JSON's strings. */
#ifndef CG_JSON_H
#define CG_JSON_H

#include <stdio.h>

#include "formats/contents.h"

/* The text must end with a zero byte. Strings are unescaped where they lie. */
typedef struct {
  char *start, *at;
  cg_Error *err;
  bool failed; /* It sets a failure apart from the end of a list. */
} cg_Json;

/* Skips white space, and then the word if that comes next. */
bool cg_json_accept(cg_Json *j, const char *word);

/* Fails, with 'what' as the thing that should have come next. */
bool cg_json_want(cg_Json *j, const char *what);

bool cg_json_string(cg_Json *j, cg_String *string);

/* Reads a whole number from 0 to INT64_MAX. */
bool cg_json_count(cg_Json *j, int64_t *n);

/* These come before item 'i' of a list or an object, counting from 0, and tell
 * whether there is one. The second also reads its key. */
bool cg_json_item(cg_Json *j, size_t i);
bool cg_json_field(cg_Json *j, size_t i, cg_String *key);

/* Skips a value of any kind. */
bool cg_json_skip(cg_Json *j);

void cg_json_put_string(FILE *file, cg_String string);

#endif
