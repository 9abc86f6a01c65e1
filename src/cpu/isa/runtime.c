/* What a driver gives to kernels: printf, assert, malloc and free. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "cpu/isa/isa.h"
#include "cpu/isa/number.h"
#include "cpu/run/access.h"

enum {
  MAX_TEXT = 4096,
  MAX_FORMAT = 1 << 20,
  MAX_PRINTED = 32,
  MALLOC_UNIT = 16
};

typedef struct {
  cpu_Warp *warp;
  uint32_t lane;
  uint64_t format, values; /* The addresses of the next character and value. */
  int count;
} Printing;

static uint64_t fetch(cpu_Warp *w, uint32_t lane, uint64_t address,
                      uint32_t size) {
  cpu_Access x = {.warp = w, .how = CPU_READS, .width = size, .unit = size};
  uint64_t value = 0;
  memcpy(&value, cpu_touch(&x, lane, address, NULL), size);
  return value;
}

static char *fetch_text(cpu_Warp *w, uint32_t lane, uint64_t address,
                        char *text, size_t room) {
  size_t n = 0;
  if (!address) return snprintf(text, room, "(null)"), text;
  while (n + 1 < room && (text[n] = (char)fetch(w, lane, address + n, 1))) n++;
  text[n] = 0;
  return text;
}

static char next_char(Printing *p) {
  return (char)fetch(p->warp, p->lane, p->format++, 1);
}

static uint64_t next_value(Printing *p, uint32_t size) {
  p->values = cpu_round_up(p->values, size) + size;
  p->count++;
  return fetch(p->warp, p->lane, p->values - size, size);
}

/* Reads a width or a precision that starts at *c, and leaves *c after it. */
static int number(Printing *p, char *c) {
  int64_t n = 0;
  if (*c == '*') n = (int32_t)next_value(p, 4), *c = next_char(p);
  for (; *c >= '0' && *c <= '9'; *c = next_char(p))
    if (llabs(n) < MAX_TEXT) n = 10 * n + *c - '0';
  return n > MAX_TEXT ? MAX_TEXT : n < -MAX_TEXT ? -MAX_TEXT : (int)n;
}

/* Prints one conversion. C's printf only ever sees a format that is made here,
 * of known parts. Returns false at the format's end. */
static bool convert(Printing *p) {
  char spec[24] = "%", text[MAX_TEXT], c = next_char(p);
  for (; c && strchr("-+ #0", c); c = next_char(p))
    if (!strchr(spec, c)) spec[strlen(spec)] = c;
  int width = number(p, &c), precision = -1, bits = 32;
  if (c == '.') c = next_char(p), precision = number(p, &c);
  /* A kernel's 'long' is as wide as the system's, so 32 bits on Windows. */
  for (char last = 0; c && strchr("hlLzjt", c); last = c, c = next_char(p))
    bits = c == 'h'                  ? (bits == 16 ? 8 : 16)
           : c == 'l' && last != 'l' ? 8 * (int)sizeof(long)
                                     : 64;
  if (!c) return false;
  char *end = spec + strlen(spec);
  snprintf(end, 8,
           strchr("diouxX", c) ? "*.*ll%c"
           : c == 'c'          ? "*%c"
                               : "*.*%c",
           c == 'p' ? 's' : c);
  if (strchr("diouxX", c)) {
    cpu_Type t = {strchr("di", c) ? CPU_SIGNED : CPU_UNSIGNED, bits, 1, 0, 0};
    uint64_t value = next_value(p, bits == 64 ? 8 : 4) & cpu_ones(bits);
    printf(spec, width, precision, (long long)cpu_signed(t, value));
  } else if (strchr("eEfFgGaA", c)) {
    printf(spec, width, precision, cpu_double(next_value(p, 8)));
  } else if (c == 's') {
    size_t room =
        precision >= 0 && precision < MAX_TEXT ? precision + 1 : MAX_TEXT;
    printf(spec, width, precision,
           fetch_text(p->warp, p->lane, next_value(p, 8), text, room));
  } else if (c == 'c') {
    printf(spec, width, (int)next_value(p, 4));
  } else if (c == 'p') { /* Each C library has its own way to show a pointer. */
    uint64_t address = next_value(p, 8);
    printf(spec, width, -1,
           address ? cg_text("0x%" PRIx64, address).text : "(nil)");
  } else {
    printf(c == '%' ? "%c" : "%%%c", c);
  }
  return true;
}

static uint64_t print(cpu_Warp *w, uint32_t lane, const uint64_t *args) {
  Printing p = {w, lane, args[0], args[1], 0};
  if (!p.format) return UINT32_MAX;
  w->launch->printed = true;
  for (char c; p.format - args[0] < MAX_FORMAT && (c = next_char(&p));)
    if (c != '%' || p.count >= MAX_PRINTED)
      putchar(c);
    else if (!convert(&p))
      break;
  return (uint64_t)p.count;
}

static uint64_t assert_failed(cpu_Warp *w, uint32_t lane,
                              const uint64_t *args) {
  char message[256], file[200], function[200];
  ptx_say_assertion(
      w->launch->report, fetch_text(w, lane, args[0], message, sizeof message),
      fetch_text(w, lane, args[1], file, sizeof file), (uint32_t)args[2],
      args[3] ? fetch_text(w, lane, args[3], function, sizeof function) : NULL);
  cpu_raise(w, lane, CU_ASSERT);
}

static uint64_t cost_of(uint64_t size) {
  return (size / MALLOC_UNIT + 1) * MALLOC_UNIT;
}

static uint64_t allocate(cpu_Warp *w, uint32_t lane, const uint64_t *args) {
  cpu_Heap *heap = w->launch->heap;
  (void)lane;
  if (args[0] >= CPU_MALLOC_BYTES - heap->malloced) return 0;
  cpu_Region *r = cpu_allocate(heap, args[0], CPU_MALLOCED);
  if (!r) return 0;
  heap->malloced += cost_of(r->size);
  if (w->launch->races) cpu_forget(r);
  return cpu_global_address(r->window);
}

static uint64_t release(cpu_Warp *w, uint32_t lane, const uint64_t *args) {
  cpu_Heap *heap = w->launch->heap;
  cpu_Region *r = cpu_region_from(heap, args[0], CPU_MALLOCED);
  if (!args[0]) return 0;
  if (!r)
    cpu_fault(w, lane, CU_ILLEGAL_ADDRESS,
              "freed address 0x%" PRIx64
              ", which malloc did not give or which is freed already",
              args[0]);
  heap->malloced -= cost_of(r->size);
  cpu_release(heap, r);
  return 0;
}

const cpu_Builtin *cpu_builtin_named(const char *name) {
  static const cpu_Builtin builtins[] = {
      {"vprintf", 2, 1, print},
      {"__assertfail", 5, 0, assert_failed},
      {"malloc", 1, 1, allocate},
      {"__cuda_syscall_aligned_malloc", 2, 1, allocate},
      {"free", 1, 0, release}};
  for (size_t i = 0; i < sizeof builtins / sizeof *builtins; i++)
    if (strcmp(builtins[i].name, name) == 0) return &builtins[i];
  return NULL;
}
