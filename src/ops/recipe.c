/* Finding a recipe, and carrying it out. */
#include "ops/recipe.h"

#include <string.h>

#include "memory/guard.h"
#include "runtime/failure.h"

enum { MOST_KEPT = 256 };

static bool serves(const cg_Recipe *r, const cg_Key *key, cg_Call *c) {
  return r->length == key->length &&
         memcmp(r->key, key->words, r->length * sizeof *r->key) == 0 &&
         cg_evaluate(r->terms, r->nterms, c->sizes, c->inputs);
}

cg_Recipe *cg_find_recipe(cg_Recipe **list, const cg_Key *key, cg_Call *c) {
  cg_Recipe **link = list;
  while (*link && !serves(*link, key, c)) link = &(*link)->next;
  cg_Recipe *r = *link;
  if (!r) return NULL;
  *link = r->next;
  r->next = *list;
  return *list = r;
}

cg_Recipe *cg_add_recipe(cg_Recipe **list, cg_Recipe *r) {
  r->next = *list;
  *list = r;
  for (int kept = 1; r->next && kept < MOST_KEPT; kept++) r = r->next;
  cg_Recipe *oldest = r->next;
  r->next = NULL;
  return oldest;
}

/* Gives the next source that may be an array. */
static int after(const cg_Call *c, int source) {
  if (source == CG_FROM_OUT) return CG_FROM_NEW;
  return source + 1 == c->count ? CG_FROM_OUT : source + 1;
}

static bool open_mailbox(cg_Device *device, cg_Error *err) {
  if (device->mailbox) return true;
  if (!cg_enter(device, err)) return false;
  CUresult code = cg_map_pinned(device->cu, (size_t)CG_MAILBOX_CELLS * CG_CELL,
                                &device->mailbox, &device->mailbox_address);
  return cg_finish(device, code, "allocate for a result", err);
}

bool cg_begin_recipe(const cg_Recipe *r, cg_Call *c, cg_Error *err) {
  cg_Stream *stream = cg_stream_on(c->device);
  c->refused = 0;
  if (r->nvalues &&
      !(cg_may_wait(stream, "give Lua a value", err) &&
        open_mailbox(c->device, err) && cg_before_exchange(c->device, err)))
    return false;
  /* A recording trusts that 'out' is set once it has been touched. */
  for (int i = 0; c->device->session->recording && i < r->nsteps; i++)
    if (!cg_check_step(r->steps[i], c->variants[i], c, err)) return false;
  for (int i = after(c, -1); i < CG_FROM_NEW + r->narrays; i = after(c, i)) {
    const cg_Array *a = c->arrays[i];
    if (!a) continue;
    bool writes = i >= CG_FROM_OUT || c->written >> i & 1;
    if (!cg_check_intact(a, err) ||
        !cg_touch(a, stream, writes ? CG_OVERWRITES : CG_READS, err))
      return false;
    c->addresses[i] = cg_array_address(a) & ~(CG_ALIGNMENT - 1ULL);
  }
  c->addresses[CG_FROM_MAILBOX] = c->device->mailbox_address;
  c->addresses[CG_FROM_NOWHERE] = 0;
  if (!r->claims) return true;
  const cg_Failures *failures = cg_failures(stream, err);
  if (failures) c->addresses[CG_FROM_CLAIM] = failures->claim;
  return failures;
}

bool cg_check_numbers(const cg_Recipe *r, cg_Call *c, cg_Error *err) {
  for (int i = 0; i < r->nsteps; i++)
    if (!cg_check_step(r->steps[i], NULL, c, err)) return false;
  return true;
}

bool cg_queue_steps(const cg_Recipe *r, int first, int end, cg_Call *c,
                    cg_Error *err) {
  for (int i = first; i < end; i++)
    if (!cg_run_step(r->steps[i], c->variants[i], c, err)) return false;
  return true;
}

static bool check_guards(const cg_Recipe *r, const cg_Call *c, cg_Error *err) {
  for (int i = after(c, -1); i < CG_FROM_NEW + r->narrays; i = after(c, i)) {
    cg_Text damage;
    if (!c->arrays[i]) continue;
    if (!cg_guard_check(c->arrays[i], &damage, err)) return false;
    if (damage.text[0])
      return cg_fail(err, "'%s' found a stray write %s", c->name, damage.text);
  }
  return true;
}

bool cg_end_recipe(const cg_Recipe *r, cg_Call *c, cg_Error *err) {
  const cg_Session *session = c->device->session;
  bool checking = session->checking && !session->recording;
  if (!r->nvalues && !checking) return true;
  return cg_after_exchange(cg_stream_on(c->device), err) &&
         (!checking || check_guards(r, c, err));
}
