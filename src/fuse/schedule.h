/* Deciding which nodes of the tape run, and in what order.
 *
 * When a fused function returns, every node that is left is due. Before that,
 * only those are which some work outside the tape needs, together with all the
 * writes so far. The other nodes stay on the tape, as the script may yet use
 * their results. */
#ifndef CG_SCHEDULE_H
#define CG_SCHEDULE_H

#include "fuse/tape.h"

/* Lists the nodes that must run before a storage is read, or written, by work
 * that is not on the tape. Gives whether the tape must run. */
bool cg_want(cg_Tape *tape, cg_Storage *storage, bool writes);

/* Lists a node that gives a Lua value. */
void cg_want_node(cg_Tape *tape, cg_Node *node);

/* Lists all the nodes after number 'start'. Each result that the script may
 * still use is to be stored. */
void cg_want_all(cg_Tape *tape, uint64_t start);

enum { CG_MAX_PIECE = 96, CG_MAX_WRITES = 8 };

/* The due nodes that can fuse gather in a window, from whose front the pieces
 * are cut. Any other node overtakes the window if it does not depend on it. */
typedef struct {
  cg_Tape *tape;
  size_t next; /* The first of the tape's 'due' that has not been looked at. */
  int count;
  cg_Node *window[CG_MAX_PIECE];
  int nwrites;
  const cg_Array *written[CG_MAX_WRITES]; /* What the window's nodes write. */
  size_t held; /* The bytes that cannot be freed before the window has run. */
} cg_Schedule;

typedef enum {
  CG_ALL_DONE,
  CG_RUN_PIECE, /* Run some nodes from the front of the window. */
  CG_RUN_ALONE, /* Run a node by its own recipe. */
  CG_COPY_INPUT /* Give an input a copy of its elements, which will change. */
} cg_Move;

/* Adds the writes to the listed nodes, and all that these depend on. */
void cg_begin_schedule(cg_Schedule *schedule, cg_Tape *tape);

/* Tells what to do next. It sets 'node' or 'input' for the moves that have one.
 */
cg_Move cg_next_move(cg_Schedule *schedule, cg_Node **node, cg_Input **input);

/* Chooses how many nodes from the front of the window form the next piece, when
 * at most 'most' can. */
int cg_choose_cut(const cg_Schedule *schedule, int most);

/* Adds to the demand for the results that some nodes use, once for each use. */
void cg_change_demand(cg_Node *const *nodes, int count, int change);

/* Removes nodes from the front of the window, before they are finished. */
void cg_shift_window(cg_Schedule *schedule, int count);

/* Leaves the nodes that have not run on the tape, as after an error. */
void cg_abandon_schedule(cg_Tape *tape);

#endif
