/* Small products, by the algorithm that cuBLAS picks for their class of shapes.
 *
 * cuBLAS picks an algorithm for each shape that it has not seen, which takes up
 * to twenty times as long as queueing the product. So it is asked about a shape
 * that stands for many near ones, and finds the answer in its own cache. That
 * shape follows from the product alone, so no result depends on past calls. */
#include "libs/blas_class.h"

/* Attributes of a description, of a layout and of a preference. */
enum { TRANSPOSE_A = 3, TRANSPOSE_B = 4 };
enum { BATCH_COUNT = 5, BATCH_STRIDE = 6 };
enum { MOST_WORKSPACE = 1, REDUCTIONS = 3, ALIGNMENT_A = 5, ALIGNMENT_D = 8 };

/* An algorithm may split a sum into parts. This value of REDUCTIONS only allows
 * those that add the parts up in the compute type, which loses no precision. */
enum { IN_COMPUTE_TYPE = 2 };

enum { ALIGNED = 8 }; /* No algorithm needs a multiple of more elements. */

typedef struct {
  cublasOpaque b, a, c; /* cuBLAS is asked for the transpose, B' A'. */
} Layouts;

/* Rounds up to four significant bits, and to a multiple of a power of two. */
static int round_up(int n, int least_unit) {
  int unit = least_unit;
  while (n / unit >= 16) unit *= 2;
  return (n + unit - 1) / unit * unit;
}

static cg_Matrix dense(const cg_Matrix *like, int rows, int columns) {
  return (cg_Matrix){like->transposed, like->transposed ? rows : columns,
                     like->batch_stride ? (int64_t)rows * columns : 0};
}

/* An algorithm may need rows to be aligned, so the shape that stands for a
 * product is aligned no better than the worst of that product's matrices. */
static cg_Product representative(const cg_Product *p) {
  const cg_Matrix *a = &p->matrix[0], *b = a + 1, *c = a + 2;
  /* These tell whether m and k are the length of a row as some matrix lies in
   * memory, which n always is. Only such extents bear on alignment. */
  bool rows_of_m = a->transposed, rows_of_k = !a->transposed || b->transposed;
  int64_t bits = p->n | (rows_of_m ? p->m : 0) | (rows_of_k ? p->k : 0);
  for (int i = 0; i < 3; i++)
    bits |= p->matrix[i].pitch | p->matrix[i].batch_stride;
  int off = (int)(bits & -bits & (ALIGNED - 1));
  cg_Product r = *p;
  r.batches = round_up(p->batches, 1);
  r.m = rows_of_m ? round_up(p->m, ALIGNED) - off : round_up(p->m, 1);
  r.k = rows_of_k ? round_up(p->k, ALIGNED) - off : round_up(p->k, 1);
  r.n = round_up(p->n, ALIGNED) - off;
  r.matrix[0] = dense(a, r.m, r.k);
  r.matrix[1] = dense(b, r.k, r.n);
  r.matrix[2] = dense(c, r.m, r.n);
  return r;
}

/* These give whether cuBLAS took all that it was given. */

static bool lay_out(const cg_CublasLt *lt, cublasOpaque *layout, int type,
                    const cg_Matrix *m, int rows, int columns, int batches) {
  if (lt->LayoutInit(layout, sizeof *layout, type,
                     (uint64_t)(m->transposed ? rows : columns),
                     (uint64_t)(m->transposed ? columns : rows), m->pitch))
    return false;
  return batches == 1 ||
         (!lt->LayoutSet(layout, BATCH_COUNT, &batches, sizeof batches) &&
          !lt->LayoutSet(layout, BATCH_STRIDE, &m->batch_stride,
                         sizeof m->batch_stride));
}

static bool lay_out_all(const cg_CublasLt *lt, Layouts *l, const cg_Product *p,
                        const cg_BlasCall *call) {
  return lay_out(lt, &l->a, call->factors, &p->matrix[0], p->m, p->k,
                 p->batches) &&
         lay_out(lt, &l->b, call->factors, &p->matrix[1], p->k, p->n,
                 p->batches) &&
         lay_out(lt, &l->c, call->result, &p->matrix[2], p->m, p->n,
                 p->batches);
}

static bool describe(const cg_CublasLt *lt, cublasOpaque *d,
                     const cg_Product *p, const cg_BlasCall *call) {
  int first = p->matrix[1].transposed, second = p->matrix[0].transposed;
  return !lt->DescInit(d, sizeof *d, call->compute,
                       p->dtype == CG_F64 ? CUBLAS_F64 : CUBLAS_F32) &&
         !lt->DescSet(d, TRANSPOSE_A, &first, sizeof first) &&
         !lt->DescSet(d, TRANSPOSE_B, &second, sizeof second);
}

static bool prefer(const cg_CublasLt *lt, cublasOpaque *wish,
                   size_t workspace) {
  const uint32_t reductions = IN_COMPUTE_TYPE, alignment = 16;
  bool ok =
      !lt->PreferenceInit(wish, sizeof *wish) &&
      !lt->PreferenceSet(wish, MOST_WORKSPACE, &workspace, sizeof workspace) &&
      !lt->PreferenceSet(wish, REDUCTIONS, &reductions, sizeof reductions);
  for (int key = ALIGNMENT_A; ok && key <= ALIGNMENT_D; key++)
    ok = !lt->PreferenceSet(wish, key, &alignment, sizeof alignment);
  return ok;
}

/* A larger product hides the time to pick, and gains from the exact choice. */
static bool is_small(const cg_Product *p) {
  bool is_fast = p->tf32 || cg_dtypes[p->factors].size == 2;
  double work = (double)p->batches * p->m * p->n * p->k;
  bool rounds = (p->batches | p->m | p->n | p->k) < 1 << 30;
  return rounds && work < (is_fast ? 0x1p35 : 0x1p29);
}

bool cg_multiply_by_class(const cg_CublasLt *lt, const cg_Product *p,
                          const cg_BlasCall *call) {
  if (!lt->Matmul || !is_small(p) || cg_is_complex(p->dtype)) return false;
  cg_Product like = representative(p);
  /* The first member of 'choice' is the algorithm, so it is passed as one. */
  cublasOpaque description, wish, choice;
  Layouts l;
  int found = 0;
  return describe(lt, &description, p, call) &&
         prefer(lt, &wish, call->workspace_bytes) &&
         lay_out_all(lt, &l, &like, call) &&
         !lt->Choose(call->handle, &description, &l.b, &l.a, &l.c, &l.c, &wish,
                     1, &choice, &found) &&
         found && lay_out_all(lt, &l, p, call) &&
         !lt->Matmul(call->handle, &description, call->one, call->address[1],
                     &l.b, call->address[0], &l.a, call->zero, call->address[2],
                     &l.c, call->address[2], &l.c, &choice, call->workspace,
                     call->workspace_bytes, call->queue);
}
