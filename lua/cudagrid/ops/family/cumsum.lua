-- The recipe writers of a:cumsum and a:cumprod, which use skeleton/scan.lua.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public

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

---Gives the dtype in which to add or multiply. Narrow integers wrap as wider ones do.
---@param out cudagrid.View
---@param source cudagrid.View
---@return string
local function computed(out, source)
  if dtype.kind[out.dtype] == "f" then
    return reduction.float({ source }, out.dtype)
  end
  return dtype.size[out.dtype] < 8 and "i32" or out.dtype
end

---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
local function add_up(recipe, out, source)
  if dtype.kind[out.dtype] == "c" then
    for i, part in ipairs(view.parts(out)) do
      add_up(recipe, part, view.parts(source)[i])
    end
    return
  elseif dtype.kind[out.dtype] == "f" and dtype.kind[source.dtype] ~= "f" then
    return sums_as_floats(recipe, out, source)
  end
  scan.sums(recipe, out, source, computed(out, source))
end

---@param DTYPE string
---@param a? integer
---@param b? integer
---@return integer
local function multiply(DTYPE, a, b)
  return cg.cast(a == nil and 1 or a * b, DTYPE)
end

---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
local function multiply_up(recipe, out, source)
  if dtype.kind[out.dtype] == "c" then
    return require("cudagrid.ops.numeric.complex").cumprod(recipe, out, source)
  end
  local name = computed(out, source)
  local how = dtype.kind[name] == "f"
      and require "cudagrid.ops.numeric.scaled"(name)
    or { dtype = name, join = code.bind(multiply, name) }
  scan.run(recipe, how, out, source)
end

---Gives a recipe writer. Without an axis, its totals run through all the elements, as
---NumPy's do.
---@param compute fun(recipe: cudagrid.Recipe, out: cudagrid.View, source: cudagrid.View)
---@return cudagrid.Writer
local function running(compute)
  return function(recipe, given, ...)
    local a, options =
      recipe:array(1), option.lone(given, "axis out dtype", ...)
    local rank = #a.shape
    local axis = options.axis ~= nil and recipe:axis(options.axis, a.shape)
    local counts = axis and { axis - 1, 1, rank - axis } or { 0, rank, 0 }
    local name = dtype.total(a.dtype)
    name = reduction.asked_dtype(recipe, options, name) or name
    local out = recipe:result(axis and a.shape or { view.size(a.shape) }, name)
    copy.deliver(recipe, out, function(result)
      local source = copy.grouped(recipe, copy.in_order(recipe, a), counts)
      local groups = axis and counts or { 0, 1, 0 }
      copy.through(recipe, result, out.dtype, groups, function(totals)
        compute(recipe, totals, source)
      end)
    end)
  end
end

return { cumsum = running(add_up), cumprod = running(multiply_up) }
