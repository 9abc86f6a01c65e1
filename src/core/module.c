#include "core/module.h"

#include <stdlib.h>
#include <string.h>

#include "core/image.h"
#include "core/mangle.h"

enum { MODULE_OVERHEAD = 1 << 20, COLLECTION_LOAD = 64 << 20 };

static void quote_line(const ptx_Module *ptx, long line, cg_Error *err) {
  int length;
  const char *text = ptx_line(ptx, line, &length);
  if (length > 0) cg_append(err, "\n%5ld | %.*s", line, length, text);
}

/* PTX versions follow CUDA's, but for a step that CUDA 12.6 left out. */
static int newest_ptx(int cuda) {
  int major = cuda / 1000, minor = cuda % 1000 / 10;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

static void explain(const cg_Module *m, const cg_Device *device, CUresult code,
                    const char *log, cg_Error *err) {
  const cg_Result *result = cg_result(code);
  const int *capability = device->card->limits.capability;
  int sm = 10 * capability[0] + capability[1];
  int cuda = device->cu->version, newest = newest_ptx(cuda);
  const char *mention = strstr(log, ", line ");
  long line = m->ptx && mention ? strtol(mention + 7, NULL, 10) : 0;
  cg_set_error(err, "%.1000s", m->name);
  if (line > 0) cg_append(err, ":%ld", line);
  cg_append(err, ": %s (CUDA_ERROR_%s, %d)", result->meaning, result->name,
            code);
  if (device->cu->has_diagnosis)
    cg_append(err, " on %s", device->card->id); /* its log says the rest */
  else if (code == CU_UNSUPPORTED_PTX_VERSION && m->ptx)
    cg_append(err,
              ": it has .version %d.%d, and this driver (CUDA %d.%d) takes up "
              "to %d.%d; update the driver, or compile with an older toolkit "
              "or to a cubin",
              m->ptx->version / 10, m->ptx->version % 10, cuda / 1000,
              cuda % 1000 / 10, newest / 10, newest % 10);
  else if (m->ptx && m->ptx->target > sm)
    cg_append(err, ": it has .target sm_%d, and %s is sm_%d; compile for that",
              m->ptx->target, device->card->name, sm);
  else if (code == CU_NO_BINARY_FOR_GPU)
    cg_append(err, ": %s is sm_%d; compile for that, or to PTX",
              device->card->name, sm);
  if (line > 0) quote_line(m->ptx, line, err);
  if (*log) cg_append(err, "\n%s", log);
}

CUmodule cg_module_on(cg_Module *m, cg_Device *device, cg_Error *err) {
  if (m->handles[device->index]) return m->handles[device->index];
  char log[2048] = "";
  int options[] = {CU_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_SIZE};
  void *values[] = {log, (void *)(sizeof log - 1)}; /* NOLINT: by value */
  CUmodule handle = NULL;
  if (!cg_enter(device, err)) return NULL;
  CUresult code = device->cu->ModuleLoadDataEx(
      &handle, m->ptx ? m->ptx->text : m->binary, 2, options, values);
  if (!code && device->cu->has_diagnosis)
    code = device->cu->ModuleSetLabel(handle, m->name);
  if (cg_finish(device, code, "load a module", err))
    return m->handles[device->index] = handle;
  if (!cg_result(code)->sticky) explain(m, device, code, log, err);
  return NULL;
}

bool cg_module_add(cg_Module *m, const char *symbol, const ptx_Function *ptx,
                   cg_Error *err) {
  size_t count = (size_t)m->nentries;
  if ((count & (count - 1)) == 0) { /* full at each power of two */
    cg_Entry *larger = realloc(m->entries, (2 * count + 1) * sizeof *larger);
    if (!larger) return cg_fail(err, "out of host memory");
    m->entries = larger;
  }
  cg_Demangled cpp;
  cg_Entry *entry = &m->entries[m->nentries];
  entry->ptx = ptx;
  entry->symbol = cg_strdup(symbol, err);
  entry->name = cg_strdup(cg_demangle(symbol, &cpp) ? cpp.name : symbol, err);
  if (entry->symbol && entry->name) return ++m->nentries;
  free(entry->symbol);
  free(entry->name);
  return false;
}

static bool read_ptx(cg_Module *m, const char *data, size_t size,
                     cg_Error *err) {
  ptx_Error failure;
  if (!(m->ptx = ptx_read(data, size, &failure)))
    return cg_fail(err, "%.1000s:%d: %s", m->name, failure.line, failure.text);
  for (const ptx_Function *f = m->ptx->functions; f; f = f->next)
    if (f->is_entry && !cg_module_add(m, f->name->text, f, err)) return false;
  return m->listed = true;
}

static bool list_binary(cg_Module *m, cg_Device *device, cg_Error *err) {
  const cg_Driver *cu = device->cu;
  CUmodule handle = m->handles[device->index];
  unsigned count = 0;
  if (!cg_enter(device, err)) return false;
  CUresult code = cu->ModuleGetFunctionCount(&count, handle);
  CUfunction *functions = cg_new(count, sizeof(CUfunction), err);
  bool ok = functions != NULL;
  if (ok && !code && count > 0)
    code = cu->ModuleEnumerateFunctions(functions, count, handle);
  for (unsigned i = 0; ok && !code && i < count; i++) {
    const char *symbol = "";
    code = cu->FuncGetName(&symbol, functions[i]);
    if (!code) ok = cg_module_add(m, symbol, NULL, err);
  }
  free(functions);
  return m->listed = cg_finish(device, code, "list kernels", err) && ok;
}

static bool load(cg_Module *m, cg_Device *device, const char *data, size_t size,
                 cg_Error *err) {
  if (size > CG_MAX_IMAGE)
    return cg_fail(err, "%.1000s is past the limit of %d MiB for a module",
                   m->name, CG_MAX_IMAGE >> 20);
  if (!cg_is_binary(data, size))
    return read_ptx(m, data, size, err) && cg_module_on(m, device, err);
  if (!cg_is_whole_binary(data, size))
    return cg_fail(err, "%.1000s is truncated, or is no cubin or fatbin",
                   m->name);
  if (!(m->binary = cg_new(size + 1, 1, err))) return false;
  memcpy(m->binary, data, size);
  return cg_module_on(m, device, err) &&
         (!device->cu->has_reflection || list_binary(m, device, err));
}

cg_Module *cg_module_load(cg_Session *session, const char *name,
                          const char *data, size_t size, cg_Error *err) {
  cg_Stream *stream = cg_current(session, err);
  if (!stream) return NULL;
  cg_modules_sweep(session);
  cg_Module *m = cg_new(1, sizeof *m, err);
  if (!m) return NULL;
  m->session = session;
  m->next = session->modules;
  session->modules = m;
  session->module_load += MODULE_OVERHEAD + 8 * size;
  m->name = cg_strdup(name, err);
  m->refs = m->name && load(m, stream->device, data, size, err);
  if (m->refs) return m;
  cg_modules_sweep(session);
  return NULL;
}

bool cg_modules_want_collection(const cg_Session *session) {
  return session->module_load > COLLECTION_LOAD;
}

static void unload(const cg_Module *m) {
  for (int i = 0; i < m->session->ndevices; i++) {
    cg_Device *device = &m->session->devices[i];
    cg_Error ignored;
    if (!m->handles[i]) continue;
    cg_settle(&device->stream);
    if (cg_enter(device, &ignored)) {
      device->cu->ModuleUnload(m->handles[i]);
      cg_leave(device);
    }
    device->stream.launched = 0; /* those in flight are named by this module */
  }
}

static void destroy(cg_Module *m) {
  for (int i = 0; i < m->nentries; i++) {
    free(m->entries[i].symbol);
    free(m->entries[i].name);
  }
  ptx_free(m->ptx);
  free(m->entries);
  free(m->messages);
  free(m->binary);
  free(m->name);
  free(m);
}

void cg_modules_sweep(cg_Session *session) {
  for (cg_Module **link = &session->modules; *link;) {
    cg_Module *m = *link;
    if (m->refs > 0) {
      link = &m->next;
    } else {
      unload(m); /* while its last failure can still find its messages */
      *link = m->next;
      destroy(m);
    }
  }
}

void cg_modules_close(cg_Session *session) {
  for (cg_Module *m = session->modules; m; m = m->next) m->refs = 0;
  cg_modules_sweep(session);
}
