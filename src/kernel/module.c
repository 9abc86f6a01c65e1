/* Loading modules on devices, and unloading those that nothing refers to. */
#include "kernel/module.h"

#include <stdlib.h>
#include <string.h>

#include "formats/image.h"
#include "formats/mangle.h"
#include "kernel/cache.h"
#include "kernel/checked.h"
#include "ptx/missing.h"
#include "runtime/exit.h"
#include "runtime/printer.h"
#include "runtime/stream.h"

/* Weights: what a module is taken to hold, in system memory and on devices. */
enum {
  MODULE_OVERHEAD = 1 << 20,
  COLLECTION_LOAD = 64 << 20,
  MOST_DROPPED = 2 * COLLECTION_LOAD
};

static void quote_line(const ptx_Module *ptx, long line, cg_Error *err) {
  int length;
  const char *text = ptx_line(ptx->text, line, &length);
  if (length > 0) cg_append(err, "\n%5ld | %.*s", line, length, text);
}

/* PTX versions follow CUDA's, but for a step that CUDA 12.6 left out. */
const uint64_t *cg_module_digest(cg_Module *m) {
  if (m->digest[0]) return m->digest;
  cg_Bytes code = m->ptx ? (cg_Bytes){m->ptx->text, strlen(m->ptx->text)}
                         : (cg_Bytes){m->binary, m->binary_size};
  m->digest[0] = code.size;
  m->digest[1] = cg_hash(1, code);
  m->digest[2] = cg_hash(m->digest[1], code);
  return m->digest;
}

int cg_newest_ptx(int cuda) {
  int major = cuda / 1000, minor = cuda % 1000 / 10;
  return (major - 4) * 10 + minor - (major == 12 && minor >= 6);
}

static void explain(const cg_Module *m, const cg_Device *device, CUresult code,
                    const char *log, cg_Error *err) {
  const cg_Result *result = cg_result(code);
  int sm = cg_sm(device->card);
  int cuda = device->cu->version, newest = cg_newest_ptx(cuda);
  const char *mention = strstr(log, ", line ");
  long line = m->ptx && mention ? strtol(mention + 7, NULL, 10) : 0;
  cg_set_error(err, "%.1000s", m->name);
  if (line > 0) cg_append(err, ":%ld", line);
  cg_append(err, ": %s (CUDA_ERROR_%s, %d)", result->meaning, result->name,
            code);
  if (device->cu->has_diagnosis)
    cg_append(err, " on %s", device->card->id); /* Its log says the rest. */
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

/* What needs an undefined name is left out, as it would fail the whole load. */
CUresult cg_load_plain(const cg_Module *m, const cg_Device *device,
                       CUmodule *handle, char *log, size_t room) {
  int options[] = {CU_JIT_ERROR_LOG, CU_JIT_ERROR_LOG_SIZE};
  void *values[] = {log, (void *)(room - 1)}; /* NOLINT: by value */
  ptx_Text part = {0};
  bool native =
      !m->ptx || (m->binary && m->ptx->target == cg_sm(device->card) &&
                  device->cu->runs_libraries);
  if (m->missing) ptx_write_runnable(m->ptx, m->missing, &part);
  const char *image = m->missing ? part.bytes
                      : native   ? m->binary
                                 : m->ptx->text;
  CUresult code = part.failed ? CU_OUT_OF_MEMORY
                              : device->cu->ModuleLoadDataEx(handle, image, 2,
                                                             options, values);
  free(part.bytes);
  return code;
}

CUmodule cg_module_on(cg_Module *m, cg_Device *device, cg_Error *err) {
  if (m->handles[device->index]) return m->handles[device->index];
  char log[2048] = "";
  CUmodule handle = NULL;
  if (!cg_printer_prepare(device, m->prints_lines, m->calls_printf, err) ||
      !cg_enter(device, err))
    return NULL;
  cg_exit_watch(device);
  const cg_Checked *whole =
      m->is_whole ? cg_checked_on(m, NULL, device, err) : NULL;
  CUresult code = m->is_whole && !whole ? err->code : CU_SUCCESS;
  if (whole) handle = whole->handle;
  if (!code && !handle)
    code = cg_load_plain(m, device, &handle, log, sizeof log);
  if (code == CU_OUT_OF_MEMORY && cg_modules_sweep(m->session)) {
    cg_leave(device);
    return cg_module_on(m, device, err);
  }
  if (!code && device->cu->has_diagnosis)
    code = device->cu->ModuleSetLabel(handle, m->name, m->ptx->text);
  if (cg_finish(device, code, "load a module", err))
    return m->handles[device->index] = handle;
  if (!cg_result(code)->sticky) explain(m, device, code, log, err);
  return NULL;
}

/* Sets the item after a list's last. */
static bool add_entry(cg_Entry **list, size_t count, const char *symbol,
                      const char *name, cg_Error *err) {
  cg_Entry *entries = cg_grow(*list, count, sizeof *entries, err);
  if (!entries) return false;
  cg_Entry *entry = &(*list = entries)[count];
  *entry = (cg_Entry){cg_strdup(symbol, err), cg_strdup(name, err), NULL};
  if (entry->symbol && entry->name) return true;
  free(entry->symbol);
  free(entry->name);
  return false;
}

static void free_entries(cg_Entry *list, size_t count) {
  for (size_t i = 0; i < count; i++) {
    free(list[i].symbol);
    free(list[i].name);
  }
  free(list);
}

bool cg_module_add(cg_Module *m, const char *symbol, const ptx_Function *ptx,
                   cg_Error *err) {
  cg_Demangled cpp;
  if (!add_entry(&m->entries, (size_t)m->nentries, symbol,
                 cg_demangle(symbol, &cpp) ? cpp.name : symbol, err))
    return false;
  m->entries[m->nentries++].ptx = ptx;
  return true;
}

bool cg_module_alias(cg_Module *m, const char *name, const char *symbol,
                     cg_Error *err) {
  return add_entry(&m->aliases, m->naliases, symbol, name, err) &&
         ++m->naliases;
}

static bool read_ptx(cg_Module *m, const char *data, size_t size,
                     cg_Error *err) {
  ptx_Error failure;
  if (!(m->ptx = ptx_read(data, size, &failure)))
    return cg_fail(err, "%.1000s:%d: %s", m->name, failure.line, failure.text);
  if (!ptx_find_missing(m->ptx, &m->missing))
    return cg_fail(err, "out of system memory");
  m->is_whole = m->is_checked && ptx_has_state(m->ptx);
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

static bool keep_binary(cg_Module *m, const char *data, size_t size,
                        cg_Error *err) {
  if ((m->binary = cg_new(size + 1, 1, err))) memcpy(m->binary, data, size);
  m->binary_size = size;
  return m->binary;
}

static bool keep_messages(cg_Module *m, const cg_Image *image, cg_Error *err) {
  size_t size = image->messages_size;
  char *text = cg_new(size + 1, 1, err);
  if (!text) return false;
  m->messages = (cg_Messages){m->session->messages,
                              memcpy(text, image->messages, size), size, NULL};
  m->session->messages = &m->messages;
  return true;
}

static bool names(const cg_Image *image, const char *function) {
  return os_find_bytes(image->data, image->size, function, strlen(function)) !=
         NULL;
}

/* What is compiled with -rdc=true is for a linker, so its PTX is loaded. */
static bool has_runnable_cubin(const cg_Image *image) {
  return image->cubin && cg_is_linked_cubin(image->cubin, image->cubin_size);
}

static bool load(cg_Module *m, cg_Device *device, const cg_Image *image,
                 cg_Error *err) {
  const char *data = image->data;
  size_t size = image->size;
  if (size > CG_MAX_IMAGE)
    return cg_fail(err, "%.1000s is past the limit of %d MiB for a module",
                   m->name, CG_MAX_IMAGE >> 20);
  m->prints_lines = names(image, "$line_lost:");
  m->calls_printf = names(image, "vprintf");
  m->is_checked = !image->unchecked && !cg_is_binary(data, size);
  m->may_cooperate = m->is_checked && names(image, "%envreg");
  if (image->messages_size && !keep_messages(m, image, err)) return false;
  if (has_runnable_cubin(image) &&
      !keep_binary(m, image->cubin, image->cubin_size, err))
    return false;
  if (!cg_is_binary(data, size))
    return read_ptx(m, data, size, err) && cg_module_on(m, device, err);
  if (!cg_is_whole_binary(data, size))
    return cg_fail(err, "%.1000s is truncated, or is no cubin or fatbin",
                   m->name);
  return keep_binary(m, data, size, err) && cg_module_on(m, device, err) &&
         (!device->cu->has_reflection || list_binary(m, device, err));
}

bool cg_modules_want_collection(const cg_Session *session) {
  return session->module_load > COLLECTION_LOAD;
}

static bool is_wanted(const cg_Module *m) {
  const cg_Storage *s = m->variables;
  while (s && s->refs == 1) s = s->sibling;
  return m->refs > 0 || s;
}

/* Gives false if its kernels may still be running. */
static bool unload(cg_Module *m) {
  for (int i = 0; i < m->session->ndevices; i++) {
    cg_Device *device = &m->session->devices[i];
    cg_Error ignored;
    if (!m->handles[i]) continue;
    if (!cg_settle(device)) return false;
    if (cg_enter(device, &ignored)) {
      cg_checked_unload(m, device);
      device->cu->ModuleUnload(m->handles[i]);
      cg_leave(device);
    }
    m->handles[i] = NULL;
    cg_Stream *s = &device->stream;
    do s->launched = 0; /* The names of those in flight are about to go. */
    while ((s = s->next));
  }
  return true;
}

static void destroy(cg_Module *m) {
  cg_drop_messages(&m->session->messages, &m->messages);
  cg_checked_close(m);
  free_entries(m->entries, (size_t)m->nentries);
  free_entries(m->aliases, m->naliases);
  for (cg_Storage *s = m->variables, *next; s; s = next) {
    next = s->sibling;
    cg_storage_release(s);
  }
  ptx_free(m->ptx);
  free(m->log);
  free(m->messages.text);
  free(m->binary);
  free(m->name);
  free(m);
}

static bool is_idle(const cg_Module *m) {
  for (int i = 0; i < m->session->ndevices; i++)
    if (m->handles[i] && !cg_is_settled(&m->session->devices[i])) return false;
  return true;
}

/* A module is unloaded while its last failure can still find its messages. */
static bool sweep(cg_Session *session, bool wait) {
  bool any = false;
  if (session->recording)
    return false; /* Under compute-sanitizer, an unload would spoil it. */
  for (cg_Module **link = &session->modules; *link;) {
    cg_Module *m = *link;
    if (is_wanted(m) || !(wait || is_idle(m)) || !unload(m)) {
      link = &m->next;
    } else {
      *link = m->next;
      destroy(m);
      any = true;
    }
  }
  return any;
}

bool cg_modules_sweep(cg_Session *session) {
  return sweep(session, true);
}

/* A load must not stall the streams, unless too much has been dropped. */
static void tidy(cg_Session *session) {
  size_t dropped = 0;
  for (const cg_Module *m = session->modules; m; m = m->next)
    if (!is_wanted(m)) dropped += m->weight;
  sweep(session, dropped > MOST_DROPPED);
}

cg_Module *cg_module_load(cg_Device *device, const cg_Image *image,
                          cg_Error *err) {
  cg_Session *session = device->session;
  tidy(session);
  cg_Module *m = cg_new(1, sizeof *m, err);
  if (!m) return NULL;
  m->session = session;
  m->next = session->modules;
  session->modules = m;
  m->weight = MODULE_OVERHEAD + 8 * image->size;
  session->module_load += m->weight;
  m->name = cg_strdup(image->name, err);
  m->refs = 1;
  if (m->name && load(m, device, image, err)) return m;
  m->refs = 0;
  tidy(session);
  return NULL;
}

void cg_modules_close(cg_Session *session) {
  while (session->modules) {
    cg_Module *m = session->modules;
    unload(m);
    session->modules = m->next;
    destroy(m);
  }
}
