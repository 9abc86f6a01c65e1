/* The small steps that each system takes in its own way, and from which the
 * files of this folder build os.h. A step that fails sets errno. */
#ifndef CG_OS_NATIVE_H
#define CG_OS_NATIVE_H

#include <sys/types.h>

#include "base/os.h"

/* Threads */

typedef struct {
  void (*work)(void *job, int i);
  void *job;
  int i;
  uintptr_t thread;
} native_Worker;

/* Counts the cores that this thread may use, or gives 0 if it cannot tell. */
int native_cores(void);

/* The first calls work(job, i) on a new thread, and the second waits for it. */
bool native_start(native_Worker *worker);
void native_join(const native_Worker *worker);

/* Memory */

/* The first gives memory for a large block, to be freed with free. The second
 * asks for larger pages than usual, where a system gives them for the asking.
 */
void *native_large_block(size_t bytes);
void native_prefer_huge_pages(void *pages, size_t bytes);

/* Files. A descriptor is the C library's, and no child process inherits it. */

/* The room for a path, in bytes. */
enum { NATIVE_PATH = 4096 };

#define NATIVE_NOT_REGULAR "it is not a regular file"

/* Puts a value of errno into words. */
const char *native_reason(int failure);

/* Opens a file to read. Unless 'may_wait', opening a pipe does not wait. */
int native_open(const char *path, bool may_wait);
ssize_t native_read_at(int fd, void *data, size_t bytes, uint64_t at);

/* Finds the file that a path leads to, past any links, and whether it exists
 * yet. It gives NULL, or else says why that file may not be replaced. */
const char *native_find_target(const char *path, char target[NATIVE_PATH],
                               bool *exists);

/* Makes a file that must be new. It gets the permissions of the file 'model',
 * or the usual ones if that is NULL. */
int native_create(const char *path, const char *model);

/* The first waits until the file is on the disk. The second replaces 'to' in
 * one step. */
bool native_sync(int fd);
bool native_rename(const char *from, const char *to);
void native_remove(const char *path);

/* A private file is a regular one that only this user can have written. */

/* The first refuses any other file. The second records that it was used. */
int native_open_private(const char *path, uint64_t *size);
void native_mark_used(int fd);

/* The first makes a new file for 'size' bytes. The second makes a folder. */
int native_create_private(const char *path, size_t size);
void native_make_private_folder(const char *path);

/* Tells the size of a private file, and its last use in any unit of time. */
bool native_describe_private(const char *path, uint64_t *size, int64_t *used);

/* Calls 'visit' with the name of each entry of a folder. */
void native_list(const char *folder, void (*visit)(void *job, const char *name),
                 void *job);

#endif
