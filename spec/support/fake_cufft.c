/* A stand-in for cuFFT, to go with the stand-in driver. It transforms nothing,
 * but prints how many plans there are at each transform. It fails a transform
 * whose plan is gone, and complains of plans that are left at the end. */
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

enum { MOST_PLANS = 1024, INVALID_PLAN = 1 };

static bool is_live[MOST_PLANS];
static int made, live;

/* The signatures are the library's, whatever a stand-in needs of them. */
#pragma GCC diagnostic ignored "-Wunused-parameter"

int cufftCreate(int *plan) {
  is_live[ *plan = made++ % MOST_PLANS] = true;
  live++;
  return 0;
}

int cufftDestroy(int plan) {
  is_live[plan] = false;
  live--;
  return 0;
}

int cufftSetAutoAllocation(int plan, int allocates) {
  return allocates;
}

int cufftMakePlanMany64(int plan, int rank, int64_t *lengths, int64_t *in,
                        int64_t in_stride, int64_t in_distance, int64_t *out,
                        int64_t out_stride, int64_t out_distance, int type,
                        int64_t count, size_t *work) {
  *work = 64;
  return 0;
}

int cufftSetStream(int plan, void *stream) {
  return 0;
}

int cufftSetWorkArea(int plan, uint64_t address) {
  return address == 0;
}

int cufftXtExec(int plan, uint64_t in, uint64_t out, int sign) {
  printf("%d\n", live);
  return is_live[plan] ? 0 : INVALID_PLAN;
}

__attribute__((destructor)) static void report(void) {
  if (live) printf("fake_cuda: %d plans were never destroyed\n", live);
}
