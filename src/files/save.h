/* Writing arrays to files, which appear whole or not at all. */
#ifndef CG_SAVE_H
#define CG_SAVE_H

#include "formats/contents.h"
#include "formats/signature.h"
#include "memory/array.h"

typedef struct {
  cg_String name;
  const cg_Array *array;
} cg_Named;

typedef struct {
  cg_Format format; /* An .npy has one array, whose name is not used. */
  cg_Named *arrays;
  cg_Pair *metadata; /* Only safetensors has any. */
  size_t narrays, nmetadata;
  bool deflated; /* Only an .npz can be. */
} cg_Saved;

/* It sorts both lists, so that the same arrays always give the same file. */
bool cg_save(const char *path, const cg_Saved *saved, cg_Error *err);

#endif
