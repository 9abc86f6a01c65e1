// The functions that Lua kernels take from CUDA's math library, libdevice.
// "make ptx" turns this file into math.ptx.
#define BOTH(name, parameters, body)                                           \
  extern "C" __device__ float name##_f32 parameters(float) { return body; }    \
  extern "C" __device__ double name##_f64 parameters(double) { return body; }
#define X(type) (type x)
#define X_Y(type) (type x, type y)
#define UNARY(name) BOTH(name, X, name(x))
#define BINARY(name) BOTH(name, X_Y, name(x, y))

UNARY(exp)
UNARY(expm1)
UNARY(log)
UNARY(log1p)
UNARY(log2)
UNARY(log10)
UNARY(sin)
UNARY(cos)
UNARY(tan)
UNARY(asin)
UNARY(acos)
UNARY(atan)
UNARY(sinh)
UNARY(cosh)
UNARY(tanh)
UNARY(erf)
BINARY(atan2)
BINARY(hypot)
BINARY(pow)
BINARY(fmod)

// Every operand is a float, so that all the calls look alike.
template <class T> static __device__ T split(T x, bool wants_exponent) {
  int exponent;
  T fraction = frexp(x, &exponent);
  return wants_exponent ? exponent : fraction;
}

BOTH(fraction, X, split(x, false))
BOTH(exponent, X, split(x, true))
BOTH(ldexp, X_Y, ldexp(x, (int)y))
