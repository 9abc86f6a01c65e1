-- Facts about dtypes, and the rules that give the dtypes of results.
local abi = require "cudagrid.abi"
local formula = require "cudagrid.ops.recipe.formula"

-- Each of these maps a dtype's name to a fact about it. `least_exponent` is the
-- binary exponent of the least float above 0.
local dtype = { kind = {}, size = {}, least_exponent = {} }
for name, info in pairs(abi.dtypes) do
  dtype.kind[name], dtype.size[name] = info.kind, info.size
  if info.kind == "f" then
    local bias = 2 ^ (8 * info.size - info.fraction - 2) - 1
    dtype.least_exponent[name] = math.floor(1 - bias - info.fraction)
  end
end

local kind, size = dtype.kind, dtype.size

local PARTS = { c64 = "f32", c128 = "f64" }

---Gives the dtype of a complex dtype's parts, and any other dtype itself.
---@param name string
---@return string
function dtype.part(name)
  return PARTS[name] or name
end

---Gives the complex dtype that a dtype is promoted to.
---@param name string
---@return string
function dtype.complex(name)
  return dtype.part(name) == "f64" and "c128" or "c64"
end

---Whether a cast would lose imaginary parts. A cast to bool tests both parts.
---@param from string
---@param to string
---@return boolean
function dtype.drops_imaginary(from, to)
  return kind[from] == "c" and kind[to] ~= "c" and to ~= "bool"
end

---Names the call that converts between two dtypes, for the advice in a message.
---@param from string
---@param to string
---@return string
function dtype.converter(from, to)
  local drops = kind[from] == "c" and kind[to] ~= "c"
  return drops and "real() or cg.abs" or "astype"
end

---Whether a dtype is that of real or complex floats.
---@param name? string
---@return boolean
function dtype.is_inexact(name)
  return kind[name] == "f" or kind[name] == "c"
end

---Gives the common dtype of two, as NumPy does, except that any integer with f32 gives
---f32.
---@param a string
---@param b string
---@return string
function dtype.promote(a, b)
  if a == b or b == "bool" then return a end
  if a == "bool" then return b end
  if PARTS[a] or PARTS[b] then
    return dtype.complex(dtype.promote(dtype.part(a), dtype.part(b)))
  end
  if kind[a] == kind[b] then
    return size[a] > size[b] and a or size[b] > size[a] and b or "f32"
  end
  if kind[b] == "f" or kind[a] == "u" then
    a, b = b, a
  end
  if size[a] > size[b] or a == "f32" then return a end
  if size[b] == 8 then return "f64" end
  return kind[a] .. 16 * size[b] -- twice the bits of b
end

---Gives the common dtype of some operands. A plain number counts only by its class.
---Each integer is promoted with the floats first, so that the operands' order does not
---matter.
---@param operands { dtype: string?, class: string? }[]
---@return string
function dtype.common(operands)
  local floats, common, classes = "bool", "bool", {}
  for _, v in ipairs(operands) do
    if dtype.is_inexact(v.dtype) then
      floats = dtype.promote(floats, v.dtype)
    end
  end
  for _, v in ipairs(operands) do
    common = dtype.promote(common, dtype.promote(floats, v.dtype or "bool"))
    classes[v.class or "typed"] = true
  end
  if classes.complex then return dtype.complex(dtype.float(common)) end
  if classes.fraction then return dtype.float(common) end
  if common ~= "bool" then return common end
  return classes.huge and "u64"
    or (classes.negative or classes.zero or classes.positive) and "i64"
    or common
end

---Gives the dtype of a result that may be a fraction.
---@param name string
---@return string
function dtype.float(name)
  return dtype.is_inexact(name) and name or "f32"
end

---Gives the dtype in which a kernel computes with such elements.
---@param name string
---@return string
function dtype.computed(name)
  return size[name] >= 4 and name or kind[name] == "f" and "f32" or "i32"
end

---Gives the dtype of a sum or a product of such elements.
---@param name string
---@return string
function dtype.total(name)
  return dtype.is_inexact(name) and name or kind[name] == "u" and "u64" or "i64"
end

---Tells whether the operands include floats, real or complex, and whether they include 64-bit integers.
---@param operands cudagrid.View[]
---@return boolean floats, boolean longs
function dtype.kinds(operands)
  local floats, longs = false, false
  for _, v in ipairs(operands) do
    floats = floats or dtype.is_inexact(v.dtype)
    longs = longs or v.dtype == "i64" or v.dtype == "u64"
  end
  return floats, longs
end

---Tells whether every sum of `length` products of the operands' elements is sure to be
---smaller in magnitude than `limit`. With a float among the operands, it never is.
---@param operands cudagrid.View[]
---@param length cudagrid.Size
---@param limit number
---@return boolean
function dtype.sums_below(operands, length, limit)
  for _, v in ipairs(operands) do
    local letter, bits = kind[v.dtype], 8 * size[v.dtype]
    if dtype.is_inexact(v.dtype) then return false end
    limit = limit
      / 2 ^ (letter == "bool" and 0 or letter == "i" and bits - 1 or bits)
  end
  return limit > 1 and formula.less(length, math.ceil(limit))
end

---Gives an integer dtype's least and greatest value. One that Lua may round is a
---string.
---@param name string
---@return number|string, number|string
function dtype.limits(name)
  if name == "u64" then return 0, "0xFFFFFFFFFFFFFFFF" end
  if name == "i64" then return -2 ^ 63, "0x7FFFFFFFFFFFFFFF" end
  local count = 2 ^ (8 * size[name])
  local least = kind[name] == "i" and -count / 2 or 0
  return least, least + count - 1
end

---Gives a dtype that holds every index up to n.
---@param n cudagrid.Size
---@return string
function dtype.index(n)
  return formula.less(n, 2 ^ 31) and "i32" or "i64"
end

return dtype
