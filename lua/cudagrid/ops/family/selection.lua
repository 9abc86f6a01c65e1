-- Operations that pick elements out. Where the data decides how many, one plan
-- marks and counts them, and another collects them.
local abi = require "cudagrid.abi"
local Plan = require "cudagrid.ops.recipe.init"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.family.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local kit = require "cudagrid.ops.skeleton.kit"
local map = require "cudagrid.ops.skeleton.map"
local option = require "cudagrid.base.option"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local selection = {}

local DEPTH = 4 -- elements that a thread takes

---@param MESSAGE string For an index that is out of range.
---@param size integer
---@param out cudagrid.Array
---@param indices cudagrid.Array
---@param source cudagrid.Array
---@param site integer
local function take(MESSAGE, size, out, indices, source, site)
  local count = kit.count(size)
  local start = math.min(DEPTH * BLOCK * cg.block_idx.x, count)
    + cg.thread_idx.x
  local function place(d)
    return kit.unravel(
      math.min(start + d * BLOCK, kit.count(size - 1)),
      out.shape,
      3
    )
  end
  local function load(d)
    local i, n, j = place(d)
    local index, extent = indices[n], source.shape[2]
    assert(index >= 1 and index <= extent, MESSAGE, site, index, extent)
    return source[i][index][j]
  end
  for d, value in ipairs { kit.span(0, DEPTH - 1, load) } do
    local i, n, j = place(d - 1)
    if start + (d - 1) * BLOCK < count then out[i][n][j] = value end
  end
end

---With no axis it indexes all the elements in row-major order, as NumPy's does.
---@param plan cudagrid.Recipe
---@param given any
function selection.take(plan, given, ...)
  local a, indices = plan:array(1), plan:array(2)
  local rank, axis = #a.shape, plan:lone_axis(given, "axis", ...)
  if not indices.dtype:find("^[iu]") then
    local advice = indices.dtype == "bool" and "take a mask's nonzero()"
      or "convert them with astype"
    plan:refuse(
      "takes indices of an integer dtype, got %s; %s",
      indices.dtype,
      advice
    )
  end
  local counts, shape =
    axis and { axis - 1, 1, rank - axis } or { 0, rank, 0 }, {}
  for _, part in ipairs {
    { a.shape, 1, counts[1] },
    { indices.shape, 1, #indices.shape },
    { a.shape, rank - counts[3] + 1, rank },
  } do
    for i = part[2], part[3] do
      shape[#shape + 1] = part[1][i]
    end
  end
  if #shape > abi.MAX_RANK then
    plan:refuse(
      "would give shape %s, past the limit of %s axes",
      shape,
      abi.MAX_RANK
    )
  end
  local out = plan:give(plan:new(shape, a.dtype))
  local source, size =
    view.bits(copy.grouped(plan, a, counts)), view.size(shape)
  local message =
    "%sindex %s is out of range for 'take', which picks from 1 to %s%s"
  message = message:format(
    Plan.SITE,
    dtype.kind[indices.dtype] == "u" and Plan.UNSIGNED or Plan.SIGNED,
    Plan.SIGNED,
    axis and (" along axis %d"):format(axis) or ""
  )
  plan:launch(
    code.bind(take, message),
    BLOCK * math.ceil(size / (DEPTH * BLOCK)),
    size,
    view.bits(assert(view.group(out, { counts[1], #indices.shape, counts[3] }))),
    copy.grouped(plan, indices, { #indices.shape }),
    source,
    plan:site()
  )
end

---Gives the running count of the marks, and as a value their total.
---@param plan cudagrid.Recipe
---@param marks cudagrid.View A vector of bool.
---@return cudagrid.View
local function count_marks(plan, marks)
  local size = marks.shape[1]
  local counts = plan:give(plan:new({ size }, dtype.index(size)))
  scan.sums(
    plan,
    view.select(counts, { 0, 1, 0 }),
    view.select(marks, { 0, 1, 0 })
  )
  local total = plan:value(counts.dtype)
  if size == 0 then
    copy.clear(plan, total)
  else
    copy.into(plan, total, view.with(counts, {}, {}, size - 1))
  end
  return counts
end

---@param plan cudagrid.Recipe
function selection.mark_nonzero(plan, ...)
  local a = plan:array(1)
  core.nothing_more(...)
  if #a.shape == 0 then
    plan:refuse("needs an array with an axis; reshape it to {1}")
  end
  if a.dtype ~= "bool" then a = copy.dense(plan, a, "bool") end
  count_marks(plan, copy.grouped(plan, a, { #a.shape }))
end

---@param a any
---@param b any
---@return boolean
local function differ(a, b)
  return a ~= b and (a == a or b == b)
end

---@return boolean
local function always()
  return true
end

---@param inverse cudagrid.Array
---@param order cudagrid.Array
---@param counts cudagrid.Array
local function invert(inverse, order, counts)
  local i = kit.thread() + 1
  if i <= #order then inverse[order[i]] = counts[i] end
end

---Gives the sorted elements, the counts, perhaps the inverse, and the total.
---@param plan cudagrid.Recipe
---@param options any
function selection.mark_unique(plan, options, ...)
  local a = plan:array(1)
  local inverts = option.flag(Plan.options(options, "inverse", ...), "inverse")
    ~= false
  local size = view.size(a.shape)
  local sorted, marks =
    plan:give(plan:new({ size }, a.dtype)), plan:new({ size }, "bool")
  local order = inverts and plan:new({ size }, dtype.index(size))
  require("cudagrid.ops.family.sort").rows(
    plan,
    copy.grouped(plan, a, { 0, #a.shape }),
    view.select(sorted, { 0, 1 }),
    order and view.select(order, { 0, 1 }) or nil
  )
  if size > 0 then
    local rest = { size - 1 }
    map(plan, always, view.with(marks, { 1 }, { 1 }), {})
    map(
      plan,
      differ,
      view.with(marks, rest, { 1 }, 1),
      { view.with(sorted, rest, { 1 }), view.with(sorted, rest, { 1 }, 1) }
    )
  end
  local counts = count_marks(plan, marks)
  if not order then return end
  local inverse = view.group(plan:give(plan:new(a.shape, "i64")), { #a.shape })
  plan:launch(invert, size, inverse, order, counts)
end

---Stores pick(i, ...) for each marked element i.
---@param pick function
---@param counts cudagrid.Array
---@param out cudagrid.Array
local function collect(pick, counts, out, ...)
  local i = kit.thread() + 1
  if i <= #counts and counts[i] > (i > 1 and counts[i - 1] or 0) then
    out[counts[i]] = pick(i, ...)
  end
end

---@param i integer
---@param stride integer
---@param extent integer
---@return integer
local function coordinate(i, stride, extent)
  return kit.coordinate(i - 1, stride, extent) + 1
end

---@param i integer
---@param values cudagrid.Array
---@return any
local function element(i, values)
  return values[i]
end

---@param plan cudagrid.Recipe
---@param total integer
function selection.collect_indices(plan, total)
  local counts, shape = plan.operands[1], plan.operands[2].shape
  for axis, stride in ipairs(view.dense_strides(shape)) do
    local out = plan:give(plan:new({ total }, "i64"))
    plan:launch(
      code.bind(collect, coordinate),
      counts.shape[1],
      counts,
      out,
      stride,
      shape[axis]
    )
  end
end

---@param plan cudagrid.Recipe
---@param total integer
function selection.collect_values(plan, total)
  local counts, values = plan.operands[1], plan.operands[2]
  local out = plan:give(plan:new({ total }, values.dtype))
  plan:launch(
    code.bind(collect, element),
    counts.shape[1],
    counts,
    view.bits(out),
    view.bits(values)
  )
end

return selection
