-- Copies and casts, as operations and as steps of others.
local Plan = require "cudagrid.ops.recipe.init"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local view = require "cudagrid.ops.recipe.view"

local copy = {}

---Within one dtype it moves bits, so that even a NaN stays as it is.
---@param plan cudagrid.Recipe
---@param to cudagrid.View
---@param from cudagrid.View
---@return cudagrid.View to
function copy.into(plan, to, from)
  if from.shape and from.dtype == to.dtype then
    map(plan, kit.same, view.bits(to), { view.bits(from) })
  else
    map(plan, kit.same, to, { from })
  end
  return to
end

---@return integer
local function zero()
  return 0
end

---@param plan cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View v
function copy.clear(plan, v)
  map(plan, zero, view.bits(v), {})
  return v
end

---@param plan cudagrid.Recipe
---@param v cudagrid.View
---@param name? string
---@return cudagrid.View
function copy.dense(plan, v, name)
  return copy.into(plan, plan:new(v.shape, name or v.dtype), v)
end

---The view, or a dense copy if its elements do not lie closest along its last
---axis: a copy by tiles costs less than walking across memory.
---@param plan cudagrid.Recipe
---@param v cudagrid.View
---@return cudagrid.View
function copy.in_order(plan, v)
  local axes = view.axes(#v.shape)
  local closest = table.remove(view.by_stride(v, axes))
  return closest == table.remove(view.by_stride(v, axes, true)) and v
    or copy.dense(plan, v)
end

---As view.group, by way of a copy if need be.
---@param plan cudagrid.Recipe
---@param v cudagrid.View
---@param counts integer[]
---@return cudagrid.View
function copy.grouped(plan, v, counts)
  return view.group(v, counts)
    or assert(view.group(copy.dense(plan, v), counts))
end

---Has `compute` set `out`, seen as view.group gives it and in this dtype; by way
---of scratch if it cannot be seen so.
---@param plan cudagrid.Recipe
---@param out cudagrid.View
---@param name string
---@param counts integer[]
---@param compute fun(grouped: cudagrid.View)
function copy.through(plan, out, name, counts, compute)
  local direct = out.dtype == name and view.group(out, counts)
  if direct then return compute(direct) end
  local scratch = plan:new(out.shape, name)
  compute(assert(view.group(scratch, counts)))
  copy.into(plan, out, scratch)
end

---@param claim integer
---@param before integer
---@param new integer
---@param old integer
---@return integer
local function unless_failed(claim, before, new, old)
  return claim == before and new or old
end

---@param v cudagrid.View
---@param out cudagrid.View
---@return boolean
local function is_in_place(v, out)
  local strides = assert(view.broadcast(v, out.shape)).strides
  for axis, n in ipairs(out.shape) do
    if n > 1 and strides[axis] ~= out.strides[axis] then return false end
  end
  return v.overlap == "start" and dtype.size[v.dtype] == dtype.size[out.dtype]
end

---Whether any operand shares memory with `out`.
---@param plan cudagrid.Recipe
---@return boolean
function copy.overlaps(plan)
  for _, v in ipairs(plan.operands) do
    if v.overlap then return true end
  end
  return false
end

---Has `compute` add all of a plan's steps, and sees to it that an operand which
---overlaps `out` is not changed before it is read, nor at all after a failure.
---@param plan cudagrid.Recipe
---@param out cudagrid.View
---@param compute fun(out: cudagrid.View)
---@param is_map? boolean Each element of `out` needs only its own operands.
function copy.deliver(plan, out, compute, is_map)
  local overlaps, in_place = copy.overlaps(plan), is_map
  for _, v in ipairs(plan.operands) do
    in_place = in_place and (not v.overlap or is_in_place(v, out))
  end
  if in_place or not overlaps then
    compute(out)
    if not (overlaps and plan.fallible) then return end
    plan:clear()
    plan:give(out)
  end
  local result = plan:new(out.shape, out.dtype)
  compute(result)
  if not plan.fallible then
    copy.into(plan, out, result)
    return
  end
  local count, before = plan:claim()
  copy.into(plan, before, count)
  table.insert(plan.steps, 1, table.remove(plan.steps))
  map(
    plan,
    unless_failed,
    view.bits(out),
    { count, before, view.bits(result), view.bits(out) }
  )
end

---What fill, copy and copy_from leave to a kernel.
---@param plan cudagrid.Recipe
function copy.assign(plan)
  local from, out = plan.operands[1], assert(plan.operands.out)
  if not view.broadcast(from, out.shape) then
    local message = "cannot copy shape %s into shape %s"
    core.raise(
      message:format(display.shape(from.shape), display.shape(out.shape))
    )
  elseif from.shape and dtype.promote(from.dtype, out.dtype) ~= out.dtype then
    local message =
      "cannot copy %s elements into an array of %s; convert them with astype"
    core.raise(message:format(from.dtype, out.dtype))
  end
  plan.unwatched = true
  copy.deliver(plan, out, function(to)
    copy.into(plan, to, from.shape and from or view.as(from, to.dtype))
  end, true)
end

---@param x number|boolean
---@return number|boolean
local function zero_for_nan(x)
  return x == x and x or 0
end

---@param plan cudagrid.Recipe
---@param given any
function copy.astype(plan, given, ...)
  local from = plan:array(1)
  core.nothing_more(...)
  local name =
    core.dtype(type(given) == "table" and Plan.options(given, "dtype") or given)
  if not name then plan:refuse('takes a dtype, such as "f64"') end
  ---@cast name string
  local to = plan:give(plan:new(from.shape, name))
  if dtype.kind[from.dtype] == "f" and name:find("^[iu]") then
    map(plan, zero_for_nan, to, { from })
  else
    copy.into(plan, to, from)
  end
end

return copy
