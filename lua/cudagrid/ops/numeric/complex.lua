-- The element-wise operations and the reducers for complex elements. The arithmetic itself
-- is the kernel language's; see kernel/library/complex.lua and analytic.lua.
local analytic = require "cudagrid.kernel.library.analytic"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local library = require "cudagrid.kernel.library.complex"
local map = require "cudagrid.ops.skeleton.map"
local reducers = require "cudagrid.ops.numeric.reducers"
local view = require "cudagrid.ops.recipe.view"

local cg, bind = core.public, code.bind
local larger_part, with_sign = library.larger_part, library.with_sign
local complex = {}

-- These functions run on the device.
---@type table<string, function>
local on = {}

function on.sign(z)
  local size = larger_part(z)
  if size == 0 and z.re == z.im then return cg.complex(0, 0) end
  if size == math.huge then
    local x, y = z.re / size, z.im / size -- An infinite part gives NaN.
    if x == 0 then return cg.complex(x, with_sign(1, z.im)) end
    return cg.complex(y == 0 and with_sign(1, z.re) or x, y)
  end
  return z / size / (z / size):abs()
end

---Each operation is a function, or an expression of its operands a, b and c. They are
---grouped by their results, which are complex, real or bool.
---@type table<string, table<string, function|string>>
local groups = {
  complex = {
    add = "a + b",
    sub = "a - b",
    mul = "a * b",
    div = "a / b",
    pow = "a ^ b",
    neg = "-a",
    fma = "a * b + c",
    sign = on.sign,
    asinh = analytic.asinh,
    acosh = analytic.acosh,
    atanh = analytic.atanh,
  },
  real = { abs = "a:abs()", angle = "a:angle()" },
  bool = {
    equal = "cg.real(a) == cg.real(b) and cg.imag(a) == cg.imag(b)",
    not_equal = "cg.real(a) ~= cg.real(b) or cg.imag(a) ~= cg.imag(b)",
    isnan = "a.re ~= a.re or a.im ~= a.im",
    isinf = "math.abs(a.re) == math.huge or math.abs(a.im) == math.huge",
    isfinite = "math.abs(a.re) < math.huge and math.abs(a.im) < math.huge",
    logical_and = "cg.bool(a) and cg.bool(b)",
    logical_or = "cg.bool(a) or cg.bool(b)",
    logical_xor = "cg.bool(a) ~= cg.bool(b)",
    logical_not = "not cg.bool(a)",
  },
}
local FUNCTIONS =
  [[conj round sqrt rsqrt exp expm1 log log2 log10 log1p sin cos tan
  asin acos atan sinh cosh tanh]]
for name in FUNCTIONS:gmatch("%S+") do
  groups.complex[name] = ("cg.%s(a)"):format(name)
end

-- This is about how many instructions an element takes. Other operations count as FUNCTION.
local WEIGHTS =
  { add = 2, sub = 2, neg = 2, conj = 1, round = 2, mul = 6, fma = 8 }
WEIGHTS.div, WEIGHTS.abs, WEIGHTS.angle, WEIGHTS.exp = 50, 25, 30, 70
local FUNCTION = 200

-- A real operand stays real, which halves the work and keeps inf * 0 out of the result.
function on.typed(f, COMPLEX, FLOAT, ...)
  return f(kit.each(function(x)
    return cg.cast(x, type(x) == "table" and COMPLEX or FLOAT)
  end, ...))
end

function on.compared(f, ...)
  return f(kit.each(function(x)
    return type(x) == "boolean" and cg.i32(x) or x
  end, ...))
end

---Prepares an element-wise operation that has a complex operand, or refuses it.
---@param recipe cudagrid.Recipe
---@param common string The operands' common dtype.
---@return cudagrid.Function f, cudagrid.View[] operands, string result, integer weight
function complex.mapping(recipe, common)
  local name, out = recipe.name, recipe.operands.out
  local given = groups.complex[name] or groups.real[name] or groups.bool[name]
  if not given then recipe:refuse_complex() end
  local f = type(given) == "string"
      and code.own("function(a, b, c) return " .. given .. " end")
    or given --[[@as function]]
  local computed = out and dtype.promote(common, out.dtype) or common
  local float, operands = dtype.part(computed), {}
  for i, v in ipairs(recipe.operands) do
    -- A wide integer, or a number that f32 would spoil, has the work done in double.
    if v.needs or v.dtype and v.dtype:find "^[iu][36]" then
      computed = "c128"
    end
    local own, fits = v.needs or float, float
    if v.class == "complex" then
      own, fits = dtype.complex(own), dtype.complex(fits)
    end
    operands[i] = view.settle(v, own, v.needs and fits)
  end
  if groups.bool[name] then return bind(on.compared, f), operands, "bool", 2 end
  return bind(on.typed, f, computed, dtype.part(computed)),
    operands,
    groups.real[name] and dtype.part(common) or common,
    WEIGHTS[name] or FUNCTION
end

-- A product is kept as x * 2^y, so that no group of factors can overflow; see scaled.lua.

function on.times_power(z, n)
  local limited = cg.i32(math.max(math.min(n, 5000), -5000))
  return cg.complex(math.ldexp(z.re, limited), math.ldexp(z.im, limited)) ---@diagnostic disable-line: deprecated
end

function on.exponent(z)
  local _, n = math.frexp(larger_part(z)) ---@diagnostic disable-line: deprecated
  return n
end

function on.factor(COMPLEX, _, z)
  return { x = cg.cast(z, COMPLEX), y = cg.i64(0) }
end

function on.multiply(a, b)
  local x, y = a.x * b.x, a.y + b.y
  local size = math.abs(x.re) + math.abs(x.im)
  if size > 2 ^ -60 and size < 2 ^ 60 then return { x = x, y = y } end
  local m, n = on.exponent(a.x), on.exponent(b.x)
  x = on.times_power(a.x, -m) * on.times_power(b.x, -n)
  return { x = x, y = y + m + n }
end

function on.unscaled(state)
  return on.times_power(state.x, state.y)
end

---@param name string The complex dtype to compute in.
---@return cudagrid.Reducer
function complex.prod(name)
  return {
    dtypes = { name, "i64" },
    start = bind(on.factor, name, false, 1),
    read = bind(on.factor, name),
    combine = on.multiply,
    finish = on.unscaled,
  }
end

function on.read_pairs(read, position, z)
  local re, im = read(position, z.re), read(position, z.im)
  return { x = cg.complex(re.x, im.x), y = cg.complex(re.y, im.y) }
end

function on.finish_pairs(finish, sums, count)
  return cg.complex(
    finish({ x = sums.x.re, y = sums.y.re }, count),
    finish({ x = sums.x.im, y = sums.y.im }, count)
  )
end

---@param name string The complex dtype to compute in.
---@return cudagrid.Reducer
function complex.mean(name)
  local float = dtype.part(name)
  local real = require("cudagrid.ops.numeric.moments").mean(
    { dtype = float },
    float,
    float,
    0
  )
  return reducers.sums(
    name,
    2,
    bind(on.read_pairs, real.read),
    bind(on.finish_pairs, real.finish)
  )
end

function on.read_both(read, combine, position, z)
  return combine(read(position, z.re), read(position, z.im))
end

---@param name string The complex dtype to compute in.
---@return cudagrid.Reducer
function complex.norm(name)
  local float = dtype.part(name)
  local r =
    require("cudagrid.ops.numeric.moments").norm({ dtype = float }, float)
  r.read = bind(on.read_both, r.read, r.combine)
  return r
end

function on.start_running(COMPLEX, z)
  return on.factor(COMPLEX, false, z)
end

function on.join(x, y, later_x, later_y)
  return on.multiply({ x = x, y = y }, { x = later_x, y = later_y })
end

---Sets `out` to the running products along the middle one of three axes. The sums of
---skeleton/scan.lua hold only two floats, so this takes Brent and Kung's steps one by one:
---it multiplies neighbours at ever longer distances, and then fills in those between.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
function complex.cumprod(recipe, out, source)
  local name, length = dtype.promote(out.dtype, source.dtype), out.shape[2]
  local x, y = recipe:new(out.shape, name), recipe:new(out.shape, "i64")
  map(recipe, bind(on.start_running, name), x, { source }, { others = { y } })
  local function join(first, distance) -- It sets every other one from `first` on.
    local function spaced(v, start)
      local count = formula.floor(length - first + 2 * distance, 2 * distance)
      local shape = { v.shape[1], count, v.shape[3] }
      local strides =
        { v.strides[1], 2 * distance * v.strides[2], v.strides[3] }
      return view.with(v, shape, strides, (start - 1) * v.strides[2])
    end
    local before = view.each({ x, y }, spaced, first - distance)
    local own = view.each({ x, y }, spaced, first)
    map(
      recipe,
      on.join,
      own[1],
      view.concat(before, own),
      { others = { own[2] } }
    )
  end
  local function sweep(distance)
    if formula.less(length, 2 * distance) then return end
    join(2 * distance, distance)
    sweep(2 * distance)
    join(3 * distance, distance)
  end
  sweep(1)
  map(recipe, on.times_power, out, { x, y })
end

return complex
