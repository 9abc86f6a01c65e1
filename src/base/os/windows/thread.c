/* Threads and locks, on Windows. */
#include <process.h>

#include "base/os/windows/system.h"

os_Thread os_thread(void) {
  return GetCurrentThreadId();
}

void os_once(os_Once *once, void (*work)(void)) {
  BOOL is_first;
  InitOnceBeginInitialize((INIT_ONCE *)once, 0, &is_first, NULL);
  if (!is_first) return;
  work();
  InitOnceComplete((INIT_ONCE *)once, 0, NULL);
}

void os_lock(os_Lock *lock) {
  AcquireSRWLockExclusive((SRWLOCK *)lock);
}

void os_unlock(os_Lock *lock) {
  ReleaseSRWLockExclusive((SRWLOCK *)lock);
}

void os_lock_as_reader(os_SharedLock *lock) {
  AcquireSRWLockShared((SRWLOCK *)&lock->lock);
}

/* As on POSIX, a thread that is the writer already is refused. */
bool os_lock_as_writer(os_SharedLock *lock) {
  if (os_is_this_thread(lock->writer)) return false;
  os_lock(&lock->lock);
  lock->writer = os_thread();
  return true;
}

void os_unlock_shared(os_SharedLock *lock) {
  if (os_is_this_thread(lock->writer)) {
    lock->writer = 0;
    os_unlock(&lock->lock);
  } else {
    ReleaseSRWLockShared((SRWLOCK *)&lock->lock);
  }
}

int native_cores(void) {
  DWORD_PTR own, all;
  return GetProcessAffinityMask(GetCurrentProcess(), &own, &all)
             ? __builtin_popcountll(own)
             : 0;
}

static unsigned WINAPI run(void *argument) {
  native_Worker *w = argument;
  w->work(w->job, w->i);
  return 0;
}

bool native_start(native_Worker *worker) {
  worker->thread = _beginthreadex(NULL, 0, run, worker, 0, NULL);
  return worker->thread != 0;
}

void native_join(const native_Worker *worker) {
  HANDLE thread =
      (HANDLE)worker->thread; /* NOLINT(performance-no-int-to-ptr) */
  WaitForSingleObject(thread, INFINITE);
  CloseHandle(thread);
}
