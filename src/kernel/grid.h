/* From a shape to a grid of blocks. This is arithmetic only. */
#ifndef CG_GRID_H
#define CG_GRID_H

#include "base/shape.h"
#include "runtime/card.h"

/* The block that streams memory fastest, where the occupancy calculator would
 * choose 1024: smaller blocks start too slowly, and larger ones end unevenly.
 */
enum { CG_BEST_THREADS = 256 };

/* What the user asked for. Zeros stand for what was left out. */
typedef struct {
  bool has_shape; /* else 'grid' is given */
  bool has_axes, has_shared;
  cg_Shape shape;
  unsigned char axis[CG_MAX_RANK]; /* the CUDA axis of each array axis */
  int64_t grid[3], block[3], shared;
} cg_Request;

uint64_t cg_request_hash(const cg_Request *request);
bool cg_request_equal(const cg_Request *a, const cg_Request *b);

enum { CG_ONLY_X = 1, CG_ALL_AXES = 7 }; /* as masks */

/* What a kernel allows. */
typedef struct {
  const cg_Limits *limits;
  int threads, max_threads; /* in a block: the best count, and the most */
  unsigned axes;            /* that a chosen block may extend along */
  bool flatten;
  bool any_size; /* the grid has no limit, and axes past three share z */
} cg_Freedom;

typedef struct {
  int64_t grid[3], block[3];
  unsigned char axis[CG_MAX_RANK];
} cg_Plan;

/* For planning with no kernel and no device. */
extern const cg_Freedom cg_any_kernel;

bool cg_plan(const cg_Request *request, const cg_Freedom *freedom,
             cg_Plan *plan, cg_Error *err);

static inline bool cg_plan_is_empty(const cg_Plan *plan) {
  return plan->grid[0] == 0 || plan->grid[1] == 0 || plan->grid[2] == 0;
}

/* Such as "16x16x1". */
cg_Text cg_triple_text(const int64_t triple[3]);

#endif
