/* The part of os.h that POSIX has ready under other names. */
#ifndef CG_OS_TYPES_H
#define CG_OS_TYPES_H

#include <pthread.h>

typedef pthread_t os_Thread;
typedef pthread_once_t os_Once;
typedef pthread_mutex_t os_Lock;

/* It has one writer, or many readers. */
typedef pthread_rwlock_t os_SharedLock;

#define OS_ONCE PTHREAD_ONCE_INIT
#define OS_LOCK PTHREAD_MUTEX_INITIALIZER
#define OS_SHARED_LOCK PTHREAD_RWLOCK_INITIALIZER
#define os_thread pthread_self
#define os_is_this_thread(thread) pthread_equal(thread, pthread_self())
#define os_once pthread_once
#define os_lock pthread_mutex_lock
#define os_unlock pthread_mutex_unlock
#define os_lock_as_reader pthread_rwlock_rdlock
#define os_lock_as_writer(lock) (pthread_rwlock_wrlock(lock) == 0)
#define os_unlock_shared pthread_rwlock_unlock
#define os_lock_file flockfile
#define os_unlock_file funlockfile
#define os_find_bytes memmem

/* Gives this thread's arithmetic on long double all its bits. Here it has them
 * from the start. */
#define os_use_long_doubles() ((void)0)

/* Gives this thread the default rounding, with subnormals and without traps. */
#define os_use_default_floats() fesetenv(FE_DFL_ENV)

/* What libjpeg calls boolean. */
typedef int os_JpegFlag;

#endif
