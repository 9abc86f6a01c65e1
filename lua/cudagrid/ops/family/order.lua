-- a:topk and a:searchsorted, which find places in an order without sorting everything.
local code = require "cudagrid.ops.recipe.code"
local compact = require "cudagrid.ops.skeleton.compact"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local find_ranks = require "cudagrid.ops.skeleton.rank"
local formula = require "cudagrid.ops.recipe.formula"
local key = require "cudagrid.ops.numeric.key"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local merge = require "cudagrid.ops.skeleton.merge"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local sort = require "cudagrid.ops.family.sort"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local order = {}

local CACHED = 4096 -- A search of so few elements stays in the nearest cache.
local FAN = 32 -- A guide to a vector has one in so many of its elements; see `guides`.

---Gives the only rank that `topk` seeks in each row.
---@param k integer
---@return integer
local function kth(_, k)
  return k
end

---Tells whether an element comes before the row's kth, and whether it ties with it.
---@param encode function
---@param row integer
---@param i integer
---@param source cudagrid.Array
---@param limits cudagrid.Array
---@return boolean, boolean
local function meets_limit(encode, row, i, source, limits)
  local own, limit = encode(source[row][i]), limits[row][1]
  return own < limit, own == limit
end

-- This visitor takes the rows, and results for the marked elements and their indices.
local COLLECT = {
  kinds = 2,
  read = function(row, i, _, source)
    return source[row][i]
  end,
  write = function(x, row, i, j, _, values, indices)
    values[row][j], indices[row][j] = x, i
  end,
}

---Turns indices among the candidates into the candidates' own indices.
---@param indices cudagrid.Array
---@param origins cudagrid.Array
local function trace_back(indices, origins)
  local row, j = kit.unravel(kit.thread(), indices.shape, 2)
  if row <= #indices then indices[row][j] = origins[row][indices[row][j]] end
end

---Finds each row's kth key, collects the elements before it and then the first of its
---ties, and sorts only those. Equal elements stay in their order throughout.
---@param recipe cudagrid.Recipe
---@param source cudagrid.View
---@param values cudagrid.View
---@param indices cudagrid.View
---@param largest boolean
local function select_top(recipe, source, values, indices, largest)
  local shape, bits = values.shape, view.bits(source)
  local encode = key.encoder(source.dtype, largest)
  local limits = find_ranks(recipe, encode, bits, 1, kth, shape[2])
  local test = code.bind(meets_limit, encode)
  local words, sums = compact.mark(recipe, bits.shape, 2, test, bits, limits)
  local found, origins =
    recipe:new(shape, source.dtype), recipe:new(shape, sums.dtype)
  compact.visit(
    recipe,
    COLLECT,
    words,
    sums,
    shape[2],
    bits,
    view.bits(found),
    origins
  )
  sort.rows(recipe, found, values, indices, largest)
  recipe:launch(trace_back, view.size(shape), indices, origins)
end

-- The second operand is an empty array of length k, so that one recipe serves every k.
local topk = operation("topk", 2, function(recipe, given, ...)
  local a, k = recipe:array(1), recipe:array(2).shape[1]
  local options = option.lone(given, "axis largest", ...)
  local largest = option.typed(options, "largest", "boolean") ~= false
  local axis = recipe:axis(options.axis, a.shape, -1)
  local length = a.shape[axis]
  if formula.less(length, k) then
    local message = "cannot take %s elements along axis %d of shape %s"
    recipe:refuse(message, { k }, axis, a.shape)
  end
  sort.along(
    recipe,
    axis,
    k,
    { a.dtype, "i64" },
    function(source, values, indices)
      local selects = view.size(values.shape) ~= 0
        and formula.less(merge.LONGEST, length)
        and formula.at_most(2 * k, length)
      local choose = selects and select_top or sort.rows
      choose(recipe, source, values, indices, largest)
    end
  )
end)

---@param a cudagrid.Array
---@param k integer
---@return cudagrid.Array values, cudagrid.Array indices
function order.topk(a, k, ...)
  local count = core.is_array(a) and core.integer(k, "k", 0, 2 ^ 53) or 0
  local values, indices = topk(a, cg.empty { count, 0 }, ...)
  return values, indices
end

-- These tell whether an element lies before the place of a value. NaN is the greatest.
local SIDES = {
  left = function(x, value)
    return x < value or value ~= value and x == x
  end,
  right = function(x, value)
    return value ~= value or x <= value
  end,
}

---Gives the place, from 0, of the last element that lies before the value, or 0 if none
---does. The steps of this binary search depend only on the length, so a warp stays together.
---@param is_before function
---@param INDEX string
---@param value number|boolean
---@param length integer It is not 0.
---@param stride integer
---@param sorted { whole: cudagrid.Array }
---@param guide? { whole: cudagrid.Array } Has one in every FAN elements. Its own guide may follow.
---@return integer
local function last_before(
  is_before,
  INDEX,
  value,
  length,
  stride,
  sorted,
  guide,
  ...
)
  local low, left = cg.cast(0, INDEX), cg.cast(length, INDEX)
  if guide ~= nil then
    local near =
      last_before(is_before, INDEX, value, #guide.whole, 1, guide, ...)
    low, left = cg.cast(math.min(FAN * near, length - FAN), INDEX), FAN
  end
  while left > 1 do
    local half = cg.idiv(left, 2)
    local middle = cg.cast(low + half, INDEX)
    local goes_on = is_before(sorted.whole[middle * stride + 1], value)
    low, left = goes_on and middle or low, cg.cast(left - half, INDEX)
  end
  return low
end

---@param is_before function
---@param INDEX string
---@param value number|boolean
---@param length integer
---@param stride integer
---@param sorted { whole: cudagrid.Array }
---@return integer
local function search(is_before, INDEX, value, length, stride, sorted, ...)
  local low = last_before(is_before, INDEX, value, length, stride, sorted, ...)
  return low + (is_before(sorted.whole[low * stride + 1], value) and 2 or 1)
end

---The elements that a search reads first are far apart, and so waste the cache. If enough
---values are sought, this copies them to guides, each of which has one in every FAN
---elements of the one before.
---@param recipe cudagrid.Recipe
---@param sorted cudagrid.View
---@param count cudagrid.Size How many values are sought.
---@return cudagrid.View[]
local function guides(recipe, sorted, count)
  local length = sorted.shape[1]
  if
    formula.at_most(length, CACHED)
    or formula.less(count, CACHED + formula.floor(length, FAN))
  then
    return {}
  end
  local shape = { formula.ceil(length, FAN) }
  local guide =
    copy.dense(recipe, view.with(sorted, shape, { FAN * sorted.strides[1] }))
  return view.concat(
    { view.whole(guide, shape[1]) },
    guides(recipe, guide, count)
  )
end

order.searchsorted = operation("searchsorted", 2, function(recipe, given, ...)
  local a, shape = recipe:array(1), recipe.operands[2].shape
  recipe:refuse_complex()
  local side =
    option.word(option.lone(given, "side", ...), "side", "left right")
  if #a.shape ~= 1 then
    recipe:refuse("searches a sorted vector, but got shape %s", a.shape)
  end
  local out = shape and recipe:give(recipe:new(shape, "i64"))
    or recipe:value("i64")
  local length, stride = a.shape[1], a.strides[1]
  if length == 0 then return map(recipe, code.bind(kit.same, 1), out, {}) end
  local test, operands =
    require("cudagrid.ops.family.arithmetic").testing(recipe, SIDES[side])
  operands = view.concat({
    operands[2],
    view.count(length),
    view.count(stride),
    view.whole(a, length * formula.abs(stride)),
  }, guides(recipe, a, view.size(out.shape)))
  map(recipe, code.bind(search, test, dtype.index(length)), out, operands)
end)

return order
