-- a:sort and a:argsort, which are stable. Short rows are sorted by counting the smaller
-- elements. Longer rows get a radix sort, with a pass for each byte, or digit, of the
-- keys.
local abi = require "cudagrid.abi"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local sort = {}

local WARP, DIGITS = 32, 256 -- A block has a thread for each value of a digit.
local SHORT = 256 -- Rows of up to this length are sorted by counting.
-- Fewer elements than this get small tiles. Large ones would leave most of a GPU idle,
-- and their kernels take three times as long to compile.
local FEW = 2 ^ 18

-- Turns an element's bits into its key, an unsigned number that sorts in the same
-- order. Both zeros have one key, and so do all NaNs, which come last.
local key_of = code.own [[function(KIND, BITS, FRACTION, bits)
  local WORD = BITS == 64 and "u64" or "u32"
  local x, one = cg.cast(bits, WORD), cg.cast(1, WORD)
  local sign = one << BITS - 1
  if KIND ~= "f" then return KIND == "i" and x ~ sign or x end
  local size, infinity = x & sign - 1, sign - (one << FRACTION)
  return size > infinity and sign | sign - 1 or x > sign and sign - size or sign + size
end]]

local digit_of = code.own [[function(key, bits, pass)
  return cg.i32(key(bits) >> 8 * (pass & 7) & 255)
end]]

-- Gives the count of the warp's lanes that have this digit, the count of those that
-- come before this lane, and the number of the last of them.
local find_peers = code.own [[function(digit)
  local peers = ~cg.u32(0)
  for bit = 0, 7 do
    local set = digit & 1 << bit ~= 0
    local votes = cg.ballot(set)
    peers = peers & (set and votes or ~votes)
  end
  local below = (cg.u32(1) << cg.thread_idx.x % 32) - 1
  return cg.popcount(peers), cg.popcount(peers & below), 31 - cg.leading_zeros(peers)
end]]

-- The kernels get a number in place of `order` if no indices are wanted.

---Finds each element's place by counting the elements that must come before it.
---@param key function
---@param source cudagrid.Array
---@param sorted cudagrid.Array
---@param order cudagrid.Array|integer
local function by_counting(key, source, sorted, order)
  local row, i = kit.unravel(kit.thread(), source.shape, 2)
  if row > #source then return end
  local own, place = key(source[row][i]), cg.i32(1)
  for j = 1, source.shape[2] do
    local other = key(source[row][j])
    place = cg.i32(place + cg.i32(other < own or other == own and j < i))
  end
  sorted[row][place] = source[row][i]
  if type(order) ~= "number" then order[row][place] = i end
end

---Counts the digits in each tile, a block's part of a row, into
---counts[row][digit][tile].
---@param digit function
---@param DEPTH integer
---@param pass integer
---@param source cudagrid.Array
---@param counts cudagrid.Array
local function count(digit, DEPTH, pass, source, counts)
  local row, tile = kit.divide(cg.block_idx.x, counts.shape[3])
  local id, length = cg.thread_idx.x + 1, source.shape[2]
  local tally, first = cg.shared(DIGITS, "i32"), tile * DEPTH * BLOCK + id
  local function load(d)
    return source[row + 1][math.min(first + d * BLOCK, length)]
  end
  local items = { kit.span(0, DEPTH - 1, load) }
  tally[id] = 0
  cg.barrier()
  for d, bits in ipairs(items) do
    if first + (d - 1) * BLOCK <= length then
      cg.atomic_add(tally, digit(bits, pass) + 1, 1)
    end
  end
  cg.barrier()
  counts[row + 1][id][tile + 1] = tally[id]
end

---Sorts a tile by one digit in shared memory, and then moves each digit's run to
---its place, which the running sums of the counts give.
---@param digit function
---@param DEPTH integer
---@param pass integer
---@param tiles integer
---@param sums cudagrid.Array
---@param source cudagrid.Array
---@param source_order cudagrid.Array|integer The first pass does not read it.
---@param sorted cudagrid.Array
---@param order cudagrid.Array|integer
local function scatter(
  digit,
  DEPTH,
  pass,
  tiles,
  sums,
  source,
  source_order,
  sorted,
  order
)
  local WARPS, TILE = cg.idiv(BLOCK, WARP), DEPTH * BLOCK
  local row, tile = kit.divide(cg.block_idx.x, tiles)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local id, length = cg.thread_idx.x + 1, source.shape[2]
  local tallies, shifts =
    cg.shared({ WARPS, DIGITS }, "i32"), cg.shared(DIGITS, sums.dtype)
  local first = tile * TILE + warp * DEPTH * WARP + lane + 1
  local function load(d, array)
    local i = math.min(first + d * WARP, length)
    return array[row + 1][i]
  end
  local items, places =
    { kit.span(0, DEPTH - 1, load, source) }, cg.table(DEPTH, cg.i32(0))
  local function digit_at(d) -- A place past the row's end sorts last.
    return first + (d - 1) * WARP <= length and digit(items[d], pass)
      or DIGITS - 1
  end
  local earlier = (id - 1) * tiles + tile
  local start = earlier > 0 and sums[row + 1][earlier] or 0
  for w = 1, WARPS do
    tallies[w][id] = 0
  end
  cg.barrier()

  for d = 1, DEPTH do
    local own, before = digit_at(d), cg.i32(0)
    local peers, rank, leader = find_peers(own)
    if lane == leader then
      before = cg.atomic_add(tallies, warp + 1, own + 1, peers)
    end
    places[d] = cg.i32(cg.shuffle(before, leader) + rank)
  end
  cg.barrier()

  local total = cg.i32(0)
  for w = 1, WARPS do
    total = cg.i32(total + tallies[w][id])
  end
  local in_warp, of_warp = scan.warp("i32", total)
  local place = cg.i32(scan.block("i32", of_warp) + in_warp)
  shifts[id] = start - place
  for w = 1, WARPS do
    tallies[w][id], place = place, cg.i32(place + tallies[w][id])
  end
  cg.barrier()

  local staged = cg.shared(TILE, source.dtype)
  local indices = type(order) ~= "number" and cg.shared(TILE, sums.dtype)
  for d = 1, DEPTH do
    places[d] = cg.i32(tallies[warp + 1][digit_at(d) + 1] + places[d] + 1)
    staged[places[d]] = items[d]
  end
  if indices and pass == 0 then
    for d = 1, DEPTH do
      indices[places[d]] = first + (d - 1) * WARP
    end
  elseif indices then
    for d = 1, DEPTH do
      indices[places[d]] = load(d - 1, source_order)
    end
  end
  cg.barrier()

  for d = 0, DEPTH - 1 do
    local at = id + d * BLOCK
    if tile * TILE + at <= length then
      local to = shifts[digit(staged[at], pass) + 1] + at
      sorted[row + 1][to] = staged[at]
      if indices then order[row + 1][to] = indices[at] end
    end
  end
end

---@param recipe cudagrid.Recipe
---@param key cudagrid.Code
---@param source cudagrid.View
---@param sorted cudagrid.View
---@param order? cudagrid.View
local function by_digits(recipe, key, source, sorted, order)
  local rows, length = source.shape[1], source.shape[2]
  local passes, index = dtype.size[source.dtype], dtype.index(length + 2 ^ 13)
  local is_small = formula.at_most(length, 4 * BLOCK)
    or formula.less(rows * length, FEW)
  local depth = is_small and 4 or (passes == 8 or index == "i64") and 8 or 16
  local tiles, digit =
    formula.ceil(length, depth * BLOCK), code.bind(digit_of, key)
  local counts, sums =
    recipe:new({ rows, DIGITS, tiles }, "i32"),
    recipe:new({ rows, DIGITS * tiles }, index)
  local keys, orders =
    { sorted, passes > 1 and recipe:new(source.shape, source.dtype) }, {}
  for i = 1, order and math.min(2, passes - 1) or 0 do
    -- With the result's dtype, all the passes of a small sort share one kernel.
    orders[3 - i] =
      recipe:new(source.shape, is_small and assert(order).dtype or index)
  end
  local threads, source_order = rows * tiles * BLOCK, nil
  for pass = 0, passes - 1 do
    local side = (passes - 1 - pass) % 2 + 1
    local to_order = pass == passes - 1 and order or orders[side]
    recipe:launch(code.bind(count, digit, depth), threads, pass, source, counts)
    scan.sums(
      recipe,
      view.select(sums, { 1, 2, 0 }),
      assert(view.group(counts, { 1, 2, 0 }))
    )
    -- The first pass reads no order, but its kernel still needs an array in that place.
    recipe:launch(
      code.bind(scatter, digit, depth),
      threads,
      pass,
      tiles,
      sums,
      source,
      source_order or to_order or 0,
      keys[side],
      to_order or 0
    )
    source, source_order = keys[side], to_order
  end
end

---Sorts each row of a matrix, and sets `order` to the indices that do so.
---@param recipe cudagrid.Recipe
---@param source cudagrid.View
---@param sorted cudagrid.View
---@param order? cudagrid.View
function sort.rows(recipe, source, sorted, order)
  local name, size = source.dtype, view.size(source.shape)
  if size == 0 then return end
  local key = code.bind(
    key_of,
    dtype.kind[name],
    8 * dtype.size[name],
    abi.dtypes[name].fraction
  )
  source, sorted = view.bits(source), view.bits(sorted)
  if formula.less(SHORT, source.shape[2]) then
    return by_digits(recipe, key, source, sorted, order)
  end
  recipe:launch(code.bind(by_counting, key), size, source, sorted, order or 0)
end

---Writes the recipe of sort or argsort, along the last axis unless another is given.
---@param recipe cudagrid.Recipe
---@param given any
function sort.sort(recipe, given, ...)
  local a, wants_order = recipe:array(1), recipe.name == "argsort"
  local rank = #a.shape
  local axis = recipe:lone_axis(given, "axis", ...) or recipe:axis(-1, a.shape)
  local axes, counts = view.axes(rank, axis), { rank - 1, 1 }
  local out = view.select(
    recipe:give(recipe:new(a.shape, wants_order and "i64" or a.dtype)),
    axes
  )
  local source =
    copy.grouped(recipe, copy.in_order(recipe, view.select(a, axes)), counts)
  local result = axis == rank and out or recipe:new(out.shape, out.dtype)
  local rows = assert(view.group(result, counts))
  local sorted = wants_order and recipe:new(source.shape, a.dtype) or rows
  sort.rows(recipe, source, sorted, wants_order and rows or nil)
  if result ~= out then copy.into(recipe, out, result) end
end

return sort
