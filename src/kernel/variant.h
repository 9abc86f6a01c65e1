/* A variant is a generic as compiled for one signature, which is a few facts
 * about the arguments and the launch. A script's launches and an operation's
 * steps both find their variant, and pack its arguments, through this file. */
#ifndef CG_VARIANT_H
#define CG_VARIANT_H

#include "kernel/generic.h"

enum {
  CG_MAX_ARGUMENTS = 64,
  CG_WIDEST_ACCESS = 16, /* The most bytes that a thread moves at once. */
  CG_SMALL =
      1 << 30 /* With all extents and offsets below, indices take 32 bits. */
};

/* An argument is a plain number or boolean, a typed scalar or an array. */
typedef enum { CG_A_NUMBER, CG_A_SCALAR, CG_AN_ARRAY } cg_Form;

typedef struct {
  cg_Form form;
  cg_Dtype dtype; /* A typed scalar's. */
  uint8_t bits;   /* A plain number's; see cg_Facts. */
  union {
    cg_Value value;
    const char *bytes;
    const cg_Array *array;
  };
} cg_Given;

/* What a variant may depend on in one argument. */
typedef union {
  struct {
    uint8_t form, dtype, rank;
    uint8_t step;      /* The last stride if that is 0 or 1, and else 2. */
    uint8_t alignment; /* Every row starts at a multiple of so many bytes. */
    uint8_t
        width;    /* The length of rows of up to 4 with no gap between, or 0. */
    uint8_t bits; /* 32 or 64 for a plain number that is an integer, or 0. */
    bool large : 1;     /* It is a plain number past 2^24. */
    bool steady : 1;    /* It is an array for which cg_is_steady holds. */
    uint8_t length : 3; /* The length of any rows of up to 4, or 0. */
    /* Its columns are contiguous, and 'alignment' is that of those. */
    bool turned : 1;
  };
  uint64_t all;
} cg_Facts;

typedef struct {
  int count;
  int layout; /* Tells how tables were spread into these arguments, or is 0. */
  bool small; /* See CG_SMALL. */
  int sm;     /* The architecture, such as 90. */
  /* The kernel is being recorded, and may start while those before it still
   * run. NVIDIA calls this programmatic dependent launch. Its code must then
   * wait for those by itself; see lua/cudagrid/compiler/overlap.lua. */
  bool overlaps;
  int rank; /* The rank of the shape that cg.index() runs over, or -1. */
  unsigned char axis[CG_MAX_RANK];
  cg_Facts facts[CG_MAX_ARGUMENTS];
} cg_Signature;

/* Its kernel has a struct for each argument, and a cg_Place after them. For an
 * array that holds the address, and then 8 bytes for each extent and stride.
 * For a number it holds an i64 if the number is 'integer', or else an f64 and
 * an f32. For a typed scalar it holds the scalar's bytes. */
typedef struct cg_Variant {
  struct cg_Variant *next;
  cg_Kernel *kernel;
  cg_Signature signature;
  cg_Facts relevant[CG_MAX_ARGUMENTS]; /* A mask of what the code relies on. */
  bool integer[CG_MAX_ARGUMENTS];
  cg_Access access[CG_MAX_ARGUMENTS];
  bool covered[CG_MAX_ARGUMENTS]; /* Each thread sets its own element of it. */
  int64_t shared;                 /* The bytes of dynamic shared memory. */
  bool needs_block; /* Its result may depend on a block that is not fixed. */
} cg_Variant;

/* Fills in a signature whose 'count' and 'layout' are set, and gives the
 * variant for it or NULL. With no launch, a variant for any rank and axes will
 * do. */
const cg_Variant *cg_match(cg_Signature *signature, const cg_Generic *generic,
                           const cg_Device *device, const cg_Launch *launch,
                           const cg_Given *given);

/* These are the parts of cg_match, for arguments that are not at hand as a
 * list. The launch is signed first. */
void cg_sign_launch(cg_Signature *signature, const cg_Generic *generic,
                    const cg_Device *device, const cg_Launch *launch);
cg_Facts cg_sign_array(cg_Signature *signature, cg_Dtype dtype,
                       const cg_Layout *layout, CUdeviceptr address);
cg_Facts cg_sign_scalar(cg_Dtype dtype);
cg_Facts cg_sign_number(cg_Value value, uint8_t bits);
const cg_Variant *cg_find_variant(const cg_Generic *generic,
                                  const cg_Signature *signature,
                                  bool any_launch);

/* During a recording, storage is steady if nothing that has been recorded so
 * far can write it. A kernel that overlaps others may load from it before it
 * waits. */
bool cg_is_steady(const cg_Storage *storage);

/* Writes the arguments to the kernel's 'values'. Gives the index of the first
 * number that does not fit, or -1. */
int cg_pack(const cg_Variant *variant, const cg_Given *given);

/* The first two pack one argument. If a number is refused, the others tell why.
 */
void cg_pack_array(CUdeviceptr address, const cg_Layout *layout, int64_t *slot);
bool cg_pack_number(cg_Value value, bool integer, char *slot);
const char *cg_number_wanted(bool integer);
const char *cg_number_advice(bool integer);

/* Loads the code, and keeps a copy of the variant with it. */
bool cg_add_variant(cg_Generic *generic, const cg_Variant *variant,
                    cg_Device *device, cg_Image image, cg_Error *err);

/* It makes no driver call, so a finalizer may use it. */
void cg_generic_close(cg_Generic *generic, bool modules_are_gone);

#endif
