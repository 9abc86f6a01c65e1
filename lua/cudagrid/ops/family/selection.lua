-- a:nonzero and a:unique, for which the data decides the result's size. So one recipe
-- marks and counts the elements, and another collects them.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local selection = {}

---Adds two results to the recipe: the marks' running count, and their total as a Lua
---value.
---@param recipe cudagrid.Recipe
---@param marks cudagrid.View A vector of bool.
---@return cudagrid.View
local function count_marks(recipe, marks)
  local size = marks.shape[1]
  local counts = recipe:give(recipe:new({ size }, dtype.index(size)))
  scan.sums(
    recipe,
    view.select(counts, { 0, 1, 0 }),
    view.select(marks, { 0, 1, 0 })
  )
  local total = recipe:value(counts.dtype)
  if size == 0 then
    copy.clear(recipe, total)
  else
    copy.into(recipe, total, view.with(counts, {}, {}, size - 1))
  end
  return counts
end

local mark_nonzero = operation("nonzero", 1, function(recipe, ...)
  local a = recipe:array(1)
  core.nothing_more(...)
  if #a.shape == 0 then
    recipe:refuse("needs an array with an axis; reshape it to {1}")
  end
  if a.dtype ~= "bool" then a = copy.dense(recipe, a, "bool") end
  count_marks(recipe, copy.grouped(recipe, a, { #a.shape }))
end)

---@param a any
---@param b any
---@return boolean
local function differ(a, b)
  return a ~= b and (a == a or b == b)
end

---@param inverse cudagrid.Array
---@param order cudagrid.Array
---@param counts cudagrid.Array
local function invert(inverse, order, counts)
  local i = kit.thread() + 1
  if i <= #order then inverse[order[i]] = counts[i] end
end

-- The recipe returns the sorted elements, the running count of distinct ones, the
-- inverse if it is wanted, and the total count.
local mark_unique = operation("unique", 1, function(recipe, options, ...)
  local a = recipe:array(1)
  options = option.read(options, "inverse", ...)
  local inverts = option.typed(options, "inverse", "boolean") ~= false
  local size = view.size(a.shape)
  local sorted, marks =
    recipe:give(recipe:new({ size }, a.dtype)), recipe:new({ size }, "bool")
  local order = inverts and recipe:new({ size }, dtype.index(size))
  require("cudagrid.ops.family.sort").rows(
    recipe,
    copy.grouped(recipe, a, { 0, #a.shape }),
    view.select(sorted, { 0, 1 }),
    order and view.select(order, { 0, 1 }) or nil
  )
  if size ~= 0 then
    local rest = { size - 1 }
    map(recipe, code.bind(kit.same, true), view.with(marks, { 1 }, { 1 }), {})
    map(
      recipe,
      differ,
      view.with(marks, rest, { 1 }, 1),
      { view.with(sorted, rest, { 1 }), view.with(sorted, rest, { 1 }, 1) }
    )
  end
  local counts = count_marks(recipe, marks)
  if not order then return end
  local inverse =
    view.group(recipe:give(recipe:new(a.shape, "i64")), { #a.shape })
  recipe:launch(invert, size, inverse, order, counts)
end)

---Stores pick(i, ...) for each marked element i.
---@param pick function
---@param counts cudagrid.Array
---@param out cudagrid.Array
local function collect(pick, counts, out, ...)
  local i = kit.thread() + 1
  if i <= #counts and counts[i] > (i > 1 and counts[i - 1] or 0) then
    out[counts[i]] = pick(i, ...)
  end
end

---@param i integer
---@param stride integer
---@param extent integer
---@return integer
local function coordinate(i, stride, extent)
  return select(2, kit.divide(kit.divide(i - 1, stride), extent)) + 1
end

---@param i integer
---@param values cudagrid.Array
---@return any
local function element(i, values)
  return values[i]
end

local collect_indices = operation("nonzero", 2, function(recipe, axis)
  local counts, shape = recipe.operands[1], recipe.operands[2].shape
  recipe:launch(
    code.bind(collect, coordinate),
    counts.shape[1],
    counts,
    recipe:give(recipe.operands.out),
    view.dense_strides(shape)[axis],
    shape[axis]
  )
end)

local collect_values = operation("unique", 2, function(recipe)
  local counts, values = recipe.operands[1], recipe.operands[2]
  recipe:launch(
    code.bind(collect, element),
    counts.shape[1],
    counts,
    view.bits(recipe:give(recipe.operands.out)),
    view.bits(values)
  )
end)

---@param a cudagrid.Array
---@return cudagrid.Array ...
function selection.nonzero(a, ...)
  local counts, total = mark_nonzero(a, ...)
  local indices = {}
  for axis = 1, a.rank do
    indices[axis] =
      collect_indices(counts, a, axis, { out = cg.empty(total, "i64") })
  end
  counts:free()
  return unpack(indices)
end

---@param a cudagrid.Array
---@return cudagrid.Array values, cudagrid.Array? inverse
function selection.unique(a, ...)
  local sorted, counts, inverse, total = mark_unique(a, ...)
  local values = collect_values(
    counts,
    sorted,
    { out = cg.empty(total or inverse, a.dtype) }
  )
  counts:free()
  sorted:free()
  if total then return values, inverse end
  return values
end

return selection
