/* A module's memory: blocks that are freed together, and a table of names. */
#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#include "ptx/lexer.h"

enum { BLOCK_SIZE = 32 * 1024 };

typedef struct ptx_Block {
  struct ptx_Block *next;
  size_t used, size;
  alignas(8) char bytes[];
} ptx_Block;

void *ptx_allocate(ptx_Module *module, size_t size) {
  ptx_Block *block = module->blocks;
  size = (size + 7) & ~(size_t)7;
  if (!block || block->size - block->used < size) {
    size_t room = size > BLOCK_SIZE ? size : BLOCK_SIZE;
    block = calloc(1, sizeof *block + room);
    if (!block) return NULL;
    block->size = room;
    block->next = module->blocks;
    module->blocks = block;
  }
  block->used += size;
  return block->bytes + block->used - size;
}

void *ptx_new(ptx_Lexer *lx, size_t size) {
  void *memory = ptx_allocate(lx->module, size);
  if (!memory) ptx_fail(lx, "out of system memory");
  return memory;
}

void ptx_free(ptx_Module *module) {
  if (!module) return;
  while (module->blocks) {
    ptx_Block *block = module->blocks;
    module->blocks = block->next;
    free(block);
  }
  free(module);
}

static ptx_Name **bucket(const ptx_Module *module, const char *text,
                         size_t length) {
  uint32_t hash = 2166136261U; /* FNV-1a */
  while (length--) hash = (hash ^ (unsigned char)*text++) * 16777619U;
  return &module->buckets[(hash ^ hash >> 16) & (module->nbuckets - 1)];
}

static void insert(ptx_Module *module, ptx_Name *name) {
  ptx_Name **head = bucket(module, name->text, strlen(name->text));
  name->chain = *head;
  *head = name;
}

static void grow(ptx_Lexer *lx) {
  ptx_Module *module = lx->module;
  ptx_Name **old = module->buckets;
  unsigned count = module->nbuckets;
  module->nbuckets = count ? 4 * count : 256;
  module->buckets = ptx_new(lx, module->nbuckets * sizeof(ptx_Name *));
  for (unsigned i = 0; i < count; i++)
    while (old[i]) {
      ptx_Name *name = old[i];
      old[i] = name->chain;
      insert(module, name);
    }
}

ptx_Name *ptx_find(const ptx_Module *module, const char *text, size_t length) {
  ptx_Name *name = module->nbuckets ? *bucket(module, text, length) : NULL;
  while (name && (strncmp(name->text, text, length) != 0 || name->text[length]))
    name = name->chain;
  return name;
}

ptx_Name *ptx_intern(ptx_Lexer *lx, const char *text, size_t length) {
  ptx_Module *module = lx->module;
  ptx_Name *name = ptx_find(module, text, length);
  if (name) return name;
  if (module->nnames == module->nbuckets) grow(lx);
  name = ptx_new(lx, sizeof *name + length + 1);
  memcpy(name->text, text, length);
  name->id = module->nnames++;
  insert(module, name);
  return name;
}
