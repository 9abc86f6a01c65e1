/* The part of os.h that is macros on POSIX. It does without <windows.h>, whose
 * many macros would clash with the names in other files. */
#ifndef CG_OS_TYPES_H
#define CG_OS_TYPES_H

#include "base/error.h"

typedef unsigned long os_Thread;

typedef struct {
  void *state; /* An INIT_ONCE */
} os_Once;

typedef struct {
  void *state; /* An SRWLOCK */
} os_Lock;

/* It has one writer, or many readers. */
typedef struct {
  os_Lock lock;
  _Atomic os_Thread writer; /* No thread has the number 0. */
} os_SharedLock;

/* clang-format off */
#define OS_ONCE {0}
#define OS_LOCK {0}
#define OS_SHARED_LOCK {OS_LOCK, 0}
/* clang-format on */

os_Thread os_thread(void);
#define os_is_this_thread(thread) ((thread) == os_thread())
void os_once(os_Once *once, void (*work)(void));
void os_lock(os_Lock *lock);
void os_unlock(os_Lock *lock);
void os_lock_as_reader(os_SharedLock *lock);
bool os_lock_as_writer(os_SharedLock *lock);
void os_unlock_shared(os_SharedLock *lock);
#define os_lock_file _lock_file
#define os_unlock_file _unlock_file
void *os_find_bytes(const void *data, size_t size, const void *part,
                    size_t length);

/* Gives this thread's arithmetic on long double all its bits. Windows starts
 * each thread with only those of a double. */
void os_use_long_doubles(void);

/* Gives this thread the default rounding, with subnormals and without traps. */
void os_use_default_floats(void);

/* What libjpeg calls boolean. */
typedef unsigned char os_JpegFlag;

#endif
