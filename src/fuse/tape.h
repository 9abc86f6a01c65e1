/* Inside a fused function, an operation is not run but noted, as a node of a
 * graph. The tape lists those nodes in the order of the script.
 *
 * A node's result is an array whose storage is only promised: it has no memory
 * until schedule.h decides that the elements must be stored. Views share that
 * storage as they share any other, so the storages are the graph's edges. */
#ifndef CG_TAPE_H
#define CG_TAPE_H

#include "ops/recipe.h"

typedef struct cg_Node cg_Node;

/* An operand of a node, or the array that it writes. */
typedef struct cg_Input {
  /* The inputs that use one storage form a list, in the order of the tape. */
  struct cg_Input *next, *previous;
  cg_Node *node;
  int source;  /* Where its piece's call has it, or -1; see piece.h. */
  bool copied; /* It is to get a copy of its elements; see schedule.h. */
  cg_Value number;
  cg_Array array; /* Its storage is NULL for a number. */
} cg_Input;

struct cg_Node {
  cg_Node *next, *previous;
  uint64_t number; /* Numbers rise along the tape, from 1. */
  uint64_t site;
  const cg_Recipe *recipe; /* What the operation would do by itself. */
  cg_Device *device;
  int count;         /* How many operands there are. */
  bool writes;       /* An input follows the operands, and is written. */
  bool done;         /* It has run, and has no inputs any more. */
  bool kept;         /* The script has given its result to cg.keep. */
  uint64_t returned; /* The last call that returned its result. */

  /* These serve schedule.h. */
  bool listed;   /* It is among the tape's 'due'. */
  bool runs;     /* It is listed to run, and not only for a copied input. */
  bool stored;   /* Its result must get memory. */
  bool computed; /* Some kernel has computed its result without storing it. */
  int demand;    /* The inputs of due nodes that use its result. */
  int place;     /* Its place in the window from 1, or else 0. */

  cg_Array result; /* Its storage is NULL for a write, and for a Lua value. */
  cg_Input inputs[];
};

/* A zeroed tape is empty. */
typedef struct {
  cg_Node *last;
  size_t length;
  size_t swept;     /* The length after the last sweep. */
  size_t effects;   /* How many writes have yet to run. */
  uint64_t number;  /* The number of the latest node. */
  uint64_t settled; /* No node up to this number has work left. */
  cg_Node **due;    /* The nodes that are about to run. It has room for all. */
  size_t ndue, room;
  cg_Node *unused; /* Small nodes that have been removed, for reuse. */
  int nunused;
} cg_Tape;

static inline int cg_count_inputs(const cg_Node *n) {
  return n->count + n->writes;
}

/* Gives the node that has yet to compute an input, or NULL. */
static inline cg_Node *cg_pending(const cg_Storage *s) {
  return s && s->noted.maker && !s->noted.maker->done ? s->noted.maker : NULL;
}

/* Whether the storage is promised, and no node is to fill it yet. */
static inline bool cg_is_blank(const cg_Storage *s) {
  return s->promised && !s->noted.maker;
}

/* Whether anything but the tape can still use a storage. A graph that is being
 * recorded has no more use for its temporaries. */
static inline bool cg_is_reachable(const cg_Storage *s) {
  return !s->dead &&
         s->refs > s->noted.inputs + (s->noted.maker != NULL) + s->temporary;
}

/* Whether nothing can use a node's result, and no other node does. */
static inline bool cg_is_unused(const cg_Node *n) {
  return !cg_is_reachable(n->result.storage) && !n->result.storage->noted.first;
}

/* Adds a node for a call whose arrays are live. 'result' has blank storage, or
 * is NULL if the call writes to its 'out' or gives a Lua value. */
cg_Node *cg_note(cg_Tape *tape, const cg_Recipe *recipe, const cg_Call *call,
                 const cg_Array *result, cg_Error *err);

/* Makes an input use another array, which has no other inputs. */
void cg_redirect(cg_Input *input, const cg_Array *array);

/* Takes note that a node has been computed. If it was stored, it lets go of its
 * inputs. The node leaves the tape if nothing can need it any more. */
void cg_finish_node(cg_Tape *tape, cg_Node *node);

/* Does what cg_storage_free does, but keeps the memory for as long as nodes
 * need it. */
void cg_free_when_unused(cg_Storage *storage);

/* Ends the call of a fused function that has noted the nodes after number
 * 'start'. It releases their results, except those that are kept and those
 * whose 'returned' is 'call', and removes the nodes that are then useless. */
void cg_release_results(cg_Tape *tape, uint64_t start, uint64_t call);

/* Removes all nodes after number 'start', whether they have run or not. */
void cg_cut_tape(cg_Tape *tape, uint64_t start);

/* Removes the nodes after number 'start' whose results Lua has collected. Gives
 * the bytes of their arrays that only nodes still refer to. */
size_t cg_sweep_tape(cg_Tape *tape, uint64_t start);

/* Frees the tape's own memory. It touches no storage, since that may be gone.
 */
void cg_tape_close(cg_Tape *tape);

#endif
