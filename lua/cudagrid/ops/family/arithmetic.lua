-- The recipe writers of the element-wise operations. They choose the dtypes of the
-- operands and of the result. numeric/ has the arithmetic itself.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local quick = require "cudagrid.ops.numeric.quick"
local scalar = require "cudagrid.ops.numeric.scalar"
local view = require "cudagrid.ops.recipe.view"

local cg = core.public
local arithmetic = {}

-- This gives the side from which each operand limits the result: 1 from above, -1 from
-- below.
local BOUNDS = { minimum = { 1, 1 }, maximum = { -1, -1 }, clip = { 0, -1, 1 } }

-- An operation of this weight is limited by its arithmetic, even when it runs alone.
local HEAVY = 50

-- About how many instructions an element takes: for some operations, and else by group.
-- stylua: ignore
local WEIGHTS = {
  div = 8, sqrt = 8, rsqrt = 4, exp = 8, float = 25, partial = 25, copysign = 3,
  asinh = HEAVY, acosh = HEAVY, atanh = HEAVY, logaddexp = HEAVY,
}

---Calls a comparison without rounding its operands. Beside an integer, a float is
---widened to f64, which the kernel language compares exactly with any integer.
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

---Gives a dtype that holds a plain number exactly.
---@param v cudagrid.View
---@return string
local function exact_dtype(v)
  return v.class == "fraction" and "f64" or dtype.common { v }
end

---Gives the dtype in which a plain number is compared with an array of floats. A
---fraction is rounded to the array's dtype, so that an element that was stored as 0.1
---equals 0.1. A fraction stays exact if it is past 2^24, or too small for that dtype.
---`as_compared` in histogram.lua applies the same rule on the device.
---@param v cudagrid.View
---@param floats string
---@return string
local function compared_dtype(v, floats)
  local is_long = v.needs and not v.exponent
  local vanishes = (v.exponent or 0) < dtype.least_exponent[floats]
  if v.class == "fraction" and not (is_long or vanishes) then return floats end
  return v.needs or dtype.computed(floats)
end

---@param recipe cudagrid.Recipe
---@param name string
---@return cudagrid.View result It is `out`, which may be larger than the operands.
local function result_of(recipe, name)
  local shape, out = recipe:shape(), recipe.operands.out
  return recipe:result(
    out and view.common_shape(shape, out.shape) or shape,
    name
  )
end

---Gives f of the operands, rounded once: to the dtype `name`, or to that of `out`.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[]
---@param name string
---@param weight? integer
function arithmetic.apply(recipe, f, operands, name, weight)
  local out = result_of(recipe, name)
  copy.deliver(recipe, out, function(result)
    map(recipe, f, result, operands)
  end, true)
  recipe:fuses(
    out,
    { kind = "map", f = f, operands = operands, weight = weight }
  )
end

---@param f function
---@param count integer
---@param before integer
---@param old number
---@return number
local function apply_unless_failed(f, count, before, old, ...)
  return count == before and f(...) or old
end

---Is like `apply`, for a function that has no side effects and can fail only if it
---takes the caller's line. A failure must leave the operands alone. Where one of them
---is `out`, a first pass that only checks costs less than a scratch result.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param operands cudagrid.View[]
---@param name string
---@param weight? integer
local function apply_own(recipe, f, operands, name, weight)
  local out = result_of(recipe, name)
  copy.deliver(recipe, out, function(result, overlaps)
    if recipe.cites and overlaps then
      map(recipe, f, out, operands, { only_checks = true })
      local all = view.concat({ out }, operands)
      copy.commit(recipe, code.bind(apply_unless_failed, f), out, all)
    else
      map(recipe, f, result, operands, { is_heavy = (weight or 1) >= HEAVY })
    end
    recipe.fallible = recipe.cites == true and result ~= out
  end, true)
  recipe:fuses(
    out,
    { kind = "map", f = f, operands = operands, weight = weight }
  )
end

---Gives the dtype of an operation's result, or refuses its operands.
---@param recipe cudagrid.Recipe
---@param rule string The operation's group in numeric/scalar.lua.
---@param common string The operands' common dtype.
---@return string
local function result_dtype(recipe, rule, common)
  if rule == "float" and not dtype.kinds(recipe.operands) then
    return "f32"
  elseif rule == "signed" and common == "bool" then
    recipe:refuse(
      "is not defined for bool; use cg.logical_xor, cg.logical_not or astype"
    )
  elseif
    (rule == "bitwise" or rule == "shift") and dtype.kind[common] == "f"
  then
    recipe:refuse(
      "takes integers or booleans, but its operands make %s",
      common
    )
  elseif rule == "shift" then
    if recipe.operands[2].class == "negative" then
      recipe:refuse("cannot shift by a negative count")
    end
    if common == "bool" then return "i8" end
  elseif rule == "partial" and dtype.kind[common] ~= "f" then
    local class = recipe.operands[2].class
    if recipe.name == "pow" and class == "negative" then
      recipe:refuse(
        "cannot raise integers to a negative power; convert them to floats"
      )
    elseif recipe.name ~= "pow" and class == "zero" then
      recipe:refuse("would make an integer division by zero")
    end
    if common == "bool" then return "i8" end
  end
  return common
end

---Gives the operands' common dtype. A bound beyond all 64-bit integers, such as an
---upper bound of math.huge, does not count.
---@param recipe cudagrid.Recipe
---@return string
local function common_dtype(recipe)
  local counted = {}
  for i, v in ipairs(recipe.operands) do
    v.bound = v.class and BOUNDS[recipe.name] and BOUNDS[recipe.name][i]
    if not v.beyond or v.beyond ~= v.bound then counted[#counted + 1] = v end
  end
  return dtype.common(counted)
end

---Gives the dtype that a result is computed for: its own, or that of a wider `out`.
---@param recipe cudagrid.Recipe
---@param name string
---@return string
local function target_of(recipe, name)
  local out = recipe.operands.out
  return out and dtype.promote(name, out.dtype) or name
end

---Prepares a comparison of the recipe's operands, or another operation whose result is
---bool. It gives the function to call, and the operands to call it with.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@return cudagrid.Function, cudagrid.View[]
function arithmetic.testing(recipe, f)
  local given, common, operands = recipe.operands, common_dtype(recipe), {}
  local compares = dtype.kinds(given) and not recipe.name:find("^logical")
  for i, v in ipairs(given) do
    operands[i] =
      view.settle(v, compares and compared_dtype(v, common) or exact_dtype(v))
  end
  return code.bind(exactly, f), operands
end

---@param recipe cudagrid.Recipe
---@param options any
function arithmetic.operate(recipe, options, ...)
  option.read(options, "out", ...)
  local common = common_dtype(recipe)
  if dtype.kind[common] == "c" then
    local complex = require "cudagrid.ops.numeric.complex"
    return apply_own(recipe, complex.mapping(recipe, common))
  end
  local flips = recipe.name == "bnot" and common == "bool"
  local rule, f = scalar.look_up(flips and "logical_not" or recipe.name)
  if rule == "test" then
    local test, operands = arithmetic.testing(recipe, f)
    return arithmetic.apply(recipe, test, operands, "bool")
  end
  local name = result_dtype(recipe, rule, common)
  -- A complement depends on the width, so bits are never widened first.
  local target = rule == "bitwise" and name or target_of(recipe, name)
  if rule == "shift" and dtype.kind[target] == "f" then
    target = name:find "^u" and "u64" or "i64"
  end
  local is_whole = dtype.kind[name] ~= "f"
  local numeric = dtype.kind[target] == "f"
      and require "cudagrid.ops.numeric.float"
    or require "cudagrid.ops.numeric.integer"
  local operands
  f, operands = numeric.mapping(recipe, f, target, is_whole)
  local class = recipe.operands[#recipe.operands].class
  if
    (rule == "partial" or rule == "shift")
    and is_whole
    and (class or "boolean") == "boolean"
  then
    f = require("cudagrid.ops.numeric.integer").guard(recipe, f, operands)
  end
  apply_own(recipe, f, operands, name, WEIGHTS[recipe.name] or WEIGHTS[rule])
  local is_single = recipe.rule and dtype.computed(target) == "f32"
  for _, v in ipairs(operands) do
    is_single = is_single and dtype.computed(v.dtype) == "f32"
  end
  if not is_single then return end
  recipe.rule.quick, recipe.rule.is_exact =
    quick[recipe.name], numeric.picks(recipe.name)
end

---@param recipe cudagrid.Recipe
---@param options any
function arithmetic.nextafter(recipe, options, ...)
  option.read(options, "out", ...)
  recipe:refuse_complex()
  local name = dtype.common(recipe.operands)
  if dtype.kind[name] ~= "f" then
    recipe:refuse("takes floats, but its operands make %s", name)
  end
  -- An f32 has 13 more bits of fraction than an f16, and 16 more than a bf16. Its least
  -- normal exponent is 112 below that of an f16, and the same as that of a bf16.
  local step = name == "f16" and 0x2000 or name == "bf16" and 0x10000 or 1
  local f = code.bind(
    scalar.next_after,
    dtype.computed(name),
    step,
    name == "f16" and 112 or 0
  )
  arithmetic.apply(
    recipe,
    code.bind(kit.cast, f, name),
    view.each(recipe.operands, view.settle, name),
    name
  )
end

---@param FLOAT string
---@param re number
---@param im number
---@return cudagrid.Complex
local function pair(FLOAT, re, im)
  return cg.complex(cg.cast(re, FLOAT), cg.cast(im, FLOAT))
end

---@param recipe cudagrid.Recipe
---@param options any
function arithmetic.complex(recipe, options, ...)
  option.read(options, "out", ...)
  recipe:refuse_complex()
  local name = dtype.complex(dtype.float(dtype.common(recipe.operands)))
  local float = dtype.part(target_of(recipe, name))
  local operands = view.each(recipe.operands, view.settle, float)
  arithmetic.apply(recipe, code.bind(pair, float), operands, name)
end

---@param recipe cudagrid.Recipe
---@param options any
function arithmetic.where(recipe, options, ...)
  option.read(options, "out", ...)
  local given, operands = recipe.operands, {}
  local name = dtype.common { given[2], given[3] }
  local target = target_of(recipe, name)
  for i, v in ipairs(given) do
    operands[i] = view.settle(v, i == 1 and exact_dtype(v) or target)
  end
  local f = code.bind(choose, dtype.computed(target))
  arithmetic.apply(recipe, f, operands, name)
end

return arithmetic
