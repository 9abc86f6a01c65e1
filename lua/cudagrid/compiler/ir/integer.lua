-- The builder's integer arithmetic, which wraps at 64 bits. Constant terms are
-- added last, so that a value is a base plus an offset. Each result gets a range.
local number = require "cudagrid.compiler.number"

---@class cudagrid.Builder
local Builder = require "cudagrid.compiler.ir.builder"

local END, min, max, floor = Builder.END, math.min, math.max, math.floor
-- A range past SAFE may have wrapped, and one past ROUNDED has inexact ends.
local SAFE, ROUNDED = 2 ^ 62, 2 ^ 52

---@param v cudagrid.Value
---@return boolean
function Builder.is_i32(v)
  return v.lo >= -2 ^ 31 and v.hi < 2 ^ 31
end

---@param v cudagrid.Value
---@return boolean
function Builder.is_u32(v)
  return v.lo >= 0 and v.hi < 2 ^ 32
end

---Whether v is so far from the ends of 64 bits that a small offset cannot wrap it.
---@param v cudagrid.Value
---@return boolean
function Builder.is_bounded(v)
  return v.lo > -SAFE and v.hi < SAFE
end

---A computed range, allowing for wrapping and for the rounding of its ends.
---@param lo number
---@param hi number
---@return number, number
local function range(lo, hi)
  if lo <= -SAFE or hi >= SAFE then return -END, END end
  return lo < -ROUNDED and 1.001 * lo or min(lo, ROUNDED),
    hi > ROUNDED and 1.001 * hi or max(hi, -ROUNDED)
end

---@param v cudagrid.Value
---@return cudagrid.Value? base, number offset
function Builder.split(v)
  if v.value then return nil, v.value end
  if v.op == "add" and v.args[2].value then
    return v.args[1], v.args[2].value
  end
  return v, 0.0
end

---@param op "add"|"sub"
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:sum(op, a, b)
  local lo, hi = a.lo + b.lo, a.hi + b.hi
  if op == "sub" then
    lo, hi = a.lo - b.hi, a.hi - b.lo
  end
  local sum = self:pure(op, "int", { a, b }, range(lo, hi))
  if not sum.value then sum.multiple = min(a.multiple, b.multiple) end
  return sum
end

---@param base cudagrid.Value?
---@param offset number
---@return cudagrid.Value
function Builder:offset(base, offset)
  if not base or offset == 0 then return base or self:int(offset) end
  return self:add(base, self:int(offset))
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:add(a, b)
  local x, i = Builder.split(a)
  local y, j = Builder.split(b)
  local offset = number.fold("+", i, j, true)
  if not offset then return self:sum("add", a, b) end
  if x and y then
    return self:offset(
      self:sum("add", x.id < y.id and x or y, x.id < y.id and y or x),
      offset
    )
  end
  local base = x or y
  if not base or offset == 0 then return base or self:int(offset) end
  return self:sum("add", base, self:int(offset))
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:sub(a, b)
  local x, i = Builder.split(a)
  local y, j = Builder.split(b)
  local offset = number.fold("-", i, j, true)
  if not offset then return self:sum("sub", a, b) end
  if x == y then return self:int(offset) end
  return self:offset(y and self:sum("sub", x or self:int(0), y) or x, offset)
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:mul(a, b)
  if a.value or not b.value and b.id < a.id then
    a, b = b, a
  end
  if b.value == 0 or b.value == 1 then return b.value == 0 and b or a end
  local base, offset = Builder.split(a)
  local scaled = b.value
    and offset ~= 0
    and number.fold("*", offset, b.value, true)
  if scaled then return self:offset(base and self:mul(base, b), scaled) end
  local p, q, r, s = a.lo * b.lo, a.lo * b.hi, a.hi * b.lo, a.hi * b.hi
  local product =
    self:pure("mul", "int", { a, b }, range(min(p, q, r, s), max(p, q, r, s)))
  if not product.value then
    product.multiple = min(a.multiple * b.multiple, Builder.MOST_MULTIPLE)
  end
  return product
end

---Gives v a range that the caller knows it to lie in. If the range fits 32
---bits, only the low 32 are kept, so this also serves to wrap.
---@param v cudagrid.Value
---@param lo number
---@param hi number
---@return cudagrid.Value
function Builder:assume(v, lo, hi)
  if v.lo >= lo and v.hi <= hi then return v end
  local detail = number.text(lo) .. ":" .. number.text(hi)
  local same = self:pure("assume", "int", { v }, lo, hi, detail)
  if not same.value then same.multiple = v.multiple end
  return same
end

---@param v cudagrid.Value
---@param bits integer
---@param unsigned? boolean
---@return cudagrid.Value
function Builder:wrap(v, bits, unsigned)
  local size = 2 ^ bits
  local lo = unsigned and 0 or -size / 2
  if bits == 64 or v.lo >= lo and v.hi < lo + size then return v end
  if bits == 32 and not v.value then
    return self:assume(v, lo, lo + size - 1)
  end
  local low = self:bitwise("and", self:offset(v, -lo), self:int(size - 1))
  return self:offset(low, lo)
end

local OPERATORS = { ["and"] = "&", ["or"] = "|", xor = "~" }

---@param n number
---@return number
local function all_ones(n)
  local ones = 0.0
  while ones < n do
    ones = 2 * ones + 1
  end
  return ones < ROUNDED and ones or END
end

---@param op "and"|"or"|"xor"
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:bitwise(op, a, b)
  if a.value then
    a, b = b, a
  end
  local mask = b.value
  local folded = a.value and number.fold(OPERATORS[op], a.value, mask, true)
  if folded then return self:int(folded) end
  local lo, hi = -END, END
  if op ~= "and" and mask == 0 then
    return a
  elseif op == "and" and mask and mask >= 0 and mask < a.multiple then
    return self:int(0)
  elseif
    op == "and"
    and a.lo >= 0
    and mask
    and mask >= a.hi
    and mask == all_ones(mask)
  then
    return a
  elseif op == "and" and max(a.lo, b.lo) >= 0 then
    lo, hi = 0, min(a.lo >= 0 and a.hi or END, b.lo >= 0 and b.hi or END)
  elseif min(a.lo, b.lo) >= 0 then
    lo, hi = 0, all_ones(max(a.hi, b.hi))
  elseif Builder.is_i32(a) and Builder.is_i32(b) then
    lo, hi = -2 ^ 31, 2 ^ 31 - 1
  end
  return self:pure(op, "int", { a, b }, lo, hi)
end

---@param op "shl"|"shr"|"sar" The second is logical, and the third keeps the sign.
---@param v cudagrid.Value
---@param count cudagrid.Value From 0 to 63.
---@return cudagrid.Value
function Builder:shift(op, v, count)
  local n, lo, hi = count.value, nil, nil
  if n == 0 then return v end
  if op == "shl" then
    if n and n < 53 then return self:mul(v, self:int(2 ^ n)) end
  elseif v.lo >= 0 or op == "sar" then
    lo = v.lo >= 0 and floor(v.lo / 2 ^ count.hi) or floor(v.lo / 2 ^ count.lo)
    hi = floor(v.hi / 2 ^ count.lo)
  elseif count.lo > 0 then
    lo, hi = 0, 2 ^ (64 - count.lo) - 1
  end
  return self:pure(op, "int", { v, count }, lo and lo + 0.0, hi and hi + 0.0)
end

---Division that truncates. A divisor of 0 gives any value.
---@param op "div"|"rem"
---@param a cudagrid.Value
---@param b cudagrid.Value
---@param unsigned? boolean
---@return cudagrid.Value
function Builder:divide(op, a, b, unsigned)
  local n, natural = b.value, a.lo >= 0 and b.lo >= 0
  local shifted = (natural or unsigned) and n and self:by_power(op, a, n, "shr")
  if a.value and n and n > 0 and natural then
    return self:int(
      number.fold(op == "div" and "//" or "%", a.value, n, true) or 0
    )
  elseif shifted then
    return shifted
  elseif natural then
    local hi = op == "div" and floor(a.hi / max(b.lo, 1)) + 0.0
      or min(a.hi, max(b.hi - 1, 0))
    return self:pure(op, "int", { a, b }, 0, hi, "u")
  elseif unsigned and op == "rem" and b.lo >= 0 then
    return self:pure(op, "int", { a, b }, 0, b.hi, "u")
  elseif unsigned then
    return self:pure(op, "int", { a, b }, nil, nil, "u")
  end
  local most = max(-a.lo, a.hi)
  if op == "rem" then most = min(most, max(-b.lo, b.hi) - 1) end
  if op == "div" and b.lo >= 0 then
    return self:pure(op, "int", { a, b }, min(a.lo, 0), max(a.hi, 0), "s")
  elseif
    op == "div"
    and most == 2 ^ 31
    and Builder.is_i32(a)
    and Builder.is_i32(b)
  then
    -- Only a divisor of -1 can give a quotient that needs more than 32 bits.
    local quotient = self:pure(op, "int", { a, b }, -most, most - 1, "s")
    local flips = self:equal(b, self:int(-1))
    return self:select(flips, self:sub(self:int(0), a), quotient)
  end
  return self:pure(op, "int", { a, b }, -max(most, 0), max(most, 0), "s")
end

---The k for which n is 2^k, or nil.
---@param n? number
---@return integer?
function Builder.power_of(n)
  local power = n and n >= 1 and floor(math.log(n) / math.log(2) + 0.5)
  return power and 2 ^ power == n and power or nil
end

---Division by a power of two, which floors. Nil for any other divisor.
---@param op "div"|"rem"
---@param a cudagrid.Value
---@param n number
---@param shift "shr"|"sar"
---@return cudagrid.Value?
function Builder:by_power(op, a, n, shift)
  local power = Builder.power_of(n)
  if not power then return nil end
  if op == "rem" then return self:bitwise("and", a, self:int(n - 1)) end
  return self:shift(shift, a, self:int(power))
end

---@param op "min"|"max"
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:extreme(op, a, b)
  if self:proves(a, b, 0) then return op == "min" and a or b end
  if self:proves(b, a, 0) then return op == "min" and b or a end
  return self:pure(
    op,
    "int",
    { a, b },
    math[op](a.lo, b.lo),
    math[op](a.hi, b.hi)
  )
end
