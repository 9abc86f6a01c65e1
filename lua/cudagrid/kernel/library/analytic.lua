-- What cg.sin and its kin do to a complex value in a kernel, and so to a complex array.
-- The branch cuts, and the signs of zeros on them, are those of C and NumPy. The formulas
-- for tanh and for the inverse functions are W. Kahan's.
local complex = require "cudagrid.kernel.library.complex"
local core = require "cudagrid.core"

local cg, with_sign, larger_part =
  core.public, complex.with_sign, complex.larger_part
local INFINITY, LOG_2, LOG_10 =
  math.huge, 0.69314718055994531, 2.3025850929940457

local LARGE = 2 ^ 28 -- From here on, z^2 + 1 is z^2 in any float.

---@type table<string, function>
local analytic = {}

function analytic.pow(a, b)
  return a ^ b
end

function analytic.fma(a, b, c)
  return a * b + c
end

---@param z cudagrid.Complex
---@return cudagrid.Complex
local function swapped(z)
  return cg.complex(z.im, z.re)
end

---Gives cosh(x) and sinh(x), and a factor that both still lack. Applying that last keeps
---a product with a sine or a cosine from overflowing early.
---@param z cudagrid.Complex Its real part is x.
---@return number, number, number
local function hyperbolic(z)
  -- With a finite x and no finite imaginary part, the result must be NaN. An overflow
  -- here would make it infinite, so tanh shrinks x and keeps its sign.
  local x = z.im - z.im ~= 0 and z.re - z.re == 0 and cg.tanh(z.re) or z.re
  if math.abs(x) < 80 then return math.cosh(x), math.sinh(x), 1 end ---@diagnostic disable-line: deprecated
  local half = math.exp(math.abs(x) / 2)
  return half / 2, with_sign(half / 2, x), half
end

---Gives a * b * c. An exact zero stays a zero, even beside an infinity or a NaN.
---@param a number
---@param b number
---@param c number
---@return number
local function product(a, b, c)
  if a == 0 or b == 0 then return with_sign(with_sign(0.0, a), b) end
  if math.abs(a) == INFINITY and b ~= b then return a end
  return a * b * c
end

function analytic.sinh(z)
  local cosh, sinh, rest = hyperbolic(z)
  local im = product(cosh, math.sin(z.im), rest)
  return cg.complex(
    product(sinh, math.cos(z.im), rest),
    z.im - z.im == 0 and im or z.im - z.im
  )
end

function analytic.cosh(z)
  local cosh, sinh, rest = hyperbolic(z)
  local im = product(sinh, math.sin(z.im), rest)
  return cg.complex(
    product(cosh, math.cos(z.im), rest),
    (z.im - z.im == 0 or z.re == 0) and im or z.im - z.im
  )
end

function analytic.tanh(z)
  local x, y = z.re, z.im
  if y == 0 then return cg.complex(cg.tanh(x), y) end
  if math.abs(x) == INFINITY and y - y ~= 0 then
    return cg.complex(with_sign(1, x), 0)
  end
  local tan = math.tan(y)
  if x == 0 then return cg.complex(x, tan) end
  local secant = 1 + tan * tan -- This is the square of the secant.
  if math.abs(x) > 20 then
    local fading = math.exp(-math.abs(x))
    return cg.complex(
      with_sign(1 + (y - y), x),
      4 * tan / secant * fading * fading
    )
  end
  local sinh = cg.sinh(x)
  local divisor = 1 + secant * sinh * sinh
  local re = secant * math.sqrt(1 + sinh * sinh) * sinh / divisor
  return cg.complex(re, tan / divisor)
end

---Gives the real parts of asin(z) and of acos(z), and the imaginary part of the first,
---whose negative the second has.
---@param z cudagrid.Complex
---@return number, number, number
local function arcs(z)
  local x, y = z.re, z.im
  if math.abs(x) > LARGE or math.abs(y) > LARGE then
    local im = with_sign(z:log().re + LOG_2, y)
    return cg.atan2(x, math.abs(y)), cg.atan2(math.abs(y), x), im
  end
  if x == 0 and y ~= y then return x, math.pi / 2, y end
  local a, b = cg.complex(1 - x, -y):sqrt(), cg.complex(1 + x, y):sqrt()
  local t = math.abs(a.re * b.im - a.im * b.re)
  local asinh = cg.log1p(t + t * t / (1 + math.sqrt(1 + t * t)))
  return cg.atan2(x, a.re * b.re - a.im * b.im),
    2 * cg.atan2(a.re, b.re),
    with_sign(asinh, y)
end

function analytic.asin(z)
  local re, _, im = arcs(z)
  return cg.complex(re, im)
end

function analytic.acos(z)
  local _, re, im = arcs(z)
  return cg.complex(re, -im)
end

function analytic.acosh(z)
  local _, angle, size = arcs(z)
  return cg.complex(math.abs(size), with_sign(angle, z.im))
end

function analytic.atanh(z)
  local x, y = math.abs(z.re), z.im
  local re, im
  if x > LARGE or math.abs(y) > LARGE and x == x or math.abs(y) == INFINITY then
    local size = z:abs()
    re = size == INFINITY and 0 or x / size / size
    im = y ~= y and y or with_sign(math.pi / 2, y)
  else
    -- At x = 1, the square of a tiny y would underflow.
    re = x == 1
        and math.abs(y) < 1 / LARGE
        and (LOG_2 - math.log(math.abs(y))) / 2
      or x == 0 and x
      or cg.log1p(4 * x / ((1 - x) * (1 - x) + y * y)) / 4
    im = cg.atan2(2 * y, (1 - x) * (1 + x) - y * y) / 2
  end
  return cg.complex(with_sign(re, z.re), im)
end

-- Swapping the parts is a turn by a right angle and a reflection, so it carries each of
-- these odd functions into its twin.
for name, twin in pairs {
  sin = "sinh",
  tan = "tanh",
  asinh = "asin",
  atan = "atanh",
} do
  local f = analytic[twin]
  analytic[name] = function(z)
    return swapped(f(swapped(z)))
  end
end

function analytic.cos(z)
  return analytic.cosh(cg.complex(-z.im, z.re))
end

function analytic.expm1(z)
  local is_small = math.abs(z.re) < 1
  if not is_small then return z:exp() - 1 end
  local half = math.sin(z.im / 2)
  return cg.complex(
    cg.expm1(z.re) * math.cos(z.im) - 2 * half * half,
    math.exp(z.re) * math.sin(z.im)
  )
end

function analytic.log1p(z)
  local is_small = larger_part(z) < 0.5
  if not is_small then return (z + 1):log() end
  local excess = z.re * (2 + z.re) + z.im * z.im
  return cg.complex(cg.log1p(excess) / 2, cg.atan2(z.im, 1 + z.re))
end

function analytic.log2(z)
  return z:log() / LOG_2
end

function analytic.log10(z)
  return z:log() / LOG_10
end

function analytic.rsqrt(z)
  return 1 / z:sqrt()
end

function analytic.round(z)
  return cg.complex(cg.round(z.re), cg.round(z.im))
end

return analytic
