-- The skeleton that sorts long rows: a radix sort, with a pass for each byte, or digit,
-- of the keys. The kernels get a number in place of `order` if no indices are wanted.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local scan = require "cudagrid.ops.skeleton.scan"

local cg, BLOCK = core.public, code.BLOCK
local radix = {}

local WARP, DIGITS = 32, 256 -- A block has a thread for each value of a digit.
-- Fewer elements than this get small tiles. Large ones would leave most of a GPU idle,
-- and their kernels take three times as long to compile.
local FEW = 2 ^ 18
local MANY = 2 ^ 22 -- A row of this length fills a GPU even with the largest tiles.

local digit_of = code.own [[function(key, bits, pass)
  return cg.i32(key(bits) >> 8 * (pass & 7) & 255)
end]]

-- Adds the warp's digits to its tally, and gives the count of the equal digits that came
-- before this lane's. The last of the lanes that have a digit adds for them all.
local rank_in_warp = code.own [[function(tally, digit)
  local peers, before = ~cg.u32(0), cg.i32(0)
  for bit = 0, 7 do
    local set = digit & 1 << bit ~= 0
    local votes = cg.ballot(set)
    peers = peers & (set and votes or ~votes)
  end
  local lane, last = cg.thread_idx.x % 32, 31 - cg.leading_zeros(peers)
  local rank = cg.popcount(peers & (cg.u32(1) << lane) - 1)
  if lane == last then before = cg.atomic_add(tally, digit + 1, rank + 1) end
  return cg.i32(cg.shuffle(before, last) + rank)
end]]

---Loads DEPTH elements of a row that are STEP apart. Past its end, the last repeats.
---@param DEPTH integer
---@param STEP integer
---@param row cudagrid.Array
---@param first integer
---@param is_whole boolean The block's tile lies within the row.
---@return integer[]
local function load(DEPTH, STEP, row, first, is_whole)
  local items = cg.table(DEPTH, cg.cast(0, row.dtype))
  if is_whole then
    for d = 1, DEPTH do
      items[d] = row[first + (d - 1) * STEP]
    end
  else
    for d = 1, DEPTH do
      items[d] = row[math.min(first + (d - 1) * STEP, #row)]
    end
  end
  return items
end

---Counts the digits in each tile, a block's part of a row, into
---counts[row][tile][digit].
---@param digit function
---@param DEPTH integer
---@param pass integer
---@param source cudagrid.Array
---@param counts cudagrid.Array
local function count(digit, DEPTH, pass, source, counts)
  local row, tile = kit.divide(cg.block_idx.x, counts.shape[2])
  local id, left = cg.thread_idx.x + 1, source.shape[2] - tile * DEPTH * BLOCK
  local tally, first = cg.shared(DIGITS + 1, "i32"), tile * DEPTH * BLOCK + id
  local items =
    load(DEPTH, BLOCK, source[row + 1], first, left >= DEPTH * BLOCK)
  local room = cg.i32(math.min(left, DEPTH * BLOCK) - id)
  tally[id] = 0
  if id == 1 then tally[DIGITS + 1] = 0 end -- It counts the places past the row's end.
  cg.barrier()
  for d, bits in ipairs(items) do
    local own = digit(bits, pass)
    cg.atomic_add(tally, ((d - 1) * BLOCK <= room and own or DIGITS) + 1, 1)
  end
  cg.barrier()
  counts[row + 1][tile + 1][id] = tally[id]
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
  local filled = cg.i32(math.min(length - tile * TILE, TILE))
  local own_first = warp * DEPTH * WARP + lane + 1
  local first, room = tile * TILE + own_first, cg.i32(filled - own_first)
  local items = load(DEPTH, WARP, source[row + 1], first, filled == TILE)
  local digits, places = cg.table(DEPTH, cg.i32(0)), cg.table(DEPTH, cg.i32(0))
  local earlier = tile > 0 and sums[row + 1][tile][id] or 0
  local in_row = sums[row + 1][tiles][id]
  for w = 1, WARPS do
    tallies[w][id] = 0
  end
  cg.barrier()

  for d = 1, DEPTH do
    local own = digit(items[d], pass) -- A place past the row's end sorts last.
    digits[d] = (d - 1) * WARP <= room and own or DIGITS - 1
    places[d] = rank_in_warp(tallies[warp + 1], digits[d])
  end
  cg.barrier()

  local total = cg.i32(0)
  for w = 1, WARPS do
    total = cg.i32(total + tallies[w][id])
  end
  local place = scan.before("i32", total)
  shifts[id] = scan.before(sums.dtype, in_row) + earlier - place
  for w = 1, WARPS do
    tallies[w][id], place = place, cg.i32(place + tallies[w][id])
  end
  cg.barrier()

  local staged = cg.shared(TILE, source.dtype)
  local indices = type(order) ~= "number" and cg.shared(TILE, sums.dtype)
  for d = 1, DEPTH do
    places[d] = cg.i32(tallies[warp + 1][digits[d] + 1] + places[d] + 1)
    staged[places[d]] = items[d]
  end
  if indices and pass == 0 then
    for d = 1, DEPTH do
      indices[places[d]] = first + (d - 1) * WARP
    end
  elseif indices then
    local given =
      load(DEPTH, WARP, source_order[row + 1], first, filled == TILE)
    for d = 1, DEPTH do
      indices[places[d]] = given[d]
    end
  end
  cg.barrier()

  local function store(at)
    local to = shifts[digit(staged[at], pass) + 1] + at
    sorted[row + 1][to] = staged[at]
    if indices then order[row + 1][to] = indices[at] end
  end
  if filled == TILE then -- With no branch between them, the stores overlap.
    for d = 0, DEPTH - 1 do
      store(id + d * BLOCK)
    end
  else
    for at = id, filled, BLOCK do
      store(at)
    end
  end
end

---Sorts the rows of a matrix of bits.
---@param recipe cudagrid.Recipe
---@param key cudagrid.Code
---@param source cudagrid.View
---@param sorted cudagrid.View
---@param order? cudagrid.View
function radix.sort(recipe, key, source, sorted, order)
  local rows, length = source.shape[1], source.shape[2]
  local passes, index = dtype.size[source.dtype], dtype.index(length + 2 ^ 13)
  local is_small = formula.less(rows * length, FEW)
  local depth = is_small and 4 or (passes == 8 or index == "i64") and 8 or 16
  -- Longer runs are written faster, and keys without indices leave the registers for them.
  local is_huge = depth == 16 and not order and formula.at_most(MANY, length)
  if is_huge then depth = 32 end
  local kernel = code.own(scatter, is_huge and 128 or nil)
  local tiles, digit =
    formula.ceil(length, depth * BLOCK), code.bind(digit_of, key)
  local counts, sums =
    recipe:new({ rows, tiles, DIGITS }, "i32"),
    recipe:new({ rows, tiles, DIGITS }, index)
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
    scan.sums(recipe, sums, counts)
    -- The first pass reads no order, but its kernel still needs an array in that place.
    recipe:launch(
      code.bind(kernel, digit, depth),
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

return radix
