/* A generic kernel is compiled anew for each kind of arguments that it meets.
 * Its launches are planned without any code, and each call then finds its
 * variant by a few facts about the arguments and the launch. */
#ifndef CG_GENERIC_H
#define CG_GENERIC_H

#include "kernel/kernel.h"

enum { CG_MAX_ARGUMENTS = 64 };

/* A thread loads or stores at most so many bytes at once. */
enum { CG_WIDEST_ACCESS = 16 };

/* While every extent and offset is below this, indices take 32 bits. */
enum { CG_SMALL = 1 << 30 };

typedef enum { CG_A_NUMBER, CG_A_SCALAR, CG_AN_ARRAY } cg_Form;

/* What a variant may depend on in one argument. */
typedef union {
  struct {
    uint8_t form, dtype, rank;
    bool unit;         /* the last stride is 1 */
    uint8_t alignment; /* of every row, in bytes, up to 16 */
    uint8_t width;     /* of rows of up to 4 that have no gap between; else 0 */
    uint8_t bits;      /* of a plain number that is an integer; else 0 */
    bool large;        /* it is a plain number past 2^24 */
  };
  uint64_t all;
} cg_Facts;

typedef struct {
  int count;
  bool small;
  bool independent; /* a warp's threads can wait for each other, from sm_70 */
  int rank;         /* of the shape that cg.index() runs over, or -1 */
  unsigned char axis[CG_MAX_RANK];
  cg_Facts facts[CG_MAX_ARGUMENTS];
} cg_Signature;

/* Its kernel has a struct for each argument, and a cg_Place after them:
 *   an array     its address, then 8 bytes for each extent and each stride
 *   a number     an i64 if it is 'integer', or else an f64 and an f32
 *   a scalar     its bytes */
typedef struct cg_Variant {
  struct cg_Variant *next;
  cg_Kernel *kernel;
  cg_Signature signature;
  cg_Facts relevant[CG_MAX_ARGUMENTS]; /* a mask of what the code relies on */
  bool integer[CG_MAX_ARGUMENTS], written[CG_MAX_ARGUMENTS];
  bool read[CG_MAX_ARGUMENTS];
  int64_t shared; /* dynamic bytes */
} cg_Variant;

/* The hidden last parameter of a Lua kernel, which tells it about its launch.
 */
typedef struct {
  uint64_t module; /* this and the next go into a cg_FailureSlot as they are */
  int64_t origin[3];            /* a launch may be any box of its whole grid */
  uint64_t slot, claim, serial; /* see cg_Failures */
  int64_t grid[3];
  int64_t extent[CG_MAX_RANK]; /* as many as the rank */
} cg_Place;

typedef struct cg_Generic {
  char name[64];
  ptx_Traits traits; /* as its source reads them */
  bool indexed;      /* its threads find their elements, and spare ones end */
  bool needs_shape;  /* it asks for that element */
  bool has_copies;   /* of the host's values, which each launch checks */
  int64_t block[3];  /* zeros unless it is fixed */
  cg_Variant *variants;
  bool closed;
  bool lasting;            /* it is closed with its state, and not before */
  struct cg_Generic *next; /* of those */
} cg_Generic;

/* Like cg_launch_prepare, but it leaves the code to cg_launch_fit. */
bool cg_generic_plan(cg_Launch *launch, const cg_Generic *generic,
                     cg_Device *device, cg_Error *err);

/* Starts a signature with a launch's part, or for NULL with none. */
void cg_sign_launch(cg_Signature *signature, const cg_Generic *generic,
                    const cg_Device *device, const cg_Launch *launch);
cg_Facts cg_sign_array(cg_Signature *signature, const cg_Array *array);

/* 'any_launch' passes over the rank and the axes. */
cg_Variant *cg_find_variant(const cg_Generic *generic,
                            const cg_Signature *signature, bool any_launch);

/* These fill an argument's slot. If the second refuses, the third says why. */
void cg_pack_array(const cg_Array *array, int64_t *slot);
bool cg_pack_number(cg_Value value, bool integer, char *slot);
const char *cg_number_advice(bool integer);

/* Loads the code, and keeps a copy of the variant with it. */
bool cg_add_variant(cg_Generic *generic, const cg_Variant *variant,
                    cg_Session *session, const char *ptx, const char *messages,
                    size_t messages_size, cg_Error *err);

/* Makes no driver call, so a finalizer may use it. */
void cg_generic_close(cg_Generic *generic, bool modules_are_gone);

/* Queues a run of a fitted launch's blocks, counted from 0 with x fastest. */
bool cg_launch_blocks(const cg_Launch *launch, const cg_Variant *variant,
                      cg_Stream *stream, int64_t first, int64_t count,
                      cg_Error *err);

static inline int64_t cg_plan_blocks(const cg_Plan *plan) {
  return plan->grid[0] * plan->grid[1] * plan->grid[2];
}

#endif
