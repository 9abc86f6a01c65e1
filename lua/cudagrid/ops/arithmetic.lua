-- The element-wise operations: the dtypes of their operands and their result.
local Plan = require "cudagrid.ops.plan"
local code = require "cudagrid.ops.code"
local copy = require "cudagrid.ops.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.dtype"
local kit = require "cudagrid.ops.kit"
local map = require "cudagrid.ops.map"
local scalar = require "cudagrid.ops.scalar"
local view = require "cudagrid.ops.view"

local cg = core.public
local arithmetic = {}

---@param f function
---@param COMPUTED string
---@param RESULT string
---@return any
local function typed(f, COMPUTED, RESULT, ...)
  return kit.convert(
    f(kit.each(function(x)
      return cg.cast(x, COMPUTED)
    end, ...)),
    RESULT
  )
end

---The language compares an integer exactly with all but an f32.
---@param f function
---@param a any
---@param b any
---@return boolean
local function exactly(f, a, b)
  if type(a) == "boolean" then return exactly(f, cg.i32(a), b) end
  if type(b) == "boolean" then return exactly(f, a, cg.i32(b)) end
  if b == nil or math.type(a) == math.type(b) then return f(a, b) end
  if math.type(a) == "float" then return f(cg.f64(a), b) end
  return f(a, cg.f64(b))
end

---@param COMPUTED string
---@param condition any
---@param a any
---@param b any
---@return number
local function choose(COMPUTED, condition, a, b)
  return cg.bool(condition) and cg.cast(a, COMPUTED) or cg.cast(b, COMPUTED)
end

---The operands, with this dtype for each plain number.
---@param operands cudagrid.View[]
---@param name? string If none, one that holds the number exactly.
---@return cudagrid.View[]
function arithmetic.settle(operands, name)
  local list = {}
  for i, v in ipairs(operands) do
    local exact = v.class == "fraction" and "f64" or dtype.common { v }
    list[i] = v.class and view.as(v, v.class ~= "boolean" and name or exact)
      or v
  end
  return list
end

---Gives f of the operands. `out` may be larger than they are.
---@param plan cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[]
---@param name string Of the result.
---@param safe? boolean It cannot fail, whatever its code says.
function arithmetic.apply(plan, f, operands, name, safe)
  local shape, out = plan:shape(), plan.operands.out
  shape = out and view.common_shape(shape, out.shape) or shape
  copy.deliver(plan, plan:result(shape, name), function(result)
    map(
      plan,
      result.dtype == name and f or code.bind(kit.cast, f, name),
      result,
      operands
    )
    plan.fallible = plan.fallible and not safe
  end, true)
end

---@type table<string, fun(plan: cudagrid.Recipe, common: string): string>
local rules = {}

function rules.common(_, common)
  return common
end

function rules.float(plan, common)
  for _, v in ipairs(plan.operands) do
    if dtype.kind[v.dtype] == "f" then return common end
  end
  return "f32"
end

function rules.signed(plan, common)
  if common == "bool" then
    plan:refuse(
      "is not defined for bool; use cg.logical_xor, cg.logical_not or astype"
    )
  end
  return common
end

function rules.bitwise(plan, common)
  if dtype.kind[common] == "f" then
    plan:refuse("takes integers or booleans, but its operands make %s", common)
  end
  return common
end

function rules.partial(plan, common)
  local class = dtype.kind[common] ~= "f" and plan.operands[2].class
  if plan.name == "pow" and class == "negative" then
    plan:refuse(
      "cannot raise integers to a negative power; convert them to floats"
    )
  elseif plan.name ~= "pow" and class == "zero" then
    plan:refuse("would make an integer division by zero")
  end
  return common == "bool" and "i8" or common
end

---@param name string
---@return string rule, cudagrid.Function f
local function look_up(name)
  local rule, group = "", {} ---@type string, table
  for key, candidates in pairs(scalar) do
    if candidates[name] then
      rule, group = key, candidates
    end
  end
  if type(group[name]) == "string" then
    group[name] =
      code.own(("function(a, b, c) return %s end"):format(group[name]))
  end
  return rule, group[name]
end

---@param plan cudagrid.Recipe
---@param options any
function arithmetic.operate(plan, options, ...)
  Plan.options(options, "out", ...)
  local operands, common = plan.operands, dtype.common(plan.operands)
  local flips = plan.name == "bnot" and common == "bool"
  local rule, f = look_up(flips and "logical_not" or plan.name)
  if rule == "test" then
    local floats = dtype.kind[operands[1].dtype] == "f"
      or dtype.kind[operands[#operands].dtype] == "f"
    local list = arithmetic.settle(operands, floats and common or nil)
    return arithmetic.apply(plan, code.bind(exactly, f), list, "bool")
  end
  local name = rules[rule](plan, common)
  local safe = operands[2]
    and operands[2].class
    and operands[2].class ~= "boolean"
  f = code.bind(typed, f, dtype.computed(name), name)
  arithmetic.apply(plan, f, arithmetic.settle(operands, name), name, safe)
end

---@param plan cudagrid.Recipe
---@param options any
function arithmetic.where(plan, options, ...)
  Plan.options(options, "out", ...)
  local name = dtype.common(plan.operands, 2)
  local list = arithmetic.settle(plan.operands, name)
  list[1] = arithmetic.settle(plan.operands)[1]
  arithmetic.apply(plan, code.bind(choose, dtype.computed(name)), list, name)
end

return arithmetic
