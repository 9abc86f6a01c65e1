/* What the decoder's files share. The decoder turns a ptx_Module into a
 * cpu_Program. A failure jumps back to cpu_program_load. */
#ifndef CPU_DECODER_H
#define CPU_DECODER_H

#include "cpu/program.h"

/* What a name means within some scope. */
typedef struct cpu_Symbol {
  struct cpu_Symbol *hidden;   /* What the name means in outer scopes. */
  struct cpu_Symbol *previous; /* The symbol declared just before this one. */
  const ptx_Variable *variable;
  size_t depth;
  cpu_Space space;
  cpu_Operand place; /* Its first register, its address, or a CPU_SLOT. */
  const cpu_Piece *shared;
  cpu_Operand *targets; /* The labels of a '.branchtargets', once used. */
  uint32_t ntargets;
} cpu_Symbol;

typedef struct {
  cpu_Symbol *plain, *range; /* The innermost "r", and the innermost "r<9>". */
  cpu_Opcode *opcode;
} cpu_Meaning;

typedef struct {
  cpu_Program *program;
  cpu_Heap *heap;
  cpu_Meaning *meanings; /* By ptx_Name.id. */
  cpu_Symbol *latest;
  const ptx_Scope *scope;
  uint32_t shared_windows, const_bytes;
  uint32_t shared_floor; /* The offset of the latest shared variable. */

  cpu_Function *function;
  /* The bytes of CPU_SLOT in use, now and at the start of each open scope. */
  uint32_t slot_top, slot_tops[CPU_MAX_SCOPES + 1];

  cpu_Op *op;
  int line;
  ptx_Error error;
  CUresult code; /* What the load gives if it fails. */
} cpu_Decoder;

#define cpu_reject(d, ...) ptx_throw(&(d)->error, (d)->line, __VA_ARGS__)

/* Gives a new allocation back, or fails the load if it is NULL. */
static inline void *cpu_allocated(cpu_Decoder *d, void *memory) {
  if (memory) return memory;
  d->code = CU_OUT_OF_MEMORY;
  cpu_reject(d, "out of system memory");
}

/* Gives zeroed memory that lasts as long as the program. */
static inline void *cpu_new(cpu_Decoder *d, size_t count, size_t size) {
  return cpu_allocated(d, ptx_allocate(d->program->ptx, count * size));
}

/* scope.c */

cpu_Symbol *cpu_declare(cpu_Decoder *d, const ptx_Variable *v, size_t depth);

/* Leaves and enters scopes until 'scope' is current; NULL leaves them all. */
void cpu_move_to(cpu_Decoder *d, const ptx_Scope *scope);
void cpu_drop_symbols(cpu_Decoder *d, size_t depth);

/* The meaning of the first 'length' characters of a name, or NULL. 'member' is
 * 3 for %r3 of %r<9>. */
cpu_Symbol *cpu_look_up(cpu_Decoder *d, const char *text, size_t length,
                        uint32_t *member);

/* The function that a name or its alias defines, or NULL. */
cpu_Function *cpu_function_named(cpu_Decoder *d, const ptx_Name *name);

/* storage.c */

/* Gives a symbol its registers or its memory. */
void cpu_place(cpu_Decoder *d, cpu_Symbol *symbol);
void cpu_place_argument(cpu_Decoder *d, cpu_Symbol *symbol);
uint32_t cpu_place_local(cpu_Decoder *d, const char *name, uint64_t size);

/* Gives how many registers a declared one takes: one for each element of a
 * vector, and two for a b128. */
static inline uint32_t cpu_parts(const ptx_Variable *v) {
  return v->lanes * (v->type.size > 8 ? 2 : 1);
}

/* Makes the operand of a register's first part stand for all its parts. */
static inline cpu_Operand cpu_whole(cpu_Operand first, const ptx_Variable *v) {
  if (first.kind != CPU_REGISTER || cpu_parts(v) == 1) return first;
  return (cpu_Operand){cpu_parts(v), first.index, CPU_VECTOR,
                       .bits = first.bits > 64 ? 64 : first.bits};
}

/* Stores initial values. All that the initialiser names must be declared. */
void cpu_initialise(cpu_Decoder *d, const cpu_Symbol *symbol);

/* value.c */

/* What an instruction requires of one operand. */
typedef struct {
  cpu_Type type;
  bool written, may_be_wider, any_width;
} cpu_Want;

cpu_Operand cpu_decode_value(cpu_Decoder *d, const ptx_Operand *from,
                             cpu_Want want, uint32_t part);
cpu_Operand cpu_decode_address(cpu_Decoder *d, const ptx_Operand *from,
                               cpu_Space space);
cpu_Operand cpu_decode_selection(cpu_Decoder *d, const ptx_Operand *from,
                                 bool written);
uint64_t cpu_literal(cpu_Decoder *d, const ptx_Operand *from, cpu_Type type);
uint64_t cpu_code_address(const cpu_Decoder *d, const cpu_Function *f);

/* operands.c */

void cpu_decode_operands(cpu_Decoder *d, const ptx_Instruction *in);
void cpu_note_use(cpu_Decoder *d, cpu_Use use);

/* need.c */

void cpu_find_needs(cpu_Decoder *d, cpu_Function *f);

/* order.c */

/* Sets the 'rank' and 'joins' of a function's instructions. */
void cpu_order(cpu_Decoder *d, cpu_Op *ops, uint32_t count);

#endif
