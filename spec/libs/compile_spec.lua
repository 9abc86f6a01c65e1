-- cg.compile, with whichever NVRTC is found.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"
local words_of = require "support.words"

local T = {}
local nvrtc, raises = support.needs_nvrtc, support.raises

local BOM = "\239\187\191"
local SCALE = [[
extern "C" __global__ void scale(float *a, float k, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) a[i] *= k;
}
]]

local function result(kernel, dtype)
  local out = cg.zeros(1, dtype or "f64")
  support.once(kernel)(out)
  return out[1]
end

local function evaluate(expression, options, prelude)
  local source = (prelude or "")
    .. "__global__ void k(double *out) { *out = "
    .. expression
    .. "; }"
  return result(cg.compile(source, options):kernel("k"))
end

local function check_scale(module)
  local a = cg.from_function(1000, function(i)
    return i
  end)
  module:kernel("scale"):over(a)(a, 0.5, 999)
  cg.verify(a, function(i)
    return i < 1000 and i / 2 or i
  end)
end

function T.test_a_launch()
  nvrtc()
  local module = cg.compile(SCALE)
  check_scale(module)
  lu.assertEquals({ module:kernels(), module.log }, { { "scale" }, "" })
  lu.assertStrContains(module.ptx, ".entry scale(")
  lu.assertEquals(cg.compile(""):kernels(), {})
  lu.assertNil(cg.load_string(support.header).log)
end

function T.test_the_cpu_device_runs_and_makes_modules()
  nvrtc()
  local cpu, module = cg.device("cpu"), cg.compile(SCALE)
  support.using(cpu, check_scale, module)
  module = support.using(cpu, cg.compile, SCALE, { name = "my scale.cu" })
  support.using(cpu, check_scale, cg.load_string(module.ptx))
  local code = "local a = cg.ones(1); "
    .. "local k = cg.compile(%q, { name = 'my scale.cu' }):kernel('scale'); "
    .. "try(function() k:over(9)(a, 2, 9); cg.sync() end)"
  lu.assertStrContains(
    support.child_on_cpu(code:format(SCALE)),
    "my scale.cu:3"
  )
end

function T.test_numbers_and_booleans_as_defines()
  nvrtc()
  local values = { 0, -3, 2 ^ 53, -2 ^ 63, 2 ^ 64, 0.1, -1 / 3, 1e-7, 1e300 }
  local defines, names = { YES = true, NO = false, SEVEN = 7.0, LESS = -2 }, {}
  for i, value in ipairs(values) do
    defines["V" .. i], names[i] = value, "(double)V" .. i
  end
  local module = cg.compile(
    ("__device__ double each[] = {%s};"):format(table.concat(names, ", "))
      .. "__device__ int some[] = {YES, NO, SEVEN / 2, SEVEN % 4, 1-LESS};",
    { defines = defines }
  )
  lu.assertEquals(module:global("each", "f64"):totable(), values)
  lu.assertEquals(module:global("some", "i32"):totable(), { 1, 0, 3, 3, 3 })
  if not support.has_integers then return end
  module = cg.compile(
    "__device__ long long ends[] = {MIN / 2, MAX};",
    { defines = { MIN = math.mininteger, MAX = math.maxinteger } }
  )
  lu.assertEquals(
    module:global("ends", "i64"):totable(),
    { -4611686018427387904, math.maxinteger }
  )
end

function T.test_typed_scalars_as_defines()
  nvrtc()
  local defines = {
    WHOLE = 2.0,
    SINGLE = cg.f32(2),
    DOUBLE = cg.f64(2),
    HALF = cg.f16(2),
    TENTH = cg.f32(0.1),
    LARGE = cg.f32(-1e30),
    BYTE = cg.u8(200),
    WORD = cg.u32(1),
    LEAST = cg.i32(-2 ^ 31),
    LONG = cg.i64(1),
    ALL = cg.u64("0xFFFFFFFFFFFFFFFF"),
    YES = cg.bool(true),
  }
  local floats = cg.array { 0.1, -1e30 }
  for expression, want in pairs {
    ["1 / WHOLE + 1 / SINGLE + 1 / DOUBLE + 1 / HALF"] = 1.5,
    ["sizeof(SINGLE) + 10 * sizeof(DOUBLE) + 100 * sizeof(LEAST)"] = 484,
    TENTH = floats[1],
    ["0-LARGE"] = -floats[2],
    ["BYTE + YES + (WORD - 2)"] = 200,
    ["WORD - 2"] = 2 ^ 32 - 1,
    LEAST = -2 ^ 31,
    ["(LONG << 40) + (ALL >> 60)"] = 2 ^ 40 + 15,
  } do
    local source = ("__device__ double x[] = {(double)(%s)};"):format(
      expression
    )
    local module = cg.compile(source, { defines = defines })
    lu.assertEquals(module:global("x", "f64")[1], want, expression)
  end
end

function T.test_a_fraction_ignores_the_locale()
  nvrtc()
  local output = support.child [[
    if not os.setlocale("de_DE.UTF-8", "numeric") then return print("none") end
    local m = cg.compile("__device__ int n = 4 * (X);", { defines = { X = 1.5 } })
    print(m:global("n", "i32"):totable()[1])
  ]]
  lu.skipIf(output == "none\n", "needs a German locale")
  lu.assertEquals(output, "6\n")
end

function T.test_text_stays_text()
  nvrtc()
  local text = [[a  b, 'c' "d" \ %s %1 $HOME `e` // é -DX=1]]
  local module = cg.compile(
    "EMPTY __device__ TYPE text[] = TEXT; __device__ int n[] = {CODE, LIST};",
    {
      defines = {
        TEXT = '"' .. text:gsub('["\\]', "\\%0") .. '"',
        TYPE = "unsigned char",
        CODE = "010 + 'a' == 105",
        LIST = "0x10, -2",
        EMPTY = "",
      },
    }
  )
  lu.assertEquals(module:global("text", "u8"):bytes(), text .. "\0")
  lu.assertEquals(module:global("n", "i32"):totable(), { 1, 16, -2 })
end

local function include_from(root)
  local first, second = root .. "/my  headers, é", root .. "/it's -I"
  local function write(folder, name, text)
    shell.run("mkdir -p " .. shell.quote(folder))
    shell.write(folder .. "/" .. name, text)
  end
  write(first, "a.h", "#define A 1\r\n")
  write(second, "a.h", "#define A 2\n")
  write(second, "b.h", "#define B 10\n")
  write(second, "marked.h", BOM .. "#define C 1\n")
  lu.assertEquals(
    evaluate("C", { include = second }, "#include <marked.h>\n"),
    1
  )
  local prelude = '#include "a.h"\n#include <b.h>\n'
  lu.assertEquals(
    evaluate("A + B", { include = { first, second } }, prelude),
    11
  )
  lu.assertEquals(evaluate("A + B", { include = second }, prelude), 12)
end

function T.test_include_folders()
  nvrtc()
  shell.with_folder(include_from)
  raises('open source file "b.h"', cg.compile, "#include <b.h>")
end

local function needs_header(name)
  local beside =
    shell.quote(shell.unix_path(nvrtc()):match("^.*/") .. "../include/")
  local command = "cd %s && test -e %s -o -e cccl/%s"
  shell.needs(name, command:format(beside, name, name))
end

function T.test_the_toolkits_headers()
  needs_header("cuda_fp16.h")
  local half = "__half2float(__float2half(2049.5f))"
  lu.assertEquals(evaluate(half, nil, "#include <cuda_fp16.h>\n"), 2050)
end

function T.test_the_toolkits_standard_library()
  needs_header("cuda/std/cstdint")
  local prelude = "#include <cuda/std/cstdint>\n"
  lu.assertEquals(evaluate("cuda::std::uint8_t(259)", nil, prelude), 3)
end

local TEMPLATES = [[
#define REAL double
template <int N> __device__ int bias = 10 * N;
namespace lib {
template <class T, int N> __global__ void put(T *out) { *out = N + bias<N>; }
}
]]

function T.test_templates()
  nvrtc()
  local names =
    { "lib::put<REAL, WIDTH>", "&lib::put<int, 1 + 1>", "&bias<WIDTH>" }
  local module =
    cg.compile(TEMPLATES, { templates = names, defines = { WIDTH = 4 } })
  lu.assertEquals(#module:kernels(), 2)
  lu.assertEquals(result(module:kernel(names[1])), 44)
  lu.assertEquals(result(module:kernel("lib::put<int, 1 + 1>"), "i32"), 22)
  lu.assertEquals(module:global(names[3], "i32")[1], 40)
  module:global("bias<WIDTH>", "i32"):fill(100)
  lu.assertEquals(result(module:kernel("put<double, 4>")), 104)
  raises("f64", result, module:kernel(names[1]), "f32")
  module = cg.compile(TEMPLATES, { templates = "lib::put<float, 1>" })
  lu.assertEquals(result(module:kernel("put"), "f32"), 11)
  raises('"get" is undefined', cg.compile, TEMPLATES, { templates = "get<1>" })
end

function T.test_warnings_are_logged()
  nvrtc()
  local source = SCALE .. "__global__ void k() { int idle; }"
  local module = cg.compile(source, { name = "mine.cu" })
  lu.assertStrContains(module.log, "mine.cu(5): warning")
  lu.assertStrContains(module.log, '"idle" was declared but never referenced')
  check_scale(module)
  lu.assertEquals(cg.compile(source, { flags = "-w" }).log, "")
end

function T.test_errors_come_whole()
  nvrtc()
  local lines = { "__global__ void k(int *a) {" }
  for i = 2, 91 do
    lines[i] = ("  a[0] = a[1] + unknown_%d;"):format(i)
  end
  local source = table.concat(lines, "\n") .. "}"
  local message = raises(
    "cannot compile 100%s é.cu",
    cg.compile,
    source,
    { name = "100%s é.cu" }
  )
  lu.assertTrue(#message > 4096)
  lu.assertStrContains(
    message,
    '100%s é.cu(91): error: identifier "unknown_91"'
  )
  lu.assertStrContains(message, "90 errors detected")
  raises("source.cu(2): error", cg.compile, "\nint int;")
end

function T.test_flags()
  nvrtc()
  lu.assertEquals(evaluate("__cplusplus", { flags = "-std=c++14" }), 201402)
  lu.assertEquals(evaluate("A + B", { flags = { "-DA=1", "-DB=2" } }), 3)
  for _, flag in ipairs { "-lineinfo", "--generate-line-info" } do
    local module = cg.compile(SCALE, { flags = flag })
    lu.assertStrContains(module.ptx, ".loc")
    lu.assertEquals(module.log, "")
  end
  raises("unrecognized option --fast", cg.compile, SCALE, { flags = "--fast" })
  raises("made no PTX of source.cu", cg.compile, SCALE, { flags = "-dlto" })
end

function T.test_the_architecture()
  nvrtc()
  local own = tonumber(table.concat(cg.device().limits.capability))
  lu.skipIf(own < 75, "needs sm_75")
  local chosen = evaluate("__CUDA_ARCH__") / 10
  lu.assertTrue(chosen <= own and chosen >= math.min(own, 86))
  for _, flags in ipairs {
    "-arch=compute_75",
    " -arch=sm_75",
    { "--gpu-architecture", "compute_75" },
  } do
    local module = cg.compile(SCALE, { flags = flags })
    lu.assertStrContains(module.ptx, ".target sm_75")
    lu.assertEquals(module.log, "")
    check_scale(module)
  end
  raises(
    "invalid value for --gpu-architecture",
    cg.compile,
    SCALE,
    { flags = "-arch=sm_1" }
  )
end

function T.test_line_ends_and_encodings()
  nvrtc()
  local source = "#define SUM 1 \\\r\n + 2\r\n// caf\233\r\n"
  for i, variant in ipairs { source, BOM .. source, (source:gsub("\n", "")) } do
    lu.assertEquals(
      evaluate("SUM + __LINE__", nil, variant),
      7,
      "variant " .. i
    )
  end
  raises("source.cu(4): error", cg.compile, BOM .. source .. "int int;")
  raises("is in UTF-16", cg.compile, "\255\254#\0")
end

-- None of these gets as far as NVRTC.
function T.test_bad_arguments()
  local many = words_of(("-w "):rep(1025))
  for _, case in ipairs {
    { "'define'", { define = {} } },
    { "the name must be a string, got 1", { name = 1 } },
    { "defines must be a table such as {N = 4}, got 'N'", { defines = "N" } },
    { "must be names, as in {N = 4}, got 1", { defines = { "N" } } },
    {
      "must be names, as in {N = 4}, got 'A B'",
      { defines = { ["A B"] = 1 } },
    },
    { "the define N must be a finite number", { defines = { N = 1 / 0 } } },
    { "got cg.f32(inf)", { defines = { N = cg.f32(1 / 0) } } },
    { "got cg.null", { defines = { N = cg.null } } },
    { "got nan", { defines = { N = 0 / 0 } } },
    { "got a table", { defines = { N = {} } } },
    { "a line of text, got a string", { defines = { N = "1\n#error" } } },
    { "holds a zero byte", { defines = { N = "1\0" } } },
    { "include must be a line of text", { include = "" } },
    { "flags must be a line of text", { flags = { fast = "yes" } } },
    { "templates must be a line of text", { templates = { "f<1>", 2 } } },
    { "at most 1024 defines, folders and flags, got 1025", { flags = many } },
    { "at most 1024 templates, got 1025", { templates = many } },
  } do
    raises(case[1], cg.compile, SCALE, case[2])
  end
  raises("table", cg.compile, SCALE, "-w")
  raises("the source must be a string, got nil", cg.compile)
  raises("the source holds a zero byte", cg.compile, SCALE .. "\0")
  raises("not a path", cg.compile, "my kernels/scale.cu")
end

function T.test_without_nvrtc()
  local code =
    "try(cg.compile, ''); print(cg.info().libraries.nvrtc.path, cg.ones(3):sum())"
  for library, words in pairs {
    [shell.build .. "/none.so"] = "cannot load CUDAGRID_NVRTC: "
      .. shell.build
      .. "/none.so",
    ["./Makefile"] = "cannot load CUDAGRID_NVRTC: ./Makefile",
    [shell.other_library] = shell.other_library
      .. " has no nvrtcVersion: it is no NVRTC",
  } do
    local output = support.child(code, { CUDAGRID_NVRTC = library })
    lu.assertStrContains(output, "cg.compile needs NVRTC: ")
    lu.assertStrContains(output, words)
    lu.assertStrContains(output, "Kernels in Lua or PTX need none\nnil\t3")
  end
end

return T
