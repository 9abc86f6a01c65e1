-- The dtypes of results.
local abi = require "cudagrid.abi"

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

---@param letter string
---@param bytes integer
---@return string
local function named(letter, bytes)
  return ("%s%d"):format(letter, 8 * bytes)
end

---As NumPy does, but an integer with f32 gives f32.
---@param a string
---@param b string
---@return string
function dtype.promote(a, b)
  if a == b or b == "bool" then return a end
  if a == "bool" then return b end
  if kind[a] == kind[b] then
    return size[a] > size[b] and a or size[b] > size[a] and b or "f32"
  end
  if kind[b] == "f" or kind[a] == "u" then
    a, b = b, a
  end
  if size[a] > size[b] or a == "f32" then return a end
  if size[b] == 8 then return "f64" end
  return named(kind[a], 2 * size[b])
end

---The dtype of some operands together. A plain number only counts by its kind.
---Each integer meets the floats by itself, so that the order has no say.
---@param operands { dtype: string?, class: string? }[]
---@param first? integer
---@return string
function dtype.common(operands, first)
  local floats, common, classes = "bool", "bool", {}
  for i = first or 1, #operands do
    local name = operands[i].dtype
    if kind[name] == "f" then
      floats = dtype.promote(floats, name --[[@as string]])
    end
  end
  for i = first or 1, #operands do
    common =
      dtype.promote(common, dtype.promote(floats, operands[i].dtype or "bool"))
    classes[operands[i].class or "typed"] = true
  end
  if classes.fraction then return dtype.float(common) end
  if common ~= "bool" then return common end
  return classes.huge and "u64"
    or (classes.negative or classes.zero or classes.positive) and "i64"
    or common
end

---For a result that cannot be whole.
---@param name string
---@return string
function dtype.float(name)
  return kind[name] == "f" and name or "f32"
end

---What a kernel computes with, for such elements.
---@param name string
---@return string
function dtype.computed(name)
  return size[name] >= 4 and name or kind[name] == "f" and "f32" or "i32"
end

---Of sums and products.
---@param name string
---@return string
function dtype.total(name)
  return kind[name] == "f" and name or kind[name] == "u" and "u64" or "i64"
end

---Holds the same bits, whatever they mean.
---@param name string
---@return string
function dtype.bits(name)
  return named("u", size[name])
end

---The least and the greatest integer; as text where Lua's numbers may lack them.
---@param name string
---@return number|string, number|string
function dtype.limits(name)
  if name == "u64" then return 0, "0xFFFFFFFFFFFFFFFF" end
  if name == "i64" then return -2 ^ 63, "0x7FFFFFFFFFFFFFFF" end
  local count = 2 ^ (8 * size[name])
  local least = kind[name] == "i" and -count / 2 or 0
  return least, least + count - 1
end

---Holds every index up to n.
---@param n number
---@return string
function dtype.index(n)
  return n < 2 ^ 31 and "i32" or "i64"
end

return dtype
