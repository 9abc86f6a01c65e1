/* A stand-in for libcuda that runs kernels and takes its time, as a GPU does,
 * so that event loops can be tested without one. It is the CPU device under
 * NVIDIA's names, but each event is reached only DELAY after it was placed. */
#include "cpu/api/context.h"
