-- The keys by which elements are sorted and selected. A key is an unsigned number with as
-- many bits as its element, and keys rise in the order that is wanted. Both zeros have
-- one key, and so do all NaNs, which are greater than any number.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"

local key = {}

local encode = code.own [[function(KIND, BITS, FRACTION, DESCENDING, bits)
  local WORD = BITS == 64 and "u64" or "u32"
  local x, one = cg.cast(bits, WORD), cg.cast(1, WORD)
  local sign = one << BITS - 1
  local all, key = sign | sign - 1, KIND == "i" and x ~ sign or x
  if KIND == "f" then
    local of_number = x >= sign and (sign << 1) - x or x + sign
    key = x & sign - 1 > sign - (one << FRACTION) and all or of_number
  end
  return DESCENDING and key ~ all or key
end]]

local decode = code.own [[function(KIND, BITS, key)
  local sign = cg.cast(1, BITS == 64 and "u64" or "u32") << BITS - 1
  if KIND == "f" and key < sign then return (sign << 1) - key end
  return (KIND == "f" or KIND == "i") and key ~ sign or key
end]]

---Gives the function that turns the bits of such an element into its key.
---@param name string
---@param descending? boolean
---@return cudagrid.Code
function key.encoder(name, descending)
  local bits, fraction = 8 * dtype.size[name], abi.dtypes[name].fraction
  return code.bind(
    encode,
    dtype.kind[name],
    bits,
    fraction,
    descending or false
  )
end

---Gives the function that turns an ascending key into the bits of an element that has it.
---@param name string
---@return cudagrid.Code
function key.decoder(name)
  return code.bind(decode, dtype.kind[name], 8 * dtype.size[name])
end

return key
