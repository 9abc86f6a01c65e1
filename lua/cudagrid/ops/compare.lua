-- Comparing two arrays on their device. One pass clears arrays that agree; only
-- where it cannot do others work out the report. core/compare.c has the same
-- rules for the host.
local code = require "cudagrid.ops.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.dtype"
local kit = require "cudagrid.ops.kit"
local operation = require "cudagrid.ops.operation"
local reduce = require "cudagrid.ops.reduce"
local reducers = require "cudagrid.ops.reducers"
local view = require "cudagrid.ops.view"

local cg, bind = core.public, code.bind
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MARGIN = 1 - 1e-6 -- for the rounding of the first pass
local EXACT, TINY = 2 ^ 52, 2 ^ -100

-- What runs on the device.
---@type table<string, function>
local on = {}

-- How far apart two elements are, infinitely if beyond compare; and |want| if finite.
function on.measure(FLOAT, got, want, equal_nan)
  local g, w = cg.cast(got, FLOAT), cg.cast(want, FLOAT)
  local gap, size = math.abs(g - w), math.abs(w)
  local a, b =
    type(got) == "boolean" and g or got, type(want) == "boolean" and w or want
  if math.type(a) == "integer" and math.type(b) == "integer" then
    return gap < EXACT and math.abs(cg.f64(cg.i64(a) - cg.i64(b))) or gap, size
  end
  local exact_a, exact_b =
    math.type(a) == "integer" and a or g, math.type(b) == "integer" and b or w
  local same = exact_a == exact_b or equal_nan and g ~= g and w ~= w
  local mixed = math.type(a) ~= math.type(b)
  return same and 0 or gap > 0 and gap or mixed and gap == 0 and 1 or math.huge,
    size < math.huge and size or 0
end

function on.screen(FLOAT, _, got, want, equal_nan, rtol)
  local gap, size = on.measure(FLOAT, got, want, equal_nan)
  -- For a tiny `want`, the product would round too coarsely.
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

-- 0 if it passes.
function on.error(got, want, equal_nan, rtol, atol)
  local gap, size = on.measure("f64", got, want, equal_nan)
  return (gap == math.huge or gap > atol + rtol * size) and gap or 0
end

function on.tally(_, bits, poison, got, ...)
  local wrong = on.error(got, ...) > 0
  return {
    x = cg.i64(wrong),
    y = cg.i64(wrong and not cg.bool(got)),
    z = cg.i64(wrong and bits == poison),
  }
end

function on.sums(a, b)
  return { x = a.x + b.x, y = a.y + b.y, z = a.z + b.z }
end

function on.worst(read, position, ...)
  return read(position, on.error(...))
end

-- The largest of these give the first and the last index along one axis.
function on.reach(position, stride, extent, ...)
  local index = kit.coordinate(position, stride, extent)
  local wrong = on.error(...) > 0
  return {
    x = wrong and cg.i64(extent) - index or 0,
    y = wrong and index + 1 or 0,
    z = cg.i64(0),
  }
end

---Folds all the axes into Lua values. The operands are got, want, equal_nan and
---then tolerances.
---@param plan cudagrid.Recipe
---@param r cudagrid.Reducer
---@param float string
---@param ... any To go before the operands.
local function fold(plan, r, float, ...)
  local shape, outs, goes, operands = plan.operands[1].shape, {}, {}, { ... }
  for axis = 1, #shape do
    goes[axis] = true
  end
  for i, name in ipairs(r.finish and { "i64" } or r.dtypes) do
    outs[i] = view.broadcast(plan:value(name), shape)
  end
  for i, v in ipairs(operands) do
    if type(v) ~= "table" then operands[i] = { constant = v } end
  end
  for i, v in ipairs(plan.operands) do
    operands[#operands + 1] = i <= 2 and view.broadcast(v, shape)
      or view.as(v, i == 3 and "bool" or float)
  end
  plan.unwatched = true
  reduce(plan, r, outs, operands, goes)
end

---@param name string
---@param read cudagrid.Function
---@param combine function
---@param ordered? boolean
---@return cudagrid.Reducer
local function triple(name, read, combine, ordered)
  return {
    dtypes = { name, name, name },
    start = bind(on.zeros, name),
    read = read,
    combine = combine,
    ordered = ordered,
  }
end

local screen = operation("compare", 4, function(plan)
  local got, want = plan.operands[1].dtype, plan.operands[2].dtype
  local float = dtype.kind[got] == "f"
      and dtype.kind[want] == "f"
      and dtype.computed(dtype.promote(got, want))
    or "f64"
  fold(plan, triple(float, bind(on.screen, float), on.largest), float)
end)

local tally = operation("compare", 5, function(plan)
  local got = plan.operands[1]
  local byte = dtype.kind[got.dtype] == "f" and "FF" or "CD" -- see core/fence.c
  local poison = cg.u64("0x" .. byte:rep(dtype.size[got.dtype]))
  fold(plan, triple("i64", on.tally, on.sums), "f64", view.bits(got), poison)
end)

local find_worst = operation("compare", 5, function(plan)
  local r = reducers.argmax("f64", view.size(plan.operands[1].shape))
  r.read = bind(on.worst, r.read)
  fold(plan, r, "f64")
end)

local find_reach = operation("compare", 5, function(plan, stride, extent)
  fold(plan, triple("i64", on.reach, on.largest, true), "f64", stride, extent)
end)

---@param position integer From 1, in row-major order.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@return cudagrid.Mismatch
local function mismatch(position, got, want)
  local index = view.unravel(position, got.shape)
  return {
    index = index,
    got = core.element_text(got, 17, unpack(index)),
    want = core.element_text(want, 17, unpack(index, 1, want.rank)),
  }
end

---@param report cudagrid.Report
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param equal_nan boolean
local function explain(report, got, want, equal_nan)
  local rtol, atol = report.rtol, report.atol
  local count, zeros, poisoned = tally(got, want, equal_nan, rtol, atol)
  report.count = count
  if count == 0 then return end
  local function reach(stride, extent)
    local from_end, last =
      find_reach(got, want, equal_nan, rtol, atol, stride, extent)
    return extent - from_end + 1, last
  end
  report.first = mismatch(reach(1, got.size), got, want)
  report.worst =
    mismatch(find_worst(got, want, equal_nan, rtol, atol), got, want)
  report.box = { first = {}, last = {} }
  for axis, stride in ipairs(view.dense_strides(report.shape)) do
    report.box.first[axis], report.box.last[axis] =
      reach(stride, report.shape[axis])
  end
  if zeros + poisoned == count then
    report.unwritten = poisoned > 0 and "poison" or "zeros"
  end
end

---Whether `got`, read straight through, is `want` with its axes reversed.
---@param report cudagrid.Report
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param equal_nan boolean
---@return boolean
local function is_transposed(report, got, want, equal_nan)
  local turned = want:transpose()
  if want.rank < 2 or got.shape ~= want.shape and got.shape ~= turned.shape then
    return false
  end
  local fits, straight = pcall(got.reshape, got, turned.shape)
  if not fits then straight = got:copy():reshape(turned.shape) end
  return tally(straight, turned, equal_nan, report.rtol, report.atol) == 0
end

---Takes what core.compare does, with two arrays of the current device.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param rtol? number
---@param atol? number
---@param equal_nan boolean
---@return cudagrid.Report
local function compare(got, want, rtol, atol, equal_nan)
  local report = { shape = got.shape, size = got.size, count = 0 }
  local agrees = want.rank == 0 or want.shape == report.shape
  local usual = core.tolerance(got.dtype, want.dtype, rtol, nil, 0)
  local largest, excess, gap = screen(
    agrees and got.size > 0 and got or want,
    want,
    equal_nan,
    MARGIN * math.min(usual, 1)
  )
  report.rtol, report.atol =
    core.tolerance(got.dtype, want.dtype, rtol, atol, largest)
  if not agrees then
    report.count, report.wanted_shape = report.size, want.shape
  elseif
    got.size > 0
    and (report.rtol == 0 and gap or excess) > MARGIN * report.atol
  then
    explain(report, got, want, equal_nan)
  end
  if report.count > 0 or not agrees then
    report.transposed = is_transposed(report, got, want, equal_nan)
  end
  return report
end

return compare
