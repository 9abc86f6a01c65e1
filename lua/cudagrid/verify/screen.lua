-- Screens two large arrays on the device, so that a comparison need not download them.
-- The device clears each page whose elements are all plainly close enough. It never
-- rejects an element: src/verify/compare.c judges the pages that are left.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local reduce = require "cudagrid.ops.skeleton.reduce"
local view = require "cudagrid.ops.recipe.view"

local cg, bind, PAGE = core.public, code.bind, core.PAGE
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MARGIN = 1 - 1e-6 -- Tolerances shrink by this, to allow for the device's rounding.
local EXACT = 2 ^ 53 -- From here on, an f64 may round an integer.
local TINY = 2 ^ -100 -- For a smaller |want|, rtol * |want| would round too coarsely.

-- These functions run on the device.
---@type table<string, function>
local on = {}

-- Gives three measures of a pair of elements: x is |want|, or 0 if that is not finite;
-- y is the error beyond rtol; z is the whole error. An error that FLOAT cannot measure
-- counts as infinite.
function on.measure(FLOAT, _, got, want, equal_nan, rtol)
  local g, w = cg.cast(got, FLOAT), cg.cast(want, FLOAT)
  local gap, size = math.abs(g - w), math.abs(w)
  local a, b =
    type(got) == "boolean" and g or got, type(want) == "boolean" and w or want
  local whole_a, whole_b = math.type(a) == "integer", math.type(b) == "integer"
  local same = (whole_a and a or g) == (whole_b and b or w)
    or equal_nan and g ~= g and w ~= w
  local rounded = whole_a and math.abs(g) >= EXACT or whole_b and size >= EXACT
  gap = same and 0 or not rounded and gap > 0 and gap or math.huge
  size = size < math.huge and size or 0
  return { x = size, y = size > TINY and gap - rtol * size or gap, z = gap }
end

function on.zeros(DTYPE)
  local zero = cg.cast(0, DTYPE)
  return { x = zero, y = zero, z = zero }
end

function on.largest(a, b)
  return {
    x = math.max(a.x, b.x),
    y = math.max(a.y, b.y),
    z = math.max(a.z, b.z),
  }
end

function on.mark(FLOAT, size, doubts, got, want, equal_nan, rtol, atol)
  local position = kit.thread()
  if position >= size then return end
  local m = on.measure(
    FLOAT,
    position,
    got:get(kit.unravel(position, got.shape, got.rank)),
    want:get(kit.unravel(position, got.shape, got.rank)),
    equal_nan,
    rtol
  )
  if m.y > atol then doubts[cg.idiv(position, PAGE) + 1] = true end
end

---@param recipe cudagrid.Recipe
---@return string float The dtype that the device computes in.
---@return cudagrid.View[] operands These are got, want, equal_nan and the tolerances.
local function read_operands(recipe)
  local got, want = recipe.operands[1], recipe.operands[2]
  local float = dtype.kind[got.dtype] == "f"
      and dtype.kind[want.dtype] == "f"
      and dtype.computed(dtype.promote(got.dtype, want.dtype))
    or "f64"
  local operands = {}
  for i, v in ipairs(recipe.operands) do
    operands[i] = i <= 2 and view.broadcast(v, got.shape)
      or view.as(v, i == 3 and "bool" or float)
  end
  recipe.unwatched = true
  return float, operands
end

-- This operation gives the largest of each of the three measures.
local survey = operation("compare", 4, function(recipe)
  local float, operands = read_operands(recipe)
  local shape, outs = operands[1].shape, {}
  for i = 1, 3 do
    outs[i] = view.broadcast(recipe:value(float), shape)
  end
  reduce(recipe, {
    dtypes = { float, float, float },
    start = bind(on.zeros, float),
    read = bind(on.measure, float),
    combine = on.largest,
  }, outs, operands, view.axes(#shape))
end)

-- This operation sets a flag in `out` for each page that it cannot clear.
local mark = operation("compare", 5, function(recipe)
  local float, operands = read_operands(recipe)
  local size, axes = view.size(operands[1].shape), view.axes(#operands[1].shape)
  recipe:launch(
    bind(on.mark, float),
    size,
    size,
    recipe:give(recipe.operands.out),
    unpack(view.merge(operands, axes))
  )
end)

---Takes two arrays of the current device, of one shape unless `want` has rank 0.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param rtol? number
---@param atol? number
---@param equal_nan boolean
---@return number largest The largest finite |want|.
---@return string doubts A byte for each page, 0 if the page is cleared. The string is empty if all pages are.
local function screen(got, want, rtol, atol, equal_nan)
  local usual = core.tolerance(got.dtype, want.dtype, rtol, nil, 0)
  local largest, excess, gap =
    survey(got, want, equal_nan, MARGIN * math.min(usual, 1))
  rtol, atol = core.tolerance(got.dtype, want.dtype, rtol, atol, largest)
  if (rtol == 0 and gap or excess) <= MARGIN * atol then return largest, "" end
  local doubts = cg.zeros(math.ceil(got.size / PAGE), "bool")
  rtol, atol = MARGIN * math.min(rtol, 1), MARGIN * math.min(atol, 1e38)
  mark(got, want, equal_nan, rtol, atol, { out = doubts })
  local bytes = doubts:bytes()
  doubts:free()
  return largest, bytes
end

return screen
