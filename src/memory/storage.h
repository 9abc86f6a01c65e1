/* Storage is a block of memory that arrays, graphs and exports share by
 * reference counts. Dropping the last reference only moves the storage to one
 * of its device's lists, and reclaim.h gives the memory back later. */
#ifndef CG_STORAGE_H
#define CG_STORAGE_H

#include "runtime/device.h"

typedef struct cg_Storage cg_Storage;

typedef enum {
  CG_POOLED,   /* Device memory that we allocated for an array. */
  CG_PINNED,   /* Page-locked system memory. */
  CG_VARIABLE, /* A module's variable, or a library's workspace. */
  CG_OPAQUE,   /* Device memory that has no address, as a texture's. */
  CG_LENT      /* Memory that belongs to the host. */
} cg_Origin;

/* All that it takes to give a storage's memory back. */
typedef struct {
  cg_Origin origin;
  CUdeviceptr base;
  /* The size of a plain block, which is device memory that was allocated
   * outside the pool. It is 0 for any other memory. */
  size_t plain;
  size_t room; /* The size of a pooled block that exceeds its array, or 0. */
  void *pinned;
  void (*release)(void *owner); /* It ends a loan or frees opaque memory. */
  void *owner;
} cg_Memory;

/* A range of a storage's bytes. An 'end' of SIZE_MAX means up to the last. */
typedef struct {
  size_t first, end;
} cg_Range;

static inline bool cg_ranges_meet(cg_Range a, cg_Range b) {
  return a.first < b.end && b.first < a.end && a.first < a.end &&
         b.first < b.end;
}

/* A use is queued work that reads or writes a range of bytes. */
typedef struct {
  cg_Point point;
  cg_Range bytes;
  bool writes;
  bool reads;    /* It may depend on what the range holds. */
  bool replaces; /* It sets every byte of the range. */
  bool may_skip; /* 'replaces' is only presumed, as for a script's kernel. */
} cg_Use;

/* Makes a use cover another's bytes too. */
void cg_widen_use(cg_Use *use, const cg_Use *other);

/* A result is released if its fused function returns without it. Then this has
 * the line that made it, and otherwise it is zeroed. */
typedef struct {
  const cg_Scripts *scripts;
  uint64_t site;
} cg_Release;

/* What the tape of a fused function knows of a storage; see fuse/tape.h. */
typedef struct {
  struct cg_Node *maker;         /* The node whose result it is. */
  struct cg_Input *first, *last; /* The inputs of the nodes that use it. */
  struct cg_Array *handle;       /* The script's array, while it has one. */
  size_t inputs;                 /* How many inputs that list has. */
  size_t writes;                 /* How many of those are to write it. */
  bool is_protected;             /* Its readers are due before its writes. */
  bool is_result;                /* A node has made it. */
  cg_Release release;
} cg_Noted;

enum { CG_USES = 8, CG_SMALLEST_BLOCK = 512 };

/* What every operation needs comes first, to take few lines of the cache. */
struct cg_Storage {
  cg_Storage *next, **link; /* In one of the lists of its device's heap. */
  cg_Device *device;
  CUdeviceptr address;
  size_t bytes;
  uint64_t owned; /* Work in this epoch may use it without being ordered. */
  size_t guard;   /* The bytes of the guard band on either side. */
  unsigned refs;
  bool freed, revoked; /* That happened while something still referred to it. */
  bool dead;     /* Scripts may no longer use it, though a tape still may. */
  bool promised; /* It has no memory yet. */
  bool read_only;
  bool wrapped;   /* It is a loan that a script made; see cg_Loan. */
  bool temporary; /* A recording may reuse its block; see temporary.h. */
  bool addressed; /* A pointer has been made to it, so it must stay in place. */
  bool shared;    /* The host may use it on the main stream at any time. */
  enum { CG_HELD, CG_LEAVING, CG_GONE } stage; /* Where the memory itself is. */
  int nuses;
  bool aliased;       /* Some of its memory may be another storage's too. */
  cg_Range unset;     /* Only a graph that has not run writes these bytes. */
  uint64_t recording; /* The number of the recording that made it, or 0. */
  cg_Noted noted;
  cg_Memory memory;
  uint64_t loan;          /* The loan's number, if it is one. */
  struct cg_Share *share; /* Set while it is exported. */
  cg_Storage *sibling;    /* The next variable of the same module. */
  bool constant;          /* It is a variable in constant memory. */
  size_t hold;            /* Its index among the holds of a recording. */
  /* These serve while work that sets unset bytes is being queued; see unset.h.
   */
  bool overwritten;
  cg_Range unset_after;
  cg_Storage *next_overwritten;
  /* These serve once the host has lent it or taken it; see alias.h. */
  uintptr_t hosts_address;
  cg_Storage *next_shared, **shared_link;
  /* The oldest comes first; see order.h. Those past 'nuses' are not zeroed. */
  cg_Use uses[CG_USES];
};

/* Whether the driver may wait for the whole device to take the memory back. */
static inline bool cg_frees_slowly(const cg_Storage *s) {
  return s->memory.origin == CG_PINNED || s->memory.origin == CG_OPAQUE;
}

/* Gives the bytes outside the pool that collecting the storage would free. */
static inline size_t cg_outside_bytes(const cg_Storage *s) {
  return cg_frees_slowly(s) || s->memory.release ? s->bytes : 0;
}

/* Gives what so many bytes cost of the host's quota. The driver, too, hands out
 * nothing smaller than a block. */
static inline size_t cg_charge(size_t bytes) {
  return (bytes + CG_SMALLEST_BLOCK - 1) / CG_SMALLEST_BLOCK *
         CG_SMALLEST_BLOCK;
}

static inline void cg_refund(const cg_Storage *s) {
  s->device->session->charged -= cg_charge(s->bytes + 2 * s->guard);
}

/* The CPU device and guard bands need an array's true bounds, and a quota needs
 * its true size. Any other array may have a block that is larger. */
static inline bool cg_reuses_blocks(const cg_Device *device, size_t guard) {
  return !guard && !device->cu->has_diagnosis && !device->session->quota;
}

/* The driver's pool takes a fifth of a small operation's time, so small arrays
 * get blocks whose sizes double, and which are used again without it. Gives the
 * number of such a size, or -1. */
static inline int cg_block_kind(const cg_Device *device, size_t bytes,
                                size_t guard) {
  if (bytes == 0 || !cg_reuses_blocks(device, guard)) return -1;
  for (int kind = 0; kind < CG_BLOCK_SIZES; kind++)
    if (bytes <= (size_t)CG_SMALLEST_BLOCK << kind) return kind;
  return -1;
}

static inline size_t cg_block_size(const cg_Storage *s) {
  int kind = cg_block_kind(s->device, s->bytes, s->guard);
  if (kind >= 0) return (size_t)CG_SMALLEST_BLOCK << kind;
  if (s->memory.plain) return s->memory.plain;
  return s->memory.room ? s->memory.room : s->bytes;
}

/* Gives the bytes of the largest array that could take over the block. */
static inline size_t cg_capacity(const cg_Storage *s) {
  return cg_reuses_blocks(s->device, s->guard) ? cg_block_size(s) : s->bytes;
}

/* Gives the index in cg_Heap.idle for a temporary of this capacity. */
static inline int cg_octave(size_t bytes) {
  int octave = 0;
  while (octave < CG_OCTAVES - 1 && (bytes >>= 1)) octave++;
  return octave;
}

static inline cg_Stream *cg_last_stream(const cg_Storage *s) {
  return s->nuses && !s->shared ? s->uses[s->nuses - 1].point.stream
                                : &s->device->stream;
}

/* Gives one reference to storage that has no memory yet. */
cg_Storage *cg_storage_new(cg_Device *device, cg_Origin origin, size_t bytes,
                           cg_Error *err);
void cg_storage_move(cg_Storage *storage, cg_Storage **list);

/* The first drops a reference. The second puts the memory aside to be given
 * back. They make no driver call, so a finalizer may use them. */
void cg_storage_release(cg_Storage *storage);
void cg_storage_dispose(cg_Storage *storage);

/* The first gives promised storage the memory of a new one, which it consumes.
 * The second takes that memory back, and keeps it for the next array. */
void cg_storage_fulfil(cg_Storage *promised, cg_Storage *block);
void cg_storage_withdraw(cg_Storage *storage);

/* Exchanges the memory of two storages, and all that is known of it. */
void cg_storage_swap(cg_Storage *a, cg_Storage *b);

/* Lets a block hold an array of another size, of the same cg_block_kind. */
void cg_storage_resize(cg_Storage *storage, size_t bytes);

/* Frees the structs that a heap keeps for new storage. */
void cg_free_unused(cg_Heap *heap);

/* Notes that the memory has gone. */
void cg_storage_end(cg_Storage *storage);

#endif
