-- The steps that the functions share: single instructions, and work on a float's bits.
--
-- A product that is written as a term of a sum becomes an fma in f32 but not in
-- f64. So all of the library spells out `fma`, and names a product that must be
-- rounded.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"

local fma = cg.fma
local machine = {}

---A number as a float of the format. Left alone, a choice between two constants, or
---an integer with a fraction added, would be computed in f64.
---@param x number
---@return number
function machine.float(x)
  return cg.cast(x, F.dtype)
end

---The polynomial with these coefficients, the constant one first.
---@param x number
---@param coefficients number[]
---@return number
function machine.horner(x, coefficients)
  local sum = coefficients[#coefficients]
  for i = #coefficients - 1, 1, -1 do
    sum = fma(sum, x, coefficients[i])
  end
  return sum
end

---x + x^3 p(x^2), where z is x^2.
---@param x number
---@param z number
---@param coefficients number[]
---@return number
function machine.odd_series(x, z, coefficients)
  return fma(x, z * machine.horner(z, coefficients), x)
end

---One of two results. The lanes of a warp mostly need both, and in f32 computing
---both is then quicker than a branch.
---@param test boolean
---@param yes fun(): number
---@param no fun(): number
---@return number
function machine.choose(test, yes, no)
  if not F.single then return test and yes() or no() end
  local if_so, if_not = yes(), no()
  return test and if_so or if_not
end

---@param size number
---@param x number
---@return number
function machine.with_sign_of(size, x)
  return cg.ptx(F.dtype, "copysign.T $0, $1, $2;", x, size)
end

---This and `at_least` give the limit for a NaN. In f32 they are one instruction.
---@param x number
---@param limit number
---@return number
function machine.at_most(x, limit)
  return F.single and cg.ptx("f32", "min.T $0, $1, $2;", x, limit)
    or x < limit and x
    or limit
end

---@param x number
---@param limit number
---@return number
function machine.at_least(x, limit)
  return F.single and cg.ptx("f32", "max.T $0, $1, $2;", x, limit)
    or x > limit and x
    or limit
end

---In f32 this is within one unit in the last place, and takes subnormal numbers for 0.
---An f64 is correctly rounded, since an approximation would differ between devices.
---@param x number
---@return number
function machine.reciprocal(x)
  return F.single and cg.ptx("f32", "rcp.approx.ftz.T $0, $1;", x) or 1 / x
end

---The 32 bits of a float that hold its sign and its exponent.
---@param x number
---@return integer
function machine.top(x)
  return cg.cast(
    cg.idiv(cg.bitcast(x, F.word), F.single and 1 or 0x100000000),
    "i32"
  )
end

---x with its top 32 bits replaced.
---@param x number
---@param top integer
---@return number
function machine.with_top(x, top)
  if F.single then return cg.bitcast(cg.cast(top, "i32"), "f32") end
  local low = cg.cast(cg.bitcast(x, "u64"), "i32")
  return cg.ptx("f64", "mov.b64 $0, {$1, $2};", low, cg.cast(top, "i32"))
end

---What the exponent n adds to the top bits.
---@param n integer
---@return integer
function machine.exponent_bits(n)
  return n * (F.single and 0x800000 or 0x100000)
end

local top, with_top, exponent_bits =
  machine.top, machine.with_top, machine.exponent_bits

---x * 2^n, where both x and the result are normal numbers.
---@param x number
---@param n integer
---@return number
function machine.scale(x, n)
  return with_top(x, top(x) + exponent_bits(n))
end

---2^n, where that is a normal number.
---@param n integer
---@return number
function machine.power_of_two(n)
  return with_top(machine.float(0), exponent_bits(n + F.bias))
end

---Whether 2^first <= x < 2^last, by one comparison. It is false for a NaN.
---@param x number
---@param first integer
---@param last integer
---@return boolean
function machine.is_between(x, first, last)
  local above = cg.cast(top(x) - exponent_bits(first + F.bias), "u32")
  return above < exponent_bits(last - first)
end

---Whether x is above 0, finite and not subnormal.
---@param x number
---@return boolean
function machine.is_positive_normal(x)
  return machine.is_between(x, 1 - F.bias, F.bias + 1)
end

---Rounds a * b to a whole number. A large constant is added, which leaves no room
---for a fraction, and the whole number can then be read from the sum's last bits.
---@param a number
---@param b number
---@return number whole
---@return integer bits The lowest 22 are those of the whole number, and the rest mean nothing.
function machine.nearest(a, b)
  local large = 3 * 2 ^ (F.digits - 2)
  local sum = fma(a, b, large)
  return sum - large, cg.cast(cg.bitcast(sum, F.word), "i32")
end

---x * 2^k for x near 1 and any whole k. It rounds once, even to a subnormal number.
---@param x number
---@param k number
---@return number
function machine.scale_freely(x, k)
  local most = 2 * F.bias - 8
  local bounded = machine.at_most(machine.at_least(k, -most), most)
  local _, whole = machine.nearest(bounded, 1)
  local _, half = machine.nearest(bounded, 0.5)
  return x * machine.power_of_two(half) * machine.power_of_two(whole - half)
end

---Splits a positive normal number into m * 2^k, with m from `least` up to twice that.
---@param x number
---@param least number A constant.
---@return number m, integer k
function machine.split(x, least)
  local unit = exponent_bits(1)
  local least_top = exponent_bits(F.bias - 2) + math.floor(2 * least * unit)
  local k = cg.idiv(cg.cast(top(x) - least_top, "i32"), unit)
  return machine.scale(x, -k), k
end

---As `split`, for any finite x above 0.
---@param x number
---@param least number
---@return number m, integer k
---@return number normal It is x, scaled up if that is subnormal.
function machine.split_any(x, least)
  local is_subnormal = top(x) < exponent_bits(1)
  local normal = is_subnormal and x * 2 ^ F.digits or x
  local m, k = machine.split(normal, least)
  return m, cg.cast(is_subnormal and k - F.digits or k, "i32"), normal
end

return machine
