// The kernel of sums.lua, with CUB's BlockReduce.
#include <cub/block/block_reduce.cuh>

// CUB gives the sum to the first thread alone, which shares it.
template <int THREADS, typename T> __device__ T block_sum(T x) {
  using Reduce = cub::BlockReduce<T, THREADS>;
  __shared__ typename Reduce::TempStorage storage;
  __shared__ T result;
  T sum = Reduce(storage).Sum(x);
  if (threadIdx.x == 0) result = sum;
  __syncthreads();
  return result;
}

template <int THREADS, typename T>
__device__ void mix(const T *a, T *b, int trips) {
  int i = blockIdx.x * THREADS + threadIdx.x;
  T x = a[i];
  for (int trip = 0; trip < trips; trip++)
    x = (block_sum<THREADS>(x) * (T(1) / THREADS) + x) * T(0.5);
  b[i] = x;
}

#define MIX(dtype, T, THREADS)                                                 \
  extern "C" __global__ void __launch_bounds__(THREADS)                        \
      mix_##dtype##_##THREADS(const T *a, T *b, int trips) {                   \
    mix<THREADS>(a, b, trips);                                                 \
  }

MIX(f32, float, 128)
MIX(f32, float, 256)
MIX(f32, float, 1024)
MIX(f64, double, 256)
