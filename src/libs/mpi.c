/* Recognising a launcher, and loading the MPI that goes with it. */
#include "libs/mpi.h"

#include <stdlib.h>
#include <string.h>

static int number_in(const char *variable) {
  const char *text = os_variable(variable);
  return text ? (int)strtol(text, NULL, 10) : 0;
}

/* An mpirun inside a Slurm job sets Slurm's variables too, so its own come
 * first. Slurm runs even an interactive shell as a step, of one task. */
cg_Launcher cg_launcher(void) {
  static const char *const sizes[] = {"OMPI_COMM_WORLD_SIZE", "PMI_SIZE",
                                      "MPI_LOCALNRANKS"};
  static const char *const ranks[] = {"PMIX_RANK", "PMI_RANK", "PMI_ID"};
  static const char *const slurm = "SLURM_STEP_NUM_TASKS";
  for (size_t i = 0; i < sizeof sizes / sizeof *sizes; i++)
    if (number_in(sizes[i]))
      return (cg_Launcher){sizes[i], number_in(sizes[i])};
  int tasks = number_in(slurm);
  for (size_t i = 0; i < sizeof ranks / sizeof *ranks; i++)
    if (os_variable(ranks[i]))
      return (cg_Launcher){ranks[i], tasks ? tasks : number_in(ranks[i]) + 1};
  return (cg_Launcher){tasks > 1 ? slurm : NULL, tasks};
}

bool cg_host_has_mpi(void) {
  int (*initialized)(int *), started = 0;
  *(void **)&initialized = os_symbol(os_open_program(), "MPI_Initialized");
  if (initialized) initialized(&started);
  return started;
}

/* A program that names one of Open MPI's objects has its own copy of it, which
 * the library then uses too. So the program is asked first. */
static cg_Handle object_in(void *library, const char *name) {
  cg_Text symbol = cg_text("ompi_mpi_%s", name);
  void *object = os_symbol(os_open_program(), symbol.text);
  return (cg_Handle)(object ? object : os_symbol(library, symbol.text));
}

static void find_handles(void *table) {
  cg_Mpi *mpi = table;
  void *library = os_open_library(mpi->file.path);
  bool is_open_mpi = os_symbol(library, "ompi_mpi_comm_world");
#define H(name, symbol, number)                                                \
  mpi->name = is_open_mpi ? object_in(library, symbol) : (number);
  CG_MPI_HANDLES(H)
#undef H
  intptr_t in_place = is_open_mpi ? 1 : -1;
  memcpy((void *)&mpi->in_place, &in_place, sizeof in_place);
  mpi->by_machine = is_open_mpi ? 0 : 1;
}

/* Open MPI's mpirun suits only its own library, and a launcher that speaks PMI
 * only MPICH. With any other, Open MPI is tried first. */
const cg_Mpi *cg_mpi(void) {
#define F(name, params) {"MPI_" #name, offsetof(cg_Mpi, name)},
  static const cg_Symbol symbols[] = {CG_MPI(F){0}};
#undef F
  static cg_Mpi table;
  cg_Wanted wanted = {.title = "MPI",
                      .variable = "CUDAGRID_MPI",
                      .advice = OS_MPI_ADVICE,
                      .files = {OS_MPICH_FILES, OS_OPEN_MPI_FILE},
                      .symbols = symbols,
                      .prepare = find_handles};
  void *program = os_open_program();
  const char *only = os_symbol(program, "MPI_Init")
                         ? os_library_path(program, "MPI_Init")
                     : os_variable("OMPI_COMM_WORLD_SIZE") ? OS_OPEN_MPI_FILE
                                                           : NULL;
  if (only)
    memcpy((void *)wanted.files, (const char *[CG_CUDAS]){only},
           sizeof wanted.files);
  else if (os_variable("PMI_RANK") || os_variable("PMI_ID"))
    memcpy((void *)wanted.files, (const char *[CG_CUDAS]){OS_MPICH_FILES},
           sizeof wanted.files);
  return cg_system_library(&wanted, &table);
}
