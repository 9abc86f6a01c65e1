/* Checking a launch's arguments against its kernel's parameters. This is the
 * hot path, so words are only spent on failures: each step returns NULL, or
 * the advice that goes with a refusal. */
#include <string.h>

#include "bind/base/argument.h"
#include "bind/kernel/kernel.h"
#include "memory/guard.h"

static const char *const no_advice = "";

static bool takes_pointer(const cg_Param *p) {
  return p->kind == CG_PARAM_POINTER || p->kind == CG_PARAM_WORD ||
         (p->kind == CG_PARAM_BITS && p->size == sizeof(CUdeviceptr));
}

static const char *check_array(cgl_State *S, const cg_Param *p,
                               const cg_Array *a) {
  const char *advice = cgl_check_array(a, S->session.current->device);
  if (!advice && a->storage->read_only && !p->is_const)
    return "; the host lent it read-only, so pass its copy(), or give a "
           "signature in which the parameter is const";
  if (!advice && a->repeats && !p->is_const)
    return "; a view from broadcast_to or windows is read-only, so pass its "
           "copy(), or give a signature in which the parameter is const";
  return advice;
}

static void note_reach(const cg_Kernel *k, size_t offset, const cg_Array *a,
                       bool is_pointer) {
  CUdeviceptr first = is_pointer ? a->storage->address : cg_array_address(a);
  if (k->reaches)
    k->reaches[offset / 8] = (cg_Reach){
        first, first + (is_pointer ? a->storage->bytes : cg_array_bytes(a))};
}

static void note_extents(const cg_Kernel *k, size_t offset,
                         const cg_TextureKind *kind) {
  const int64_t *last = kind->texels.extent + kind->texels.rank - 1;
  uint64_t x =
      (uint64_t)*last * (uint64_t)kind->channels * cg_dtypes[kind->dtype].size;
  uint64_t y = kind->texels.rank > 1 ? (uint64_t)last[-1] : 1;
  uint64_t z = kind->texels.rank > 2 ? (uint64_t)last[-2] : 1;
  if (k->reaches)
    k->reaches[offset / 8] =
        (cg_Reach){ptx_surface_first(z), ptx_surface_end(x, y)};
}

static const char *pack_array(lua_State *L, cgl_State *S, const cg_Kernel *k,
                              const cg_Param *p, const cg_Array *a,
                              void *slot) {
  if (!takes_pointer(p) || !cg_param_takes(p, a->dtype)) return no_advice;
  if (p->unsuited >> a->dtype & 1)
    return "; the code shows that type, so convert the array, or pass its "
           "pointer() if its bits are meant";
  const char *advice = check_array(S, p, a);
  if (advice) return advice;
  if (!a->dense)
    return "; this view is not dense, so pass its copy(), or its pointer() if "
           "the kernel knows the strides";
  CUdeviceptr address = cg_array_address(a);
  if (p->align && address & (p->align - 1) && cg_array_bytes(a) > 0)
    return "; this view is not aligned for the kernel's wide accesses, so pass "
           "its copy(), or its pointer() if the kernel allows for that";
  memcpy(slot, &address, sizeof address);
  note_reach(k, p->offset, a, false);
  cgl_try(L, S, cg_touch(a, S->session.current, cg_param_access(p), &S->err));
  return NULL;
}

static const char *pack_number(const cg_Param *p, cg_Value v, void *slot) {
  if (p->kind == CG_PARAM_STRUCT && (p->is_pair || cg_is_complex(p->dtype)))
    return cg_encode(p->size == 8 ? CG_C64 : CG_C128, v, slot) ? NULL
                                                               : no_advice;
  if (v.kind == CG_COMPLEX)
    return p->kind != CG_PARAM_STRUCT
               ? no_advice
               : "; the PTX does not show what that holds, so write cg.c64(z) "
                 "or cg.c128(z), or give a signature";
  if (p->kind == CG_PARAM_BITS)
    return "; the PTX does not show whether it is an integer or a float, so "
           "write cg.i32(x), cg.f32(x) or the like, or give a signature";
  if (p->kind == CG_PARAM_POINTER) return "; a null pointer is cg.null";
  if (p->kind == CG_PARAM_STRUCT) return "; use cg.struct or a typed scalar";
  if (p->dtype != CG_UNTYPED)
    return cg_encode(p->dtype, v, slot) ? NULL : no_advice;
  if (v.kind == CG_LOGICAL)
    return p->size == 1 && cg_encode(CG_BOOL, v, slot) ? NULL : no_advice;
  cg_Dtype as_signed = CG_I8 + 2 * __builtin_ctzll(p->size);
  if (cg_encode(as_signed, v, slot)) return NULL;
  if (!cg_encode(as_signed + 1, v, slot)) return no_advice;
  return p->used_signed ? "; if it is unsigned after all, pass a typed scalar "
                          "or give a signature"
                        : NULL;
}

static bool fits_scalar(const cg_Param *p, const cgl_Argument *a, void *slot) {
  cg_Value v = cg_decode(a->dtype, a->bytes);
  switch (p->kind) {
  case CG_PARAM_FLOAT: return a->dtype == p->dtype;
  case CG_PARAM_POINTER: return v.kind < CG_FLOAT && v.u == 0;
  case CG_PARAM_INTEGER:
  case CG_PARAM_WORD:
    return v.kind < CG_FLOAT &&
           (p->dtype == CG_UNTYPED || cg_encode(p->dtype, v, slot));
  default: return !cg_is_complex(p->dtype) || a->dtype == p->dtype;
  }
}

/* Other instructions than a texture's own would give garbage, or fault. */
static const char *check_texture(const cg_Kernel *k, const cg_Param *p,
                                 const cg_TextureKind *kind) {
  unsigned used = k->traits.textures, own = cg_texture_trait(kind);
  if (p->kind == CG_PARAM_POINTER || p->kind == CG_PARAM_FLOAT)
    return no_advice;
  if (!used || used & own) return NULL;
  if (own == PTX_FETCHES && used & PTX_TEXTURE_1D)
    return "; the kernel calls tex1D, so give the texture a filter";
  if (own == PTX_TEXTURE_1D && used & PTX_FETCHES)
    return "; the kernel calls tex1Dfetch, so give the texture none of filter, "
           "address and normalized";
  return kind->is_surface ? "; the kernel uses no surface with that many axes"
                          : "; the kernel reads no texture with that many axes";
}

/* A pointer does not show how far the kernel will go from it. */
static const char *pack_argument(lua_State *L, cgl_State *S, const cg_Kernel *k,
                                 const cg_Param *p, const cgl_Argument *a,
                                 void *slot, bool *has_textures) {
  bool fits = a->size == p->size;
  if (a->form == CGL_SCALAR) fits = fits && fits_scalar(p, a, slot);
  if (a->form == CGL_STRUCT)
    fits = fits && (p->kind == CG_PARAM_STRUCT || p->kind == CG_PARAM_BITS);
  if (a->form == CGL_POINTER)
    fits = takes_pointer(p) &&
           (!a->narrays || cg_param_takes(p, a->arrays[0]->dtype));
  if (!fits) return no_advice;
  for (size_t i = 0; i < a->narrays; i++) {
    const cg_Array *array = a->arrays[i];
    const char *advice = check_array(S, p, array);
    const cgl_Texture *texture = cgl_as_texture(array);
    if (!advice && a->form == CGL_TEXTURE)
      advice = check_texture(k, p, &texture->kind);
    if (advice) return advice;
    *has_textures |= texture != NULL;
    if (texture)
      note_extents(k, p->offset + a->places[i].offset, &texture->kind);
    else
      note_reach(k, p->offset + a->places[i].offset, array,
                 a->places[i].is_pointer);
    cgl_try(L, S,
            cg_order(array->storage,
                     cg_whole_use(S->session.current, cg_param_access(p)),
                     array->dtype, &S->err));
  }
  memcpy(slot, a->bytes, a->size);
  return NULL;
}

static const char *pack_one(lua_State *L, cgl_State *S, const cg_Kernel *k,
                            int i, bool *has_textures) {
  const cg_Param *p = &k->params[i];
  void *slot = k->slots[i];
  int index = i + 2;
  const cg_Array *array = cgl_to_array(L, S, index);
  if (array) return pack_array(L, S, k, p, array, slot);
  cg_Value value;
  if (cgl_to_plain(L, index, &value)) return pack_number(p, value, slot);
  const cgl_Argument *argument = cgl_test(L, S, index, CGL_ARGUMENT);
  if (argument) return pack_argument(L, S, k, p, argument, slot, has_textures);
  if (p->kind != CG_PARAM_STRUCT || lua_type(L, index) != LUA_TSTRING ||
      lua_rawlen(L, index) != p->size)
    return no_advice;
  memcpy(slot, lua_tostring(L, index), p->size);
  return NULL;
}

static _Noreturn void refuse_count(lua_State *L, cgl_State *S,
                                   const cg_Kernel *k) {
  cg_set_error(&S->err, "'%s' takes %d argument%s, got %d", k->entry.name,
               k->nparams, k->nparams == 1 ? "" : "s", lua_gettop(L) - 1);
  for (int i = 0; i < k->nparams; i++)
    cg_append(&S->err, "%s %s", i ? "," : "; it wants",
              cg_param_text(&k->params[i]).text);
  cgl_raise(L, "%s", S->err.text);
}

/* Gives one of the arrays that an argument is or holds, or NULL past the last.
 */
static const cg_Array *array_in(lua_State *L, cgl_State *S, int index,
                                size_t n) {
  const cgl_Argument *argument = cgl_test(L, S, index, CGL_ARGUMENT);
  if (argument) return n < argument->narrays ? argument->arrays[n] : NULL;
  return n == 0 ? cgl_to_array(L, S, index) : NULL;
}

void cgl_catch_up_arguments(lua_State *L, cgl_State *S, const cg_Kernel *k) {
  const cg_Array *a;
  bool wanted = false;
  for (int i = 0; i < k->nparams && i + 2 <= lua_gettop(L); i++)
    for (size_t n = 0; (a = array_in(L, S, i + 2, n)); n++)
      wanted |= cgl_want(S, a, cg_param_access(&k->params[i]) != CG_READS);
  if (wanted) cgl_run_tape(L, S);
}

bool cgl_pack(lua_State *L, cgl_State *S, const cg_Kernel *k) {
  bool has_textures = false;
  if (lua_gettop(L) - 1 != k->nparams) refuse_count(L, S, k);
  if (k->reaches)
    memset(k->reaches, 0, cg_hidden_offset(k) / 8 * sizeof *k->reaches);
  for (int i = 0; i < k->nparams; i++) {
    const char *advice = pack_one(L, S, k, i, &has_textures);
    if (advice)
      cgl_bad_argument(L, k->entry.name, i + 1, i + 2,
                       cg_param_text(&k->params[i]).text, advice);
  }
  return has_textures;
}

/* Every guard band is looked at, and so mended, before the first is reported.
 */
void cgl_check_guards(lua_State *L, cgl_State *S, const cg_Kernel *k,
                      int layout) {
  cg_Text first = {""}, damage;
  int position = 0;
  for (int i = 1; i <= k->nparams; i++) {
    const cg_Array *a;
    for (size_t n = 0; (a = array_in(L, S, i + 1, n)); n++) {
      cgl_try(L, S, cg_guard_check(a, &damage, &S->err));
      if (damage.text[0] && !position) first = damage, position = i;
    }
  }
  if (position)
    cgl_raise(L, "'%s' wrote outside %s: %s. Does it test its bounds?",
              k->entry.name, cgl_argument_text(L, layout, position).text,
              first.text);
}
