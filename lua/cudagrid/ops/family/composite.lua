-- a:softmax and a:diff, which are fused compositions of other operations.
local argument = require "cudagrid.ops.recipe.argument"
local arithmetic = require "cudagrid.ops.family.arithmetic"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local powers = require "cudagrid.ops.numeric.powers"
local reduction = require "cudagrid.ops.family.reduction"

local cg = core.public
local composite = {}

local sum_powers = operation("softmax", 1, function(recipe, options)
  reduction.fold(
    recipe,
    reduction.read(recipe, options),
    "u64",
    "u64",
    function()
      return powers.packed, { recipe.operands[1] }
    end
  )
end)

local share_out = operation("softmax", 2, function(recipe)
  arithmetic.apply(
    recipe,
    powers.share,
    { recipe.operands[1], recipe.operands[2] },
    "f32",
    10
  )
end)

---Rows that a block can hold are read once. Others are read twice, or in f64 three times.
---@param x cudagrid.Array
---@param axes integer[]
---@param is_held boolean
---@return cudagrid.Array
local function softmax(x, axes, is_held)
  local along = { axis = axes, keepdims = true }
  if x.dtype == "f32" and not is_held then
    return share_out(x, sum_powers(x, along))
  end
  local e = cg.exp(x - x:max(along))
  return e * (1 / e:sum(along))
end

composite.softmax = cg.fuse(function(a, given, ...)
  local shape, options =
    argument.array("softmax", a).shape, option.lone(given, "axis out", ...)
  local axes, goes =
    argument.axes("softmax", options.axis == nil and -1 or options.axis, shape)
  local name, out = dtype.float(a.dtype), options.out
  if dtype.kind[name] == "c" then argument.refuse_complex "softmax" end
  if out ~= nil then
    if not core.is_array(out) then core.refuse(out, "out", "an array") end
    if out.shape ~= shape or dtype.promote(name, out.dtype) ~= out.dtype then
      argument.refuse(
        "softmax",
        "gives %s of shape %s, but 'out' is %s of shape %s",
        name,
        shape,
        out.dtype,
        out.shape
      )
    end
    name = out.dtype
  end
  if a.size == 0 then return out or cg.empty(shape, name) end
  local float = reduction.float({ a }, name)
  local x = softmax(
    float == a.dtype and a or a:astype(float),
    axes,
    reduction.is_held(a, goes)
  )
  if x.dtype ~= name then x = x:astype(name) end
  return out and out:copy_from(x) or x
end)

---Turns the option `prepend` or `append` of `diff` into an array that can be joined to `a`.
---A single value gets an extent of 1 along the axis.
---@param a cudagrid.Array
---@param axis integer
---@param x any
---@return cudagrid.Array?
local function extra(a, axis, x)
  if x == nil then return nil end
  local shape = a.shape
  if core.is_array(x) and x.rank > 0 then
    shape[axis] = x.shape[axis] or 1
    if x.shape == shape then return x end
    argument.refuse(
      "diff",
      "cannot join shape %s to %s along axis %d",
      x.shape,
      a.shape,
      axis
    )
  end
  shape[axis] = 1
  return (core.is_array(x) and x or cg.full({}, x, cg.result_type(a, x))):broadcast_to(
    shape
  )
end

composite.diff = cg.fuse(function(a, given, ...)
  local shape = argument.array("diff", a).shape
  local options = option.lone(given, "axis n prepend append", ...)
  local axis = argument.axis("diff", options.axis, shape, -1)
  local order = options.n == nil and 1
    or core.integer(options.n, "n", 0, 2 ^ 53)
  if order == 0 then return a:copy() end
  local parts = { extra(a, axis, options.prepend) }
  parts[#parts + 1] = a
  parts[#parts + 1] = extra(a, axis, options.append)
  local x = #parts > 1 and cg.concat(parts, axis) or a
  local length, subtract =
    x.shape[axis], x.dtype == "bool" and cg.not_equal or cg.sub
  if order >= length then return x:narrow(axis, 1, 0):copy() end
  for last = length, length - order + 1, -1 do
    x = subtract(x:narrow(axis, 2, last), x:narrow(axis, 1, last - 1))
  end
  return x
end)

return composite
