-- The float format for which the library is being compiled. Each function is
-- written once, and compiled once for f32 and once for f64. The compiler takes
-- this table's fields as constants, so a test of `single` costs nothing at run time.
local constants = require "cudagrid.math.constants"

---The functions that kernels call, by the names that lowering gives them.
---@alias cudagrid.MathFamily table<string, fun(x: number, y: number): number>

---Besides these fields, a format has the lists that constants.lua holds for its dtype.
---@class cudagrid.Format
---@field dtype "f32"|"f64"
---@field single boolean Whether it is f32.
---@field word "u32"|"u64" The unsigned integer of the same width.
---@field bits integer
---@field digits integer The bits of precision.
---@field bias integer The greatest exponent.
---@field [string] any
local format = {}

local FORMATS = {
  f32 = { single = true, word = "u32", bits = 32, digits = 24, bias = 127 },
  f64 = { single = false, word = "u64", bits = 64, digits = 53, bias = 1023 },
}

---@param dtype "f32"|"f64"
function format.choose(dtype)
  format.dtype = dtype
  for _, fields in ipairs { FORMATS[dtype], constants[dtype] } do
    for name, value in pairs(fields) do
      format[name] = value
    end
  end
end

return format
