/* A piece is a run of nodes that can fuse. It is run as one call of an
 * operation is: its key has the structure of its graph, its sources are the
 * arrays and numbers that come from outside it, and its recipe is written once
 * for each kind of piece, by lua/cudagrid/ops/fusion/. */
#ifndef CG_PIECE_H
#define CG_PIECE_H

#include "fuse/schedule.h"

typedef struct {
  int count;
  cg_Node *nodes[CG_MAX_PIECE];
  int sites[CG_MAX_PIECE]; /* The source of each node's site, if it cites it. */
  cg_Call call;
  cg_Key key;
} cg_Piece;

/* Cuts the next piece from the window. If it has several nodes, this also sets
 * its call, its key, and the 'source' of each input. That is -1 for the result
 * of another of the piece's nodes. */
void cg_cut_piece(cg_Piece *piece, cg_Schedule *schedule);

/* Cuts the piece again, with at most half of its nodes. */
void cg_halve_piece(cg_Piece *piece, cg_Schedule *schedule);

/* Sets a call to what it was when the node was noted. */
void cg_recall(cg_Piece *piece, const cg_Node *node);

/* Tells how an operand lies against an array that the piece writes. */
cg_Overlap cg_overlap_of(const cg_Call *call, int source, int target);

typedef enum { CG_ALL_PARTS, CG_REAL_PART, CG_IMAGINARY_PART } cg_Part;

/* Gives the layout of a view of a pending result, in that result's elements. If
 * those are complex, the view may have only one of their parts. */
cg_Part cg_view_of_result(const cg_Array *view, cg_Layout *layout);

#endif
