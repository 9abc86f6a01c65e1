-- What the dtypes of a sum's operands tell about the arithmetic that it needs.
local dtype = require "cudagrid.ops.recipe.dtype"

local summands = {}

---Whether there are floats among the operands, and integers of 64 bits.
---@param operands cudagrid.View[]
---@return boolean floats, boolean longs
function summands.kinds(operands)
  local floats, longs = false, false
  for _, v in ipairs(operands) do
    floats = floats or dtype.kind[v.dtype] == "f"
    longs = longs or v.dtype == "i64" or v.dtype == "u64"
  end
  return floats, longs
end

---A bound on the size of a sum of `length` products of these operands' elements.
---@param operands cudagrid.View[]
---@param length number
---@return number bound Infinite if there is a float among them.
function summands.bound(operands, length)
  local bound = math.max(length, 1)
  for _, v in ipairs(operands) do
    local kind, bits = dtype.kind[v.dtype], 8 * dtype.size[v.dtype]
    if kind == "f" then return math.huge end
    bound = bound
      * 2 ^ (kind == "bool" and 0 or kind == "i" and bits - 1 or bits)
  end
  return bound
end

return summands
