-- The operations that read elements at indices.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local gather = {}

---Checks an index, and gives it counted from 0.
---@param MESSAGE string
---@param site integer
---@param index integer
---@param extent integer
---@return integer
local function checked(MESSAGE, site, index, extent)
  assert(index >= 1 and index <= extent, MESSAGE, site, index, extent)
  return cg.i64(index) - 1
end

---@param check function
---@param site integer
---@param index integer
---@param extent integer
---@param stride integer
---@param address integer Where the element would be for the index 1.
---@param source { whole: cudagrid.Array }
---@return integer
local function taken(check, site, index, extent, stride, address, source)
  return source.whole[1 + address + check(site, index, extent) * stride]
end

-- Without an axis, the indices count all the elements in row-major order, as in NumPy.
local take = operation("take", 2, function(recipe, given, ...)
  local a, indices = recipe:array(1), recipe:array(2)
  local rank, axis = #a.shape, recipe:lone_axis(given, "axis", ...)
  if not indices.dtype:find("^[iu]") then
    local advice = indices.dtype == "bool" and "; take a mask's nonzero()"
      or "; convert them with astype"
    recipe:refuse_argument(
      2,
      "indices of an integer dtype",
      indices.dtype,
      advice
    )
  end
  local counts = axis and { axis - 1, 1, rank - axis } or { 0, rank, 0 }
  local shape = view.concat(
    { unpack(a.shape, 1, counts[1]) },
    indices.shape,
    { unpack(a.shape, rank - counts[3] + 1) }
  )
  if #shape > abi.MAX_RANK then
    recipe:refuse(
      "would give shape %s, past the limit of %s axes",
      shape,
      abi.MAX_RANK
    )
  end
  local out = recipe:give(recipe:new(shape, a.dtype))
  local source = axis and a or copy.grouped(recipe, a, { rank })
  local along = axis or 1
  local of_source, of_indices =
    view.taking(#source.shape, along, #indices.shape)
  local extent, stride = source.shape[along], source.strides[along]
  local message =
    "%sindex %s is out of range for 'take', which picks from 1 to %s%s"
  message = message:format(
    abi.holes.site,
    abi.holes[dtype.kind[indices.dtype] == "u" and "unsigned" or "signed"],
    abi.holes.signed,
    axis and (" along axis %d"):format(axis) or ""
  )
  local check, site = code.bind(checked, message), recipe:site()
  map(recipe, code.bind(taken, check), view.bits(out), {
    site,
    view.select(indices, of_indices),
    view.count(extent),
    view.count(stride),
    view.counter(shape, view.select(source, of_source).strides, "address"),
    view.whole(view.bits(source), extent * formula.abs(stride)),
  })
  if source.source ~= a.source then return end
  recipe:fuses(out, {
    kind = "take",
    f = check,
    operands = { a, indices },
    axis = axis,
    moves = true,
  })
end)

---@param a cudagrid.Array
---@param indices cudagrid.Array|table|integer
---@return cudagrid.Array
function gather.take(a, indices, ...)
  local plain = type(indices) == "table" or type(indices) == "number"
  return take(a, plain and cg.array(indices, "i64") or indices, ...)
end

return gather
