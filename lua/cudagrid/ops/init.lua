-- Defines the array operations, as functions of `cg` and methods of arrays. The code of
-- each is in family/, and is loaded only when the operation is first called.
local core = require "cudagrid.core"
local operation = require "cudagrid.ops.recipe.operation"

local cg, class = core.public, core.array

---Gives a stand-in for a function of family/, which loads the module at its first call.
---@param module string
---@param name string
---@return function
local function deferred(module, name)
  local f
  return function(...)
    f = f or require("cudagrid.ops.family." .. module)[name]
    return f(...)
  end
end

local operate = deferred("arithmetic", "operate")
local reduce, sort = deferred("reduction", "reduce"), deferred("sort", "sort")
local transform = deferred("fourier", "transform")

-- These are the element-wise operations of one, two and three operands.
local ELEMENTWISE = {
  [[neg abs sign floor ceil round trunc sqrt rsqrt exp expm1 log log2 log10 log1p
  sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf isnan isinf isfinite signbit
  logical_not bnot conj angle]],
  [[add sub mul div idiv mod pow minimum maximum atan2 hypot less less_equal greater
  greater_equal equal not_equal logical_and logical_or logical_xor band bor bxor
  copysign logaddexp bitwise_left_shift bitwise_right_shift]],
  "clip fma",
}

-- If no argument is an array, these three keep the meanings that kernel/init.lua and
-- the binding have given them for numbers.
local in_lua = { idiv = cg.idiv, fma = cg.fma, rsqrt = cg.rsqrt }

for operands, names in ipairs(ELEMENTWISE) do
  for name in names:gmatch("%S+") do
    cg[name] = operation(name, operands, operate)
  end
end

for name in ("add sub mul div idiv mod pow band bor bxor"):gmatch("%S+") do
  class["__" .. name] = cg[name]
end

class.__shl, class.__shr = cg.bitwise_left_shift, cg.bitwise_right_shift

for event, name in pairs { __unm = "neg", __bnot = "bnot" } do
  local unary = cg[name]
  class[event] = function(a) -- Lua passes the operand twice.
    return (unary(a))
  end
end

for name, of_numbers in pairs(in_lua) do
  local of_arrays, is_array = cg[name], core.is_array
  cg[name] = function(...)
    local a, b, c = ...
    return (
      (is_array(a) or is_array(b) or is_array(c)) and of_arrays or of_numbers
    )(...)
  end
end

local clip = cg.clip
function cg.clip(x, low, high, ...)
  if low == nil then low = -math.huge end
  if high == nil then high = math.huge end
  return (clip(x, low, high, ...))
end

function cg.square(x, ...)
  return (cg.mul(x, x, ...))
end

function cg.reciprocal(x, ...)
  return (cg.div(1, x, ...))
end

---@param re number
---@param im number
---@return cudagrid.Complex
function core.new_complex(re, im)
  return require("cudagrid.kernel.library.complex").new(re, im)
end

local complex = operation("complex", 2, deferred("arithmetic", "complex"))
function cg.complex(re, im, ...)
  if im == nil then im = 0 end
  if type(re) ~= "number" or type(im) ~= "number" then
    return (complex(re, im, ...))
  end
  core.nothing_more(...)
  return core.new_complex(re, im)
end

cg.nextafter = operation("nextafter", 2, deferred("arithmetic", "nextafter"))
cg.where = operation("where", 3, deferred("arithmetic", "where"))
cg.dot = operation("dot", 2, reduce)
cg.cross = operation("cross", 2, deferred("contraction", "cross"))
cg.matmul = operation("matmul", 2, deferred("matmul", "matmul"))

local methods = class.members
local REDUCTIONS =
  "sum prod min max mean std var norm any all count_nonzero logsumexp"
for name in REDUCTIONS:gmatch("%S+") do
  methods[name] = operation(name, 1, reduce)
end

---Sets these names to the functions of the modules of family/ that have them.
---@param owner table
---@param modules table<string, string>
local function define(owner, modules)
  for module, names in pairs(modules) do
    for name in names:gmatch("%S+") do
      owner[name] = deferred(module, name)
    end
  end
end

define(cg, {
  join = "concat stack",
  making = "empty_like zeros_like ones_like full_like eye meshgrid broadcast_arrays",
  custom = "elementwise reduction",
  random = "random normal seed",
  contraction = "outer tensordot",
  einsum = "einsum",
  correlate = "correlate",
  facts = "can_cast finfo iinfo isdtype result_type",
})
define(methods, {
  reduction = "argmin argmax",
  composite = "softmax diff",
  join = "resized split unstack",
  making = "tril triu real imag",
  repetition = "tile repeated roll pad",
  gather = "take take_along",
  scatter = "put add_at bincount",
  selection = "nonzero unique",
  order = "topk searchsorted",
  quantile = "median quantile",
  histogram = "histogram",
})
define(
  core,
  { gather = "pick", scatter = "place", making = "complex_linspace" }
)
methods.astype = operation("astype", 1, deferred("cast", "astype"))
methods.cumsum = operation("cumsum", 1, deferred("cumsum", "cumsum"))
methods.cumprod = operation("cumprod", 1, deferred("cumsum", "cumprod"))
methods.sort = operation("sort", 1, sort)
methods.argsort = operation("argsort", 1, sort)

cg.fft, cg.linalg = {}, {}
for name in
  ("fft ifft fftn ifftn rfft irfft rfftn irfftn hfft ihfft"):gmatch "%S+"
do
  cg.fft[name] = operation(name, 1, transform)
end
define(cg.fft, { frequency = "fftfreq rfftfreq fftshift ifftshift" })
define(cg.linalg, {
  ["linalg.calls"] = [[cholesky det eigh eigvalsh inv lstsq matrix_power matrix_rank pinv qr
    slogdet solve svd svdvals]],
  ["linalg.norm"] = "diagonal matrix_norm matrix_transpose trace vecdot vector_norm",
})
for name in ("cross matmul outer tensordot"):gmatch "%S+" do
  cg.linalg[name] = cg[name]
end

core.sequence = operation("range", 5, deferred("sequence", "fill"))

core.write_piece = function(operands, nodes)
  return require "cudagrid.ops.fusion.init"(operands, nodes)
end

local assign = operation("copy_from", 1, deferred("cast", "assign"), true)

---The binding calls this for the fills and copies that need a kernel.
---@param to cudagrid.Array
---@param from cudagrid.Array|number|boolean
function core.assign(to, from)
  assign(from, { out = to })
end
