-- The recipe writer of sum, min, mean and the other reductions. It reads their axes,
-- and chooses their reducers and the dtypes of their results.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local map = require "cudagrid.ops.skeleton.map"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local reduce = require "cudagrid.ops.skeleton.reduce"
local reducers = require "cudagrid.ops.numeric.reducers"
local rows = require "cudagrid.ops.skeleton.rows"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local reduction = {}

local KEYS = "axis keepdims out" -- Every reduction has these options.

---@class cudagrid.Folding The axes that a call folds, and the shapes that follow from them.
---@field shape integer[] The shape of the operands.
---@field goes table<integer, true> Its keys are the axes to fold.
---@field length integer The count of elements behind each result.
---@field result? integer[] The result's shape, or nil if the result is a Lua value.
---@field spread integer[] For each axis of the operands, the result's axis, or 0 if it is folded.
---@field options table

---Reads the axes and the options of a reduction.
---@param name string The operation's name.
---@param shape integer[]
---@param more string The keys of its own options, each after a space.
---@param given any An axis, a list of them, or options.
---@return cudagrid.Folding
function reduction.folding(name, shape, more, given, ...)
  if given ~= nil and type(given) ~= "table" and type(given) ~= "number" then
    core.refuse(given, "the axis", "a number, or a table of options")
  end
  local options = option.lone(given, KEYS .. more, ...)
  local keeps = option.typed(options, "keepdims", "boolean")
  local axes, goes = argument.axes(name, options.axis, shape)
  if options.axis and #axes == 0 then
    argument.refuse(name, "got an empty list of axes")
  end
  local result, spread, length = {}, {}, 1
  for axis, n in ipairs(shape) do
    if keeps or not goes[axis] then
      result[#result + 1] = goes[axis] and 1 or n
    end
    spread[axis], length =
      goes[axis] and 0 or #result, length * (goes[axis] and n or 1)
  end
  return {
    shape = shape,
    goes = goes,
    length = length,
    result = (options.axis or keeps ~= nil or options.out) and result or nil,
    spread = spread,
    options = options,
  }
end

---@param recipe cudagrid.Recipe
---@return cudagrid.Folding
function reduction.read(recipe, ...)
  return reduction.folding(recipe.name, recipe:shape(), "", ...)
end

---Adds the steps of a reduction, and gives its result as an array or a Lua value.
---@param recipe cudagrid.Recipe
---@param folding cudagrid.Folding
---@param name string The dtype of a result that is an array.
---@param exact string The dtype of a result that is a Lua value.
---@param choose fun(out: cudagrid.View): cudagrid.Reducer, cudagrid.View[] Gives the reducer and its operands.
function reduction.fold(recipe, folding, name, exact, choose)
  local out = folding.result and recipe:result(folding.result, name)
    or recipe:value(exact)
  local r, operands = choose(out)
  local function compute(to)
    local views = view.each(operands, view.broadcast, folding.shape)
    if r.ordered and #folding.shape > 1 and #to.shape == 0 then
      views[1] = copy.in_order(recipe, views[1])
    end
    reduce(recipe, r, { view.select(to, folding.spread) }, views, folding.goes)
  end
  if folding.result then
    copy.deliver(recipe, out, compute)
  else
    compute(out)
  end
  recipe:fuses(out, {
    kind = "fold",
    reducer = r,
    operands = operands,
    goes = folding.goes,
    spread = folding.spread,
    weight = recipe.custom and 10 or 2 * #r.dtypes,
  })
end

---Gives the float dtype in which to compute such operands, for a result of this dtype.
---That float holds integers of up to 32 bits exactly, and is no narrower than the
---result.
---@param operands cudagrid.View[]
---@param result string
---@return string
function reduction.float(operands, result)
  for _, v in ipairs(operands) do
    local most = dtype.is_inexact(v.dtype) and 4 or 2
    if dtype.size[dtype.part(v.dtype)] > most then return "f64" end
  end
  return dtype.part(result) == "f64" and "f64" or "f32"
end

---Is like `float`, but gives a complex dtype for a complex result.
---@param operands { dtype: string }[]
---@param result string
---@return string
function reduction.computed(operands, result)
  local float = reduction.float(operands, result)
  return dtype.kind[result] == "c" and dtype.complex(float) or float
end

---Gives the reducer of a sum or a product. Integers are not rounded on the way to the
---result.
---@param word "sum"|"prod"|"dot"
---@param operands cudagrid.View[]
---@param result string
---@param length integer
---@return cudagrid.Reducer
function reduction.total(word, operands, result, length)
  if dtype.kind[result] == "c" then
    local owner = word == "prod" and require "cudagrid.ops.numeric.complex"
      or reducers
    return owner[word](reduction.computed(operands, result))
  elseif dtype.kind[result] ~= "f" then
    return reducers[word](result == "bool" and "i64" or dtype.computed(result))
  end
  local floats, longs = dtype.kinds(operands)
  if floats and word == "prod" then
    return reducers.scaled_product(reduction.float(operands, result))
  elseif floats and not longs then
    return reducers[word](reduction.float(operands, result))
  end
  if word ~= "prod" and dtype.sums_below(operands, length, 2 ^ 63) then
    return reducers[word]("i64")
  end
  local totals = require "cudagrid.ops.numeric.totals"
  return floats and totals.mixed_dot or totals.reducer(word, result)
end

-- The reductions fall into groups, which share their rules for dtypes.
local GROUPS = {}
for group, names in pairs {
  total = "sum prod dot",
  moment = "mean std var norm logsumexp",
  extreme = "min max argmin argmax",
  logical = "any all",
  count = "count_nonzero",
} do
  for name in names:gmatch("%S+") do
    GROUPS[name] = group
  end
end

-- These are the options that a reduction has beyond those of all, by its name or group.
local OPTIONS = {
  total = " dtype",
  moment = " dtype",
  std = " dtype ddof",
  var = " dtype ddof",
}

---Gives the dtype of a result that is an array, and of one that is a Lua value.
---@param word string The name of the reduction.
---@param operands cudagrid.View[]
---@return string, string
local function result_dtypes(word, operands)
  local name, group = dtype.common(operands), GROUPS[word]
  local is_float = dtype.is_inexact(name)
  if group == "total" then
    local total = dtype.total(name)
    return total, is_float and reduction.computed(operands, name) or total
  elseif group == "moment" then
    name = word == "mean" and name or dtype.part(name)
    return dtype.float(name), is_float and dtype.computed(name) or "f64"
  end
  name = group == "logical" and "bool"
    or (group == "count" or word:find("^arg")) and "i64"
    or name
  return name, name
end

---Whether the rows of a reduction lie along memory, and are short enough for a block to
---hold. A second pass over them is then free.
---@param a { shape: cudagrid.Size[], strides: cudagrid.Size[] }
---@param goes table<integer, true>
---@return boolean
function reduction.is_held(a, goes)
  local shape, length = a.shape, 1
  for axis, n in ipairs(shape) do
    length = length * (goes[axis] and n or 1)
  end
  local closest = table.remove(view.by_stride(a --[[@as cudagrid.View]]))
  return (not closest or goes[closest]) and rows.slots(length) ~= nil or false
end

---@param word any The name of the reduction.
---@param operands cudagrid.View[]
---@param result string
---@param folding cudagrid.Folding
---@return cudagrid.Reducer
local function reducer_for(word, operands, result, folding)
  local a, group, length = operands[1], GROUPS[word], folding.length
  if group == "total" then
    return reduction.total(word, operands, result, length)
  elseif word == "logsumexp" then
    return require("cudagrid.ops.numeric.powers").logsumexp(
      reduction.float(operands, result)
    )
  elseif group == "moment" and dtype.kind[a.dtype] == "c" then
    local name = dtype.complex(reduction.float(operands, result))
    return require("cudagrid.ops.numeric.complex")[word](name)
  elseif group == "moment" then
    local _, least = result_dtypes(word, operands)
    local moments, float =
      require "cudagrid.ops.numeric.moments", dtype.promote(least, result)
    if word == "mean" or word == "norm" then
      return moments[word](a, float, result, length)
    end
    local ddof = folding.options.ddof
    ddof = ddof == nil and 0 or core.integer(ddof, "ddof", 0, 2 ^ 31 - 1)
    local is_once = float == "f32" and not reduction.is_held(a, folding.goes)
    return moments.spread(a, float, word == "std", ddof, is_once)
  elseif group == "count" then
    return reducers.count(dtype.index(length))
  end
  local name = group == "logical" and "bool" or dtype.computed(a.dtype)
  return reducers[word](name, length)
end

---Refuses unequal shapes without an axis. Broadcasting them would silently give one
---number, where a product of matrices was probably meant.
---@param recipe cudagrid.Recipe
---@param axis any
local function check_dot(recipe, axis)
  local a, b = recipe.operands[1].shape, recipe.operands[2].shape
  if axis == nil and not view.same_shape(a, b) then
    recipe:refuse(
      "needs equal shapes unless it is given an axis, got %s and %s; "
        .. "for a product of matrices, use cg.matmul",
      a,
      b
    )
  end
end

---Gives a view of the first element of each row, with an extent of 1 along the folded
---axes.
---@param a cudagrid.View
---@param goes table<integer, true>
---@return cudagrid.View
local function firsts(a, goes)
  local axes = view.axes(#a.shape)
  for axis in pairs(goes) do
    axes[axis] = 0
  end
  local first = view.select(a, axes)
  first.is_first = true
  return first
end

---Gives the option `dtype`. The result is then computed as for an `out` of that dtype.
---@param recipe cudagrid.Recipe
---@param options table
---@param usual string The result's dtype without the option.
---@return string?
function reduction.asked_dtype(recipe, options, usual)
  local name, out = core.dtype { dtype = options.dtype }, recipe.operands.out
  if
    name == "bool"
    or name and dtype.kind[usual] == "f" and dtype.kind[name] ~= "f"
    or name and (dtype.kind[usual] == "c") ~= (dtype.kind[name] == "c")
  then
    recipe:refuse(
      "cannot give %s for these elements; convert them, or the result, with %s",
      name,
      dtype.converter(usual, name)
    )
  elseif name and out and out.dtype ~= name then
    recipe:refuse("got the dtype %s, but an 'out' of %s", name, out.dtype)
  end
  return name
end

---@param IS_ROOT boolean
---@param re number
---@param im number
---@return number
local function join_spreads(IS_ROOT, re, im)
  return IS_ROOT and cg.hypot(re, im) or re + im
end

---The variance of complex elements is the sum of the variances of their parts.
---@param recipe cudagrid.Recipe
---@param folding cudagrid.Folding
---@param out cudagrid.View
local function spread_of_parts(recipe, folding, out)
  local word, float = recipe.name, reduction.float(recipe.operands, out.dtype)
  local spreads = view.each(view.parts(recipe.operands[1]), function(part)
    local spread, r =
      recipe:new(out.shape, float), reducer_for(word, { part }, float, folding)
    local first = view.broadcast(firsts(part, folding.goes), part.shape)
    reduce(
      recipe,
      r,
      { view.select(spread, folding.spread) },
      { part, first },
      folding.goes
    )
    return spread
  end)
  map(recipe, code.bind(join_spreads, word == "std"), out, spreads)
end

---@param recipe cudagrid.Recipe
function reduction.reduce(recipe, ...)
  local word, operands = recipe.name, {}
  for i = 1, #recipe.operands do
    operands[i] = recipe:array(i)
  end
  local more = OPTIONS[word] or OPTIONS[GROUPS[word]] or ""
  if word == "dot" then
    check_dot(recipe, option.lone(..., KEYS .. more, select(2, ...)).axis)
  end
  local folding, a =
    reduction.folding(word, recipe:shape(), more, ...), operands[1]
  if folding.length == 0 and GROUPS[word] == "extreme" then
    recipe:refuse("has no elements to choose from in shape %s", folding.shape)
  end
  if GROUPS[word] == "extreme" or word == "logsumexp" then
    recipe:refuse_complex()
  end
  local name, exact = result_dtypes(word, operands)
  local wanted = reduction.asked_dtype(recipe, folding.options, name)
  if dtype.kind[a.dtype] == "c" and (word == "std" or word == "var") then
    local out = folding.result and recipe:result(folding.result, wanted or name)
    return spread_of_parts(
      recipe,
      folding,
      out or recipe:value(wanted or exact)
    )
  end
  reduction.fold(recipe, folding, wanted or name, wanted or exact, function(out)
    local r = reducer_for(word, operands, out.dtype, folding)
    if word == "std" or word == "var" then
      operands[2] = firsts(a, folding.goes)
    end
    return r, operands
  end)
end

-- As Lua values, these give an index for each axis, in place of a row-major position.
for _, name in ipairs { "argmin", "argmax" } do
  local find = operation(name, 1, reduction.reduce)
  reduction[name] = function(a, ...)
    local found = find(a, ...)
    if type(found) ~= "number" or a.rank == 1 then return found end
    return core.unravel(found, a.shape)
  end
end

return reduction
