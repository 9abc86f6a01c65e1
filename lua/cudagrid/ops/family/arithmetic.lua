-- The element-wise operations: the dtypes of their operands and their result.
local Plan = require "cudagrid.ops.recipe.init"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.family.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local map = require "cudagrid.ops.skeleton.map"
local scalar = require "cudagrid.ops.numeric.scalar"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local arithmetic = {}

-- The side from which each operand limits the result: 1 from above, -1 below.
local BOUNDS = { minimum = { 1, 1 }, maximum = { -1, -1 }, clip = { 0, -1, 1 } }

---Compares with no rounding. Beside an integer, a float is widened to f64, which
---the language compares exactly with any integer.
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

---A dtype that holds a plain number exactly.
---@param v cudagrid.View
---@return string
local function exact_dtype(v)
  return v.class == "fraction" and "f64" or dtype.common { v }
end

---The dtype in which a plain number is compared with an array of floats. A fraction
---is rounded to the array's dtype, so that an element that was stored as 0.1 equals
---0.1. It stays exact if it is past 2^24, or too small for that dtype. histogram.lua
---treats its edges in the same way.
---@param v cudagrid.View
---@param floats string
---@return string
local function compared_dtype(v, floats)
  local is_long = v.needs and not v.exponent
  local vanishes = (v.exponent or 0) < dtype.least_exponent[floats]
  if v.class == "fraction" and not (is_long or vanishes) then return floats end
  return v.needs or dtype.computed(floats)
end

---@param plan cudagrid.Recipe
---@param name string
---@return cudagrid.View result It is `out`, which may be larger than the operands.
local function result_of(plan, name)
  local shape, out = plan:shape(), plan.operands.out
  return plan:result(out and view.common_shape(shape, out.shape) or shape, name)
end

---Gives f of the operands, rounded once: to the dtype `name`, or to that of `out`.
---@param plan cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[]
---@param name string
function arithmetic.apply(plan, f, operands, name)
  copy.deliver(plan, result_of(plan, name), function(result)
    map(plan, f, result, operands)
  end, true)
end

---@param f function
---@param claim integer
---@param before integer
---@param old number
---@return number
local function unless_failed(f, claim, before, old, ...)
  return claim == before and f(...) or old
end

---As `apply`, for a function that has no side effects and fails only if it takes
---the site. A failure must leave the operands alone, and where one of them is
---`out`, a pass that only checks costs less than a scratch result.
---@param plan cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[]
---@param name string
local function apply_own(plan, f, operands, name)
  local out = result_of(plan, name)
  copy.deliver(plan, out, function(result)
    if plan.cites and result == out and copy.overlaps(plan) then
      local count, before = plan:claim()
      copy.into(plan, before, count)
      map(plan, f, out, operands, true)
      local all = { count, before, out, unpack(operands) }
      map(plan, code.bind(unless_failed, f), out, all)
    else
      map(plan, f, result, operands)
    end
    plan.fallible = plan.cites and result ~= out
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

---The operands' common dtype. A bound beyond all 64-bit integers, such as an upper
---one of math.huge, has no say in it.
---@param plan cudagrid.Recipe
---@return string
local function common_dtype(plan)
  local counted = {}
  for i, v in ipairs(plan.operands) do
    v.bound = v.class and BOUNDS[plan.name] and BOUNDS[plan.name][i]
    if not v.beyond or v.beyond ~= v.bound then counted[#counted + 1] = v end
  end
  return dtype.common(counted)
end

---The dtype that a result is computed for: its own, or that of a wider `out`.
---@param plan cudagrid.Recipe
---@param name string
---@return string
local function target_of(plan, name)
  local out = plan.operands.out
  return out and dtype.promote(name, out.dtype) or name
end

---@param plan cudagrid.Recipe
---@param f cudagrid.Function
---@param common string
local function test(plan, f, common)
  local given, operands = plan.operands, {}
  local floats = dtype.kind[given[1].dtype] == "f"
    or dtype.kind[given[#given].dtype] == "f"
  local compares = floats and not plan.name:find("^logical")
  for i, v in ipairs(given) do
    operands[i] =
      view.settle(v, compares and compared_dtype(v, common) or exact_dtype(v))
  end
  arithmetic.apply(plan, code.bind(exactly, f), operands, "bool")
end

---@param plan cudagrid.Recipe
---@param options any
function arithmetic.operate(plan, options, ...)
  Plan.options(options, "out", ...)
  local common = common_dtype(plan)
  local flips = plan.name == "bnot" and common == "bool"
  local rule, f = scalar.look_up(flips and "logical_not" or plan.name)
  if rule == "test" then return test(plan, f, common) end
  local name = rules[rule](plan, common)
  -- A complement depends on the width, so bits are never widened first.
  local target = rule == "bitwise" and name or target_of(plan, name)
  local is_whole = dtype.kind[name] ~= "f"
  local operands
  if dtype.kind[target] == "f" then
    f, operands =
      require("cudagrid.ops.numeric.float").prepare(plan, f, target, is_whole)
  else
    f, operands =
      require("cudagrid.ops.numeric.integer").prepare(plan, f, target)
  end
  local class = plan.operands[#plan.operands].class
  if rule == "partial" and is_whole and (class or "boolean") == "boolean" then
    f = require("cudagrid.ops.numeric.integer").guard(plan, f, operands)
  end
  apply_own(plan, f, operands, name)
end

---@param plan cudagrid.Recipe
---@param options any
function arithmetic.where(plan, options, ...)
  Plan.options(options, "out", ...)
  local name, operands = dtype.common(plan.operands, 2), {}
  local target = target_of(plan, name)
  for i, v in ipairs(plan.operands) do
    operands[i] = view.settle(v, i == 1 and exact_dtype(v) or target)
  end
  local f = code.bind(choose, dtype.computed(target))
  arithmetic.apply(plan, f, operands, name)
end

return arithmetic
