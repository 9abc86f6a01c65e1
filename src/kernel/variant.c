/* Telling a generic kernel's variants apart, keeping them, and packing their
 * arguments. */
#include "kernel/variant.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "memory/hold.h"

enum {
  WIDEST_ROW = 4,
  GRAPHS_OVERLAP = 12030, /* The first driver whose graphs allow it. */
  /* With more threads, a kernel has too little to gain from an early start. */
  MOST_OVERLAPPING = 1 << 20
};

static bool should_overlap(const cg_Launch *l, const cg_Device *device) {
  const cg_Driver *cu = device->cu;
  double threads = 1;
  for (int a = 0; a < 3; a++)
    threads *= (double)l->plan.grid[a] * (double)l->plan.block[a];
  return threads <= MOST_OVERLAPPING && !l->cooperative &&
         cg_sm(device->card) >= 90 && cu->has_clusters &&
         cu->version >= GRAPHS_OVERLAP;
}

bool cg_is_steady(const cg_Storage *s) {
  const cg_Graph *g = s->device->session->recording;
  if (s->aliased || s->promised) return false;
  /* Other code than Lua's may write through pointers that no hold shows. */
  for (size_t i = 0; i < g->nmodules; i++)
    if (!g->modules[i]->from_lua) return false;
  return !cg_is_held_by(g, s) || !g->holds[s->hold].use.writes;
}

void cg_sign_launch(cg_Signature *s, const cg_Generic *g,
                    const cg_Device *device, const cg_Launch *l) {
  s->sm = cg_sm(device->card);
  s->small = true;
  s->rank =
      l && g->indexed && l->request.has_shape ? l->request.shape.rank : -1;
  memset(s->axis, 0, sizeof s->axis);
  for (int i = 0; i < s->rank; i++) s->axis[i] = l->plan.axis[i];
  for (int a = 0; l && a < 3; a++)
    s->small &= l->plan.grid[a] * l->plan.block[a] < CG_SMALL;
  s->overlaps = l && device->session->recording && should_overlap(l, device);
}

cg_Facts cg_sign_array(cg_Signature *s, cg_Dtype dtype, const cg_Layout *layout,
                       CUdeviceptr address) {
  const int64_t *extent = layout->shape.extent, *stride = layout->stride;
  int last = layout->shape.rank - 1;
  bool turned = last > 0 && (uint64_t)stride[last] > 1 && stride[last - 1] == 1;
  uint64_t span = 0, bits = 0, starts = address | CG_WIDEST_ACCESS;
  for (int i = 0; i <= last; i++) {
    uint64_t step = (uint64_t)llabs(stride[i]);
    span += (uint64_t)(extent[i] > 0 ? extent[i] - 1 : 0) * step;
    bits |= (uint64_t)extent[i] | step;
    if (i != last - turned) starts |= step * cg_dtypes[dtype].size;
  }
  s->small &= (span | bits) < CG_SMALL;
  cg_Facts f = {.all = 0};
  f.form = CG_AN_ARRAY;
  f.dtype = (uint8_t)dtype;
  f.rank = (uint8_t)(last + 1);
  f.step =
      (uint8_t)(last >= 0 && (uint64_t)stride[last] <= 1 ? stride[last] : 2);
  f.alignment = (uint8_t)(f.step == 1 || turned ? starts & -starts : 1);
  f.turned = turned;
  if (last < 0 || extent[last] > WIDEST_ROW) return f;
  f.length = (uint8_t)extent[last];
  if (f.step == 1 && last > 0 && stride[last - 1] == extent[last])
    f.width = f.length;
  return f;
}

cg_Facts cg_sign_scalar(cg_Dtype dtype) {
  cg_Facts f = {.all = 0};
  f.form = CG_A_SCALAR;
  f.dtype = (uint8_t)dtype;
  return f;
}

cg_Facts cg_sign_number(cg_Value value, uint8_t bits) {
  cg_Facts f = {.all = 0};
  f.form = CG_A_NUMBER;
  f.dtype = value.kind == CG_LOGICAL ? CG_BOOL : CG_F64;
  f.bits = bits;
  f.large = fabsl(cg_widen(value)) > 0x1p24L;
  return f;
}

static cg_Facts sign(cg_Signature *s, const cg_Given *given) {
  if (given->form == CG_A_SCALAR) return cg_sign_scalar(given->dtype);
  if (given->form == CG_A_NUMBER)
    return cg_sign_number(given->value, given->bits);
  const cg_Array *a = given->array;
  return cg_sign_array(s, a->dtype, &a->layout, cg_array_address(a));
}

static bool serves(const cg_Variant *v, const cg_Signature *s,
                   bool any_launch) {
  const cg_Signature *own = &v->signature;
  if (own->count != s->count || own->layout != s->layout ||
      own->small != s->small || own->sm != s->sm ||
      own->overlaps != s->overlaps)
    return false;
  if (!any_launch &&
      (own->rank != s->rank || memcmp(own->axis, s->axis, sizeof s->axis) != 0))
    return false;
  for (int i = 0; i < s->count; i++)
    if ((own->facts[i].all ^ s->facts[i].all) & v->relevant[i].all)
      return false;
  return true;
}

const cg_Variant *cg_find_variant(const cg_Generic *g, const cg_Signature *s,
                                  bool any_launch) {
  const cg_Variant *v = g->variants;
  while (v && !serves(v, s, any_launch)) v = v->next;
  return v;
}

const cg_Variant *cg_match(cg_Signature *s, const cg_Generic *g,
                           const cg_Device *device, const cg_Launch *l,
                           const cg_Given *given) {
  cg_sign_launch(s, g, device, l);
  for (int i = 0; i < s->count; i++) s->facts[i] = sign(s, &given[i]);
  return cg_find_variant(g, s, !l);
}

void cg_pack_array(CUdeviceptr address, const cg_Layout *layout,
                   int64_t *slot) {
  int rank = layout->shape.rank;
  slot[0] = (int64_t)address;
  for (int i = 0; i < rank; i++) {
    slot[1 + i] = layout->shape.extent[i];
    slot[1 + rank + i] = layout->stride[i];
  }
}

bool cg_pack_number(cg_Value v, bool integer, char *slot) {
  if (v.kind == CG_LOGICAL) return cg_encode(CG_BOOL, v, slot);
  if (integer) return cg_encode(CG_I64, v, slot);
  double wide = v.kind == CG_FLOAT ? v.f : (double)v.i;
  float narrow = (float)wide;
  memcpy(slot, &wide, sizeof wide);
  memcpy(slot + sizeof wide, &narrow, sizeof narrow);
  return v.kind == CG_FLOAT || wide == (long double)v.i;
}

int cg_pack(const cg_Variant *v, const cg_Given *given) {
  for (int i = 0; i < v->signature.count; i++) {
    void *slot = v->kernel->slots[i];
    if (given[i].form == CG_AN_ARRAY)
      cg_pack_array(cg_array_address(given[i].array), &given[i].array->layout,
                    slot);
    else if (given[i].form == CG_A_SCALAR)
      memcpy(slot, given[i].bytes, cg_dtypes[given[i].dtype].size);
    else if (!cg_pack_number(given[i].value, v->integer[i], slot))
      return i;
  }
  return -1;
}

const char *cg_number_wanted(bool integer) {
  return integer ? "a whole number" : "a float";
}

const char *cg_number_advice(bool integer) {
  return integer ? "; the kernel uses it in an index, a bound, a bit operation "
                   "or an integer's store"
                 : "; no f64 is exactly that, so pass cg.i64(n)";
}

/* The code's symbol only has to be valid; messages use the author's name. */
static cg_Kernel *open_kernel(const cg_Generic *g, cg_Module *m,
                              cg_Device *device, cg_Error *err) {
  char *name = cg_strdup(g->name, err);
  if (!name) return NULL;
  free(m->entries->name);
  m->entries->name = name;
  m->from_lua = true;
  return cg_kernel_open(m, device, m->entries->symbol, NULL, err);
}

bool cg_add_variant(cg_Generic *g, const cg_Variant *variant, cg_Device *device,
                    cg_Image image, cg_Error *err) {
  cg_Text name = cg_text("PTX of %s", g->name);
  image.name = name.text;
  image.unchecked = true; /* It has checks of its own. */
  cg_Module *m = cg_module_load(device, &image, err);
  if (!m) return false;
  cg_Variant *v = cg_new(1, sizeof *v, err);
  cg_Kernel *k = v ? open_kernel(g, m, device, err) : NULL;
  m->refs--;
  if (!k) {
    free(v);
    return false;
  }
  *v = *variant;
  v->kernel = k;
  k->overlaps = v->signature.overlaps;
  v->next = g->variants;
  g->variants = v;
  return true;
}

void cg_generic_close(cg_Generic *g, bool modules_are_gone) {
  g->closed = true;
  while (g->variants) {
    cg_Variant *v = g->variants;
    g->variants = v->next;
    if (modules_are_gone) v->kernel->module = NULL;
    cg_kernel_close(v->kernel);
    free(v);
  }
}
