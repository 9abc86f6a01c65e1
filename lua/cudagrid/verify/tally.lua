-- Counts and locates the elements that are plainly wrong, in the stretches that
-- screen.lua could not clear. It lists the others that are not plainly right as doubts.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local lanewise = require "cudagrid.kernel.library.lanewise"
local operation = require "cudagrid.ops.recipe.operation"
local pair = require "cudagrid.verify.pair"
local view = require "cudagrid.ops.recipe.view"

local cg, STRETCH = core.public, pair.STRETCH
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local WARP, DEPTH = 32, 4 -- A warp takes a stretch, and each lane DEPTH elements at once.
local MOST_WARPS = 2 ^ 14 -- More warps would only make more atomic updates.
local REGISTERS = 56 -- Left to itself, ptxas takes 48 and spills.

-- These are the cells of the tally, which all begin at 0 and only grow. So a least
-- position or index is kept as its distance from the end. ERROR has the bits of the worst
-- error. Each axis has two cells from BOX on, and the doubts' positions follow those.
local ERROR, COUNT, ZEROS, POISONED, DOUBTS, FIRST, WORST, BOX =
  1, 2, 3, 4, 5, 6, 7, 8

local is_poison = code.own [[function(bits, byte, SIZE)
  return cg.u64(bits) == cg.u64(0x0101010101010101 >> 64 - 8 * SIZE) * cg.u64(byte)
end]]

---Each warp leaves its worst error in `errors`, and the position of that in `places`.
---@param FLOAT string
---@param INDEX string
---@param length integer The count of elements.
---@param tally cudagrid.Array
---@param errors cudagrid.Array
---@param places cudagrid.Array
---@param flags cudagrid.Array
---@param positions any A counter, with the row-major position of each element.
---@param bits cudagrid.Array The bits of `got`.
---@param poison integer
---@param far_rtol number An element is plainly wrong beyond this and `far_atol`.
---@param far_atol number
---@param got cudagrid.Array
---@param want cudagrid.Array
---@param equal_nan boolean
---@param rtol number An element is plainly right within this and `atol`.
---@param atol number
local function count_wrong(
  FLOAT,
  INDEX,
  length,
  tally,
  errors,
  places,
  flags,
  positions,
  bits,
  poison,
  far_rtol,
  far_atol,
  got,
  want,
  equal_nan,
  rtol,
  atol
)
  local warp, lane = kit.divide(kit.thread(), WARP)
  if warp >= #errors then return end
  local RANK, size = got.rank, kit.count(length)
  local function narrow(n)
    return cg.cast(n, INDEX)
  end
  local count, zeros, poisoned = cg.u32(0), cg.u32(0), cg.u32(0)
  local first, worst, worst_error, is_full =
    narrow(size), narrow(size), cg.f64(0), false
  local low, high = cg.table(RANK, narrow(size)), cg.table(RANK, narrow(0))

  local function load(d, start)
    local n = math.min(narrow(start + d * WARP), narrow(size - 1))
    local index = { kit.unravel(cg.i64(n), got.shape, RANK) }
    local g, w = got:get(unpack(index)), want:get(unpack(index))
    return { index = index, got = g, want = w }
  end

  local function note(index, g, gap)
    local position = narrow(kit.descend(positions, unpack(index)))
    count, first = count + 1, math.min(first, position)
    if gap > worst_error or gap == worst_error and position < worst then
      worst, worst_error = position, gap
    end
    for axis = 1, RANK do
      low[axis] = math.min(low[axis], narrow(index[axis]))
      high[axis] = math.max(high[axis], narrow(index[axis]))
    end
    zeros = zeros + (g == 0 and 1 or 0)
    local may_be_poison = g ~= g or math.type(cg.cast(0, got.dtype)) ~= "float"
    if
      may_be_poison and is_poison(bits:get(unpack(index)), poison, got.itemsize)
    then
      poisoned = poisoned + 1
    end
  end

  local function judge(item)
    if pair.is_close(FLOAT, item.got, item.want, equal_nan, rtol, atol) then
      return
    end
    local g, w = cg.f64(item.got), cg.f64(item.want)
    local gap = math.abs(g - w)
    local is_finite = math.abs(g) < math.huge and math.abs(w) < math.huge
    local is_measured = gap < math.huge
      and not (pair.may_round(item.got) or pair.may_round(item.want))
    if
      not is_finite
      or is_measured and gap > cg.fma(far_rtol, math.abs(w), far_atol)
    then
      note(item.index, g, is_finite and gap or math.huge)
    elseif not is_full then
      local cell = BOX + 2 * RANK + cg.atomic_add(tally, DOUBTS, 1)
      is_full = cell > #tally
      if not is_full then
        tally[cell] = kit.descend(positions, unpack(item.index))
      end
    end
  end

  -- Most warps have no flag, which their lanes find out side by side.
  local warps, has_work = math.max(#errors, 1), false
  for stretch = warp + lane * warps, #flags - 1, WARP * warps do
    has_work = has_work or flags[stretch + 1]
  end
  if cg.ballot(has_work) == 0 then
    if lane == 0 then
      errors[warp + 1], places[warp + 1] = 0, size
    end
    return
  end

  for stretch = warp, #flags - 1, warps do
    local from = math.min(stretch * STRETCH, size) + lane
    local last = flags[stretch + 1] and math.min(from + STRETCH, size) - 1 or -1
    for start = from, last, DEPTH * WARP do
      for d, item in ipairs { kit.span(0, DEPTH - 1, load, start) } do
        if start + (d - 1) * WARP < size then judge(item) end
      end
    end
  end

  local top = lanewise.fold(math.max, worst_error)
  local place =
    lanewise.fold(math.min, worst_error == top and worst or narrow(size))
  if lane == 0 then
    errors[warp + 1], places[warp + 1] = top, place
  end
  if top == 0 then return end
  local function update(atomic, cell, x)
    if lane == 0 and x > 0 then atomic(tally, cell, cg.i64(x)) end
  end
  update(cg.atomic_max, ERROR, cg.bitcast(top, "i64"))
  update(cg.atomic_add, COUNT, cg.warp_sum(count))
  update(cg.atomic_add, ZEROS, cg.warp_sum(zeros))
  update(cg.atomic_add, POISONED, cg.warp_sum(poisoned))
  update(cg.atomic_max, FIRST, size - lanewise.fold(math.min, first))
  for axis = 1, RANK do
    update(
      cg.atomic_max,
      BOX + 2 * axis - 2,
      size - lanewise.fold(math.min, low[axis])
    )
    update(
      cg.atomic_max,
      BOX + 2 * axis - 1,
      lanewise.fold(math.max, high[axis])
    )
  end
end

---@param tally cudagrid.Array
---@param errors cudagrid.Array
---@param places cudagrid.Array
---@param size integer
local function place_worst(tally, errors, places, size)
  local i = kit.thread() + 1
  local is_worst = i <= #errors and cg.bitcast(errors[i], "i64") == tally[ERROR]
  if is_worst and places[i] < size then
    cg.atomic_max(tally, WORST, size - places[i])
  end
end

-- The operands are the five that pair.operands reads, and then far_rtol, far_atol, the byte
-- of poison and the flags. The tally goes to `out`.
local launch = operation("compare", 9, function(recipe, order)
  local float, operands = pair.operands(recipe)
  local given, got = recipe.operands, operands[1]
  local warps = formula.less(given[9].shape[1], MOST_WARPS)
      and given[9].shape[1]
    or MOST_WARPS
  local errors, places =
    recipe:new({ warps }, "f64"), recipe:new({ warps }, "i64")
  local shape = {}
  for place, axis in ipairs(order) do
    shape[axis] = got.shape[place]
  end
  local positions = view.counter(shape, view.dense_strides(shape), "position")
  recipe:launch(
    code.bind(code.own(count_wrong, REGISTERS), float, pair.index_dtype(shape)),
    warps * WARP,
    view.size(shape),
    given.out,
    errors,
    places,
    given[9],
    view.select(positions, order),
    view.bits(got),
    view.as(given[8], "u32"),
    view.as(given[6], "f64"),
    view.as(given[7], "f64"),
    unpack(operands)
  )
  recipe:launch(place_worst, warps, given.out, errors, places, view.size(shape))
end)

---Adds the mismatches and the doubts to a screening, unless there are too many doubts.
---@param screening cudagrid.Screening
---@param order integer[] For each axis of `got`, the axis of the script's array.
---@param near any[] The operands that pair.operands reads.
---@param far number[] The rtol and the atol beyond which an element is plainly wrong.
---@param flags cudagrid.Array
---@return boolean done
local function tally(screening, order, near, far, flags)
  local size, last = near[1].size, BOX + 2 * #order - 1
  local most = 1024 + math.floor(size / 1024)
  local cells = cg.empty(last + most, "i64")
  local head = cells:slice({ 1, last }):fill(0)
  local rest =
    { core.poison(near[1].dtype), flags, { out = cells, unpack(order) } }
  launch(unpack(view.concat(near, far, rest)))
  local found = head:slice({ COUNT, last }):totable()
  table.insert(found, ERROR, 0) -- It is not read, as not every Lua could hold its bits.
  local done = found[DOUBTS] <= most
  if done then
    screening.count, screening.zeros, screening.poisoned =
      found[COUNT], found[ZEROS], found[POISONED]
    screening.first, screening.worst = size - found[FIRST], size - found[WORST]
    screening.low, screening.high = {}, {}
    for place, axis in ipairs(order) do
      screening.low[axis] = size - found[BOX + 2 * place - 2]
      screening.high[axis] = found[BOX + 2 * place - 1]
    end
    screening.doubts = found[DOUBTS] > 0
        and cells:slice({ last + 1, last + found[DOUBTS] }):bytes()
      or nil
  end
  cells:free()
  return done
end

return tally
