// The loop of functions.lua for each function, with CUDA's own library.
#define LOOP(name, T, expression)                                              \
  extern "C" __global__ void name(const T *xs, const T *ys, T *sums, T step,   \
                                  int trips) {                                 \
    int i = blockIdx.x * blockDim.x + threadIdx.x;                             \
    T x = xs[i], y = ys[i], sum = 0;                                           \
    for (int trip = 0; trip < trips; trip++, x += step, y += step)             \
      sum += expression;                                                       \
    sums[i] = sum;                                                             \
  }
#define BOTH(name, expression)                                                 \
  LOOP(name##_f32, float, expression) LOOP(name##_f64, double, expression)
#define UNARY(name) BOTH(name, name(x))
#define BINARY(name) BOTH(name, name(x, y))

template <class T> __device__ T sum_of_frexp(T x) {
  int exponent;
  T fraction = frexp(x, &exponent);
  return fraction + exponent;
}

UNARY(exp) UNARY(expm1) UNARY(sinh) UNARY(cosh) UNARY(tanh) UNARY(erf)
UNARY(log) UNARY(log1p) UNARY(log2) UNARY(log10)
UNARY(sin) UNARY(cos) UNARY(tan) UNARY(asin) UNARY(acos) UNARY(atan)
BINARY(atan2) BINARY(hypot) BINARY(pow) BINARY(fmod)
BOTH(frexp, sum_of_frexp(x))
BOTH(ldexp, ldexp(x, trip % 16))
