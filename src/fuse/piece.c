/* Making the key and the call of a piece. */
#include "fuse/piece.h"

#include <string.h>

/* Within these limits a piece's sources fit the arguments of one kernel. They
 * are tested only after a node has been added, so they leave room in the call
 * and the key for one node of any kind. */
enum { MOST_SOURCES = 46, MOST_WORDS = CG_KEY_WORDS / 2, MOST_INPUTS = 256 };

static bool is_same(const cg_Array *a, const cg_Array *b) {
  const cg_Layout *p = &a->layout, *q = &b->layout;
  return a->storage == b->storage && a->dtype == b->dtype &&
         p->offset == q->offset && cg_shape_equal(&p->shape, &q->shape) &&
         memcmp(p->stride, q->stride, p->shape.rank * sizeof *p->stride) == 0;
}

static int add_number(cg_Call *c, cg_Value number) {
  c->arrays[c->count] = NULL;
  c->numbers[c->count] = number;
  return c->count++;
}

static int add_array(cg_Piece *p, const cg_Array *a, bool is_written) {
  cg_Call *c = &p->call;
  for (int i = 0; !is_written && i < c->count; i++)
    if (c->arrays[i] && is_same(c->arrays[i], a)) {
      cg_key_add(&p->key, (uint64_t)i << 8 | 'o');
      return i;
    }
  cg_key_add(&p->key, is_written ? 'w' : 'r');
  cg_key_array(&p->key, c, a);
  c->written |= (uint64_t)is_written << c->count;
  c->arrays[c->count] = a;
  return c->count++;
}

cg_Part cg_view_of_result(const cg_Array *a, cg_Layout *layout) {
  *layout = a->layout;
  if (a->dtype == a->storage->noted.maker->result.dtype) return CG_ALL_PARTS;
  for (int i = 0; i < layout->shape.rank; i++) layout->stride[i] /= 2;
  layout->offset /= 2;
  return a->layout.offset % 2 ? CG_IMAGINARY_PART : CG_REAL_PART;
}

static void add_result_of(cg_Piece *p, const cg_Node *maker,
                          const cg_Array *a) {
  bool is_whole = a->owner || is_same(a, &maker->result);
  uint64_t rank = is_whole ? UINT8_MAX : (uint64_t)a->layout.shape.rank;
  cg_key_add(&p->key, (uint64_t)maker->place << 16 | rank << 8 | 'n');
  if (is_whole) return;
  cg_Layout layout;
  uint64_t part = cg_view_of_result(a, &layout);
  cg_key_layout(&p->key, &p->call, &layout);
  cg_key_add(&p->key, part << 32 | cg_name_size(&p->call, layout.offset));
}

/* The recipe tells the operation, its options, and the kinds of its operands.
 * A number is never part of the key, even if it equals another. */
static void add_node(cg_Piece *p, cg_Node *n) {
  cg_Call *c = &p->call;
  cg_key_add(&p->key, n->recipe->serial << 1 | n->writes);
  if (n->result.storage) cg_key_layout(&p->key, c, &n->result.layout);
  for (int i = 0; i < cg_count_inputs(n); i++) {
    cg_Input *input = &n->inputs[i];
    const cg_Node *maker = cg_pending(input->array.storage);
    input->source = maker ? -1
                    : input->array.storage
                        ? add_array(p, &input->array, i == n->count)
                        : add_number(c, input->number);
    if (maker) add_result_of(p, maker, &input->array);
  }
  if (n->recipe->cites)
    p->sites[n->place - 1] =
        add_number(c, (cg_Value){CG_UNSIGNED, .u = n->site});
}

static void begin(cg_Piece *p, const cg_Node *first, const char *name) {
  p->call.name = name;
  p->call.device = first->device;
  p->call.arrays[CG_FROM_OUT] = NULL;
  p->call.written = 0;
  p->call.count = p->call.inputs = p->key.length = 0;
}

/* Adds up to 'count' nodes, and gives how many of them stayed within limits. */
static int add_nodes(cg_Piece *p, cg_Node *const *nodes, int count) {
  begin(p, nodes[0], "fused");
  for (int k = 0; k < count; k++) {
    add_node(p, nodes[k]);
    if (p->call.count > MOST_SOURCES || p->key.length > MOST_WORDS ||
        p->call.inputs > MOST_INPUTS)
      return k > 0 ? k : 1;
  }
  return count;
}

cg_Overlap cg_overlap_of(const cg_Call *c, int source, int target) {
  const cg_Array *a = c->arrays[source], *out = c->arrays[target];
  if (!a || source == target || a->storage != out->storage ||
      !cg_may_overlap(a, out))
    return CG_APART;
  bool is_as_wide = cg_dtypes[a->dtype].size == cg_dtypes[out->dtype].size;
  return is_as_wide && a->layout.offset == out->layout.offset ? CG_SAME_START
                                                              : CG_OVERLAPS;
}

static void add_outputs(cg_Piece *p) {
  const cg_Call *c = &p->call;
  uint64_t stored[(CG_MAX_PIECE + 63) / 64] = {0};
  for (int k = 0; k < p->count; k++)
    stored[k / 64] |= (uint64_t)p->nodes[k]->stored << k % 64;
  for (int k = 0; k < p->count; k += 64) cg_key_add(&p->key, stored[k / 64]);
  for (int target = 0; c->written >> target; target++) {
    if (!(c->written >> target & 1)) continue;
    uint64_t lies[CG_OVERLAPS + 1] = {0};
    for (int i = 0; i < c->count; i++)
      lies[cg_overlap_of(c, i, target)] |= UINT64_C(1) << i;
    cg_key_add(&p->key, lies[CG_SAME_START]);
    cg_key_add(&p->key, lies[CG_OVERLAPS]);
  }
}

/* If all of the window is to be cut, its nodes must have been added. */
static void cut(cg_Piece *p, cg_Schedule *s, int most) {
  p->count = cg_choose_cut(s, most);
  if (p->count > 1 && p->count < s->count) add_nodes(p, s->window, p->count);
  memcpy(p->nodes, s->window, (size_t)p->count * sizeof(cg_Node *));
  cg_change_demand(p->nodes, p->count, -1);
  for (int k = 0; k < p->count; k++)
    p->nodes[k]->stored |= p->nodes[k]->demand > 0;
  if (p->count > 1) add_outputs(p);
}

void cg_cut_piece(cg_Piece *p, cg_Schedule *s) {
  cut(p, s, s->count > 1 ? add_nodes(p, s->window, s->count) : 1);
}

void cg_halve_piece(cg_Piece *p, cg_Schedule *s) {
  cg_change_demand(p->nodes, p->count, 1);
  cut(p, s, p->count / 2);
}

void cg_recall(cg_Piece *p, const cg_Node *n) {
  const cg_Recipe *r = n->recipe;
  cg_Call *c = &p->call;
  begin(p, n, r->name);
  for (; c->count < n->count; c->count++) {
    const cg_Input *input = &n->inputs[c->count];
    c->arrays[c->count] = input->array.storage ? &input->array : NULL;
    if (input->array.storage)
      cg_key_layout(&p->key, c, &input->array.layout);
    else
      c->numbers[c->count] = input->number;
  }
  if (n->writes || (n->result.storage && r->has_out)) {
    c->arrays[CG_FROM_OUT] =
        n->writes ? &n->inputs[n->count].array : &n->result;
    cg_key_layout(&p->key, c, &c->arrays[CG_FROM_OUT]->layout);
  }
  c->site = n->site;
  cg_evaluate(r->terms, r->nterms, c->sizes, c->inputs);
}
