/* The parts of POSIX that the stand-ins and hosts of the tests use, and Windows
 * lacks. The Makefile puts this before each of those files. */
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>

#define NOGDI
#include <winsock2.h>

/* WSAPoll refuses a list that has no socket. */
static inline int poll(struct pollfd *wanted, int count, int milliseconds) {
  if (wanted->fd != INVALID_SOCKET) return WSAPoll(wanted, count, milliseconds);
  Sleep(milliseconds);
  return 0;
}

/* A signal is private to one C library. So this presses Ctrl-C as the console
 * does, which calls the system's CtrlRoutine on a new thread. */
static inline int press_ctrl_c(void) {
  FARPROC found =
      GetProcAddress(GetModuleHandleA("kernelbase.dll"), "CtrlRoutine");
  LPTHREAD_START_ROUTINE routine;
  memcpy(&routine, &found, sizeof routine);
  HANDLE thread = CreateThread(NULL, 0, routine, NULL, 0, NULL);
  WaitForSingleObject(thread, INFINITE);
  return !CloseHandle(thread);
}

#define raise(signal) press_ctrl_c()

/* MinGW frees thread-local variables before it calls a library's destructors,
 * in which a stand-in checks them. It asks for that through this function. */
int __mingwthr_key_dtor(DWORD key, void (*destroy)(void *)) { /* NOLINT */
  (void)key, (void)destroy;
  return 0;
}

/* Aligned blocks need a `free` of their own, so every block is made one. */
static inline void *zeroed_block(size_t bytes) {
  void *block = _aligned_malloc(bytes, 16);
  return block ? memset(block, 0, bytes) : NULL;
}

#define posix_memalign(block, alignment, bytes)                                \
  (!(*(block) = _aligned_malloc(bytes, alignment)))
#define malloc(bytes) zeroed_block(bytes)
#define calloc(count, size) zeroed_block((count) * (size))
#define free _aligned_free
