-- cg.correlate, which slides weights over an array. The array is padded first, so the
-- kernel only computes places where all the weights lie inside.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local reduction = require "cudagrid.ops.family.reduction"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MODES = require("cudagrid.ops.family.repetition").MODES .. " valid"

-- A thread computes this many results. They lie in one column, where they share most of
-- their elements, unless the weights are a single row.
local RESULTS = 8
local STRIP = 8 -- It goes through the weights' rows in strips of up to this many.
local WARP = 32

---Each result adds its terms in the same order, wherever it lies.
---@param SUM string The dtype to add in.
---@param DOWN boolean The results lie in a column, and not a warp's width apart in a row.
---@param HEIGHT integer The rows of a strip.
---@param REST integer The rows after the last whole strip.
---@param threads integer
---@param out cudagrid.Array Its axes are a batch, planes, rows and columns, as are those of `a`.
---@param a cudagrid.Array
---@param weights cudagrid.Array
---@param down integer The count of threads along the rows.
---@param across integer The same along the columns.
local function kernel(
  SUM,
  DOWN,
  HEIGHT,
  REST,
  threads,
  out,
  a,
  weights,
  down,
  across
)
  if kit.thread() >= threads then return end
  local item, plane, row, column =
    kit.unravel(kit.thread(), { #out, out.shape[2], down, across }, 4)
  local warp, lane = kit.divide(column - 1, WARP)
  local top = DOWN and RESULTS * (row - 1) + 1 or row
  local left = DOWN and column or RESULTS * WARP * warp + lane + 1
  local sums = cg.table(RESULTS, cg.cast(0, SUM))
  local function add_strip(ROWS, z, y, x)
    local source, factors = a[item][plane + z], weights[1 + z]
    local function element(k) -- Places past the edge only serve results that are dropped.
      local i = DOWN and math.min(top + y + k, a.shape[3]) or top
      local j = DOWN and left + x or math.min(left + x + k * WARP, a.shape[4])
      return cg.cast(source[i][j], SUM)
    end
    local elements = { kit.span(0, RESULTS + ROWS - 2, element) }
    for i = 1, ROWS do
      local weight = cg.cast(factors[y + i][1 + x], SUM)
      for k = 1, RESULTS do
        sums[k] = cg.cast(sums[k] + weight * elements[k + i - 1], SUM)
      end
    end
  end
  local whole = weights.shape[2] - REST
  for z = 0, #weights - 1 do
    for x = 0, weights.shape[3] - 1 do
      for y = 0, whole - 1, HEIGHT do
        add_strip(HEIGHT, z, y, x)
      end
      if REST > 0 then add_strip(REST, z, whole, x) end
    end
  end
  for k = 1, RESULTS do
    local i, j =
      DOWN and top + k - 1 or top, DOWN and left or left + (k - 1) * WARP
    if i <= out.shape[3] and j <= out.shape[4] then
      out[item][plane][i][j] = kit.convert(sums[k], out.dtype)
    end
  end
end

local slide = operation("correlate", 2, function(recipe)
  local a, weights = recipe.operands[1], recipe.operands[2]
  recipe:refuse_complex()
  local rank, shape = #weights.shape, { unpack(a.shape) }
  for k, n in ipairs(weights.shape) do
    shape[#shape - rank + k] = shape[#shape - rank + k] - n + 1
  end
  local out =
    recipe:give(recipe:new(shape, dtype.total(dtype.common { a, weights })))
  local sum = dtype.kind[out.dtype] == "f"
      and reduction.float({ a, weights }, out.dtype)
    or out.dtype
  local counts = { #shape - rank, rank > 2 and 1 or 0, rank > 1 and 1 or 0, 1 }
  a = copy.grouped(recipe, copy.in_order(recipe, a), counts)
  out = assert(view.group(out, counts))
  weights = assert(view.group(weights, { unpack(counts, 2) }))
  local rows, down, across =
    formula.fix(weights.shape[2]), out.shape[3], out.shape[4]
  if rows > 1 then
    down = formula.ceil(down, RESULTS)
  else
    across = WARP * formula.ceil(across, RESULTS * WARP)
  end
  local height, threads =
    math.min(rows, STRIP), view.size(out.shape, 1, 2) * down * across
  local f = code.bind(kernel, sum, rows > 1, height, rows % height)
  recipe:launch(f, threads, threads, out, a, weights, down, across)
end)

local correlate = cg.fuse(function(a, weights, given, ...)
  local shape, options =
    argument.array("correlate", a, 1).shape,
    option.lone(given, "mode value", ...)
  if type(weights) == "table" then
    weights = core.constant(
      weights,
      reduction.float({ a }, "f32") == "f64" and "f64" or nil
    )
  end
  local extents, mode =
    argument.array("correlate", weights, 2).shape,
    option.word(options, "mode", MODES)
  if #extents < 1 or #extents > math.min(#shape, 3) or weights.size == 0 then
    local message =
      "takes weights of 1 to 3 axes, and no more than shape %s has; got shape %s"
    argument.refuse("correlate", message, shape, extents)
  elseif options.value ~= nil and mode ~= "constant" then
    argument.refuse("correlate", 'takes a value only in the mode "constant"')
  end
  local widths = {}
  for axis, extent in ipairs(shape) do
    local n = extents[axis - #shape + #extents] or 1
    widths[axis] = { math.floor(n / 2), math.floor((n - 1) / 2) }
    if mode == "valid" and n > math.max(extent, 1) then
      argument.refuse(
        "correlate",
        'cannot fit weights of shape %s into shape %s in the mode "valid"',
        extents,
        shape
      )
    end
  end
  if mode == "valid" then return slide(a, weights) end
  return slide(a:pad(widths, a.size > 0 and options or nil), weights)
end)

return { correlate = correlate }
