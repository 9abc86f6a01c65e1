-- The reductions: their axes, and the dtypes of their states and results.
local Plan = require "cudagrid.ops.plan"
local copy = require "cudagrid.ops.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.dtype"
local option = require "cudagrid.option"
local reduce = require "cudagrid.ops.reduce"
local reducers = require "cudagrid.ops.reducers"
local view = require "cudagrid.ops.view"

local reduction = {}

---@class cudagrid.Folding
---@field shape integer[] Of the operands.
---@field goes table<integer, true>
---@field length integer Elements behind each result.
---@field result? integer[] Its shape, unless it is a Lua value.
---@field spread integer[] The result's axis for each of the operands', or 0.

---@param plan cudagrid.Recipe
---@param given any An axis, a list of them, or nil for all.
---@param shape integer[]
---@return table<integer, true>
local function read_axes(plan, given, shape)
  local goes, count = {}, 0
  local list = given == nil and view.axes(#shape)
    or type(given) == "table" and given
    or { given }
  for key, item in next, list do
    local axis = plan:axis(item, shape)
    if type(key) ~= "number" or goes[axis] then
      plan:refuse("takes a list of different axes")
    end
    goes[axis], count = true, count + 1
  end
  if given and count == 0 then plan:refuse("got an empty list of axes") end
  return goes
end

---@param plan cudagrid.Recipe
---@param given any An axis, or options.
---@return cudagrid.Folding
function reduction.read(plan, given, ...)
  local is_axis = given ~= nil and type(given) ~= "table"
  if is_axis and type(given) ~= "number" then
    plan:refuse(
      "takes an axis or a table of options, got %s",
      core.describe(given)
    )
  end
  local options = Plan.options(
    is_axis and { axis = given } or given,
    "axis keepdims out",
    ...
  )
  local shape, keeps = plan:shape(), option.flag(options, "keepdims")
  local goes, result, spread, length =
    read_axes(plan, options.axis, shape), {}, {}, 1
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

---@param plan cudagrid.Recipe
---@param folding cudagrid.Folding
---@param r cudagrid.Reducer
---@param out cudagrid.View
---@param operands cudagrid.View[]
function reduction.fold(plan, folding, r, out, operands)
  local views = {}
  for i, v in ipairs(operands) do
    views[i] = view.broadcast(v, folding.shape)
  end
  reduce(plan, r, { view.select(out, folding.spread) }, views, folding.goes)
end

---@param plan cudagrid.Recipe
---@param folding cudagrid.Folding
---@param name string The dtype of a result that is an array...
---@param exact string ...and of one that is a Lua value.
---@param compute fun(out: cudagrid.View)
function reduction.give(plan, folding, name, exact, compute)
  if not folding.result then return compute(plan:value(exact)) end
  copy.deliver(plan, plan:result(folding.result, name), compute)
end

---Each gives the dtypes of the state, of an array result and of a Lua value.
---@type table<string, fun(name: string): string, string, string?>
local rules = {}

function rules.sum(name)
  return dtype.computed(dtype.total(name)), dtype.total(name)
end

function rules.mean(name)
  return dtype.kind[name] == "f" and dtype.computed(name) or "f64",
    dtype.float(name)
end

function rules.min(name)
  return dtype.computed(name), name, name
end

function rules.argmin(name)
  return dtype.computed(name), "i64", "i64"
end

function rules.any()
  return "bool", "bool"
end

rules.prod, rules.dot, rules.std, rules.norm =
  rules.sum, rules.sum, rules.mean, rules.mean
rules.max, rules.argmax, rules.all = rules.min, rules.argmin, rules.any

---@param plan cudagrid.Recipe
function reduction.reduce(plan, ...)
  local word, operands = plan.name, {}
  for i = 1, #plan.operands do
    operands[i] = plan:array(i)
  end
  local folding = reduction.read(plan, ...)
  local state, name, exact = rules[word](dtype.common(operands))
  if folding.length == 0 and exact then
    plan:refuse("has no elements to choose from in shape %s", folding.shape)
  end
  reduction.give(plan, folding, name, exact or state, function(out)
    local r, a = reducers[word](state, folding.length), operands[1]
    if word == "std" then
      local mean = plan:new(out.shape, state)
      reduction.fold(
        plan,
        folding,
        reducers.mean(state, folding.length),
        mean,
        { a }
      )
      operands[2] = view.select(mean, folding.spread)
    elseif r.ordered and #a.shape > 1 and #out.shape == 0 then
      operands[1] = copy.in_order(plan, a)
    end
    reduction.fold(plan, folding, r, out, operands)
  end)
end

return reduction
