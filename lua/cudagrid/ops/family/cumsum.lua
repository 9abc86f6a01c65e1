-- The recipe writer of a:cumsum, which uses skeleton/scan.lua.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local dtype = require "cudagrid.ops.recipe.dtype"
local map = require "cudagrid.ops.skeleton.map"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

---Does what scan.sums does, for integers whose sums are wanted as floats, and so may not wrap.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
local function sums_as_floats(recipe, out, source)
  if dtype.sums_below({ source }, out.shape[2], 2 ^ 63) then
    return scan.sums(recipe, out, source, "i64")
  end
  local wrapped, rough =
    recipe:new(out.shape, "i64"), recipe:new(out.shape, "f64")
  scan.sums(recipe, wrapped, source)
  scan.sums(recipe, rough, source)
  local total = require("cudagrid.ops.numeric.totals").total
  map(recipe, code.bind(total, out.dtype), out, { wrapped, rough })
end

---Without an axis, the sums run through all the elements, as NumPy's do.
---@param recipe cudagrid.Recipe
---@param given any An axis, or options.
local function cumsum(recipe, given, ...)
  local a = recipe:array(1)
  local rank, axis = #a.shape, recipe:lone_axis(given, "axis out", ...)
  local counts = axis and { axis - 1, 1, rank - axis } or { 0, rank, 0 }
  local name = dtype.total(a.dtype)
  local out = recipe:result(axis and a.shape or { view.size(a.shape) }, name)
  local converts = dtype.kind[out.dtype] == "f" and dtype.kind[name] ~= "f"
  local add_up = converts and sums_as_floats or scan.sums
  copy.deliver(recipe, out, function(result)
    local source = copy.grouped(recipe, copy.in_order(recipe, a), counts)
    copy.through(
      recipe,
      result,
      out.dtype,
      axis and counts or { 0, 1, 0 },
      function(sums)
        add_up(recipe, sums, source)
      end
    )
  end)
end

return { cumsum = cumsum }
