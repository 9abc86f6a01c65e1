/* Gives variables their registers or memory, and their initial values. */
#include <inttypes.h>
#include <string.h>

#include "cpu/decode/decoder.h"

enum { OPEN_PARAM_BYTES = 1024 }; /* for the "..." of a variadic function */

static cpu_Operand address(cpu_OperandKind kind, uint64_t value) {
  return (cpu_Operand){.kind = kind, .value = value, .bits = 64};
}

static void check_room(cpu_Decoder *d, uint64_t used, uint64_t size,
                       uint64_t limit, const char *what) {
  if (used > limit || size > limit - used)
    cpu_reject(d, "past the limit of %" PRIu64 " %s", limit, what);
}

static uint32_t next_window(cpu_Decoder *d, uint32_t *count, const char *what) {
  check_room(d, *count, 1, CPU_PARAM_WINDOW, what);
  return (*count)++;
}

static void place_registers(cpu_Decoder *d, cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  uint64_t count = (uint64_t)(v->is_range ? v->count : 1) * cpu_parts(v);
  if (!v->type.size && !v->is_predicate)
    cpu_reject(d, "register '%.100s' has no type", v->name->text);
  check_room(d, d->function->nregisters - CPU_FIRST_REGISTER, count,
             CPU_MAX_REGISTERS, "registers in a function");
  s->place = (cpu_Operand){.kind = CPU_REGISTER,
                           .index = d->function->nregisters,
                           .bits = v->is_predicate ? 1 : 8 * v->type.size};
  d->function->nregisters += count;
}

static void place_slot(cpu_Decoder *d, cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  uint64_t size = v->size ? v->size : OPEN_PARAM_BYTES;
  /* Code may load a narrow parameter as a whole word. */
  uint64_t offset = cpu_round_up(d->slot_top, v->align > 16 ? v->align : 16);
  check_room(d, offset, size, CPU_MAX_SMALL, "bytes of parameters in calls");
  s->space = CPU_LOCAL;
  s->place = (cpu_Operand){.kind = CPU_SLOT, .value = offset, .index = size};
  d->slot_top = cpu_round_up(offset + size, 16);
  if (d->function->slot_bytes < d->slot_top)
    d->function->slot_bytes = d->slot_top;
}

void cpu_place_argument(cpu_Decoder *d, cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  uint64_t offset = cpu_round_up(d->function->argument_bytes, v->align);
  check_room(d, offset, v->size, CPU_MAX_ARGUMENTS, "bytes of parameters");
  d->function->argument_bytes = offset + v->size;
  s->space = CPU_LOCAL;
  s->place =
      address(CPU_CONSTANT, cpu_small_address(CPU_PARAM_WINDOW) + offset);
  s->place.index = v->size;
}

uint32_t cpu_place_local(cpu_Decoder *d, const char *name, uint64_t size) {
  cpu_Function *f = d->function;
  cpu_Piece *piece = cpu_new(d, 1, sizeof *piece);
  check_room(d, f->local_bytes, size, CPU_MAX_SMALL, "bytes of local memory");
  *piece = (cpu_Piece){f->locals, name,
                       next_window(d, &f->nwindows, "local variables"),
                       f->local_bytes, size};
  f->locals = piece;
  f->local_bytes += size;
  return piece->window;
}

/* Static variables take places from the top down, which leaves the bottom for
 * the dynamic array. Each is aligned for the widest access at least. */
static uint32_t next_place(cpu_Decoder *d, const ptx_Variable *v) {
  uint32_t align = v->align > 16 ? v->align : 16;
  if (d->shared_floor < v->size) d->shared_floor = CPU_SHARED_PLACES;
  d->shared_floor -= v->size;
  return d->shared_floor -= d->shared_floor % align;
}

static void place_shared(cpu_Decoder *d, cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  uint32_t window = CPU_DYNAMIC_WINDOW, offset = 0;
  if (!v->is_extern) {
    cpu_Piece *piece = cpu_new(d, 1, sizeof *piece);
    check_room(d, 0, v->size, CPU_MAX_SHARED, "bytes of shared memory");
    window = next_window(d, &d->shared_windows, "shared variables");
    offset = next_place(d, v);
    *piece = (cpu_Piece){NULL, v->name->text, window, offset, v->size};
    s->shared = piece;
  }
  s->space = CPU_SHARED;
  s->place = address(CPU_CONSTANT, cpu_small_address(window) + offset);
}

static cpu_Region *allocate(cpu_Decoder *d, const ptx_Variable *v) {
  uint64_t size = ptx_size_of(d->program->ptx, v, &d->error);
  if (v->space == PTX_CONST) {
    check_room(d, d->const_bytes, size, CPU_MAX_CONST, "bytes of constants");
    d->const_bytes += size;
  }
  cpu_Global *g = cpu_new(d, 1, sizeof *g);
  g->region = cpu_allocate(
      d->heap, size, v->space == PTX_CONST ? CPU_CONSTANTS : CPU_VARIABLE);
  if (!g->region) {
    d->code = CU_OUT_OF_MEMORY;
    cpu_reject(d, "no room for the %" PRIu64 " bytes of '%.100s'", size,
               v->name->text);
  }
  g->region->name = v->name->text;
  g->variable = v;
  g->next = d->program->globals;
  d->program->globals = g;
  return g->region;
}

static void place_global(cpu_Decoder *d, cpu_Symbol *s) {
  cpu_Program *p = d->program;
  cpu_Region *region = allocate(d, s->variable);
  s->space = s->variable->space == PTX_CONST ? CPU_CONST : CPU_GLOBAL;
  s->place = address(CPU_CONSTANT, cpu_global_address(region->window));
  if (s->space == CPU_GLOBAL) return;
  if (!p->constants)
    p->constants = cpu_new(d, CPU_SMALL_WINDOWS, sizeof(cpu_Region *));
  uint32_t window = next_window(d, &p->nconstants, "constant variables");
  p->constants[window] = region;
  s->place.value = cpu_small_address(window);
}

void cpu_place(cpu_Decoder *d, cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  bool in_memory = v->space != PTX_REG && v->space != PTX_LABEL;
  if (in_memory && (v->is_range || !v->type.size))
    cpu_reject(d, "'%.100s' needs a type, and no <count>", v->name->text);
  if (v->space >= PTX_LOCAL && !d->function)
    cpu_reject(d, "'%.100s' must be declared in a function", v->name->text);
  switch (v->space) {
  case PTX_REG: place_registers(d, s); break;
  case PTX_PARAM: place_slot(d, s); break;
  case PTX_SHARED: place_shared(d, s); break;
  case PTX_LABEL: s->place = address(CPU_CONSTANT, v->position); break;
  case PTX_LOCAL:
    s->space = CPU_LOCAL;
    s->place =
        address(CPU_IN_FRAME,
                cpu_small_address(cpu_place_local(d, v->name->text, v->size)));
    break;
  default: place_global(d, s);
  }
}

typedef struct {
  cpu_Decoder *d;
  cpu_Region *region;
  cpu_Type type;
} Filling;

static uint64_t address_in(cpu_Decoder *d, const ptx_Element *e) {
  const ptx_Name *name = e->value.name;
  cpu_Function *f = cpu_function_named(d, name);
  uint32_t member;
  if (f) {
    f->is_pointed_to = true;
    return cpu_code_address(d, f);
  }
  const cpu_Symbol *s = cpu_look_up(d, name->text, strlen(name->text), &member);
  if (!s || s->space < CPU_CONST)
    cpu_reject(d, "'%.100s' is no function, global or constant", name->text);
  return s->place.value + e->value.value +
         (e->generic ? cpu_generic_base(s->space) : 0);
}

static const char *store_element(void *context, const ptx_Element *e) {
  const Filling *f = context;
  size_t size = f->type.bits / 8;
  if (e->index >= f->region->size / size) return "too many initial values";
  uint64_t bits[2] = {e->value.name ? address_in(f->d, e)
                                    : cpu_literal(f->d, &e->value, f->type)};
  if (e->mask) bits[0] = (bits[0] & e->mask) >> __builtin_ctzll(e->mask);
  memcpy(f->region->bytes + e->index * size, bits, size);
  return NULL;
}

void cpu_initialise(cpu_Decoder *d, const cpu_Symbol *s) {
  const ptx_Variable *v = s->variable;
  if (!v->initialiser) return;
  d->line = v->line;
  if (s->space < CPU_CONST)
    cpu_reject(d, "'%.100s' cannot have an initial value", v->name->text);
  Filling f = {d,
               s->space == CPU_CONST
                   ? d->program->constants[s->place.value >> CPU_SMALL_BITS]
                   : cpu_region_at(d->heap, s->place.value),
               {v->type.kind >= PTX_FLOAT ? CPU_FLOAT : CPU_BITS,
                8 * v->type.size, 1, 0, 0}};
  ptx_initial(d->program->ptx, v, store_element, &f, &d->error);
}
