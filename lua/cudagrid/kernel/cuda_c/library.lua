-- What stands in for the headers that NVRTC lacks or cannot read. Their #include lines
-- are left out, and one prelude declares what device code can use of them. As with nvcc,
-- whose headers include each other, it matters little which ones a source names.
local core = require "cudagrid.core"
local set_of = require "cudagrid.compiler.set"
local sorted_keys = require "cudagrid.compiler.keys"

local library = {}

local C_HEADERS =
  set_of [[assert ctype errno fenv float inttypes iso646 limits locale
  math setjmp signal stdalign stdarg stdbool stddef stdint stdio stdlib string time uchar
  wchar wctype]]

-- libcu++ has these under cuda/std.
local TWINS =
  set_of [[array bit complex concepts functional numbers numeric optional
  ratio span tuple variant]]

local HOST_HEADERS =
  set_of [[algorithm any atomic barrier bitset charconv chrono codecvt
  compare condition_variable deque exception execution filesystem format forward_list
  fstream future initializer_list iomanip ios iosfwd iostream istream iterator limits list
  locale map memory mutex new ostream queue random ranges regex set shared_mutex
  source_location sstream stack stdexcept streambuf string string_view system_error thread
  type_traits typeindex typeinfo unordered_map unordered_set utility valarray vector
  version bits/stdc++.h

  alloca.h complex.h conio.h dirent.h dlfcn.h fcntl.h getopt.h immintrin.h libgen.h
  malloc.h memory.h mpi.h omp.h pthread.h sched.h semaphore.h strings.h unistd.h windows.h
  x86intrin.h xmmintrin.h emmintrin.h

  builtin_types.h cuda.h cuda_device_runtime_api.h cuda_gl_interop.h cuda_profiler_api.h
  cuda_runtime.h cuda_runtime_api.h device_atomic_functions.h device_functions.h
  device_launch_parameters.h device_types.h driver_functions.h driver_types.h
  math_functions.h vector_functions.h vector_types.h cudnn.h curand.h nccl.h nvml.h nvrtc.h
  nvToolsExt.h]]

local HOST_FOLDERS = set_of "sys GL GLFW nvtx3"

-- The interfaces of these libraries are for the host, but bring types that kernels use.
local NUMERIC =
  set_of [[cublas.h cublas_v2.h cublasLt.h cufft.h cufftXt.h cusolverDn.h
  cusparse.h cusparse_v2.h]]

---Tells whether a header is left out, whatever the device code names.
---@param header string
---@return boolean
function library.stands_in(header)
  return C_HEADERS[header:match("^(.*)%.h$") or header:match("^c(.*)")]
    or HOST_HEADERS[header]
    or TWINS[header]
    or NUMERIC[header]
    or header == "cub/cub.cuh"
    or HOST_FOLDERS[header:match("^(.-)/")]
    or false
end

-- The rest of Thrust is for the host, and NVRTC cannot read most of it.
local THRUST = set_of "complex functional limits pair swap tuple"

---Tells whether a header is left out. Thrust and CUB take seconds to compile, and so stay
---only if the device code names them.
---@param header string
---@param needs cudagrid.CNeeds
---@return boolean
function library.omits(header, needs)
  local folder = header:match("^(thrust)/") or header:match("^(cub)/")
  if folder == "thrust" and not THRUST[header:match("/(.*)%.h$")] then
    return true
  end
  return library.stands_in(header) or folder ~= nil and not needs.words[folder]
end

-- NVRTC defines assert before it reads a source, which may then define NDEBUG.
local ASSERT =
  "#ifdef NDEBUG\n#undef assert\n#define assert(e) ((void)0)\n#endif"

---Gives the C headers as files, since the toolkit's headers include some of them too.
---@return string[] names, string[] texts
function library.c_headers()
  local names, texts = {}, {}
  for _, name in ipairs(sorted_keys(C_HEADERS)) do
    for _, spelling in ipairs { name .. ".h", "c" .. name } do
      names[#names + 1], texts[#texts + 1] =
        spelling, name == "assert" and ASSERT or ""
    end
  end
  return names, texts
end

---NVRTC reads the toolkit's headers as they are, even from a folder that a user names.
---@param folder string
---@return boolean
function library.is_toolkit(folder)
  return (
    core.read_source(folder .. "/cuda_runtime.h", true)
    or core.read_source(folder .. "/cuda/std/version", true)
  ) ~= nil
end

-- CUDA gives `long` the size that it has on the system, which is 32 bits on Windows.
local LONGS = core.on_windows
    and [[LONG_MAX 2147483647L; ULONG_MAX 4294967295UL;
SIZE_MAX ULLONG_MAX; PTRDIFF_MIN LLONG_MIN; PTRDIFF_MAX LLONG_MAX;]]
  or [[LONG_MAX 9223372036854775807L; ULONG_MAX 18446744073709551615UL;
SIZE_MAX ULONG_MAX; PTRDIFF_MIN LONG_MIN; PTRDIFF_MAX LONG_MAX;]]

local MACROS = LONGS
  .. [[
CHAR_BIT 8; SCHAR_MIN (-128); SCHAR_MAX 127; UCHAR_MAX 255;
CHAR_MIN ('\xff' < 0 ? -128 : 0); CHAR_MAX ('\xff' < 0 ? 127 : 255);
SHRT_MIN (-32768); SHRT_MAX 32767; USHRT_MAX 65535;
INT_MIN (-INT_MAX - 1); INT_MAX 2147483647; UINT_MAX 4294967295U;
LONG_MIN (-LONG_MAX - 1); LLONG_MIN (-LLONG_MAX - 1);
LLONG_MAX 9223372036854775807LL; ULLONG_MAX 18446744073709551615ULL;
RAND_MAX INT_MAX; EXIT_SUCCESS 0; EXIT_FAILURE 1; EOF (-1);
offsetof(type, member) ((size_t)__INTADDR__(&((type *)0)->member));
INFINITY __INFINITY__; HUGE_VALF INFINITY; HUGE_VAL ((double)INFINITY);
NAN __NAN__; MAXFLOAT 3.40282347e38F;
M_E 2.718281828459045; M_LOG2E 1.4426950408889634; M_LOG10E 0.4342944819032518;
M_LN2 0.6931471805599453; M_LN10 2.302585092994046; M_PI 3.141592653589793;
M_PI_2 1.5707963267948966; M_PI_4 0.7853981633974483; M_1_PI 0.3183098861837907;
M_2_PI 0.6366197723675814; M_2_SQRTPI 1.1283791670955126;
M_SQRT2 1.4142135623730951; M_SQRT1_2 0.7071067811865476;
FLT_RADIX 2; FLT_MANT_DIG 24; FLT_DIG 6; FLT_MIN_EXP (-125); FLT_MAX_EXP 128;
FLT_MIN_10_EXP (-37); FLT_MAX_10_EXP 38; FLT_MIN 1.17549435e-38F;
FLT_MAX 3.40282347e38F; FLT_EPSILON 1.1920929e-7F; FLT_TRUE_MIN 1.40129846e-45F;
DBL_MANT_DIG 53; DBL_DIG 15; DBL_MIN_EXP (-1021); DBL_MAX_EXP 1024;
DBL_MIN_10_EXP (-307); DBL_MAX_10_EXP 308; DBL_MIN 2.2250738585072014e-308;
DBL_MAX 1.7976931348623157e308; DBL_EPSILON 2.220446049250313e-16;
DBL_TRUE_MIN 4.9406564584124654e-324;]]

-- Each row has the end of a name such as int8_t, the type, the start of the names of its
-- limits in <limits.h>, and its suffix in literals and in formats. They are the types
-- that libcu++ gives NVRTC, so that a source may include its headers too.
local INTEGERS = {
  { "8", "char", "CHAR", "", "" },
  { "16", "short", "SHRT", "", "" },
  { "32", "int", "INT", "", "" },
  { "64", "long long", "LLONG", "LL", "ll" },
  { "max", "long long", "LLONG", "LL", "ll" },
  { "ptr", "long long", "LLONG", "LL", "ll" },
}

-- The next two map a name to its declaration. `names` lists the macros in order.
local macros, types, names = {}, {}, {}

---@param definition string
local function add_macro(definition)
  local name = definition:match("^[%w_]+")
  macros[name], names[#names + 1] = definition, name
end

for definition in MACROS:gmatch("%s*([^;]+);") do
  add_macro(definition)
end

for _, row in ipairs(INTEGERS) do
  local width, type, limit, suffix, format =
    row[1], row[2], row[3], row[4], row[5]
  local signed, upper = limit == "CHAR" and "SCHAR" or limit, width:upper()
  for _, kind in ipairs(tonumber(width) and { "", "_least", "_fast" } or { "" }) do
    local name = "int" .. kind .. width
    types[name .. "_t"], types["u" .. name .. "_t"] =
      "signed " .. type, "unsigned " .. type
    add_macro(("%s_MIN %s_MIN"):format(name:upper(), signed))
    add_macro(("%s_MAX %s_MAX"):format(name:upper(), signed))
    add_macro(("U%s_MAX U%s_MAX"):format(name:upper(), limit))
  end
  local unsigned = (type == "char" or type == "short") and "" or "U" .. suffix
  add_macro(("INT%s_C(x) x"):format(upper) .. suffix:gsub("^.", "##%0"))
  add_macro(("UINT%s_C(x) x"):format(upper) .. unsigned:gsub("^.", "##%0"))
  for letter in ("diuoxX"):gmatch(".") do
    add_macro(('PRI%s%s "%s%s"'):format(letter, upper, format, letter))
  end
end
types.uint, types.ushort, types.ulong =
  "unsigned", "unsigned short", "unsigned long"
types.u_char, types.u_int = "unsigned char", "unsigned"
types.ssize_t = core.on_windows and "long long" or "long"
types.float_t, types.double_t = "float", "double"
types.nullptr_t = "decltype(nullptr)"

-- NVRTC has these for float and double. C++ also takes integers and mixed types.
local UNARY =
  set_of [[acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp
  exp2 expm1 fabs floor ilogb lgamma llrint llround log log10 log1p log2 logb lrint lround
  nearbyint rint round sin sinh sqrt tan tanh tgamma trunc isfinite isinf isnan signbit]]
local BINARY =
  set_of "atan2 copysign fdim fmax fmin fmod hypot nextafter pow remainder"
local OTHER_GLOBALS =
  set_of [[abs labs llabs fma frexp ldexp modf nan remquo scalbn
  scalbln printf malloc free memcpy memset clock clock_t size_t ptrdiff_t]]
local BUILT_IN = set_of "move forward initializer_list"

local OVERLOADS = [[
template <class T> struct __cg_number {};
#define __CG_NUMBER(T) template <> struct __cg_number<T> { typedef double type; };
#define __CG_INTEGER(T) __CG_NUMBER(signed T) __CG_NUMBER(unsigned T)
__CG_INTEGER(char) __CG_INTEGER(short) __CG_INTEGER(int) __CG_INTEGER(long)
__CG_INTEGER(long long) __CG_NUMBER(char) __CG_NUMBER(bool)
__CG_NUMBER(float) __CG_NUMBER(double)
#define __CG_DOUBLE(T) typename __cg_number<T>::type
#define __CG_UNARY(f) template <class T, class = __CG_DOUBLE(T)> \
inline auto f(T x) -> decltype(f(0.0)) { return f(double(x)); }
#define __CG_BINARY(f) template <class T, class U, class = __CG_DOUBLE(T), \
class = __CG_DOUBLE(U)> inline double f(T x, U y) { return f(double(x), double(y)); }]]

-- libcu++ has no <algorithm>.
local ALGORITHMS = {
  min = "constexpr const T &min(const T &a, const T &b) { return b < a ? b : a; }",
  max = "constexpr const T &max(const T &a, const T &b) { return a < b ? b : a; }",
  clamp = "constexpr const T &clamp(const T &x, const T &low, const T &high) "
    .. "{ return x < low ? low : high < x ? high : x; }",
  swap = "inline void swap(T &a, T &b) { T t = static_cast<T &&>(a); "
    .. "a = static_cast<T &&>(b); b = static_cast<T &&>(t); }",
}

local CUB =
  [[block/block_discontinuity block/block_exchange block/block_histogram
  block/block_load block/block_radix_sort block/block_reduce block/block_scan
  block/block_store warp/warp_reduce warp/warp_scan]]

-- After "using namespace std", a template with such a name is taken to be std's.
local STD_TEMPLATES =
  [[^numeric_limits$ ^is_ ^enable_if ^conditional ^remove_ ^decay
  ^make_ ^common_type ^integral_constant$ ^array$ ^pair$ ^tuple ^get$]]

---@param word string
---@param is_template boolean It comes before a '<'.
---@return boolean
function library.may_be_std(word, is_template)
  for pattern in (is_template and STD_TEMPLATES or ""):gmatch("%S+") do
    if word:find(pattern) then return true end
  end
  return ALGORITHMS[word] ~= nil
end

---@param name string
---@return boolean
local function is_global(name)
  local plain = name:match("^(.*)f$")
  return types[name] ~= nil
    or UNARY[name]
    or BINARY[name]
    or OTHER_GLOBALS[name]
    or UNARY[plain]
    or BINARY[plain]
    or plain == "fma"
end

---Lists the toolkit's headers that have what the device code needs.
---@param needs cudagrid.CNeeds
---@param borrowed string[] The names to take from libcu++.
---@return string[]
local function toolkit_headers(needs, borrowed)
  local set = {}
  for _, name in ipairs(borrowed) do
    set[name == "numeric_limits" and "cuda/std/limits" or "cuda/std/utility"] =
      true
  end
  set["cuda/std/type_traits"] = set["cuda/std/utility"]
  for header in pairs(needs.headers) do
    if TWINS[header] and set["cuda/std/utility"] then
      set["cuda/std/" .. header] = true
    elseif NUMERIC[header] then
      set["cuComplex.h"], set["cuda_fp16.h"], set["cuda_bf16.h"] =
        true, true, true
    elseif header == "cub/cub.cuh" and needs.words.cub then
      for name in CUB:gmatch("%S+") do
        set["cub/" .. name .. ".cuh"] = true
      end
    end
  end
  return sorted_keys(set)
end

---Writes the prelude. It declares only what is named, which keeps it quick to compile and
---out of the way of a source's own names.
---@param needs cudagrid.CNeeds
---@return string[] lines
---@return table<integer, string> guesses By line, the names that libcu++ may not have.
function library.prelude(needs)
  local lines, guesses, borrowed, words = {}, {}, {}, needs.words
  local function add(format, ...)
    for line in format:format(...):gmatch("[^\n]+") do
      lines[#lines + 1] = line
    end
  end
  for _, name in ipairs(sorted_keys(needs.std)) do
    local is_own = is_global(name) or ALGORITHMS[name] or BUILT_IN[name]
    borrowed[#borrowed + 1] = not is_own and name or nil
  end
  for _, header in ipairs(toolkit_headers(needs, borrowed)) do
    add("#if __has_include(<%s>)\n#include <%s>\n#endif", header, header)
  end
  for _, name in ipairs(names) do
    if not needs.own[name] then
      add("#ifndef %s\n#define %s\n#endif", name, macros[name])
    end
  end
  for _, name in ipairs(sorted_keys(types)) do
    if not needs.own[name] then add("typedef %s %s;", types[name], name) end
  end
  add(OVERLOADS)
  for _, name in ipairs(sorted_keys(words)) do
    if UNARY[name] then add("__CG_UNARY(%s)", name) end
    if BINARY[name] then add("__CG_BINARY(%s)", name) end
  end
  if needs.headers["cufft.h"] or needs.headers["cufftXt.h"] then
    add("typedef float cufftReal; typedef double cufftDoubleReal;")
    add("typedef float2 cufftComplex; typedef double2 cufftDoubleComplex;")
  end
  add("namespace std {")
  for _, name in ipairs(sorted_keys(needs.std)) do
    if ALGORITHMS[name] then add("template <class T> %s", ALGORITHMS[name]) end
    if is_global(name) then add("using ::%s;", name) end
  end
  for _, name in ipairs(borrowed) do
    add("using ::cuda::std::%s;", name)
    guesses[#lines] = name
  end
  add("}")
  return lines, guesses
end

return library
