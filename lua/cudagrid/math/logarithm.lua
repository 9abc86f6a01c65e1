-- Logarithms. x is split into (1 + f) 2^k with f near 0, and a polynomial gives
-- the logarithm of 1 + f. It needs no division, and is exactly 0 where f is.
local F = require "cudagrid.math.format"
local cg = require "cudagrid.math.extension"
local machine = require "cudagrid.math.machine"

local float, fma, horner = machine.float, cg.fma, machine.horner

---@type cudagrid.MathFamily
local logarithm = {}

---The logarithm, to any base above 1, of 0, infinity, NaN or a negative number.
---@param x number
---@return number
local function log_of_extreme(x)
  return x == 0 and -math.huge or x < 0 and 0 / 0 or x
end

---Splits x for `finish`, which gives the logarithm from f and k, unless x is extreme.
---@param x number
---@param finish fun(f: number, k: number): number
---@return number
local function logarithm_of(x, finish)
  local m, k, normal = machine.split_any(x, math.sqrt(0.5))
  local result = finish(m - 1, float(k))
  local is_ordinary = machine.is_positive_normal(normal)
  -- In f32 the hardware's logarithm is right for extremes, and needs no branch.
  return is_ordinary and result
    or F.single and cg.ptx("f32", "lg2.approx.ftz.T $0, $1;", normal)
    or cg.rarely(log_of_extreme, x)
end

---Adds k ln 2 to f + f^2 p(f). In f32, the first part of ln 2 is close enough.
---@param f number
---@param k number
---@param coefficients number[]
---@return number
local function natural(f, k, coefficients)
  local ratio = f * horner(f, coefficients)
  local near = F.single and fma(f, ratio, f) or f + fma(f, ratio, k * F.ln_2[2])
  return fma(k, F.ln_2[1], near)
end

function logarithm.log(x)
  return logarithm_of(x, function(f, k)
    return natural(f, k, F.log)
  end)
end

function logarithm.log2(x)
  return logarithm_of(x, function(f, k)
    return k + fma(f, F.log2_e[1], f * horner(f, F.log2))
  end)
end

function logarithm.log10(x)
  return logarithm_of(x, function(f, k)
    local small = fma(f, horner(f, F.log10), k * F.log10_2[2])
    return fma(k, F.log10_2[1], fma(f, F.log10_e[1], small))
  end)
end

---The sum 1 + x, rounded down, only chooses k. With 1 + f from 3/4 to 3/2, f is exact.
function logarithm.log1p(x)
  local sum = cg.ptx(F.dtype, "add.rm.T $0, $1, $2;", x, 1)
  if not machine.is_between(sum, -F.digits, F.bias - 1) then
    return math.log(sum) -- It is out of range, or so large that the 1 is lost.
  end
  local _, k = machine.split(sum, 0.75)
  local factor = machine.power_of_two(-k)
  local f = fma(x, factor, factor - 1)
  return machine.with_sign_of(natural(f, float(k), F.log1p), x)
end

return logarithm
