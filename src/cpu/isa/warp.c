/* What the lanes of a warp do together. Each offers its sources and waits for
 * the living lanes that it names, which may stand at another instruction of the
 * same opcode. The form's map then gives their results: a word, and above it a
 * predicate. */
#include "cpu/isa/isa.h"
#include "cpu/run/race.h"
#include "cpu/run/undefined.h"

#define AND_TRUE (1ULL << 32)

static void complete(cpu_Warp *w, uint32_t lanes) {
  const cpu_Op *op = w->places[cpu_first(lanes)] - 1;
  cpu_Inputs in = {op->code,
                   op,
                   lanes,
                   3,
                   {w->offers[0], w->offers[1], w->offers[2], w->offers[2]}};
  cpu_Lanes out;
  op->code->form->map(&in, out);
  if (w->launch->races && op->code->role == CPU_EXCHANGES &&
      (lanes != CPU_ALL || w->launch->has_marks))
    cpu_mark_exchange(w, &in);
  CPU_EACH(lane, lanes) {
    cpu_deliver(w, lane, 0, (uint32_t)out[lane]);
    cpu_deliver(w, lane, 1, out[lane] >> 32);
  }
  w->gathering &= ~lanes;
  w->waiting &= ~lanes;
  cpu_race_meet(w, lanes);
}

void cpu_settle_gatherings(cpu_Warp *w) {
  for (uint32_t left = w->gathering, alike; left; left &= ~alike) {
    uint32_t first = cpu_first(left);
    const cpu_Form *form = w->places[first][-1].code->form;
    alike = 0;
    CPU_EACH(lane, left)
      if (w->members[lane] == w->members[first] &&
          w->places[lane][-1].code->form == form)
        alike |= 1U << lane;
    if (alike == (w->members[first] & w->alive)) complete(w, alike);
  }
}

/* The forms from before sm_70 name no members, and take the lanes present. */
static void offer(cpu_Warp *w, const cpu_Op *op) {
  bool names_members = op->code->flags & CPU_MEMBERS;
  cpu_Lanes scratch[4];
  cpu_Inputs in;
  cpu_gather(w, op, &in, scratch);
  CPU_EACH(lane, w->mask) {
    uint32_t members =
        names_members ? (uint32_t)in.source[in.count - 1][lane] : w->mask;
    if (!(members >> lane & 1))
      cpu_fault(
          w, lane, CU_ILLEGAL_INSTRUCTION,
          "has lane %u in a warp operation whose mask, 0x%08x, leaves it out",
          lane, members);
    w->members[lane] = members;
    for (int k = 0; k < 3; k++) w->offers[k][lane] = in.source[k][lane];
  }
  w->gathering |= w->mask;
  cpu_wait(w);
  cpu_settle_gatherings(w);
}

static void activemask(cpu_Warp *w, const cpu_Op *op) {
  cpu_Lanes out;
  CPU_EACH(lane, w->mask) out[lane] = w->mask;
  cpu_write(w, op->args, out);
}

/* 'c' has a segment's mask in its second byte, and its edge in the first. */
static int segment(int lane, uint64_t c) {
  return lane & (int)(c >> 8 & 31);
}

static int edge(int lane, uint64_t c) {
  return segment(lane, c) | (int)(c & 31 & ~(c >> 8));
}

static uint64_t shuffled(const cpu_Inputs *in, int lane, int from,
                         bool inside) {
  if (!inside) return in->source[0][lane];
  return (in->mask >> from & 1 ? in->source[0][from] : 0) | AND_TRUE;
}

static uint64_t from_below(const cpu_Inputs *in, int lane, int from,
                           uint64_t c) {
  return shuffled(in, lane, from, from >= edge(lane, c));
}

static uint64_t from_above(const cpu_Inputs *in, int lane, int from,
                           uint64_t c) {
  return shuffled(in, lane, from, from <= edge(lane, c));
}

static uint32_t matching(const cpu_Inputs *in, uint64_t value) {
  uint32_t lanes = 0;
  CPU_EACH(other, in->mask)
    lanes |= (uint32_t)(in->source[0][other] == value) << other;
  return lanes;
}

static uint64_t reduced(const cpu_Inputs *in) {
  const cpu_Opcode *code = in->code;
  uint64_t total = in->source[0][cpu_first(in->mask)];
  CPU_EACH(lane, in->mask & (in->mask - 1))
    total = (uint32_t)cpu_combine(code->operation, code->type[0], total,
                                  in->source[0][lane]);
  return total;
}

/* Defines a cpu_Map whose result is the same in all the lanes. */
#define COMMON(name, expression)                                               \
  static void name(const cpu_Inputs *in, uint64_t *restrict out) {             \
    uint64_t result = (expression);                                            \
    CPU_EACH(lane, in->mask) out[lane] = result;                               \
  }
#define LANE ((int)lane)
#define DELTA ((int)(b & 31))
#define ALL_ALIKE (matching(in, in->source[0][cpu_first(in->mask)]) == in->mask)

CPU_MAP(shfl_up, from_below(in, LANE, LANE - DELTA, c))
CPU_MAP(shfl_down, from_above(in, LANE, LANE + DELTA, c))
CPU_MAP(shfl_bfly, from_above(in, LANE, LANE ^ DELTA, c))
CPU_MAP(shfl_idx,
        from_above(in, LANE, segment(LANE, c) | (DELTA & ~(int)(c >> 8)), c))
CPU_MAP(match_any, matching(in, a))
CPU_MAP(elect,
        cpu_first(in->mask) | (LANE == (int)cpu_first(in->mask) ? AND_TRUE : 0))
COMMON(match_all, ALL_ALIKE ? in->mask | AND_TRUE : 0)
COMMON(vote_all, matching(in, 0) == 0)
COMMON(vote_any, matching(in, 1) != 0)
COMMON(vote_uni, ALL_ALIKE)
COMMON(ballot, matching(in, 1))
COMMON(redux, reduced(in))
COMMON(nothing, 0)

const cpu_Form cpu_warp_forms[] = {
    {"bar warp sync", "u", nothing, offer},
    {"shfl sync up b32", "T|Ptuuu", shfl_up, offer},
    {"shfl sync down b32", "T|Ptuuu", shfl_down, offer},
    {"shfl sync bfly b32", "T|Ptuuu", shfl_bfly, offer},
    {"shfl sync idx b32", "T|Ptuuu", shfl_idx, offer},
    {"vote sync all pred", "Ppu", vote_all, offer},
    {"vote sync any pred", "Ppu", vote_any, offer},
    {"vote sync uni pred", "Ppu", vote_uni, offer},
    {"vote sync ballot b32", "Upu", ballot, offer},
    {"match any sync b32|b64", "Utu", match_any, offer},
    {"match all sync b32|b64", "U|Ptu", match_all, offer},
    {"redux sync add|min|max u32|s32", "Ttu", redux, offer},
    {"redux sync and|or|xor b32", "Ttu", redux, offer},
    {"elect sync", "U|Pu", elect, offer},
    {"shfl up b32", "T|Ptuu", shfl_up, offer},
    {"shfl down b32", "T|Ptuu", shfl_down, offer},
    {"shfl bfly b32", "T|Ptuu", shfl_bfly, offer},
    {"shfl idx b32", "T|Ptuu", shfl_idx, offer},
    {"vote all pred", "Pp", vote_all, offer},
    {"vote any pred", "Pp", vote_any, offer},
    {"vote uni pred", "Pp", vote_uni, offer},
    {"vote ballot b32", "Up", ballot, offer},
    {"activemask b32", "U", .run = activemask},
    {0}};
