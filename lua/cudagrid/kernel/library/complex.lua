-- The class of complex values, which have the floats `re` and `im`. The same code runs on
-- the host and in kernels, where the elements of c64 and c128 arrays have this class too.
local core = require "cudagrid.core"

local cg = core.public
local atan2 = math.atan2 or math.atan ---@diagnostic disable-line: deprecated
local INFINITY, LOG_2 = math.huge, 0.69314718055994531

-- A whole power up to this is computed by multiplying, which keeps small results exact.
local MOST_FACTORS = 100

-- The binding makes this metatable, since it knows complex values by it.
---@type table<string, any>
local Complex = core.complex
Complex.__name, Complex.__index = "cg.complex", Complex

---@param re number
---@param im number
---@return cudagrid.Complex
local function new(re, im)
  if core.in_kernel() then return cg.complex(re, im) end
  return setmetatable({ re = re * 1.0, im = im * 1.0 }, Complex)
end

---Gives a constant the type of x, so that choosing among constants takes no f64.
---@param constant number
---@param x any
---@return number
local function like(constant, x)
  return core.in_kernel() and cg.cast(constant, x.dtype) or constant
end

---Gives a power of two that brings a size away from the ends of the range of floats. Its
---exponent is even, so its root is exact.
---@param size any
---@return number
local function rescaling(size)
  local is_single = core.in_kernel() and size.dtype == "f32"
  return size > (is_single and 2 ^ 125 or 2 ^ 1021) and like(1 / 4, size)
    or size < (is_single and 2 ^ -100 or 2 ^ -960) and like(2 ^ 60, size)
    or like(1, size)
end

---@param z cudagrid.Complex
---@return number
local function larger_part(z)
  return math.max(math.abs(z.re), math.abs(z.im))
end

---@param size number
---@param x number
---@return number
local function with_sign(size, x)
  return (x < 0 or x == 0 and 1 / x < 0) and -size or size
end

---Divides as R. L. Smith did, by way of the ratio of the divisor's parts. The part c is
---the larger one. If that ratio underflows, the products are grouped the other way.
---@param a number
---@param b number
---@param c number
---@param d number
---@return number, number
local function by_ratio(a, b, c, d)
  if d == 0 then return a / c, b / c end
  local ratio = d / c
  if ratio == 0 then return (a + d * (b / c)) / c, (b - d * (a / c)) / c end
  -- Each product is rounded by itself, so that z / z is mostly 1 exactly.
  local p, q, r = a * ratio, b * ratio, d * ratio
  return (a + q) / (c + r), (b - p) / (c + r)
end

---@type table<string, fun(a: any, b: any): cudagrid.Complex>
local operators = {}

function operators.add(a, b)
  if type(a) == "number" then return new(a + b.re, b.im) end
  if type(b) == "number" then return new(a.re + b, a.im) end
  return new(a.re + b.re, a.im + b.im)
end

function operators.sub(a, b)
  if type(a) == "number" then return new(a - b.re, 0 - b.im) end
  if type(b) == "number" then return new(a.re - b, a.im) end
  return new(a.re - b.re, a.im - b.im)
end

-- Each product is rounded by itself, so that z * z:conj() is real and a * b is b * a.
function operators.mul(a, b)
  if type(a) == "number" then return new(a * b.re, a * b.im) end
  if type(b) == "number" then return new(a.re * b, a.im * b) end
  local p, q, r, s = a.re * b.re, a.im * b.im, a.re * b.im, a.im * b.re
  return new(p - q, r + s)
end

function operators.div(given, by)
  if type(by) == "number" then return new(given.re / by, given.im / by) end
  local z = type(given) == "number" and new(given, 0) or given
  local any = z.re + by.re -- This has the type of the result's parts.
  local up = rescaling(like(larger_part(z), any))
  local down = rescaling(like(larger_part(by), any))
  local a, b, c, d = z.re * up, z.im * up, by.re * down, by.im * down
  if math.abs(d) > math.abs(c) then
    a, b, c, d = b, -a, d, -c
  end
  local re, im = by_ratio(a, b, c, d)
  return new(re * (down / up), im * (down / up))
end

---@param z cudagrid.Complex
---@param count number A whole number above 0.
---@return cudagrid.Complex
local function repeated_product(z, count)
  local left, square = math.floor(count), z
  while left % 2 == 0 do
    left, square = math.floor(left / 2), operators.mul(square, square)
  end
  local product = square
  while left > 1 do
    left, square = math.floor(left / 2), operators.mul(square, square)
    if left % 2 == 1 then product = operators.mul(product, square) end
  end
  return product
end

function operators.pow(given, exponent)
  local z = type(given) == "number" and new(given, 0) or given
  local n = type(exponent) == "number" and exponent or exponent.re
  local is_real = type(exponent) == "number" or exponent.im == 0
  if is_real and n == 0 then return new(1, 0) end
  if is_real and n % 1 == 0 and math.abs(n) <= MOST_FACTORS then
    return repeated_product(n < 0 and operators.div(1, z) or z, math.abs(n))
  end
  if z.re == 0 and z.im == 0 and n > 0 then return new(0, 0) end
  return operators.mul(exponent, z:log()):exp()
end

---@param x any
---@return boolean
local function is_scalar(x)
  return type(x) == "number" or rawequal(getmetatable(x), Complex)
end

---Lua asks the left operand first, so `z * array` comes here too.
---@param name string
---@param a any
---@param b any
---@return cudagrid.Array
local function of_arrays(name, a, b)
  return cg[name](a, b)
end

for name, operator in pairs(operators) do
  Complex["__" .. name] = function(a, b)
    if is_scalar(a) and is_scalar(b) then return operator(a, b) end
    if core.in_kernel() then
      core.raise "the other operand of a complex value must be one too, or a number"
    end
    return of_arrays(name, a, b)
  end
end

function Complex.__unm(z)
  return new(-z.re, -z.im)
end

function Complex.__eq(a, b)
  return is_scalar(a) and is_scalar(b) and a.re == b.re and a.im == b.im
end

function Complex.__tostring(z)
  return core.describe(z)
end

function Complex.conj(z)
  return new(z.re, -z.im)
end

function Complex.angle(z)
  return atan2(z.im, z.re)
end

function Complex.abs(z)
  if core.in_kernel() then return cg.hypot(z.re, z.im) end
  return core.hypot(z.re, z.im)
end

function Complex.exp(z)
  local x, y = z.re, z.im
  if y == 0 then return new(math.exp(x), y) end
  if math.abs(x) == INFINITY and y - y ~= 0 then
    return x < 0 and new(0, 0) or new(x, y - y)
  end
  -- Where exp(x) might overflow though a part does not, it is applied in two halves.
  local size = math.exp(x > 80 and x / 2 or x)
  local again = x > 80 and size or like(1, x)
  return new(size * math.cos(y) * again, size * math.sin(y) * again)
end

function Complex.log(z)
  local large = larger_part(z)
  if core.in_kernel() and large > 0.7 and large < 1.3 then
    -- Near the unit circle, rounding the modulus would lose its distance from 1.
    local small = math.abs(large == math.abs(z.re) and z.im or z.re)
    local excess = cg.fma(small, small, (large - 1) * (large + 1))
    return new(cg.log1p(excess) / 2, z:angle())
  end
  local scale = rescaling(large)
  local size = math.log(operators.mul(z, scale):abs())
  return new(
    scale < 1 and size + 2 * LOG_2 or scale > 1 and size - 60 * LOG_2 or size,
    z:angle()
  )
end

function Complex.sqrt(z)
  if math.abs(z.im) == INFINITY then return new(INFINITY, z.im) end
  if z.re == 0 and z.im == 0 then return new(0, z.im) end
  local scale = rescaling(larger_part(z))
  local w = operators.mul(z, scale)
  local large = math.sqrt((w:abs() + math.abs(w.re)) / 2) / math.sqrt(scale)
  local small = math.abs(z.im) / (2 * large)
  if z.re >= 0 then return new(large, with_sign(small, z.im)) end
  return new(small, with_sign(large, z.im))
end

return { new = new, with_sign = with_sign, larger_part = larger_part }
