-- Copies and casts as steps of a recipe, and the safe delivery of a result to `out`.
local code = require "cudagrid.ops.recipe.code"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local view = require "cudagrid.ops.recipe.view"

local copy = {}

---Copies or casts. Within one dtype it moves raw bits, so that even a NaN stays as it
---is.
---@param recipe cudagrid.Recipe
---@param to cudagrid.View
---@param from cudagrid.View
---@return cudagrid.View to
function copy.into(recipe, to, from)
  if from.shape and from.dtype == to.dtype then
    map(recipe, kit.same, view.bits(to), { view.bits(from) })
  else
    map(recipe, kit.same, to, { from })
  end
  return to
end

---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View v
function copy.clear(recipe, v)
  map(recipe, code.bind(kit.same, 0), view.bits(v), {})
  return v
end

---Copies a view into a new row-major array, of the dtype `name` if that is given.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@param name? string
---@return cudagrid.View
function copy.dense(recipe, v, name)
  return copy.into(recipe, recipe:new(v.shape, name or v.dtype), v)
end

---Gives the view itself if its elements lie closest along its last axis, and otherwise
---a dense copy. A copy by tiles costs less than walking across memory.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View
function copy.in_order(recipe, v)
  return view.is_in_order(v) and v or copy.dense(recipe, v)
end

---Does what view.group does, by way of a copy if need be.
---@param recipe cudagrid.Recipe
---@param v cudagrid.View
---@param counts integer[]
---@return cudagrid.View
function copy.grouped(recipe, v, counts)
  return view.group(v, counts)
    or assert(view.group(copy.dense(recipe, v), counts))
end

---Has `compute` write `out`, which it gets grouped by `counts` and in the dtype `name`.
---If `out` cannot be viewed so, `compute` writes scratch, which is then copied to
---`out`.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param name string
---@param counts integer[]
---@param compute fun(grouped: cudagrid.View)
function copy.through(recipe, out, name, counts, compute)
  local direct = out.dtype == name and view.group(out, counts)
  if direct then return compute(direct) end
  local scratch = recipe:new(out.shape, name)
  compute(assert(view.group(scratch, counts)))
  copy.into(recipe, out, scratch)
end

---Adds the last step of a recipe that can fail, which sets `out` to
---f(count, before, operands...). The two counts are equal if no step has failed.
---@param recipe cudagrid.Recipe
---@param f cudagrid.Function
---@param out cudagrid.View
---@param operands cudagrid.View[]
function copy.commit(recipe, f, out, operands)
  local count, before = recipe:claim()
  copy.into(recipe, before, count)
  table.insert(recipe.steps, 1, table.remove(recipe.steps)) -- That copy runs first.
  map(recipe, f, out, view.concat({ count, before }, operands))
end

---@param count integer
---@param before integer
---@param new integer
---@param old integer
---@return integer
local function unless_failed(count, before, new, old)
  return count == before and new or old
end

---Tells whether each element of an operand lies exactly on its own element of `out`.
---@param v cudagrid.View
---@param out cudagrid.View
---@return boolean
local function is_in_place(v, out)
  local strides = assert(view.broadcast(v, out.shape)).strides
  for axis, n in ipairs(out.shape) do
    local same = n == 0
      or n == 1
      or formula.equal(strides[axis], out.strides[axis])
    if not same then return false end
  end
  return v.overlap == "start" and dtype.size[v.dtype] == dtype.size[out.dtype]
end

---Has `compute` add all of a recipe's steps. An operand that overlaps `out` must not
---change before it is read, nor at all after a failure, so `compute` may get scratch to
---write.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param compute fun(out: cudagrid.View, overlaps: boolean) Learns whether its `out` overlaps an operand.
---@param is_map? boolean Each element of `out` depends only on the operands' elements at its own index.
function copy.deliver(recipe, out, compute, is_map)
  local overlaps, in_place = false, is_map
  for _, v in ipairs(recipe.operands) do
    overlaps = overlaps or v.overlap ~= nil
    in_place = in_place and (not v.overlap or is_in_place(v, out))
  end
  if in_place or not overlaps then
    compute(out, overlaps)
    if not (overlaps and recipe:can_fail()) then return end
    recipe:clear()
    recipe:give(out)
  end
  local result = recipe:new(out.shape, out.dtype)
  compute(result, false)
  if recipe:can_fail() then
    local bits = view.bits(out)
    copy.commit(recipe, unless_failed, bits, { view.bits(result), bits })
  else
    copy.into(recipe, out, result)
  end
end

return copy
