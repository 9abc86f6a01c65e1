-- CUDA C with headers and host code, through cg.compile and cg.load.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local nvrtc, raises = support.needs_nvrtc, support.raises

local function result(module, name, dtype)
  local out = cg.zeros(1, dtype or "f64")
  support.once(module:kernel(name or "k"))(out)
  return out[1]
end

local function source_of(before, expression)
  return ("%s\n__global__ void k(double *out) { *out = %s; }\nint main() {}\n"):format(
    before,
    expression
  )
end

local function evaluate(before, expression, options)
  local module = cg.compile(source_of(before, expression), options)
  return result(module), module.log
end

local function includes(headers)
  return (headers:gsub("%s*(%S+)", "#include <%1>\n"))
end

local function needs_toolkit()
  local beside =
    shell.quote(shell.unix_path(nvrtc()):match("^.*/") .. "../include/")
  local command = "cd %s && test -e cuda/std/limits -o -e cccl/cuda/std/limits"
  shell.needs("the toolkit's headers", command:format(beside))
end

local PROGRAM = includes [[stdio.h stdlib.h stdint.h cstdint cfloat math.h cmath assert.h
  limits type_traits algorithm vector iostream string chrono cuda_runtime.h cuda.h
  device_launch_parameters.h sys/time.h unistd.h thrust/sort.h]] .. [[
using namespace std;
using namespace std::chrono;
using std::cout;
#define CHECK(call) do { cudaError_t e = (call); \
  if (e) { cerr << "failed: }" << cudaGetErrorString(e); exit(1); } } while (0)
const int BLOCK = 64, SPARE = 1;
const string name = R"x(a "quoted" } brace
)x";
static vector<float> a;
int n = 1'000;
typedef float real;
constexpr real twice(real x) { return 2 * x; }
class Timer {
  steady_clock::time_point start{steady_clock::now()};
public:
  Timer() try : start{} {} catch (...) {}
  double seconds() const;
};
double Timer::seconds() const { return '}'; }
__host__ void fill(vector<float> &v) {
#pragma omp parallel for
  for (auto &x : v) x = rand();
}
__global__ void scale(real *a, int n) {
  int i = blockIdx.x * BLOCK + threadIdx.x;
  assert(n > 0);
  if (i < n) a[i] = twice(a[i]) + SPARE;
}
int main(int argc, char **argv) {
  float *d;
  CHECK(cudaMalloc(&d, n * sizeof *d));
  scale<<<(n + BLOCK - 1) / BLOCK, BLOCK>>>(d, n);
  cout << name << endl;
}
]]

function T.test_a_program()
  nvrtc()
  local module, a = cg.compile(PROGRAM), cg.array { 1, 2, 3 }
  lu.assertEquals({ #module:kernels(), module.log }, { 1, "" })
  module:kernel("scale"):with { grid = 1, block = 64 }(a, 3)
  lu.assertEquals(a:totable(), { 3, 5, 7 })
end

function T.test_lines_keep_their_numbers()
  nvrtc()
  local line = select(2, PROGRAM:gsub("\n", "")) + 2
  lu.assertEquals(evaluate(PROGRAM, "__LINE__"), line)
  local message =
    raises(("source.cu(%d): error"):format(line), evaluate, PROGRAM, "oops")
  lu.assertStrContains(message, "1 error detected")
end

function T.test_the_c_headers()
  nvrtc()
  local names, want = {}, {}
  for expression, value in pairs {
    ["sizeof(int8_t) + 10 * sizeof(std::uint16_t) + 100 * sizeof(uintptr_t)"] = 821,
    ["uint8_t(259) + int8_t(255) + uint(1)"] = 3,
    ["INT_MAX"] = 2 ^ 31 - 1,
    ["INT64_MIN"] = -2 ^ 63,
    ["UINT32_MAX + UINT64_C(1)"] = 2 ^ 32,
    ["INT8_MIN + UINT16_MAX"] = 65407,
    ["SIZE_MAX >> 60"] = 15,
    ["FLT_MAX"] = 2 ^ 128 - 2 ^ 104,
    ["FLT_MIN"] = 2 ^ -126,
    ["FLT_EPSILON"] = 2 ^ -23,
    ["FLT_TRUE_MIN"] = 2 ^ -149,
    ["DBL_MIN"] = 2 ^ -1022,
    ["DBL_MAX"] = (2 - 2 ^ -52) * 2 ^ 1023,
    ["DBL_EPSILON"] = 2 ^ -52,
    ["M_PI"] = math.pi,
    ["M_SQRT2"] = math.sqrt(2),
    ["-INFINITY"] = -1 / 0,
    ["std::isnan(NAN) + isinf(HUGE_VAL) * 2"] = 3,
    ["sqrt(16) + std::fabs(-1.f) + fmax(1.f, 2.0) + floor(7u)"] = 14,
    ["sizeof(std::sqrt(1.f)) + 10 * sizeof(sqrt(1))"] = 84,
    ["std::min(2, 3) + std::max(4.0, 1.0) + std::clamp(9, 0, 5) + std::abs(-1)"] = 12,
    ["offsetof(float4, z)"] = 8,
  } do
    names[#names + 1] = ("out[%d] = %s;"):format(#want, expression)
    want[#want + 1] = value
  end
  local module = cg.compile(
    includes "stdint.h limits.h cfloat cmath stddef.h algorithm"
      .. "constexpr float LOWEST = -INFINITY, MISSING = NAN;\n"
      .. '__global__ void k(double *out) { static_assert(LOWEST < 0, ""); (void)MISSING;'
      .. table.concat(names, "\n")
      .. "}"
  )
  local out = cg.zeros(#want, "f64")
  support.once(module:kernel("k"))(out)
  lu.assertEquals(out:totable(), want)
end

function T.test_ndebug_turns_assertions_off()
  nvrtc()
  local before = "#define NDEBUG\n#include <cassert>"
  lu.assertEquals(evaluate(before, "1; assert(!out)"), 1)
end

function T.test_the_cpp_headers()
  needs_toolkit()
  local before = includes "limits type_traits array cmath cuda_fp16.h cooperative_groups.h"
    .. includes "cuda/std/cstdint cuda/std/cfloat cuda/std/climits"
    .. "using namespace std; namespace cg = cooperative_groups;"
  local got, log = evaluate(
    before,
    "numeric_limits<int16_t>::max() + std::is_same<int, int32_t>::value + sqrt(4.f)"
      .. " + std::array<int, 2>{3, 4}[1] + __half2float(__float2half(1))"
      .. " + cg::this_thread_block().size()"
  )
  lu.assertEquals({ got, log }, { 32767 + 1 + 2 + 4 + 1 + 1, "" })
end

function T.test_cub()
  needs_toolkit()
  local before = "#include <cub/cub.cuh>\ntypedef cub::BlockReduce<int, 1> Sum;"
  local body = "0; __shared__ Sum::TempStorage room; *out = Sum(room).Sum(6)"
  lu.skipIf(
    cg.info().libraries.nvrtc.path
      :find(shell.on_windows and "64_1[12]" or "%.so%.1[12]"),
    "needs the CUB of CUDA 13"
  )
  lu.assertEquals(evaluate(before, body), 6)
end

function T.test_classes_serve_both_sides()
  nvrtc()
  local before = [[
    #include <iostream>
    #ifdef __CUDACC__
    #define BOTH __host__ __device__
    #else
    #define BOTH
    #endif
    namespace geometry { enum { X = 1, Y };
    template <class T> struct traits { static const int bonus = 0; };
    template <> struct traits<float> { static const int bonus = 100; };
    struct __align__(8) Point {
      float x, y;
      static int count;
      Point() = default;
      Point(std::istream &in) : x{0}, y(0) { in >> x >> y; }
      BOTH Point(float x, float y) : x(x), y{y} {}
      BOTH float operator()(int axis) const { return axis == X ? x : y; }
      __device__ float sum() const;
      friend std::ostream &operator<<(std::ostream &o, Point p) { return o << p.x; }
      bool operator<(const Point &) const { throw 1; }
    private:
      void print() const { std::cout << *this; }
    };
    float Point::sum() const { return x + y; }
    int Point::count = 0;
    }
    struct Shape { int sides; virtual void draw() { std::cout << sides; } };
    using namespace geometry;]]
  local expression =
    "Point(3, 4)(Y) + Point(10, 20).sum() + traits<float>::bonus"
  lu.assertEquals(
    evaluate(before, expression .. " + 1000 * sizeof(Shape)"),
    16134
  )
end

function T.test_conditions_and_macros()
  nvrtc()
  local before = [[
    #if 0
    it's { no code
    #endif
    #ifdef __cplusplus
    extern "C" {
    #endif
    #ifdef WIDE
    void host(long n) {
    #else
    void host(int n) {
    #endif
      puts("");
    }
    #ifdef __cplusplus
    }
    #endif
    #define MAKE(name, value) __device__ int name() { return value; }
    #define TEST(name) void name()
    MAKE(one, 1)
    TEST(first) { puts(""); }
    MAKE(two, 2)
    typedef int (*Getter)();
    const int STEPS = 4;
    ON_DEVICE int four() { return COUNT; }]]
  local options = { defines = { ON_DEVICE = "__device__", COUNT = "STEPS" } }
  lu.assertEquals(
    evaluate(before, "one() + Getter(two)() + four()", options),
    7
  )
end

function T.test_a_hosts_name_may_be_a_kernels_too()
  nvrtc()
  local before = [[
    #include <string>
    const std::string out = "result.txt";
    const int size = atoi(getenv("SIZE"));
    float total(float *a) { return rand(); }
    struct Log { std::string text; };
    __device__ int f(int size) { int total = size, Log = total; return Log; }]]
  lu.assertEquals(evaluate(before, "f(5)"), 5)
end

function T.test_a_sources_own_definitions_stand()
  nvrtc()
  local before = "typedef unsigned long uint64_t; const float FLT_MAX = 5;"
  lu.assertEquals(
    evaluate(before, "FLT_MAX + sizeof(uint64_t)"),
    shell.on_windows and 9 or 13
  )
  before = "#include <math.h>\nint plain() { return 6; }"
  lu.assertEquals(evaluate(before, "plain()", { flags = "-default-device" }), 6)
end

function T.test_launched_templates_are_instantiated()
  nvrtc()
  local module = cg.compile(
    [[
    #define WIDTH 4
    typedef double real;
    namespace lib {
    template <class T, unsigned N> __global__ void put(T *out) { *out = N; }
    template <class T> void run(T *out) { put<T, 9><<<1, 1>>>(out); }
    void five(int *out) { put<int, 5><<<1, 1>>>(out); }
    template void put<int, 6>(int *);
    template void run<float>(float *);
    }
    struct Tag { static const int size = 7; };
    int main() {
      lib::put<real, WIDTH><<<1, 1>>>(0);
      ::lib::put<real, (WIDTH > 1) + 3> <<<1, 1>>>(0);
    #ifdef NEVER
      lib::put<float, 1><<<1, 1>>>(0);
    #endif
    }]],
    { templates = "lib::put<int, Tag::size>" }
  )
  lu.assertEquals(#module:kernels(), 4)
  lu.assertEquals(result(module, "put<double, 4>"), 4)
  for n = 5, 7 do
    lu.assertEquals(result(module, ("put<int, %d>"):format(n), "i32"), n)
  end
end

function T.test_mistakes_are_explained()
  nvrtc()
  for _, case in ipairs {
    {
      'source.cu(2): note: "f" is host code',
      "\nint f() { return 1; }",
      "f()",
    },
    { 'source.cu(1): note: "n" is host code', "int n = 1;", "n" },
    {
      'note: "f" is host code',
      "struct S { int f() { return 1; } };",
      "S().f()",
    },
    { 'source.cu(1): error: identifier "M"', "const int N = M;", "N" },
    {
      "kernels have std::vector only",
      "#include <vector>",
      "std::vector<int>(1)[0]",
    },
    { "too small", 'const int N = 1; static_assert(N > 1, "too small");', "N" },
    { "source.cu(1): error", "__globl__ void j() {}", "1" },
    { "error", "__device__ void open() {", "1" },
    { 'open source file "absent.h"', '#include "absent.h"', "1" },
  } do
    raises(case[1], evaluate, case[2], case[3])
  end
end

local function load_from(root)
  local folder = root .. "/my kernels, é"
  shell.must("mkdir -p " .. shell.quote(folder .. "/lib"))
  local function write(name, text)
    shell.write(
      folder .. "/" .. name,
      "\239\187\191" .. text:gsub("\n", "\r\n")
    )
    return folder .. "/" .. name
  end
  write(
    "value.h",
    "#pragma once\n#include <lib/util.h>\nconst int VALUE = 40;\n"
  )
  write("lib/value.h", "#define INNER 2\n")
  write(
    "lib/util.h",
    '#pragma once\n#include <stdio.h>\n#include "../value.h"\n#include "value.h"\n'
      .. 'inline void say() { puts(""); }\n__device__ int more() { return MORE; }\n'
  )
  local path =
    write("main.cu", source_of('#include "value.h"', "VALUE + INNER + more()"))
  local module = cg.load(path, { defines = { MORE = 100 } })
  lu.assertEquals(result(module), 142)
  lu.assertStrContains(tostring(module), path)
  raises('lib/util.h(6): error: identifier "MORE"', cg.load, path)
  raises(
    folder .. "/bad.cu(2): error",
    cg.load,
    write("bad.cu", source_of("", "oops"))
  )
  lu.assertEquals(result(cg.load(write("LOUD.CU", source_of("", "7")))), 7)
  raises("'define'", cg.load, path, { define = {} })
  raises("cannot read", cg.load, folder .. "/absent.cu")
  shell.write(path, "\255\254#\0")
  raises("main.cu is in UTF-16", cg.load, path)
  shell.write(path, "int\0")
  raises("main.cu holds a zero byte", cg.load, path)
end

function T.test_loading_a_file()
  nvrtc()
  shell.with_folder(load_from)
end

function T.test_overloads_for_the_host_and_the_device()
  nvrtc()
  local class = [[struct C { C(); __device__ C(int); float v; };
    C::C() : v(0) {}
    __device__ C::C(int x) : v(x) {}]]
  lu.assertEquals(evaluate(class, "C(4).v"), 4)
end

return T
