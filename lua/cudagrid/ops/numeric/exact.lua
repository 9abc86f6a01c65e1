-- Arithmetic on the device for operands that a float would round: it gives the
-- exact result, rounded once.
--
-- A number is a list of f64 terms, whose sum it is: two for a 64-bit integer,
-- and one for anything else. Each operation gives `high`, the f64 nearest to its
-- result, and `low`, what is left over. Where an infinity is involved `high` may
-- be NaN, and plain f64 arithmetic then has the answer.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.skeleton.kit"
local pair = require "cudagrid.ops.numeric.pair"

local cg = core.public
local exact = {}

---Adds x to a list of terms that rise in size and whose bits do not overlap. The result
---is again such a list.
---@param x number
---@param term? number
---@return number ...
local function grow(x, term, ...)
  if term == nil then return x end
  local sum, lost = pair.sum(x, term)
  return lost, grow(sum, ...)
end

---@param x? number
---@return number ...
local function separate(x, ...)
  if x ~= nil then return grow(x, separate(...)) end
end

---Sums any terms exactly, by Shewchuk's method.
---@return number high, number low
local function total(...)
  local terms = { separate(...) }
  local high, low, rest = terms[#terms], cg.f64(0), cg.f64(0)
  for i = #terms - 1, 1, -1 do
    if low == 0 then
      high, low = pair.sum(high, terms[i])
    else
      rest = rest + terms[i]
    end
  end
  -- If `low` is half a unit, a tie was broken without regard to the rest.
  local other = high + 2 * low
  local is_past = rest ~= 0 and (rest > 0) == (low > 0)
  if is_past and other - high == 2 * low then return other, rest - low end
  return high, low + rest
end

---Gives the terms of a * b, and then the other arguments.
---@param a number[]
---@param b number[]
---@param n integer Starts as #a * #b.
---@return number ...
local function products(a, b, n, ...)
  if n == 0 then return ... end
  local x, y = a[(n - 1) % #a + 1], b[cg.idiv(n - 1, #a) + 1]
  return products(a, b, n - 1, x * y, cg.fma(x, y, -(x * y)), ...)
end

---@param a number[]
---@return number
local function low_of(a)
  if #a == 1 then return cg.f64(0) end
  return a[2]
end

---@alias cudagrid.Exact fun(a: number[], b: number[], c: number[]?): number, number

---These operations give correctly rounded results.
---@type table<string, cudagrid.Exact>
local rounded = {}

function rounded.add(a, b)
  return total(kit.spread(a, #a, kit.spread(b, #b)))
end

function rounded.sub(a, b)
  local function negated(i)
    return -b[i]
  end
  return total(kit.spread(a, #a, kit.span(1, #b, negated)))
end

function rounded.mul(a, b)
  return total(products(a, b, #a * #b))
end

---@param c number[]
function rounded.fma(a, b, c)
  return total(products(a, b, #a * #b, kit.spread(c, #c)))
end

---The first correction makes an exact quotient exact, so that the second is 0.
---@param a number[]
---@param b number[]
---@return number high, number low
function rounded.div(a, b)
  local function correction(q)
    return cg.fma(-q, low_of(b), cg.fma(-q, b[1], a[1]) + low_of(a)) / b[1]
  end
  local rough = a[1] / b[1]
  local q = rough + correction(rough)
  return pair.sum(q, correction(q))
end

---@param a number[]
---@param b number[]
---@return number high, number low
function rounded.idiv(a, b)
  local high, low = rounded.div(a, b)
  if high == 0 and a[1] ~= 0 and (a[1] < 0) ~= (b[1] < 0) then
    low = cg.f64(-1) -- the quotient is negative, but too small for an f64
  end
  local whole = cg.idiv(high, 1)
  return pair.sum(whole, whole == high and cg.idiv(low, 1) or 0)
end

function rounded.mod(a, b)
  local high, low = a[1], low_of(a)
  local function less(count)
    return total(products({ -count }, b, #b, high, low))
  end
  if low_of(b) == 0 then
    high, low = pair.sum(math.fmod(high, b[1]), math.fmod(low, b[1]))
  end
  -- Each turn takes off about 50 bits. Its quotient errs low, so as not to overflow.
  while #b == 2 and math.abs(high) > 2 * math.abs(b[1]) do
    high, low = less(cg.trunc(high / b[1] * (1 - 2 ^ -50)))
  end
  return less((rounded.idiv({ high, low }, b)))
end

function rounded.sqrt(a)
  local root = math.sqrt(a[1])
  return pair.sum(root, (cg.fma(-root, root, a[1]) + low_of(a)) / (2 * root))
end

---These functions would magnify the rounding of an operand, and so take both of its
---terms. Their results are as accurate as those of f64.
---@type table<string, cudagrid.Exact>
local sensitive = {}

---@param a number[]
---@return number sine, number cosine
local function turn(a)
  local s, c, t, d =
    math.sin(a[1]), math.cos(a[1]), math.sin(a[2]), math.cos(a[2])
  return s * d + c * t, c * d - s * t
end

function sensitive.sin(a)
  return (turn(a)), 0
end

function sensitive.cos(a)
  return select(2, turn(a)), 0
end

function sensitive.tan(a)
  local sine, cosine = turn(a)
  return sine / cosine, 0
end

function sensitive.pow(a, b)
  local power = a[1] ^ b[1]
  if low_of(a) ~= 0 then
    -- Of such long integers, only a square can have a power that a float holds.
    local root = cg.round(math.sqrt(a[1]))
    power = cg.fma(root, root, -a[1]) == low_of(a) and root ^ (2 * b[1])
      or power * math.exp(b[1] * low_of(a) / a[1])
  end
  if low_of(b) == 0 then return power, 0 end
  -- Unless the base is near 1 or -1, only the sign is left to be decided.
  local is_near = math.abs(math.abs(a[1]) - 1) < 2 ^ -30
  return power * (is_near and a[1] or a[1] < 0 and -1 or 1) ^ low_of(b), 0
end

---Gives the exact form of an operation, or nil if plain f64 arithmetic is as good.
---@param name string The operation's name.
---@param has_long boolean An operand is a 64-bit integer.
---@param is_single boolean The result is an f32.
---@return cudagrid.Exact?
function exact.find(name, has_long, is_single)
  return (has_long or is_single) and rounded[name]
    or has_long and sensitive[name]
    or nil
end

-- Tells whether an f64 may lie halfway between two f32. Its own rounding may have put
-- it there, and rounding it again could then go the wrong way.
local may_tie = code.own [[function(x)
  return cg.u32(cg.bitcast(x, "u64")) & 0x1FFFFFFF == 0x10000000
    or x ~= 0 and math.abs(x) < 2 ^ -126
end]]

---@param IS_LONG boolean
---@param x any
---@return number[] The list is empty for a missing operand.
local function terms_of(IS_LONG, x)
  if x == nil then return {} end
  if IS_LONG then return { pair.of_integer(x) } end
  return { cg.f64(x) }
end

---@param DTYPE string
---@param high number
---@param low number
---@return number
local function round(DTYPE, high, low)
  return cg.cast(pair.settle(DTYPE, high, cg.f64(low)), DTYPE)
end

---Computes f in f64, which is right for nearly all elements, and calls `refine` for the
---rest. A, B and C tell which operands are 64-bit integers.
---@param f function
---@param refine cudagrid.Exact
---@param DTYPE "f32"|"f64"
---@param A boolean
---@param B boolean
---@param C boolean
---@return number
function exact.apply(f, refine, DTYPE, A, B, C, ...)
  local a, b, c = ...
  local function is_rounded(IS_LONG, x)
    return IS_LONG and math.abs(cg.f64(x)) >= 2 ^ 53
  end
  local rough = kit.typed(f, "f64", ...)
  local doubtful = is_rounded(A, a) or is_rounded(B, b) or is_rounded(C, c)
  if doubtful or DTYPE == "f32" and may_tie(rough) then
    local high, low = refine(terms_of(A, a), terms_of(B, b), terms_of(C, c))
    -- A zero takes its sign from the plain result.
    if high == high and (high ~= 0 or rough ~= 0) then
      return round(DTYPE, high, low)
    end
  end
  return cg.cast(rough, DTYPE)
end

---Raises an integer to a whole power. The result is exact up to about 100 bits.
---@param DTYPE "f32"|"f64"
---@param IS_LONG boolean
---@param base number
---@param exponent number
---@return number
function exact.power(DTYPE, IS_LONG, base, exponent)
  local function times(a, a_low, b, b_low)
    if math.abs(a * b) == math.huge then return a * b, cg.f64(0) end
    return pair.sum(a * b, cg.fma(a, b, -(a * b)) + (a * b_low + a_low * b))
  end
  local terms, rest = terms_of(IS_LONG, base), cg.u64(exponent)
  local high, low, x, x_low = cg.f64(1), cg.f64(0), terms[1], low_of(terms)
  while rest > 0 do
    if rest % 2 == 1 then
      high, low = times(high, low, x, x_low)
    end
    x, x_low = times(x, x_low, x, x_low)
    rest = cg.idiv(rest, 2)
  end
  return round(DTYPE, high, low)
end

return exact
