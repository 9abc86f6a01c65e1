-- The skeleton that folds some axes away. Each thread folds a bounded number of
-- elements, as a tree, and further passes fold what is left. The order depends
-- on the layout alone, so the bits are the same on every run and device.
local code = require "cudagrid.ops.code"
local dtype = require "cudagrid.ops.dtype"
local fold = require "cudagrid.ops.fold"
local kit = require "cudagrid.ops.kit"
local view = require "cudagrid.ops.view"

local BLOCK = code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP = 32
local BUSY = 2 ^ 18 -- threads that keep a large GPU busy

---A state is a number or a boolean, or else a table of x, y and perhaps z.
---@class cudagrid.Reducer
---@field dtypes string[] Of the state.
---@field start cudagrid.Function Gives the identity.
---@field read cudagrid.Function From a position, counted from 0, and the operands.
---@field combine cudagrid.Function
---@field follow? cudagrid.Function `combine`, where the second state lies later.
---@field finish? cudagrid.Function From the state and the count, to the result.
---@field ordered? boolean Positions are row-major.

---Reads back what an earlier pass has left.
---@return any
local function partial(_, x, y, z)
  if y == nil then return x end
  return { x = x, y = y, z = z }
end

---The operand that takes the most memory, which the threads should follow.
---@param views cudagrid.View[]
---@return cudagrid.View
local function largest(views)
  local best, most = views[1], -1
  for _, v in ipairs(views) do
    local size = v.shape and 1 or -1
    for axis, n in ipairs(v.shape or {}) do
      if v.strides[axis] ~= 0 then size = size * n end
    end
    if size > most then
      best, most = v, size
    end
  end
  return best
end

---@param a any[]
---@param b any[]
---@return any[]
local function joined(a, b)
  local list = { unpack(a) }
  for _, n in ipairs(b) do
    list[#list + 1] = n
  end
  return list
end

---Puts the axes that stay before those that go, with as few as can be of each.
---@param outs cudagrid.View[] With an extent of 1 along the axes that go.
---@param operands cudagrid.View[]
---@param goes table<integer, true>
---@param ordered? boolean
---@return cudagrid.View[] outs, cudagrid.View[] operands, cudagrid.View lead
local function arrange(outs, operands, goes, ordered)
  local lead, staying, going = largest(operands), {}, {}
  for axis = 1, #lead.shape do
    table.insert(goes[axis] and going or staying, axis)
  end
  local heads = view.merge(
    joined(joined({ lead }, operands), outs),
    view.by_stride(lead, staying)
  )
  local tails =
    view.merge(joined({ lead }, operands), view.by_stride(lead, going, ordered))
  local views = {}
  for i, tail in ipairs(tails) do
    local head = heads[i]
    views[i] = tail.shape
        and view.with(
          head,
          joined(head.shape, tail.shape[1] and tail.shape or { 1 }),
          joined(head.strides, tail.shape[1] and tail.strides or { 0 })
        )
      or tail
  end
  return { unpack(heads, #tails + 1) }, { unpack(views, 2) }, views[1]
end

---@class cudagrid.Pass
---@field plan cudagrid.Recipe
---@field reducer cudagrid.Reducer
---@field read cudagrid.Function
---@field combine cudagrid.Function For one thread's elements.
---@field outs cudagrid.View[] With only the axes that stay.
---@field operands cudagrid.View[]
---@field lead cudagrid.View
---@field kept integer
---@field rows integer
---@field length integer
---@field count integer

---Where a pass leaves its states: the results, or else scratch for the next.
---@param pass cudagrid.Pass
---@param parts integer Of each row.
---@param at integer The place of their axis.
---@return cudagrid.View[]
local function targets(pass, parts, at)
  local list, axes, shape =
    {}, view.axes(pass.kept), { unpack(pass.outs[1].shape) }
  table.insert(axes, at, 0)
  table.insert(shape, at, parts)
  for i = 1, parts > 1 and #pass.reducer.dtypes or #pass.outs do
    list[i] = parts > 1 and pass.plan:new(shape, pass.reducer.dtypes[i])
      or view.select(pass.outs[i], axes)
  end
  return list
end

---@param pass cudagrid.Pass
---@param f cudagrid.Code
---@param threads integer
---@param bound integer
---@param left cudagrid.View[]
---@param views cudagrid.View[] The lead, then the operands.
local function launch(pass, f, threads, bound, left, views)
  local x, y, z = unpack(left)
  for i, v in ipairs(views) do
    views[i] = v.constant or v
  end
  pass.plan:launch(
    f,
    threads,
    bound,
    pass.length,
    pass.count,
    x,
    y or 0,
    z or 0,
    unpack(views)
  )
end

---@param pass cudagrid.Pass
---@return cudagrid.View[] left, integer axis Of the parts.
local function along(pass)
  local r, kept, rows, views, moving =
    pass.reducer, pass.kept, pass.rows, { pass.lead }, {}
  for i, v in ipairs(pass.operands) do
    local still = v.shape and pass.length > 0 and view.is_constant(v, kept + 1)
    views[1 + i] = still and view.select(v, view.axes(kept)) or v
    moving[#moving + 1] = not still and v or nil
  end
  local shape, width =
    pass.lead.shape, view.width(joined({ pass.lead }, moving))
  if #shape > kept + 1 and shape[#shape] % width ~= 0 then width = 1 end
  local depth, items =
    width == 1 and 8 or width <= 4 and 4 or 2, math.ceil(pass.length / width)
  local lanes = items <= 4 and 1
    or items <= 32 and 4
    or (items <= 128 or items <= depth * BLOCK and rows * WARP >= BUSY) and WARP
    or BLOCK
  local share = depth
    * math.max(4, math.min(math.floor(rows * items / (depth * BUSY)), 8))
  local parts = math.max(1, math.ceil(items / (lanes * share)))
  local f = code.bind(
    fold.along,
    code.bind(fold.share, r.start, pass.read, pass.combine, width, depth),
    code.bind(
      fold.pool,
      r.combine,
      lanes,
      r.dtypes[1],
      r.dtypes[2],
      r.dtypes[3]
    ),
    parts == 1 and r.finish or kit.same,
    kept,
    lanes,
    parts > 1
  )
  local left = targets(pass, parts, kept + 1)
  launch(pass, f, rows * lanes * parts, rows, left, views)
  return left, kept + 1
end

---@param pass cudagrid.Pass
---@return cudagrid.View[] left, integer axis
local function across(pass)
  local r, kept, views =
    pass.reducer, pass.kept, joined({ pass.lead }, pass.operands)
  for i, v in ipairs(views) do
    if v.shape then views[i] = view.select(v, view.axes(#v.shape, kept)) end
  end
  local width = view.width(joined(views, pass.outs))
  for _, name in ipairs(r.dtypes) do
    width = math.min(width, view.WIDEST / dtype.size[name])
  end
  if pass.lead.shape[kept] % width ~= 0 then width = 1 end
  local share =
    math.max(64, math.min(pass.rows * pass.length / (width * BUSY), 256))
  local parts = math.max(1, math.ceil(pass.length / share))
  local finish, threads =
    parts == 1 and r.finish or kit.same, pass.rows / width * parts
  local f = code.bind(
    fold.across,
    r.start,
    pass.read,
    pass.combine,
    finish,
    kept - 1,
    width,
    width > 1 and 4 or 8
  )
  local left = targets(pass, parts, kept)
  launch(pass, f, threads, threads, left, views)
  return left, kept
end

---@param plan cudagrid.Recipe
---@param r cudagrid.Reducer
---@param outs cudagrid.View[] One for each field of the result.
---@param operands cudagrid.View[] Of one shape.
---@param goes table<integer, true> The axes to fold.
---@param count? integer Of the elements behind each result, after the first pass.
local function reduce(plan, r, outs, operands, goes, count)
  local heads, views, lead = arrange(outs, operands, goes, r.ordered)
  local kept, strides = #heads[1].shape, lead.strides
  local rows, length =
    view.size(lead.shape, 1, kept), view.size(lead.shape, kept + 1)
  if rows == 0 then return end
  local step, row_step =
    math.abs(strides[#strides]), math.abs(strides[kept] or 0)
  -- What is small stays in the cache, however it is walked.
  local is_across = row_step > 0
    and row_step < step
    and (length <= 32 or rows * length >= BUSY)
  local left, axis = (is_across and across or along) {
    plan = plan,
    reducer = r,
    read = count and partial or r.read,
    combine = not count and r.follow or r.combine,
    outs = heads,
    operands = views,
    lead = lead,
    kept = kept,
    rows = rows,
    length = length,
    count = count or length,
  }
  if left[1].shape[axis] == 1 then return end
  local axes = view.axes(kept)
  table.insert(axes, axis, 0)
  for i, head in ipairs(heads) do
    heads[i] = view.select(head, axes)
  end
  reduce(plan, r, heads, left, { [axis] = true }, count or length)
end

return reduce
