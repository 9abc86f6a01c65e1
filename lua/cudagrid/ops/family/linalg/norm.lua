-- The functions of cg.linalg that are views or reductions, such as its norms.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local norm = {}

---@param a cudagrid.Array
---@return cudagrid.Array
function norm.matrix_transpose(a, ...)
  core.nothing_more(...)
  return argument.matrices("matrix_transpose", a):swap_axes(-1, -2)
end

---@param name string
---@param a any
---@param offset any
---@return cudagrid.Array
local function diagonal(name, a, offset)
  local k = offset == nil and 0
    or core.integer(offset, "offset", -2 ^ 53, 2 ^ 53)
  return argument.matrices(name, a):diagonal(k)
end

---@param a cudagrid.Array
---@param given? integer|{ offset: integer? }
---@return cudagrid.Array
function norm.diagonal(a, given, ...)
  return diagonal("diagonal", a, option.lone(given, "offset", ...).offset)
end

---@param a cudagrid.Array
---@param given? integer|{ offset: integer?, dtype: string? }
---@return cudagrid.Array
function norm.trace(a, given, ...)
  local options = option.lone(given, "offset dtype", ...)
  return diagonal("trace", a, options.offset):sum(-1, { dtype = options.dtype })
end

norm.vecdot = cg.fuse(function(a, b, given, ...)
  local left, right =
    argument.array("vecdot", a, 1).shape, argument.array("vecdot", b, 2).shape
  local shape = view.common_shape(left, right)
  local axis = shape
    and argument.axis(
        "vecdot",
        option.lone(given, "axis", ...).axis,
        shape,
        -1
      )
      - #shape
  if
    not (
      axis
      and left[#left + axis]
      and left[#left + axis] == right[#right + axis]
    )
  then
    argument.refuse(
      "vecdot",
      "cannot pair the vectors of shapes %s and %s",
      left,
      right
    )
  end
  return cg.dot(dtype.kind[a.dtype] == "c" and cg.conj(a) or a, b, axis - 1)
end)

---Gives the elements' magnitudes as floats, in which they can be summed.
---@param a cudagrid.Array
---@return cudagrid.Array
local function magnitudes(a)
  return cg.abs(a:astype(reduction.computed({ a }, a.dtype)))
end

---Gives the greatest or the least of some sizes. The greatest of none is 0.
---@param sizes cudagrid.Array
---@param ord number Its sign tells which.
---@param along table
---@return cudagrid.Array
local function extreme(sizes, ord, along)
  return cg[ord < 0 and "min" or sizes.size > 0 and "max" or "sum"](
    sizes,
    along
  )
end

---The elements are divided by the one that counts most, so that no power overflows. A
---small order needs no such help, and its terms would be lost in that division.
---@param sizes cudagrid.Array
---@param ord number
---@param along table
---@return cudagrid.Array
local function power_norm(sizes, ord, along)
  if math.abs(ord) <= 0.5 or sizes.size == 0 then
    return (sizes ^ ord):sum(along) ^ (1 / ord)
  end
  local most = extreme(sizes, ord, { axis = along.axis, keepdims = true })
  local scale = cg.where(cg.logical_and(cg.isfinite(most), most), most, 1)
  local root = ((sizes / scale) ^ ord):sum(along) ^ (1 / ord)
  return root * scale:reshape(root.shape)
end

norm.vector_norm = cg.fuse(function(a, given, ...)
  argument.array("vector_norm", a, 1)
  local options = option.lone(given, "ord axis keepdims", ...)
  local ord = options.ord == nil and 2 or options.ord
  if type(ord) ~= "number" or ord ~= ord then
    core.refuse(ord, "ord", "a number")
  end
  local keeps = option.typed(options, "keepdims", "boolean") or false
  local along, float =
    { axis = options.axis, keepdims = keeps }, reduction.float({ a }, "f32")
  argument.axes("vector_norm", options.axis, a.shape)
  if ord == 2 then
    return a:norm { axis = along.axis, keepdims = keeps, dtype = float }
  end
  if ord == 0 then return a:count_nonzero(along):astype(float) end
  if ord == 1 then return magnitudes(a):sum(along) end
  return (math.abs(ord) == math.huge and extreme or power_norm)(
    magnitudes(a),
    ord,
    along
  )
end)

-- These orders are the greatest or least sum of magnitudes along this axis. The others,
-- except "fro", come from the singular values.
local SUMMED = { [1] = -2, [-1] = -2, [math.huge] = -1, [-math.huge] = -1 }

local matrix_norm = cg.fuse(function(a, ord)
  if ord == "fro" then return norm.vector_norm(a, { axis = { -2, -1 } }) end
  local sizes = SUMMED[ord] and magnitudes(a):sum(SUMMED[ord])
    or cg.linalg.svdvals(a)
  return ord == "nuc" and sizes:sum(-1) or extreme(sizes, ord, { axis = -1 })
end)

---@param a cudagrid.Array
---@param given? number|string|{ ord: number|string?, keepdims: boolean? }
---@return cudagrid.Array
function norm.matrix_norm(a, given, ...)
  argument.matrices("matrix_norm", a)
  local options = option.lone(given, "ord keepdims", ...)
  local ord = options.ord == nil and "fro" or options.ord
  local keeps = option.typed(options, "keepdims", "boolean")
  local is_spectral = ord == "nuc" or ord == 2 or ord == -2
  if not (ord == "fro" or is_spectral or SUMMED[ord]) then
    core.refuse(
      ord,
      "ord",
      '"fro", "nuc", or 1, 2 or math.huge with either sign'
    )
  end
  local result = matrix_norm(a, ord)
  if is_spectral then core.wait_if_alone() end
  return keeps and core.as_result(result:unsqueeze(-1):unsqueeze(-1)) or result
end

return norm
