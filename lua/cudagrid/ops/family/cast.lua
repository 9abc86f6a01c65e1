-- The operations that copy elements: astype, and the fills and copies that need a kernel.
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cast = {}

---@param from cudagrid.View
---@param to cudagrid.View
---@return table rule
local function copying(from, to)
  local moves = from.shape and from.dtype == to.dtype
  return { kind = "map", f = kit.same, operands = { from }, moves = moves }
end

---Writes the recipe for a fill, copy or copy_from that the binding cannot do without a
---kernel.
---@param recipe cudagrid.Recipe
function cast.assign(recipe)
  local from, out = recipe.operands[1], assert(recipe.operands.out)
  if not view.broadcast(from, out.shape) then
    local message = "cannot copy shape %s into shape %s"
    local given, wanted = formula.values(from.shape), formula.values(out.shape)
    core.raise(message:format(display.shape(given), display.shape(wanted)))
  elseif from.shape and dtype.promote(from.dtype, out.dtype) ~= out.dtype then
    local message =
      "cannot copy %s elements into an array of %s; convert them with %s"
    local call = dtype.converter(from.dtype, out.dtype)
    core.raise(message:format(from.dtype, out.dtype, call))
  end
  recipe.unwatched = true
  from = from.shape and from or view.as(from, out.dtype)
  copy.deliver(recipe, recipe:give(out), function(to)
    copy.into(recipe, to, from)
  end, true)
  recipe:fuses(out, copying(from, out))
end

---@param x number|boolean
---@return number|boolean
local function zero_for_nan(x)
  return x == x and x or 0
end

---@param recipe cudagrid.Recipe
---@param given any
function cast.astype(recipe, given, ...)
  local from = recipe:array(1)
  local name = core.dtype { dtype = option.lone(given, "dtype", ...).dtype }
  if not name then recipe:refuse('takes a dtype, such as "f64"') end
  ---@cast name string
  if dtype.drops_imaginary(from.dtype, name) then
    recipe:refuse(
      "would drop the imaginary parts; convert a:real() or cg.abs(a)"
    )
  end
  local to = recipe:give(recipe:new(from.shape, name))
  if dtype.kind[from.dtype] == "f" and name:find("^[iu]") then
    map(recipe, zero_for_nan, to, { from })
    recipe:fuses(to, { kind = "map", f = zero_for_nan, operands = { from } })
  else
    recipe:fuses(copy.into(recipe, to, from), copying(from, to))
  end
end

return cast
