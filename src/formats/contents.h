/* What a file of arrays holds, and where, in one form for every format. */
#ifndef CG_CONTENTS_H
#define CG_CONTENTS_H

#include <stdatomic.h>
#include <string.h>

#include "formats/npy_header.h"

/* The most bytes of a safetensors header, which is that format's own limit, and
 * of a zip archive's directory. */
enum { CG_MOST_INDEX = 100000000 };

/* Such a string need not end with a zero byte, and may hold one. */
typedef struct {
  const char *bytes;
  size_t length;
} cg_String;

/* The text of a string literal, as a cg_String. */
#define CG_STRING(literal) ((cg_String){literal, sizeof(literal) - 1})

/* A member is one array of a file. It takes 'stored' bytes from the offset
 * 'start', and has 'size' bytes once it is inflated, if it needs to be. Those
 * are a header, whose length is 0 in safetensors, and then the elements. */
typedef struct {
  cg_String name;
  cg_NpyHeader header;
  uint64_t start, stored, size;
  bool deflated;
  _Atomic uint32_t crc; /* Only a zip archive has one. */
  /* If the header's dtype is CG_UNTYPED, this is the file's name for it. */
  cg_String foreign;
} cg_Member;

typedef struct {
  cg_String key, value;
} cg_Pair;

typedef struct {
  /* This holds the safetensors header or the zip directory, as it was read. The
   * names and the metadata point into it. */
  char *index;
  cg_Member *members;
  cg_Pair *metadata;
  size_t nmembers, nmetadata;
} cg_Contents;

void cg_contents_close(cg_Contents *contents);

/* Gives a new, zeroed member at the end of the list, or NULL. */
cg_Member *cg_add_member(cg_Contents *contents, cg_Error *err);

/* Sorts the members into the file's order. It refuses two that have the same
 * name, and two that share bytes, which would let a small file fill any amount
 * of memory. */
bool cg_check_members(cg_Contents *contents, cg_Error *err);

/* Orders strings by their bytes, as strcmp does. */
int cg_string_order(cg_String a, cg_String b);

static inline bool cg_ends_with(cg_String s, cg_String end) {
  return s.length >= end.length &&
         memcmp(s.bytes + s.length - end.length, end.bytes, end.length) == 0;
}

bool cg_is_utf8(cg_String s);

/* Gives a name in quotes, shortened and made safe to print. */
cg_Text cg_quoted(cg_String name);

#endif
