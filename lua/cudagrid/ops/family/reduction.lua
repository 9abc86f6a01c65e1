-- The reductions: their axes, and the dtypes of their states and results.
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"
local reduce = require "cudagrid.ops.skeleton.reduce"
local reducers = require "cudagrid.ops.numeric.reducers"
local summands = require "cudagrid.ops.numeric.summands"
local view = require "cudagrid.ops.recipe.view"

local reduction = {}

---@class cudagrid.Folding
---@field shape integer[] Of the operands.
---@field goes table<integer, true>
---@field length integer Elements behind each result.
---@field result? integer[] Its shape, unless it is a Lua value.
---@field spread integer[] The result's axis for each of the operands', or 0.

---@param recipe cudagrid.Recipe
---@param given any An axis, a list of them, or nil for all.
---@param shape integer[]
---@return table<integer, true>
local function read_axes(recipe, given, shape)
  local goes, count = {}, 0
  local list = given == nil and view.axes(#shape)
    or type(given) == "table" and given
    or { given }
  for key, item in next, list do
    local axis = recipe:axis(item, shape)
    if type(key) ~= "number" or goes[axis] then
      recipe:refuse("takes a list of different axes")
    end
    goes[axis], count = true, count + 1
  end
  if given and count == 0 then recipe:refuse("got an empty list of axes") end
  return goes
end

---@param recipe cudagrid.Recipe
---@param given any An axis, or options.
---@return cudagrid.Folding
function reduction.read(recipe, given, ...)
  if given ~= nil and type(given) ~= "table" and type(given) ~= "number" then
    core.refuse(given, "the axis", "a number, or a table of options")
  end
  local options = option.lone(given, "axis keepdims out", ...)
  local shape, keeps =
    recipe:shape(), option.typed(options, "keepdims", "boolean")
  local goes, result, spread, length =
    read_axes(recipe, options.axis, shape), {}, {}, 1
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
    result = next(options) and result or nil,
    spread = spread,
  }
end

---@param recipe cudagrid.Recipe
---@param folding cudagrid.Folding
---@param r cudagrid.Reducer
---@param out cudagrid.View
---@param operands cudagrid.View[]
function reduction.fold(recipe, folding, r, out, operands)
  local views = {}
  for i, v in ipairs(operands) do
    views[i] = view.broadcast(v, folding.shape)
  end
  reduce(recipe, r, { view.select(out, folding.spread) }, views, folding.goes)
end

---@param recipe cudagrid.Recipe
---@param folding cudagrid.Folding
---@param name string The dtype of a result that is an array...
---@param exact string ...and of one that is a Lua value.
---@param compute fun(out: cudagrid.View)
function reduction.give(recipe, folding, name, exact, compute)
  if not folding.result then return compute(recipe:value(exact)) end
  copy.deliver(recipe, recipe:result(folding.result, name), compute)
end

---The float that such operands are computed in, for a result of this dtype. It
---holds integers of up to 32 bits exactly, and is no narrower than the result.
---@param operands cudagrid.View[]
---@param result string
---@return string
function reduction.float(operands, result)
  for _, v in ipairs(operands) do
    local most = dtype.kind[v.dtype] == "f" and 4 or 2
    if dtype.size[v.dtype] > most then return "f64" end
  end
  return result == "f64" and "f64" or "f32"
end

---The reducer of a sum or a product that is rounded only to the result's dtype.
---@param word "sum"|"prod"|"dot"
---@param operands cudagrid.View[]
---@param result string
---@param length integer
---@return cudagrid.Reducer
function reduction.total(word, operands, result, length)
  if dtype.kind[result] ~= "f" then
    return reducers[word](result == "bool" and "i64" or dtype.computed(result))
  end
  local floats, longs = summands.kinds(operands)
  if floats and not longs then
    return reducers[word](reduction.float(operands, result))
  end
  if word ~= "prod" and summands.bound(operands, length) < 2 ^ 63 then
    return reducers[word]("i64")
  end
  local totals = require "cudagrid.ops.numeric.totals"
  return floats and totals.mixed_dot or totals.reducer(word, result)
end

---Each takes the operands' common dtype, and gives that of an array result, that
---of a Lua value, and a function from the one in use to the reducer.
---@type table<string, fun(name: string, word: any, operands: cudagrid.View[], length: integer): string, string, fun(result: string): cudagrid.Reducer>
local rules = {}

function rules.sum(name, word, operands, length)
  local total = dtype.total(name)
  return total,
    dtype.kind[name] == "f" and reduction.float(operands, name) or total,
    function(result)
      return reduction.total(word, operands, result, length)
    end
end

function rules.mean(name, word, operands, length)
  local least = dtype.kind[name] == "f" and dtype.computed(name) or "f64"
  return dtype.float(name),
    least,
    function(result)
      local float = dtype.promote(least, result)
      local moments = require "cudagrid.ops.numeric.moments"
      return moments[word](operands[1], float, result, length)
    end
end

function rules.min(name, word, _, length)
  local own = word:find("^arg") and "i64" or name
  return own,
    own,
    function()
      return reducers[word](dtype.computed(name), length)
    end
end

function rules.any(_, word)
  return "bool", "bool", function()
    return reducers[word]("bool")
  end
end

rules.prod, rules.dot, rules.std, rules.norm =
  rules.sum, rules.sum, rules.mean, rules.mean
rules.max, rules.argmin, rules.argmax, rules.all =
  rules.min, rules.min, rules.min, rules.any

---Without an axis, broadcasting would make a number of what was meant as a
---product of matrices.
---@param recipe cudagrid.Recipe
---@param given any
local function check_dot(recipe, given)
  local a, b = recipe.operands[1].shape, recipe.operands[2].shape
  local axis = given
  if type(given) == "table" then axis = rawget(given, "axis") end
  if axis == nil and display.shape(a) ~= display.shape(b) then
    recipe:refuse(
      "needs equal shapes unless it is given an axis, got %s and %s; "
        .. "for a product of matrices, use cg.matmul",
      a,
      b
    )
  end
end

---The first element of each row, with an extent of 1 along the axes that go.
---@param a cudagrid.View
---@param goes table<integer, true>
---@return cudagrid.View
local function firsts(a, goes)
  local axes = view.axes(#a.shape)
  for axis in pairs(goes) do
    axes[axis] = 0
  end
  return view.select(a, axes)
end

---@param recipe cudagrid.Recipe
function reduction.reduce(recipe, ...)
  local word, operands = recipe.name, {}
  for i = 1, #recipe.operands do
    operands[i] = recipe:array(i)
  end
  if word == "dot" then check_dot(recipe, ...) end
  local folding, rule, a = reduction.read(recipe, ...), rules[word], operands[1]
  if folding.length == 0 and rule == rules.min then
    recipe:refuse("has no elements to choose from in shape %s", folding.shape)
  end
  local name, value, reducer =
    rule(dtype.common(operands), word, operands, folding.length)
  reduction.give(recipe, folding, name, value, function(out)
    local r = reducer(out.dtype)
    if word == "std" then
      operands[2] = firsts(a, folding.goes)
    elseif r.ordered and #a.shape > 1 and #out.shape == 0 then
      operands[1] = copy.in_order(recipe, a)
    end
    reduction.fold(recipe, folding, r, out, operands)
  end)
end

return reduction
