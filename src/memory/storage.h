/* Memory that arrays, graphs and exports share by reference counts. */
#ifndef CG_STORAGE_H
#define CG_STORAGE_H

#include "runtime/device.h"

typedef enum {
  CG_POOLED,
  CG_PINNED,   /* page-locked, on the host */
  CG_VARIABLE, /* a module's, or a workspace of cuBLAS's */
  CG_LENT      /* the host's */
} cg_Origin;

/* All that it takes to give memory back. */
typedef struct {
  cg_Origin origin;
  CUdeviceptr base;
  void *pinned;
  void (*release)(void *owner); /* of a loan; may be NULL */
  void *owner;
} cg_Title;

/* Bytes of a storage. An 'end' of SIZE_MAX stands for the storage's own. */
typedef struct {
  size_t first, end;
} cg_Range;

static inline bool cg_ranges_meet(cg_Range a, cg_Range b) {
  return a.first < b.end && b.first < a.end && a.first < a.end &&
         b.first < b.end;
}

/* Queued work that reads or writes a range of bytes. */
typedef struct {
  cg_Point point;
  cg_Range bytes;
  bool writes;
  bool reads;    /* It may depend on what the range holds. */
  bool replaces; /* It sets every byte of the range. */
} cg_Use;

enum { CG_USES = 8 };

/* What every operation needs comes first, to take few lines of the cache. */
struct cg_Storage {
  cg_Storage *next, **link; /* in one list of its device's */
  cg_Device *device;
  CUdeviceptr address;
  size_t bytes;
  uint64_t owned; /* an epoch that may do anything to it with no more ado */
  size_t fence;   /* guard bytes on either side */
  unsigned refs;
  bool freed, revoked; /* while still referred to */
  bool read_only;
  bool shared; /* the host may use it on the main stream at any time */
  enum { CG_HELD, CG_LEAVING, CG_GONE } stage; /* of the memory itself */
  int nuses;
  bool aliased;       /* Some of its memory may be another storage's too. */
  cg_Range unset;     /* Only a graph that has not run writes these bytes. */
  uint64_t recording; /* The number of the recording that made it, or 0. */
  cg_Title title;
  cg_Use uses[CG_USES];   /* the oldest first; see core/order.h */
  uint64_t loan;          /* its number, if it is one */
  struct cg_Share *share; /* while it is exported */
  cg_Storage *sibling;    /* among a module's variables */
  bool constant;          /* as such a variable */
  size_t hold;            /* its place in a recording */
  /* While work that sets some unset bytes is being queued; see core/unset.h. */
  bool overwritten;
  cg_Range unset_after;
  cg_Storage *next_overwritten;
  /* Once the host has lent it or taken it; see core/alias.h. */
  uintptr_t hosts_address;
  cg_Storage *next_shared, **shared_link;
};

/* What only a collection would free of memory that is not the pool's. */
static inline size_t cg_outside_bytes(const cg_Storage *s) {
  return s->title.origin == CG_PINNED || s->title.release ? s->bytes : 0;
}

/* Gives one reference to a record that has no memory yet. */
cg_Storage *cg_storage_new(cg_Device *device, cg_Origin origin, size_t bytes,
                           cg_Error *err);
void cg_storage_move(cg_Storage *storage, cg_Storage **list);

/* Drops a reference. It makes no driver call, so a finalizer may use it. */
void cg_storage_release(cg_Storage *storage);

/* Gives the memory back now, whoever still refers to it, but for an export. */
void cg_storage_free(cg_Storage *storage);

/* Notes that the memory has gone. */
void cg_storage_end(cg_Storage *storage);

/* Gives back idle memory, from any thread. */
void cg_give_up(const cg_Driver *cu, CUcontext context, const cg_Title *title);

/* Gives back the loans that were dropped and are idle, and takes back the
 * exports that were returned. Giving back pinned memory as well may wait. The
 * host's callbacks run, so the device must not be entered. */
void cg_tidy(cg_Device *device, bool pinned_too);

#endif
