/* Running NVRTC with the flags that suit a device, and loading its result. */
#include "libs/cuda_c.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "libs/nvrtc.h"

enum { MOST_ARCHS = 64, OWN_FLAGS = 5 };

typedef struct {
  const cg_Nvrtc *rtc;
  nvrtcProgram handle;
  const cg_CudaC *program;
  const cg_Card *card;
  cg_Error *err;
} Job;

static bool check(const Job *job, int status) {
  return !status ||
         cg_fail(job->err, "cannot compile %.1000s (%s)", job->program->name,
                 job->rtc->GetErrorString(status));
}

/* Gives NVRTC's newest architecture that is not past the device's, or 0. */
static int choose_sm(const Job *job) {
  int archs[MOST_ARCHS], count = 0, best = 0;
  if (job->rtc->GetNumSupportedArchs(&count) || count > MOST_ARCHS ||
      job->rtc->GetSupportedArchs(archs))
    return 0;
  for (int i = 0; i < count; i++)
    if (archs[i] > best && archs[i] <= cg_sm(job->card)) best = archs[i];
  return best;
}

/* Older versions of NVRTC refuse a flag that comes twice. */
static bool has_flag(const cg_CudaC *p, const char *brief, const char *full) {
  for (int i = 0; i < p->nflags; i++) {
    const char *flag = p->flags[i] + strspn(p->flags[i], " \t");
    if (strstr(flag, brief) == flag || strstr(flag, full) == flag) return true;
  }
  return false;
}

/* NVRTC's PTX may be too new for the driver, so a GPU gets machine code too.
 * The CPU device cites source lines, and NVRTC's cache would start the driver.
 * CUDA 13 has moved the C++ library's headers to a folder of their own. */
static bool compile(const Job *job) {
  const cg_Nvrtc *rtc = job->rtc;
  const cg_CudaC *p = job->program;
  const char *flags[CG_MAX_FLAGS + OWN_FLAGS];
  char headers[sizeof rtc->headers + 2], cccl[sizeof headers + 5];
  bool on_gpu = job->card->cu->runs_libraries;
  int count = p->nflags, sm = choose_sm(job);
  if (!sm)
    return cg_fail(
        job->err,
        "NVRTC %d.%d (%s) cannot compile for sm_%d; install an older one",
        rtc->major, rtc->minor, rtc->file.path, cg_sm(job->card));
  cg_Text arch = cg_text(
      "-arch=%s_%d", on_gpu && sm == cg_sm(job->card) ? "sm" : "compute", sm);
  snprintf(headers, sizeof headers, "-I%s", rtc->headers);
  snprintf(cccl, sizeof cccl, "%s/cccl", headers);
  memcpy(flags, p->flags, (size_t)count * sizeof *flags);
  if (!has_flag(p, "-arch", "--gpu-architecture")) flags[count++] = arch.text;
  if (rtc->headers[0]) flags[count++] = headers;
  if (rtc->headers[0] && rtc->major >= 13) flags[count++] = cccl;
  if (!on_gpu && !has_flag(p, "-lineinfo", "--generate-line-info"))
    flags[count++] = "-lineinfo";
  if (!on_gpu && 100 * rtc->major + rtc->minor >= 1209 &&
      !has_flag(p, "-no-cache", "--no-cache"))
    flags[count++] = "-no-cache";
  for (int i = 0; i < p->ntemplates; i++)
    if (!check(job, rtc->AddNameExpression(job->handle, p->templates[i])))
      return false;
  return check(job, rtc->CompileProgram(job->handle, count, flags));
}

/* On Windows, NVRTC cannot open a file whose name is not ASCII, not even one
 * that it is handed. So it gets each other byte as MASK and two digits, which
 * no C or PTX has. cuda_c/extract.lua does the same to the names of headers. */
#define MASK "^^"

static char *masked(const char *name, cg_Error *err) {
  enum { WIDTH = sizeof MASK + 1 };
  char *text = cg_new(strlen(name) + 1, WIDTH, err), *end = text;
  for (const char *c = name; text && *c; c++)
    if (OS_IS_WINDOWS && *c & 0x80)
      end += snprintf(end, WIDTH + 1, MASK "%02X", (unsigned char)*c);
    else
      *end++ = *c;
  return text;
}

static void unmask(char *text) {
  char *end = text;
  if (!OS_IS_WINDOWS) return;
  for (const char *c = text; *c; c++) {
    bool is_masked = strncmp(c, MASK, 2) == 0 && c[2] >= '8' &&
                     strspn(c + 2, "0123456789ABCDEF") >= 2;
    *end = *c;
    if (is_masked)
      *end = (char)strtol((char[]){c[2], c[3], 0}, NULL, 16), c += 3;
    end++;
  }
  *end = 0;
}

/* The result ends with a zero, past its 'size'. */
static char *fetch(const Job *job, int (*measure)(nvrtcProgram, size_t *),
                   int (*get)(nvrtcProgram, char *), size_t *size) {
  if (!check(job, measure(job->handle, size))) return NULL;
  char *data = cg_new(*size + 1, 1, job->err);
  if (!data || *size == 0 || check(job, get(job->handle, data))) return data;
  free(data);
  return NULL;
}

/* NVRTC wants "&" before a variable, which is found without it as well. */
static bool add_aliases(const Job *job, cg_Module *m) {
  for (int i = 0; i < job->program->ntemplates; i++) {
    const char *name = job->program->templates[i], *symbol = NULL;
    if (!check(job, job->rtc->GetLoweredName(job->handle, name, &symbol)) ||
        !cg_module_alias(m, name, symbol, job->err) ||
        (*name == '&' && !cg_module_alias(m, name + 1, symbol, job->err)))
      return false;
  }
  return true;
}

static cg_Module *load(const Job *job, cg_Device *device) {
  const cg_Nvrtc *rtc = job->rtc;
  cg_Text name = cg_text("PTX of %s", job->program->name);
  cg_Image image = {.name = name.text, .unchecked = job->program->unchecked};
  cg_Module *m = NULL;
  char *ptx = fetch(job, rtc->GetPTXSize, rtc->GetPTX, &image.size);
  char *cubin =
      ptx ? fetch(job, rtc->GetCUBINSize, rtc->GetCUBIN, &image.cubin_size)
          : NULL;
  if (cubin && !*ptx) {
    cg_set_error(job->err,
                 "NVRTC made no PTX of %.1000s; leave out flags such as -dlto",
                 job->program->name);
  } else if (cubin) {
    unmask(ptx);
    image.size = strlen(image.data = ptx);
    image.cubin = image.cubin_size ? cubin : NULL;
    m = cg_module_load(device, &image, job->err);
  }
  free(ptx);
  free(cubin);
  if (!m || add_aliases(job, m)) return m;
  m->refs--;
  return NULL;
}

static bool create(Job *job) {
  const cg_CudaC *p = job->program;
  char *name = masked(p->name, job->err);
  bool ok = name && check(job, job->rtc->CreateProgram(
                                   &job->handle, p->source, name, p->nheaders,
                                   p->header_texts, p->header_names));
  free(name);
  return ok;
}

cg_Module *cg_compile(cg_Device *device, const cg_CudaC *program, char **log,
                      cg_Error *err) {
  if (!cg_usable(device, err)) return NULL;
  const cg_Card *card = device->card;
  const cg_Nvrtc *rtc = cg_nvrtc(cg_newest_cuda(card));
  Job job = {rtc, NULL, program, card, err};
  size_t size;
  if (!rtc->file.path[0]) {
    cg_set_error(err,
                 "cg.compile needs NVRTC: %s. Kernels in Lua or PTX need none",
                 rtc->file.problem);
    return NULL;
  }
  if (!create(&job)) return NULL;
  bool compiled = compile(&job);
  char *words = fetch(&job, rtc->GetProgramLogSize, rtc->GetProgramLog, &size);
  if (words) unmask(words);
  cg_Module *m = compiled && words ? load(&job, device) : NULL;
  rtc->DestroyProgram(&job.handle);
  if (m)
    m->log = words;
  else if (compiled)
    free(words);
  else
    *log = words;
  return m;
}
