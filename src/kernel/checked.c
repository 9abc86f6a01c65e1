/* Rewriting kernels or finding them in the cache, and loading the result. */
#include "kernel/checked.h"

#include <stdlib.h>
#include <string.h>

#include "kernel/cache.h"
#include "runtime/slot.h"

/* The thread that claims the slot stores a ptx_Failure among its values, and
 * then the launch, whose high half tells which kernel it was. */
enum { LAUNCH = sizeof(ptx_Failure) / sizeof(uint64_t) };

static void write_reporter(ptx_Text *out) {
  size_t values = offsetof(cg_FailureSlot, values);
  ptx_print(
      out,
      PTX_REPORT
      " { .reg .pred %%p; .reg .b32 %%serial, %%w<6>; "
      "red.global.add.u64 [%%claim+%zu], 1; cvt.u32.u64 %%serial, %%launch; "
      "setp.eq.u32 %%p, %%last, %%serial; @%%p ret; "
      "setp.ne.u32 %%p, %%last, 0; "
      "@%%p st.volatile.global.u32 [%%slot+%zu], %%serial; @%%p ret; "
      "st.global.u64 [%%slot], %%messages; ",
      offsetof(cg_Claim, count), offsetof(cg_FailureSlot, late));
  static const char *const wide[] = {"address", "first", "end", "calls"};
  for (size_t i = 0; i < 4; i++)
    ptx_print(out, "st.global.u64 [%%slot+%zu], %%%s; ", values + 8 * i,
              wide[i]);
  ptx_print(
      out,
      "st.global.u32 [%%slot+%zu], %%name; st.global.u32 [%%slot+%zu], %%site; "
      "st.global.u64 [%%slot+%zu], %%launch; ",
      values + offsetof(ptx_Failure, name),
      values + offsetof(ptx_Failure, site), values + sizeof(ptx_Failure));
  for (size_t i = 0; i < 6; i++)
    ptx_print(out,
              "mov.u32 %%w%zu, %%%s.%c; st.global.u32 [%%slot+%zu], %%w%zu; ",
              i, i < 3 ? "tid" : "ctaid", "xyz"[i % 3],
              offsetof(cg_FailureSlot, thread) + 4 * i, i);
  ptx_print(out,
            "membar.sys; st.volatile.global.u32 [%%slot+%zu], %%serial; ret; }",
            offsetof(cg_FailureSlot, serial));
}

static void word(const cg_Messages *messages, const cg_FailureSlot *slot,
                 cg_Error *err) {
  const cg_Checked *c = (const cg_Checked *)messages;
  const cg_Module *m = c->module;
  const char *name = "?";
  ptx_Failure failure;
  memcpy(&failure, slot->values, sizeof failure);
  for (const cg_Entry *e = m->entries; e < m->entries + m->nentries; e++)
    if (e->ptx->id == slot->values[LAUNCH] >> 32) name = e->name;
  cg_set_error(err, "'%.255s' ", name);
  ptx_say_failure(m->ptx, m->name, c->rewritten, &failure,
                  cg_text("block (%u, %u, %u), thread (%u, %u, %u)",
                          slot->block[0], slot->block[1], slot->block[2],
                          slot->thread[0], slot->thread[1], slot->thread[2])
                      .text,
                  err);
}

typedef struct {
  int threads, registers;
} Size;

static CUresult measure(const cg_Driver *cu, CUmodule module,
                        const ptx_Function *f, Size *size) {
  CUfunction function;
  CUresult code = cu->ModuleGetFunction(&function, module, f->name->text);
  if (!code)
    code = cu->FuncGetAttribute(&size->threads, CU_FUNC_MAX_THREADS, function);
  return code ? code
              : cu->FuncGetAttribute(&size->registers, CU_FUNC_REGISTERS,
                                     function);
}

/* Checks take registers, which must not cost a kernel the blocks that it could
 * run without them, nor a cooperative one its share of resident blocks. This
 * sets 'most' if the kernel has too many, and loads 'plain' if it must. */
static CUresult fit(const cg_Checked *c, const ptx_Function *f, CUmodule *plain,
                    unsigned *most) {
  enum { REGISTERS = 1 << 16, GRAIN = 8, FEW = 32 };
  const cg_Driver *cu = c->device->cu;
  const cg_Module *m = c->module;
  Size size, before;
  ptx_Traits traits = {0};
  char log[16];
  CUresult code = measure(cu, c->handle, f, &size);
  if (code || size.registers <= FEW) return code;
  if (m->may_cooperate && !ptx_traits(m->ptx, f, &traits))
    return CU_OUT_OF_MEMORY;
  if (!traits.cooperative && size.threads >= c->device->card->limits.threads)
    return CU_SUCCESS;
  if (!*plain) code = cg_load_plain(m, c->device, plain, log, sizeof log);
  if (code || (code = measure(cu, *plain, f, &before))) return code;
  int limit = traits.cooperative ? before.registers + GRAIN - 1
                                 : REGISTERS / before.threads;
  limit = limit < FEW ? FEW : limit / GRAIN * GRAIN;
  if (size.registers > limit) *most = (unsigned)limit;
  return CU_SUCCESS;
}

/* Fills in ptx_Request.registers, and sets 'any' if a kernel needs a limit. */
static CUresult fit_all(const cg_Checked *c, unsigned *list, bool *any) {
  const cg_Module *m = c->module;
  CUmodule plain = m->handles[c->device->index];
  CUresult code = CU_SUCCESS;
  for (const ptx_Function *f = m->ptx->functions; f && !code; f = f->next) {
    if (f->is_entry && cg_checks_of(c, f))
      code = fit(c, f, &plain, &list[f->id]);
    *any |= list[f->id] > 0;
  }
  if (plain && m->is_whole) c->device->cu->ModuleUnload(plain);
  return code;
}

static CUresult load(cg_Checked *c, ptx_Rewritten *rewritten) {
  const cg_Driver *cu = c->device->cu;
  if (c->handle) cu->ModuleUnload(c->handle);
  free(c->rewritten);
  c->handle = NULL;
  c->rewritten = rewritten;
  if (!rewritten) return CU_OUT_OF_MEMORY;
  CUresult code = cu->ModuleLoadDataEx(&c->handle, ptx_checked_text(rewritten),
                                       0, NULL, NULL);
  if (code) c->handle = NULL;
  return code;
}

/* Gives the version of PTX to write. NVRTC may be newer than the driver, which
 * its cubin hides, but checked code is loaded as PTX. The code seldom needs the
 * later version, so it gets the driver's newest. */
static int version_for(const cg_Checked *c) {
  int version = c->module->ptx->version,
      newest = cg_newest_ptx(c->device->cu->version);
  return c->module->binary && c->device->cu->runs_libraries && version > newest
             ? newest
             : version;
}

static CUresult rewrite(cg_Checked *c) {
  const cg_Module *m = c->module;
  ptx_Text reporter = {0};
  write_reporter(&reporter);
  unsigned *registers = calloc(m->ptx->nfunctions, sizeof *registers);
  ptx_Request request = {c->kernel, reporter.bytes, version_for(c), registers,
                         m->missing};
  bool again = false;
  CUresult code = load(
      c, reporter.failed || !registers ? NULL : ptx_rewrite(m->ptx, &request));
  if (!code && c->device->cu->runs_libraries)
    code = fit_all(c, registers, &again);
  if (!code && again) code = load(c, ptx_rewrite(m->ptx, &request));
  free(registers);
  free(reporter.bytes);
  return code;
}

/* The limits on registers depend on the driver and the card. CG_REWRITER, which
 * make defines, is a checksum of the rewriter's source. */
static CUresult recall_or_rewrite(cg_Checked *c) {
  cg_Module *m = c->module;
  cg_Cache *cache = m->session->find_cache(m->session);
  cg_Bytes value;
  if (cache) cg_module_digest(m);
  uint64_t facts[] = {CG_REWRITER,
                      m->digest[0],
                      m->digest[1],
                      m->digest[2],
                      c->kernel ? c->kernel->id : UINT64_MAX,
                      (uint64_t)version_for(c),
                      (uint64_t)cg_sm(c->device->card),
                      (uint64_t)c->device->cu->version};
  cg_Bytes key = {(const char *)facts, sizeof facts};
  char *entry = cache ? cg_cache_read(cache, key, &value) : NULL;
  if (entry) return load(c, memmove(entry, value.bytes, value.size));
  CUresult code = rewrite(c);
  if (!code && cache)
    cg_cache_write(cache, key,
                   (cg_Bytes){(const char *)c->rewritten, c->rewritten->size});
  return code;
}

const cg_Checked *cg_checked_on(cg_Module *m, const ptx_Function *kernel,
                                cg_Device *device, cg_Error *err) {
  if (m->is_whole) kernel = NULL;
  cg_Checked *c = m->checked;
  while (c && (c->device != device || c->kernel != kernel)) c = c->next;
  if (c) return c;
  if (!(c = cg_new(1, sizeof *c, err))) {
    err->code = CU_OUT_OF_MEMORY;
    return NULL;
  }
  *c = (cg_Checked){
      .next = m->checked, .module = m, .device = device, .kernel = kernel};
  CUresult code = recall_or_rewrite(c);
  if (code) load(c, NULL);
  /* The original may be refused too, and its error is then the one to show. */
  if (code && code != CU_INVALID_PTX && code != CU_UNSUPPORTED_PTX_VERSION &&
      code != CU_NO_BINARY_FOR_GPU) {
    free(c);
    cg_check(device, code, "add checks to a module", err);
    return NULL;
  }
  if (!code && device->cu->has_diagnosis)
    device->cu->ModuleSetLabel(c->handle, m->name, m->ptx->text);
  if (!code) {
    c->messages = (cg_Messages){m->session->messages, .word = word};
    m->session->messages = &c->messages;
    m->weight += 2 * (size_t)c->rewritten->size;
    m->session->module_load += 2 * (size_t)c->rewritten->size;
  }
  return m->checked = c;
}

static int by_id(const void *id, const void *kernel) {
  unsigned a = *(const unsigned *)id,
           b = ((const ptx_Checked *)kernel)->function;
  return (a > b) - (a < b);
}

/* The kernels are listed in the order of their ids. */
const ptx_Checked *cg_checks_of(const cg_Checked *c,
                                const ptx_Function *kernel) {
  if (!c->handle) return NULL;
  const ptx_Checked *k = bsearch(&kernel->id, ptx_kernels(c->rewritten),
                                 c->rewritten->nkernels, sizeof *k, by_id);
  return k && k->is_checked ? k : NULL;
}

void cg_checked_unload(cg_Module *m, cg_Device *device) {
  for (cg_Checked *c = m->checked; c; c = c->next) {
    if (c->device != device || !c->handle) continue;
    if (c->kernel) device->cu->ModuleUnload(c->handle);
    c->handle = NULL;
  }
}

void cg_checked_close(cg_Module *m) {
  while (m->checked) {
    cg_Checked *c = m->checked;
    m->checked = c->next;
    cg_drop_messages(&m->session->messages, &c->messages);
    free(c->rewritten);
    free(c);
  }
}
