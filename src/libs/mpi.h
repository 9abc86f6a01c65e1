/* MPI, which joins the processes that a launcher has started.
 *
 * Open MPI's handles are pointers, and those of MPICH and its kin are ints.
 * Either is passed as a word is, so one table serves both. A handle that MPI is
 * to write must be 0 beforehand, since MPICH writes only its low half. */
#ifndef CG_MPI_H
#define CG_MPI_H

#include "driver/library.h"

typedef uintptr_t cg_Handle;

/* MPI calls these as it copies a communicator's attribute, and deletes it. */
typedef int cg_OnCopy(cg_Handle, int, void *, void *, void *, int *);
typedef int cg_OnDelete(cg_Handle, int, void *, void *);

/* clang-format off */
#define CG_MPI(F)                                                              \
  F(Init_thread, (int *, char ***, int, int *))                                \
  F(Initialized, (int *))                                                      \
  F(Finalize, (void))                                                          \
  F(Finalized, (int *))                                                        \
  F(Abort, (cg_Handle, int))                                                   \
  F(Comm_rank, (cg_Handle, int *))                                             \
  F(Comm_size, (cg_Handle, int *))                                             \
  F(Comm_dup, (cg_Handle, cg_Handle *))                                        \
  F(Comm_split_type, (cg_Handle, int, int, cg_Handle, cg_Handle *))            \
  F(Comm_free, (cg_Handle *))                                                  \
  F(Comm_set_errhandler, (cg_Handle, cg_Handle))                               \
  F(Comm_create_keyval, (cg_OnCopy *, cg_OnDelete *, int *, void *))           \
  F(Comm_set_attr, (cg_Handle, int, void *))                                   \
  F(Test, (cg_Handle *, int *, void *))                                        \
  F(Isend, (const void *, int, cg_Handle, int, int, cg_Handle, cg_Handle *))   \
  F(Irecv, (void *, int, cg_Handle, int, int, cg_Handle, cg_Handle *))         \
  F(Ibcast, (void *, int, cg_Handle, int, cg_Handle, cg_Handle *))             \
  F(Iallgather, (const void *, int, cg_Handle, void *, int, cg_Handle,         \
    cg_Handle, cg_Handle *))                                                   \
  F(Ireduce, (const void *, void *, int, cg_Handle, cg_Handle, int, cg_Handle, \
    cg_Handle *))                                                              \
  F(Iallreduce, (const void *, void *, int, cg_Handle, cg_Handle, cg_Handle,   \
    cg_Handle *))

/* Each has its name here, Open MPI's symbol, and MPICH's number. */
#define CG_MPI_HANDLES(H)                                                      \
  H(world, "comm_world", 0x44000000)                                           \
  H(self, "comm_self", 0x44000001)                                             \
  H(no_info, "info_null", 0x1c000000)                                          \
  H(fatal, "errors_are_fatal", 0x54000000)                                     \
  H(byte, "byte", 0x4c00010d)                                                  \
  H(i32, "int32_t", 0x4c000439)                                                \
  H(i64, "int64_t", 0x4c00083a)                                                \
  H(f32, "float", 0x4c00040a)                                                  \
  H(f64, "double", 0x4c00080b)                                                 \
  H(max, "op_max", 0x58000001)                                                 \
  H(min, "op_min", 0x58000002)                                                 \
  H(sum, "op_sum", 0x58000003)                                                 \
  H(prod, "op_prod", 0x58000004)

typedef struct {
  cg_Library file;
#define F(name, params) int (*name) params; /* NOLINT */
  CG_MPI(F)
#undef F
#define H(name, symbol, number) cg_Handle name;
  CG_MPI_HANDLES(H)
#undef H
  const void *in_place;
  int by_machine; /* This is MPI_COMM_TYPE_SHARED. */
} cg_Mpi;
/* clang-format on */

enum { CG_MPI_SERIALIZED = 2 }; /* Threads may take turns at calling MPI. */

/* What the environment tells about how this process was started. */
typedef struct {
  const char *variable; /* The one that shows a launcher, or NULL. */
  int size;             /* It has started at least so many processes. */
} cg_Launcher;

cg_Launcher cg_launcher(void);

/* Whether the host has an MPI of its own, and has started it. */
bool cg_host_has_mpi(void);

/* Gives the host's MPI, or else the one that suits the launcher. */
const cg_Mpi *cg_mpi(void);

#endif
