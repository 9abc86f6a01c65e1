-- What nvcc builds: cubins, fatbins, and PTX with C++ in it.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"
local shell = require "support.shell"

local raises = support.raises
local T = {}

local SOURCE = [[
  struct Affine { char sign; double scale; const int *shift; };
  __device__ int bias[2] = {3, 4};
  extern "C" __global__ void fill(float *a, float x, int n) {
    int i = blockIdx.x * blockDim.x + threadIdx.x;
    if (i < n) a[i] = x + bias[1];
  }
  namespace ns {
    template <class T> __global__ void apply(char c, Affine f, const T *in, T *out) {
      out[threadIdx.x] = c * f.sign * f.scale * in[threadIdx.x] + *f.shift;
    }
    template __global__ void apply<double>(char, Affine, const double *, double *);
  }
]]

local built = {}
local function build(format)
  built[format] = built[format] or support.nvcc(SOURCE, format)
  return built[format]
end

for _, format in ipairs { "ptx", "cubin", "fatbin" } do
  T["test_" .. format] = function()
    if format ~= "ptx" then support.needs_gpu() end
    local module = shell.with_file(build(format), cg.load)
    lu.assertEquals(#module:kernels(), 2)
    local a = cg.zeros(100)
    module:global("bias", "i32")[2] = 10
    module:kernel("fill", "f32*, f32, i32"):over(a, { block = 64 })(a, 2, 100)
    cg.verify(a, 12)
    raises("has 2 items", module.kernel, module, "fill", "f32*, f32")
    raises("item 3", module.kernel, module, "fill", "f32*, f32, i64")

    local apply = module:kernel("apply"):with { grid = 1, block = 2 }
    local f = cg.struct { cg.i8(-1), cg.f64(0.5), cg.array({ 7 }, "i32") }
    local out = cg.empty(2, "f64")
    apply(cg.i8(3), f, cg.array({ 2, 4 }, "f64"), out)
    lu.assertEquals(out:totable(), { 4, 1 })
    raises("must be an array of f64", apply, cg.i8(3), f, a, out)
  end
end

-- Runs code in a child, where `module` is the cubin.
local function with_cubin(code, env)
  return shell.with_file(build("cubin"), function(path)
    return support.child(
      ("local module = cg.load(%q) "):format(path) .. code,
      env
    )
  end)
end

function T.test_a_binary_needs_types_and_a_block()
  local code = [[
    try(module.kernel, module, "fill")
    local fill = module:kernel("fill", "f32*, f32, i32")
    try(fill.over, fill, 10)]]
  local output = with_cubin(code, not support.on_gpu() and shell.fake() or nil)
  lu.assertStrMatches(output, ".*give a signature.*\n.*needs a block.*")
end

function T.test_the_cpu_device_takes_no_binary()
  for _, format in ipairs { "cubin", "fatbin" } do
    support.using("cpu", raises, "runs PTX only", cg.load_string, build(format))
  end
end

function T.test_a_driver_that_cannot_list_a_binary()
  local code = [[
    try(module.kernels, module)
    try(module.kernel, module, "absent")
    try(module.kernel, module, "fill", "struct(12)")
    module:kernel("fill", "f32*, f32, i32"):with { grid = 1, block = 1 }(cg.ones(1), 1, 1)]]
  local output = with_cubin(code, shell.fake())
  lu.assertEquals(select(2, output:gsub("R550", "")), 3)
end

function T.test_truncated_binaries()
  for _, format in ipairs { "cubin", "fatbin" } do
    local data = build(format)
    for _, size in ipairs { 4, 20, 100, math.floor(#data / 2), #data - 1 } do
      raises("truncated", cg.load_string, data:sub(1, size))
    end
  end
  raises("no cubin", cg.load, "/bin/sh")
end

return T
