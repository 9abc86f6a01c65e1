-- a:softmax, a:logsumexp and a:diff, which are fused compositions of other operations.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"

local cg = core.public
local composite = {}

---Gives the elements as floats that hold them, and that are wide enough for `out`.
---@param name string The operation's name.
---@param a cudagrid.Array
---@param out any
---@param shape integer[] The result's.
---@return cudagrid.Array floats, string result
local function widened(name, a, out, shape)
  local result = dtype.float(a.dtype)
  if out ~= nil then
    if not core.is_array(out) then core.refuse(out, "out", "an array") end
    if
      out.shape ~= core.to_shape(shape)
      or dtype.promote(result, out.dtype) ~= out.dtype
    then
      argument.refuse(
        name,
        "gives %s of shape %s, but 'out' is %s of shape %s",
        result,
        shape,
        out.dtype,
        out.shape
      )
    end
    result = out.dtype
  end
  local float = reduction.float({ a }, result)
  return float == a.dtype and a or a:astype(float), result
end

---@param x cudagrid.Array
---@param name string The result's dtype.
---@param out? cudagrid.Array
---@return cudagrid.Array
local function deliver(x, name, out)
  if x.dtype ~= name then x = x:astype(name) end
  return out and out:copy_from(x) or x
end

composite.softmax = cg.fuse(function(a, given, ...)
  local shape, options =
    argument.array("softmax", a).shape, option.lone(given, "axis out", ...)
  local axes =
    argument.axes("softmax", options.axis == nil and -1 or options.axis, shape)
  local x, name = widened("softmax", a, options.out, shape)
  if a.size == 0 then return deliver(x:copy(), name, options.out) end
  local rows = { axis = axes, keepdims = true }
  local e = cg.exp(x - x:max(rows))
  return deliver(e * (1 / e:sum(rows)), name, options.out)
end)

composite.logsumexp = cg.fuse(function(a, ...)
  local folding = reduction.folding(
    "logsumexp",
    argument.array("logsumexp", a).shape,
    "",
    ...
  )
  local shape, out = folding.result or {}, folding.options.out
  local x, name = widened("logsumexp", a, out, shape)
  local rows = { axis = folding.options.axis, keepdims = true }
  local most = folding.length == 0 and x:sum(rows) or x:max(rows)
  most = cg.where(cg.isfinite(most), most, 0) -- An infinity minus itself would be NaN.
  local total = (cg.log(cg.exp(x - most):sum(rows)) + most):reshape(shape)
  if not folding.result then return total:get() end
  return deliver(total, name, out)
end)

---Gives what goes before or after the elements of a `diff`, with one along its axis.
---@param a cudagrid.Array
---@param axis integer
---@param x any
---@return cudagrid.Array?
local function extra(a, axis, x)
  if x == nil or core.is_array(x) and x.rank > 0 then return x end
  local shape = a.shape
  shape[axis] = 1
  return (core.is_array(x) and x or cg.full({}, x, a.dtype)):broadcast_to(shape)
end

composite.diff = cg.fuse(function(a, given, ...)
  local shape = argument.array("diff", a).shape
  local options = option.lone(given, "axis n prepend append", ...)
  local axis =
    argument.axis("diff", options.axis == nil and -1 or options.axis, shape)
  local order = options.n == nil and 1
    or core.integer(options.n, "n", 0, 2 ^ 53)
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
  return x == a and a:copy() or x
end)

return composite
