/* Every call to the operating system goes through this header. The files in os/
 * hold what all systems share, and os/posix/ and os/windows/ hold the rest,
 * under the same names. Paths and other texts are in UTF-8. */
#ifndef CG_OS_H
#define CG_OS_H

#include <stdio.h>

#include "base/error.h"

/* types.h has the threads and locks, and whatever else is a macro on one of the
 * systems. names.h has the names of libraries, and advice on getting them. */
#ifdef _WIN32
#include "base/os/windows/names.h"
#include "base/os/windows/types.h"
#else
#include "base/os/posix/names.h"
#include "base/os/posix/types.h"
#endif

/* thread.c */

/* One core moves memory several times slower than the bus could carry it.
 * Threads pay for themselves from OS_LARGE bytes. */
enum { OS_LARGE = 16 << 20, OS_MAX_WORKERS = 12 };

/* Gives the cores that this thread may use, up to OS_MAX_WORKERS. */
int os_workers(void);

/* Calls work(job, i) for each i below 'count', which is at most OS_MAX_WORKERS,
 * on threads if it can. */
void os_parallel(void (*work)(void *job, int i), void *job, int count);

/* memory.c */

/* These give the bytes that the machine has, and those that the process's
 * container may use, which are 0 without a limit. */
size_t os_total_memory(void);
size_t os_container_limit(void);

/* Gives zeroed memory, of which only the pages in use cost anything, or NULL.
 */
void *os_map(size_t bytes);
void os_unmap(void *memory, size_t bytes);

/* Gives uninitialised memory for a transfer, to be freed with free. */
void *os_buffer(size_t bytes, cg_Error *err);

/* Maps the pages of a large block that nothing has written yet, which saves
 * most of the time that writing it would take. It does nothing to a small
 * block. */
void os_prefault(void *block, size_t bytes);

/* file.c */

/* Gives up to one byte more than 'limit', to be freed with free. */
char *os_read_file(const char *path, size_t limit, size_t *size, cg_Error *err);

/* Refuses a pipe or a terminal, which has no size and could wait for ever. */
FILE *os_open_regular(const char *path, uint64_t *size, cg_Error *err);

/* Reads exactly 'bytes' from the offset 'at'. Several threads may share the
 * file, whose position is undefined afterwards. The error does not name it. */
bool os_read_at(FILE *file, uint64_t at, void *data, size_t bytes,
                cg_Error *err);

/* Calls 'write' on a new file, which takes the place of 'path' only once it is
 * whole and on the disk. A writer that fails by itself says why in 'err'. */
typedef bool os_Writer(FILE *file, const void *data, cg_Error *err);
bool os_replace_file(const char *path, os_Writer *write, const void *data,
                     cg_Error *err);

bool os_can_read(const char *path);

/* Counts the bytes of a path up to and with its last separator. */
int os_folder_length(const char *path);

/* folder.c keeps files that are named by a number, and that only this user can
 * have written. It reports no failure, as a cache needs none. */

/* Gives cudagrid's folder among the user's caches, to be freed with free, or
 * NULL. */
char *os_cache_folder(void);

/* Gives a whole file, to be freed with free, or NULL. Reading counts as a use.
 */
char *os_read_private(const char *folder, uint64_t name, size_t limit,
                      size_t *size);

/* Makes the folder if need be. No reader ever sees a part of the file. */
void os_write_private(const char *folder, uint64_t name, const void *data,
                      size_t size);

/* Removes those files that were used least recently, until the rest take at
 * most 'limit' bytes. It leaves every other kind of file alone. */
void os_prune_private(const char *folder, uint64_t limit);

/* process.c */

/* Gives an environment variable, or NULL if it is unset or empty. */
const char *os_variable(const char *name);

/* The first gives seconds, on a clock that is never set. The second sleeps for
 * a tenth of a millisecond, or for as little as the system can. */
double os_now(void);
void os_nap(void);

/* Lets another thread or process have this core, if one is waiting for it. */
void os_yield(void);

/* Gives bits that differ from call to call. They are not fit for secrets. */
uint64_t os_entropy(void);

/* Has the process call a function as it exits, and tells whether it will. Every
 * call must give the same function, which may run more than once. */
bool os_at_exit(void (*handler)(void));

/* The second is true in a child that was forked after a call of the first. */
void os_watch_forks(void);
bool os_forked(void);

/* Between the first two, each Ctrl-C adds to the count that the third gives,
 * and is then passed on to the host's handler. Where the host has none, Ctrl-C
 * ends the process as ever. The first gives the count so far. */
unsigned os_watch_interrupts(void);
void os_unwatch_interrupts(void);
unsigned os_interrupts(void);

/* rank.c serves a process that a launcher has started along with others. Each
 * function is called once at most. The first two tell whether they can work. */

/* The handler gets the status with which the process exits. */
bool os_at_exit_with_status(void (*handler)(int status));

/* Has a thread call 'look' ten times a second, for as long as the process runs.
 */
bool os_keep_watch(void (*look)(void));

/* Waits, for two seconds at most, until the launcher has read what this process
 * has written to stdout and stderr. */
void os_await_reader(void);

/* Between these two, a small process, the witness, says so on stderr if this
 * one dies. */
void os_call_witness(int rank);
void os_dismiss_witness(void);

/* library.c */

/* Libraries are never closed. The second tells why the first gave NULL. The
 * third looks in the library, and then in those that it uses. */
void *os_open_library(const char *name);
const char *os_library_error(void);
void *os_symbol(void *library, const char *name);

/* Gives the running program as a library, with all those that it is linked to.
 */
void *os_open_program(void);

/* Opens a file in the places where the CUDA toolkit is installed. */
void *os_open_in_toolkit(const char *file);

/* Opens NVIDIA's driver. If it cannot, 'problem' is NULL when there is no
 * driver, and else says what is wrong with it. */
void *os_open_driver(const char **problem);

/* Names the file that defines a symbol, or else the library that lacks it. The
 * text lasts until this thread's next call. */
const char *os_library_path(void *library, const char *symbol);

/* Spells out a C++ symbol, to be freed with free, or gives NULL. */
char *os_demangle(const char *symbol);

/* bell.c makes descriptors for an event loop to wait on. A bell is readable
 * from the time that any thread rings it, until it is hushed. */

typedef intptr_t os_Bell;

bool os_open_bell(os_Bell *bell, cg_Error *err);
void os_ring_bell(os_Bell bell);
void os_hush_bell(os_Bell bell);
void os_close_bell(os_Bell bell);

/* terminal.c */

bool os_is_terminal(FILE *file);

/* Tells whether stdout is a terminal that shows colours, and readies it for
 * them and for UTF-8. */
bool os_shows_color(void);

/* Between these two, Ctrl-C calls 'handler' in place of the host's, and ends
 * the process if that gives false. The calls do not nest. */
void os_catch_interrupts(bool (*handler)(void));
void os_release_interrupts(void);

/* Gives the next line of stdin in UTF-8, with any "\n", to be freed with free.
 * It gives NULL at the end of the input, and after a Ctrl-C that was caught. */
char *os_read_line(bool *interrupted);

/* Whether more input waits at the terminal, as in the middle of a paste. */
bool os_has_input(void);

/* Calls 'work' while this thread's C library takes text to be UTF-8. */
void os_in_utf8(void (*work)(void *job), void *job);

#endif
