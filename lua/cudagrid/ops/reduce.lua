-- The skeleton that folds some axes away. Each thread folds a bounded number of
-- elements, as a tree, and further passes fold what is left. The order depends
-- on the layout alone, so the bits are the same on every run and device.
local code = require "cudagrid.ops.code"
local core = require "cudagrid.core"
local kit = require "cudagrid.ops.kit"
local view = require "cudagrid.ops.view"

local cg, BLOCK = core.public, code.BLOCK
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

---A state of g(field, a), with an `a` for each field.
---@param g function
---@param state any
---@return any
local function fields(g, state, a, b, c)
  if type(state) ~= "table" then return g(state, a) end
  if state.z == nil then return { x = g(state.x, a), y = g(state.y, b) } end
  return { x = g(state.x, a), y = g(state.y, b), z = g(state.z, c) }
end

---Reads back what an earlier pass has left.
---@return any
local function partial(_, x, y, z)
  if y == nil then return x end
  return { x = x, y = y, z = z }
end

---@param combine function
---@param first integer
---@param last integer
---@param leaf function
---@return any
local function tree(combine, first, last, leaf, ...)
  if first == last then return leaf(first, ...) end
  local middle = cg.idiv(first + last, 2)
  return combine(
    tree(combine, first, middle, leaf, ...),
    (tree(combine, middle + 1, last, leaf, ...))
  )
end

---One member's share of a row: every `members`th vector.
---@param start function
---@param read function
---@param combine function
---@param WIDTH integer
---@param DEPTH integer
---@param member integer
---@param members integer
---@param length integer
---@param row cudagrid.Array For its shape.
---@return any
local function fold(
  start,
  read,
  combine,
  WIDTH,
  DEPTH,
  member,
  members,
  length,
  row,
  ...
)
  local step = WIDTH * members
  local function batch(first, COLUMNS, ROWS, ...)
    local function leaf(n, ...)
      local d, k = cg.idiv(n, COLUMNS), n % COLUMNS
      return read(first + d * step + k, kit.pick(d + 1, k + 1, ...))
    end
    local places = kit.places(row, first, step, ROWS)
    return tree(
      combine,
      0,
      COLUMNS * ROWS - 1,
      leaf,
      kit.gather(places, COLUMNS, ...)
    )
  end
  local state, n = start(), WIDTH * member
  local function advance(COLUMNS, ROWS, stride, ...)
    while n + (ROWS - 1) * step + COLUMNS <= length do
      state = combine(
        state,
        batch(math.min(kit.count(n), length), COLUMNS, ROWS, ...)
      )
      n = n + stride
    end
  end
  if DEPTH > 1 then advance(WIDTH, DEPTH, DEPTH * step, ...) end
  advance(WIDTH, 1, step, ...)
  if WIDTH > 1 then advance(1, 1, 1, ...) end -- one member ends inside the row
  return state
end

---Folds the states of LANES neighbouring threads into the first of them.
---@param combine function
---@param LANES integer
---@param X string The dtypes of the state's fields.
---@param Y string|false
---@param Z string|false
---@param state any
---@return any
local function join(combine, LANES, X, Y, Z, state)
  if LANES == 1 then return state end
  if LANES > WARP then
    local warp, lane = kit.divide(cg.thread_idx.x, WARP)
    local WARPS = cg.idiv(LANES, WARP)
    local function pass(value, DTYPE)
      local totals = cg.shared(WARPS, DTYPE)
      if lane == 0 then totals[warp + 1] = value end
      cg.barrier()
      return totals[lane % WARPS + 1]
    end
    local totals = fields(pass, join(combine, WARP, X, Y, Z, state), X, Y, Z)
    return join(combine, WARPS, X, Y, Z, totals)
  end
  local HALF = cg.idiv(LANES, 2)
  local other = fields(cg.shuffle_xor, state, HALF, HALF, HALF)
  return join(combine, HALF, X, Y, Z, (combine(state, other)))
end

---The arrays have KEPT axes, and then those that go; x, y and z have one more,
---for the parts of a row. With ACROSS, neighbouring threads work on neighbouring
---rows, and else on the same one.
---@param share function
---@param pool function
---@param finish function
---@param KEPT integer
---@param LANES integer
---@param SPLIT boolean
---@param ACROSS boolean
---@param rows integer
---@param length integer
---@param count integer The length in the first pass.
---@param lead cudagrid.Array For its shape.
local function kernel(
  share,
  pool,
  finish,
  KEPT,
  LANES,
  SPLIT,
  ACROSS,
  rows,
  length,
  count,
  x,
  y,
  z,
  lead,
  ...
)
  local members = SPLIT and LANES * math.max(x.shape[x.rank], 1) or LANES
  local inner = ACROSS and lead.shape[KEPT] or 1
  local rest, column = kit.divide(kit.thread(), inner)
  local outer, member = kit.divide(rest, members)
  local row = math.min(outer * inner + column, kit.count(rows))
  local place =
    { kit.unravel(math.min(row, kit.count(rows - 1)), lead.shape, KEPT) }
  local function enter(operand)
    return kit.descend(operand, kit.spread(place, KEPT))
  end
  local own = row < rows and kit.count(length) or 0
  local state = pool(
    share(
      member,
      math.min(members, math.max(own, 1)),
      own,
      kit.each(enter, lead, ...)
    )
  )
  local part, lane = kit.divide(member, LANES)
  if row < rows and lane == 0 then
    fields(function(value, array)
      array:set(
        kit.spread(place, KEPT, part + 1, kit.convert(value, array.dtype))
      )
      return value
    end, finish(state, count), x, y, z)
  end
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

---@param a integer[]
---@param b integer[]
---@return integer[]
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

---@class cudagrid.Division How threads share the work of a pass.
---@field across boolean
---@field width integer
---@field depth integer
---@field lanes integer Threads that pool their states.
---@field parts integer States that are left of a row.

---@param lead cudagrid.View
---@param kept integer
---@param operands cudagrid.View[]
---@return cudagrid.Division
local function divide(lead, kept, operands)
  local shape, strides = lead.shape, lead.strides
  local rows, length = view.size(shape, 1, kept), view.size(shape, kept + 1)
  local step, row_step = math.abs(strides[#shape]), math.abs(strides[kept] or 0)
  if
    row_step > 0
    and row_step < step
    and (length <= 64 or rows * length > BUSY)
  then
    local share = math.max(64, math.min(rows * length / BUSY, 256))
    return {
      across = true,
      width = 1,
      depth = 8,
      lanes = 1,
      parts = math.max(1, math.ceil(length / share)),
    }
  end
  local width = view.width(operands)
  if #shape > kept + 1 and shape[#shape] % width ~= 0 then width = 1 end
  local depth = width == 1 and 8 or width <= 4 and 4 or 2
  local items = math.ceil(length / width)
  local lanes = items <= 4 and 1
    or items <= 32 and 4
    or (items <= 128 or items <= depth * BLOCK and rows * WARP >= BUSY) and WARP
    or BLOCK
  local share = depth
    * math.max(4, math.min(math.floor(rows * items / (depth * BUSY)), 8))
  return {
    across = false,
    width = width,
    depth = depth,
    lanes = lanes,
    parts = math.max(1, math.ceil(items / (lanes * share))),
  }
end

---@param plan cudagrid.Recipe
---@param head cudagrid.View
---@param d cudagrid.Division
---@param name string
---@return cudagrid.View
local function new_partial(plan, head, d, name)
  local rank = #head.shape + 1
  local shape = { unpack(head.shape) }
  table.insert(shape, d.across and rank - 1 or rank, d.parts) -- as the threads lie
  return view.select(
    plan:new(shape, name),
    view.axes(rank, d.across and rank - 1 or rank)
  )
end

---@param plan cudagrid.Recipe
---@param r cudagrid.Reducer
---@param outs cudagrid.View[] One for each field of the result.
---@param operands cudagrid.View[] Of one shape.
---@param goes table<integer, true> The axes to fold.
---@param count? integer Of the elements behind each result, after the first pass.
local function reduce(plan, r, outs, operands, goes, count)
  local heads, views, lead = arrange(outs, operands, goes, r.ordered)
  local kept = #heads[1].shape
  local rows, length =
    view.size(lead.shape, 1, kept), view.size(lead.shape, kept + 1)
  if rows == 0 then return end
  local along = {} -- the operands that change along a row
  for i, v in ipairs(views) do
    if v.shape and length > 0 and view.is_constant(v, kept + 1) then
      views[i] = view.select(v, view.axes(kept))
    elseif v.shape then
      along[#along + 1] = v
    else
      views[i] = v.constant or v
    end
  end
  local d, targets = divide(lead, kept, along[1] and along or { lead }), {}
  local split = d.parts > 1
  for i, head in ipairs(heads) do
    heads[i] = view.select(head, joined(view.axes(kept), { 0 }))
  end
  for i, name in ipairs(split and r.dtypes or {}) do
    targets[i] =
      new_partial(plan, view.select(heads[1], view.axes(kept)), d, name)
  end
  local x, y, z = unpack(split and targets or heads)
  local read, follow =
    count and partial or r.read, not count and r.follow or r.combine
  local f = code.bind(
    kernel,
    code.bind(fold, r.start, read, follow, d.width, d.depth),
    code.bind(join, r.combine, d.lanes, r.dtypes[1], r.dtypes[2], r.dtypes[3]),
    not split and r.finish or kit.same,
    kept,
    d.lanes,
    split,
    d.across
  )
  count = count or length
  plan:launch(
    f,
    rows * d.lanes * d.parts,
    rows,
    length,
    count,
    x,
    y or 0,
    z or 0,
    lead,
    unpack(views)
  )
  if split then
    reduce(plan, r, heads, targets, { [kept + 1] = true }, count)
  end
end

return reduce
