-- The skeleton of running sums and products. The order of its steps depends only on the
-- shape and the dtypes, and no chain of steps is long. Both kinds of total are called
-- sums here. A sum is a number of the dtype SUM, or a pair {x, y} of such numbers, for
-- which arrays have one more axis.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local lanewise = require "cudagrid.kernel.library.lanewise"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local at_most, ceil = formula.at_most, formula.ceil
local scan = {}

local WARP, WORD = 32, 4294967296

---@class cudagrid.Running How to make running totals.
---@field dtype string The dtype of the sums, which the kernels call SUM.
---@field join cudagrid.Function Gives the sum of two sums, or with no arguments the sum of nothing.
---@field quick? cudagrid.Function A cheaper `join`. No more than 48 sums may go through it between calls of `join`.
---@field enter? cudagrid.Function Gives an element as a pair, if sums are pairs.
---@field leave? cudagrid.Function Gives a pair as a result.

---The cast keeps sums of i32 in 32 bits. Adding the negative zero changes nothing, not
---even another negative zero.
---@param SUM string
---@param a? number
---@param b? number
---@return number
local function add(SUM, a, b)
  if a == nil then return cg.cast(-0.0, SUM) end
  return cg.cast(a + b, SUM)
end

---Calls a shuffle for each number of a sum.
---@param shuffle function
---@param sum any
---@param n integer
---@return any
local function moved(shuffle, sum, n)
  if type(sum) ~= "table" then return shuffle(sum, n) end
  return { x = shuffle(sum.x, n), y = shuffle(sum.y, n) }
end

---@param a cudagrid.Array
---@param i integer
---@return any
local function get(a, i)
  if a.rank == 1 then return a[i] end
  return { x = a[i][1], y = a[i][2] }
end

---@param a cudagrid.Array
---@param i integer
---@param sum any
local function put(a, i, sum)
  a[i] = a.rank == 1 and sum or { sum.x, sum.y }
end

---Gives a shared array for COUNT sums.
---@param SUM string
---@param join function
---@param COUNT integer
---@return cudagrid.Array
local function shared(SUM, join, COUNT)
  if type(join()) == "table" then return cg.shared({ COUNT, 2 }, SUM) end
  return cg.shared(COUNT, SUM)
end

---Gives the sum of `value` over the lanes before this one, and its sum over the whole
---warp.
---@param join function
---@param value any
---@return any, any
local function in_warp(join, value)
  local function from_below(sum, distance)
    return moved(cg.shuffle_up, sum, distance)
  end
  local lane, sum =
    cg.thread_idx.x % WARP, lanewise.scan(join, from_below, value)
  local before = from_below(sum, 1)
  return lane > 0 and before or join(), moved(cg.shuffle, sum, WARP - 1)
end

---Takes one value from each warp. Gives their sum over the earlier warps, and over the
---block.
---@param SUM string
---@param join function
---@param value any
---@return any, any
local function in_block(SUM, join, value)
  local WARPS = cg.idiv(BLOCK, WARP)
  local totals = shared(SUM, join, WARPS)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  if lane == 0 then put(totals, warp + 1, value) end
  cg.barrier()
  local before, total =
    in_warp(join, lane < WARPS and get(totals, lane % WARPS + 1) or join())
  return moved(cg.shuffle, before, warp), total
end

---Gives the sum of `value` over the block's threads before this one. It runs on the
---device. Unlike cg.block_scan it has only one barrier, so a loop needs another.
---@param SUM string
---@param value number
---@return number
function scan.before(SUM, value)
  local function join(...)
    return add(SUM, ...)
  end
  local before, total = in_warp(join, value)
  return join(in_block(SUM, join, total), before)
end

-- Blocks pass sums to each other through the board, an array of u64 that starts as zeros.
-- Each word holds 32 bits of a sum and a bit that marks it written, so no fence is needed.

---@param SUM string
---@param words cudagrid.Array
---@param sum any
local function post(SUM, words, sum)
  local WIDE = SUM ~= "f32" and SUM ~= "i32"
  for n, number in ipairs { kit.flatten(sum) } do
    local bits = cg.u64(cg.bitcast(number, WIDE and "u64" or "u32"))
    cg.atomic_store(words, WIDE and 2 * n - 1 or n, bits % WORD + WORD)
    if WIDE then cg.atomic_store(words, 2 * n, cg.idiv(bits, WORD) + WORD) end
  end
end

---@param SUM string
---@param join function
---@param words cudagrid.Array
---@return any
local function await(SUM, join, words)
  local function half(n)
    local word
    repeat
      word = cg.atomic_load(words, n)
    until word >= WORD
    return cg.u32(word)
  end
  local function number(n)
    if SUM == "f32" or SUM == "i32" then return cg.bitcast(half(n), SUM) end
    return cg.bitcast(cg.u64(half(2 * n - 1)) + cg.u64(half(2 * n)) * WORD, SUM)
  end
  if type(join()) ~= "table" then return number(1) end
  return { x = number(1), y = number(2) }
end

---Gives the sum of all the tiles before this one, a tile being one block's part of a
---row. Tiles form a tree of groups of 32. The last of a group posts the group's sum,
---and each tile adds up what lies to the left of its path to the root, so no tile waits
---for a chain of others. The block's last warp posts, while each of its first warps
---reads one level.
---@param SUM string
---@param join function
---@param quick function
---@param LEVELS integer
---@param board cudagrid.Array
---@param tile integer
---@param tiles integer
---@param total any
---@return any
local function look_back(SUM, join, quick, LEVELS, board, tile, tiles, total)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local found = shared(SUM, join, LEVELS)
  local node, nodes, first = tile, tiles, 1
  local own, posts = join(total, join()), warp == cg.idiv(BLOCK, WARP) - 1
  for level = 1, LEVELS do
    local group, place = kit.divide(node, WARP)
    if posts and lane == 0 then post(SUM, board[first + node], own) end
    posts = posts and place == WARP - 1
    if posts or warp == level - 1 then
      local left = lane < place
          and await(SUM, join, board[first + WARP * group + lane])
        or join()
      local _, sum = in_warp(quick, left)
      own = join(sum, own)
      if not posts and lane == 0 then put(found, level, sum) end
    end
    node, nodes, first = group, cg.idiv(nodes + WARP - 1, WARP), first + nodes
  end
  cg.barrier()
  local before = join()
  for level = 1, LEVELS do
    before = join(get(found, level), before)
  end
  return before
end

---Numbers the blocks from 0, in the order in which they start. A GPU may start them in
---any order, so a block that went by `cg.block_idx` could wait for ever for one that
---has no room to run. The counter is the last node in the board's first row.
---@param board cudagrid.Array
---@return integer
local function take_ticket(board)
  local ticket = cg.shared(1, "u32")
  if cg.thread_idx.x == 0 then
    ticket[1] = cg.u32(cg.atomic_add(board, 1, board.shape[2], 1, 1))
  end
  cg.barrier()
  return math.min(cg.i64(ticket[1]), cg.grid_dim.x - 1)
end

---The kernel that sums along rows, in one pass. A warp takes DEPTH runs of 32 vectors.
---Those make up a whole row, or with TILED the warp's share of its block's tile.
---@param SUM string
---@param join function
---@param quick function
---@param enter function
---@param leave function
---@param WIDTH integer
---@param DEPTH integer
---@param TILED boolean
---@param LEVELS integer
---@param out cudagrid.Array
---@param source cudagrid.Array
---@param board cudagrid.Array
local function along(
  SUM,
  join,
  quick,
  enter,
  leave,
  WIDTH,
  DEPTH,
  TILED,
  LEVELS,
  out,
  source,
  board
)
  local RUN, length = WARP * WIDTH, out.shape[2]
  local TILE = BLOCK * WIDTH * DEPTH
  local tiles = cg.idiv(length + TILE - 1, TILE)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local row, tile, start = cg.idiv(kit.thread(), WARP), 0, 0
  if TILED then
    local block = LEVELS > 0 and take_ticket(board) or cg.block_idx.x
    row, tile = kit.divide(block, tiles)
    start = math.min(tile * TILE + warp * RUN * DEPTH, length)
  end
  if not TILED and row >= #out then return end
  local from, to = source[row + 1], out[row + 1]
  local first, whole = start + lane * WIDTH + 1, start + RUN * DEPTH <= length
  local PAIRS = type(join()) == "table"
  local xs = cg.table({ DEPTH, WIDTH }, kit.field(1, join()))
  local ys = PAIRS and cg.table({ DEPTH, WIDTH }, join().y) ---@type any
  local function held(d, k)
    if PAIRS then return { x = xs[d][k], y = ys[d][k] } end
    return xs[d][k]
  end
  local function hold(d, k, sum)
    xs[d][k] = PAIRS and sum.x or sum
    if PAIRS then ys[d][k] = sum.y end
  end
  local function load(WHOLE)
    for d, vector in ipairs(xs) do
      local at = first + (d - 1) * RUN
      local loaded = WHOLE and cg.load_vector(from, at, WIDTH)
      for k = 1, WIDTH do
        if WHOLE then
          vector[k] = cg.cast(loaded[k], SUM)
        elseif at + k - 1 <= length then
          vector[k] = cg.cast(from[at + k - 1], SUM)
        end
      end
    end
  end
  if whole then
    load(true)
  else
    load(false)
  end

  local carry = join()
  for d, vector in ipairs(xs) do
    hold(d, 1, enter(vector[1]))
    kit.span(2, WIDTH, function(k)
      hold(
        d,
        k,
        (k < WIDTH and quick or join)(held(d, k - 1), enter(vector[k]))
      )
    end)
    local before, total = in_warp(quick, held(d, WIDTH))
    before = quick(carry, before)
    for k = 1, WIDTH do
      hold(d, k, quick(before, held(d, k)))
    end
    carry = join(carry, total)
  end
  local base = join()
  if TILED then
    local before, total = in_block(SUM, quick, carry)
    base = before
    if LEVELS > 0 then
      local own = board[row + 1]
      base = join(
        look_back(SUM, join, quick, LEVELS, own, tile, tiles, total),
        before
      )
    end
  end

  local function store(WHOLE)
    for d = 1, DEPTH do
      local at = first + (d - 1) * RUN
      local function result(k)
        return kit.convert(leave(quick(base, held(d, k))), out.dtype)
      end
      if WHOLE then cg.store_vector(to, at, { kit.span(1, WIDTH, result) }) end
      for k = 1, WHOLE and 0 or WIDTH do
        if at + k - 1 <= length then to[at + k - 1] = result(k) end
      end
    end
  end
  if whole then
    store(true)
  else
    store(false)
  end
end

---The kernel that sums down the middle axis, with a thread for each chunk of a column.
---In the mode "total", it only stores each chunk's sum in `totals`. In "continue", it
---starts from the running sums in `totals`. "alone" is for columns of a single chunk.
---@param SUM string
---@param join function
---@param quick function
---@param enter function
---@param leave function
---@param CHUNK integer
---@param MODE "alone"|"total"|"continue"
---@param out cudagrid.Array
---@param source cudagrid.Array
---@param totals cudagrid.Array
local function down(
  SUM,
  join,
  quick,
  enter,
  leave,
  CHUNK,
  MODE,
  out,
  source,
  totals
)
  local DEPTH, length = math.min(CHUNK, 16), out.shape[2]
  local i, chunk, j = kit.unravel(kit.thread(), totals.shape, 3)
  if i > #out then return end
  local sum, last = join(), math.min(chunk * CHUNK, length)
  local base = MODE == "continue" and chunk > 1 and get(totals[i][chunk - 1], j)
    or join()
  for first = (chunk - 1) * CHUNK, last - 1, DEPTH do
    local function load(d)
      return kit.convert(get(source[i][math.min(first + d, last)], j), SUM)
    end
    for d, value in ipairs { kit.span(1, DEPTH, load) } do
      if first + d <= last then
        sum = join(sum, enter(value))
        if MODE ~= "total" then
          local result = kit.convert(leave(quick(base, sum)), out.dtype)
          put(out[i][first + d], j, result)
        end
      end
    end
  end
  if MODE == "total" then put(totals[i][chunk], j, sum) end
end

-- A block is idle while it waits for its ticket and for earlier tiles, so long rows get
-- larger tiles. `share` is a thread's count of elements, and `registers` leaves room
-- for three blocks, or two, on a multiprocessor.
local LARGE = {
  f32 = { share = 64, registers = 80 },
  i32 = { share = 64, registers = 80 },
  f64 = { share = 48, registers = 128 },
  i64 = { share = 40, registers = 128 },
  u64 = { share = 40, registers = 128 },
  ["f32 pairs"] = { share = 48, registers = 128 },
  ["f64 pairs"] = { share = 24, registers = 128 },
}

---@param kernel cudagrid.Function
---@param how cudagrid.Running
---@return cudagrid.Code
local function specialised(kernel, how, ...)
  local enter, leave = how.enter or kit.same, how.leave or kit.same
  return code.bind(
    kernel,
    how.dtype,
    how.join,
    how.quick or how.join,
    enter,
    leave,
    ...
  )
end

---@param recipe cudagrid.Recipe
---@param how cudagrid.Running
---@param out cudagrid.View
---@param source cudagrid.View
local function scan_rows(recipe, how, out, source)
  local rows, length = out.shape[1], out.shape[2]
  local sum, numbers = how.dtype, how.enter and 2 or 1
  local width = math.min(4, view.width { out, source })
  if dtype.kind[sum] == "f" then -- Use a dense copy's width, to get its bits.
    local size = math.max(dtype.size[out.dtype], dtype.size[source.dtype])
    width = math.min(4, view.WIDEST / size)
    if rows ~= 1 and not formula.divides(width, length) then width = 1 end
  end
  if at_most(length, 4 * WARP) then width = 1 end
  local large = at_most(2 ^ 17, length)
    and at_most(2 ^ 22, rows * length)
    and LARGE[how.enter and sum .. " pairs" or sum]
  local share = large and large.share
    or at_most(length, WARP) and 1
    or at_most(length, 4 * WARP) and 4
    or at_most(length, 16 * BLOCK) and 16
    or 32 / numbers
  local depth = share / width
  local tiled, tiles =
    formula.less(WARP * share, length), ceil(length, BLOCK * share)
  local levels, nodes, count = 0, tiles, 1 -- One node counts the tickets.
  while nodes ~= 1 do
    levels, nodes, count = levels + 1, ceil(nodes, WARP), count + nodes
  end
  local board = levels > 0
    and copy.clear(
      recipe,
      recipe:new({ rows, count, numbers * dtype.size[sum] / 4 }, "u64")
    )
  local kernel = code.own(along, large and large.registers or nil)
  local f = specialised(kernel, how, width, depth, tiled, levels)
  recipe:launch(
    f,
    rows * (tiled and tiles * BLOCK or WARP),
    out,
    source,
    board or 0
  )
end

---Sets `out` to the running totals along the middle one of three axes.
---@param recipe cudagrid.Recipe
---@param how cudagrid.Running
---@param out cudagrid.View
---@param source cudagrid.View
function scan.run(recipe, how, out, source)
  local outer, length, inner = out.shape[1], out.shape[2], out.shape[3]
  if outer * length * inner == 0 then return end
  if inner == 1 and formula.less(8, length) then
    return scan_rows(
      recipe,
      how,
      view.select(out, { 1, 2 }),
      view.select(source, { 1, 2 })
    )
  end
  -- With few columns, short chunks keep a warp's threads close in memory.
  local chunk = at_most(length, 4) and 4
    or formula.less(inner, WARP) and 16
    or 64
  local shape = { outer, ceil(length, chunk), inner, out.shape[4] }
  local function launch(mode, totals)
    local f = specialised(down, how, chunk, mode)
    recipe:launch(f, view.size(shape, 1, 3), out, source, totals)
  end
  if shape[2] == 1 then
    return launch("alone", view.with(out, shape, out.strides))
  end
  shape[4] = how.enter and 2 or shape[4]
  local totals = recipe:new(shape, how.dtype)
  local running = recipe:new(shape, how.dtype)
  launch("total", totals)
  scan.run(recipe, { dtype = how.dtype, join = how.join }, running, totals)
  launch("continue", running)
end

---Does what `run` does, by adding.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
---@param sum? string The dtype to add in, if not that of `out`.
function scan.sums(recipe, out, source, sum)
  sum = sum or dtype.computed(out.dtype)
  scan.run(recipe, { dtype = sum, join = code.bind(add, sum) }, out, source)
end

return scan
