-- The skeleton that does something at each element that indices name, such as a store or
-- an atomic sum. Unlike a map, it takes each of its operands' elements exactly once.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local scatter = {}

-- A thread loads this many elements before it uses any. If neighbouring threads write far
-- apart, it takes only one, so that the running blocks cover less memory.
scatter.DEEP = 4

---Calls act(elements...) for each of a block's elements. A block takes them in ROUNDS
---rounds, or in fewer at the end.
---@param act function
---@param DEPTH integer The elements of a thread in one round.
---@param ROUNDS integer
---@param size integer
---@param layout cudagrid.Array Only its shape is used.
function scatter.visit(act, DEPTH, ROUNDS, size, layout, ...)
  local count = kit.count(size)
  local start = math.min(ROUNDS * DEPTH * BLOCK * cg.block_idx.x, count)
  for round = 0, ROUNDS - 1 do
    local first = start + round * DEPTH * BLOCK + cg.thread_idx.x
    if first >= count then break end
    local function place(d) -- A place past the end repeats the last.
      local n = math.min(first + d * BLOCK, kit.count(size - 1))
      return { kit.unravel(n, layout.shape, layout.rank) }
    end
    local function each(...)
      kit.span(1, DEPTH, function(d, ...)
        if first + (d - 1) * BLOCK < count then act(kit.pick(d, 1, ...)) end
      end, ...)
    end
    each(kit.gather({ kit.span(0, DEPTH - 1, place) }, 1, ...))
  end
end

---Launches a kernel that takes the arguments of `visit` from `size` on.
---@param recipe cudagrid.Recipe
---@param kernel cudagrid.Function
---@param share integer The elements of a block.
---@param shape cudagrid.Size[]
---@param operands cudagrid.View[] These are broadcast to the shape.
function scatter.launch(recipe, kernel, share, shape, operands)
  local size = view.size(shape)
  if size == 0 then return end
  local layout = view.counter(shape, view.dense_strides(shape), "position")
  local views =
    view.concat({ layout }, view.each(operands, view.broadcast, shape))
  views = view.merge(views, view.by_stride(layout, nil, true))
  for i, v in ipairs(views) do
    if v.shape and view.is_constant(v, 1) then
      views[i] = view.select(v, i == 1 and { 0 } or {})
    end
  end
  views[1].role = nil -- The kernel takes the layout as a plain array, for its shape.
  local threads = formula.ceil(size, share) * BLOCK
  recipe:launch(kernel, threads, size, unpack(views))
end

---Calls act(elements...) for each element of a shape, in no order.
---@param recipe cudagrid.Recipe
---@param act cudagrid.Function
---@param p { shape: cudagrid.Size[], indices: cudagrid.View }
---@param operands cudagrid.View[]
function scatter.each(recipe, act, p, operands)
  local is_together = view.is_constant(p.indices, math.max(#p.shape, 1))
  local depth = is_together and scatter.DEEP or 1
  scatter.launch(
    recipe,
    code.bind(scatter.visit, act, depth, 1),
    depth * BLOCK,
    p.shape,
    operands
  )
end

-- An election finds the last of each set of equal indices, which is their winner. Its
-- table has a slot for each possible index. Where those are far more than the indices
-- given, it is a hash table, so that the cost follows the job. A slot holds a place in
-- the list of indices, counted from 1, or else 0.

local hash = code.own [[function(key, slots)
  local mixed = cg.u64(key) * 0x9E3779B97F4A7C15
  if slots < 1 << 32 then return cg.i64((mixed >> 32) * slots >> 32) + 1 end
  return cg.i64((mixed ~ mixed >> 32) % cg.u64(slots)) + 1
end]]

---Puts a place into the slot of its index, unless a later place is there already.
---@param start function|false Gives the first slot to try in a hash table.
---@param key integer The index, from 0.
---@param place integer
---@param slots cudagrid.Array
---@param keys cudagrid.Array The list of indices.
local function claim(start, key, place, slots, keys)
  local slot = start and start(key, #slots) or key + 1
  local held = start and cg.atomic_cas(slots, slot, 0, place)
    or cg.atomic_load(slots, slot)
  if start then
    while held ~= 0 and keys[held] ~= key + 1 do
      slot = slot < #slots and slot + 1 or 1
      held = cg.atomic_cas(slots, slot, 0, place)
    end
    if held == 0 then return end
  end
  if held < place then cg.atomic_max(slots, slot, place) end
end

---Enters one index into the election. The turns go through the list from its end, so most
---earlier places find that they have lost, and need no atomic operation.
---@param start function|false
---@param check function
---@param site integer
---@param position integer
---@param extent integer
---@param turn integer
---@param slots { whole: cudagrid.Array }
---@param keys { whole: cudagrid.Array }
local function stand(start, check, site, position, extent, turn, slots, keys)
  claim(
    start,
    check(site, position, extent),
    #keys.whole - turn,
    slots.whole,
    keys.whole
  )
end

---Gives the place of the last index that equals `key`, from 0. If a bad index has ended the
---election early, its slot may be empty, and the asker then wins.
---@param start function|false
---@param key integer
---@param place integer The asker's own, from 0.
---@param slots { whole: cudagrid.Array }
---@param keys { whole: cudagrid.Array }
---@return integer
local function winner(start, key, place, slots, keys)
  local slot = start and start(key, #slots.whole) or key + 1
  local held = slots.whole[slot]
  while
    start
    and held ~= 0
    and held ~= place + 1
    and keys.whole[held] ~= key + 1
  do
    slot = slot < #slots.whole and slot + 1 or 1
    held = slots.whole[slot]
  end
  return held > 0 and held - 1 or place
end

---Adds the steps of an election among the indices of a picking.
---@param recipe cudagrid.Recipe
---@param p cudagrid.Picking
---@param indices cudagrid.View
---@return cudagrid.Function winner Takes an index and its place, both from 0, and the next two. It gives the winner's place.
---@return cudagrid.View slots, cudagrid.View keys
function scatter.elect(recipe, p, indices)
  local keys = copy.grouped(recipe, indices, { #indices.shape })
  local count, stride = keys.shape[1], keys.strides[1]
  local start = formula.less(16 * count, p.extent) and hash
  local slots =
    recipe:new({ start and 2 * count or p.extent }, dtype.index(count))
  local whole_slots, whole_keys =
    { whole = copy.clear(recipe, slots) }, { whole = keys }
  scatter.each(
    recipe,
    code.bind(stand, start, p.check),
    { shape = keys.shape, indices = keys },
    {
      recipe:site(),
      view.with(keys, keys.shape, { -1 * stride }, (count - 1) * stride),
      view.count(p.extent),
      view.counter(keys.shape, { 1 }, "position"),
      whole_slots,
      whole_keys,
    }
  )
  return code.bind(winner, start), whole_slots, whole_keys
end

return scatter
