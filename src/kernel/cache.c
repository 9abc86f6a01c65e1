/* An entry is a file that is named by the hash of its key. It holds a header,
 * the whole key and the value, so two keys with one hash cannot be confused. */
#include "kernel/cache.h"

#include <stdlib.h>
#include <string.h>

#include "base/os.h"

enum { LARGEST_FOLDER = 128 << 20, LARGEST_ENTRY = 8 << 20 };

typedef struct {
  uint64_t checksum; /* It covers the build, and the rest of the entry. */
  uint64_t key_size;
} Header;

/* Each step can be undone, so a change within one word always shows. */
uint64_t cg_hash(uint64_t hash, cg_Bytes data) {
  hash += data.size;
  for (size_t at = 0; at < data.size; at += 8) {
    uint64_t word = 0;
    if (data.size - at >= 8)
      memcpy(&word, data.bytes + at, 8);
    else
      memcpy(&word, data.bytes + at, data.size - at);
    hash = (hash ^ word) * 0x9E3779B97F4A7C15U;
    hash ^= hash >> 29;
  }
  return hash;
}

cg_Cache cg_cache_open(void) {
  const char *named = os_variable("CUDAGRID_CACHE");
  if (named && strcmp(named, "0") == 0) return (cg_Cache){0};
  return (cg_Cache){.folder = named ? strdup(named) : os_cache_folder()};
}

static uint64_t checksum(const cg_Cache *cache, const Header *h, size_t size) {
  return cg_hash(cache->build, (cg_Bytes){(const char *)&h->key_size,
                                          size - sizeof h->checksum});
}

void *cg_cache_read(const cg_Cache *cache, cg_Bytes key, cg_Bytes *value) {
  size_t size = 0, before = sizeof(Header) + key.size;
  char *entry = os_read_private(cache->folder, cg_hash(cache->build, key),
                                LARGEST_ENTRY, &size);
  const Header *h = (const Header *)entry;
  if (entry && size >= before && h->key_size == key.size &&
      h->checksum == checksum(cache, h, size) &&
      memcmp(h + 1, key.bytes, key.size) == 0) {
    *value = (cg_Bytes){entry + before, size - before};
    return entry;
  }
  free(entry);
  return NULL;
}

/* Listing the folder is slow, so each pruning makes room for many entries. */
void cg_cache_write(cg_Cache *cache, cg_Bytes key, cg_Bytes value) {
  size_t size = sizeof(Header) + key.size + value.size;
  Header *h = size <= LARGEST_ENTRY ? malloc(size) : NULL;
  if (!h) return;
  if (size > cache->room) {
    os_prune_private(cache->folder, LARGEST_FOLDER - LARGEST_ENTRY);
    cache->room = LARGEST_ENTRY;
  }
  cache->room -= size;
  h->key_size = key.size;
  memcpy(h + 1, key.bytes, key.size);
  memcpy((char *)(h + 1) + key.size, value.bytes, value.size);
  h->checksum = checksum(cache, h, size);
  os_write_private(cache->folder, cg_hash(cache->build, key), h, size);
  free(h);
}
