-- The skeleton of running sums. The order of its additions depends only on the shape
-- and the dtypes, and no chain of additions is long. SUM is the dtype to add in. Every
-- sum is cast to SUM, which keeps sums of i32 in 32 bits.
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local at_most, ceil = formula.at_most, formula.ceil
local scan = {}

local WARP, WORD = 32, 4294967296

---Gives the zero whose addition changes nothing, not even a negative zero.
---@param SUM string
---@return number
local function nothing(SUM)
  return cg.cast(-0.0, SUM)
end

---Gives the sum of `value` over the lanes before this one, and its sum over the whole
---warp.
---@param SUM string
---@param value number
---@return number, number
function scan.warp(SUM, value)
  local lane, sum = cg.thread_idx.x % WARP, value
  for _, distance in ipairs { 1, 2, 4, 8, 16 } do
    local below = cg.shuffle_up(sum, distance)
    if lane >= distance then sum = cg.cast(below + sum, SUM) end
  end
  local before = cg.shuffle_up(sum, 1)
  return lane > 0 and before or nothing(SUM), cg.shuffle(sum, WARP - 1)
end

---Takes one value from each warp. Gives their sum over the earlier warps, and over the
---block.
---@param SUM string
---@param value number
---@return number, number
function scan.block(SUM, value)
  local WARPS = cg.idiv(BLOCK, WARP)
  local totals = cg.shared(WARPS, SUM)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  if lane == 0 then totals[warp + 1] = value end
  cg.barrier()
  local before, total =
    scan.warp(SUM, lane < WARPS and totals[lane % WARPS + 1] or nothing(SUM))
  return cg.shuffle(before, warp), total
end

-- Blocks pass sums to each other through the board, an array of u64 that starts as zeros.
-- Each word holds 32 bits of a sum and a bit that marks it written, so no fence is needed.

---@param SUM string
---@param words cudagrid.Array
---@param sum number
local function post(SUM, words, sum)
  local wide = SUM ~= "f32" and SUM ~= "i32"
  local bits = cg.u64(cg.bitcast(sum, wide and "u64" or "u32"))
  cg.atomic_store(words, 1, bits % WORD + WORD)
  if wide then cg.atomic_store(words, 2, cg.idiv(bits, WORD) + WORD) end
end

---@param SUM string
---@param words cudagrid.Array
---@return number
local function await(SUM, words)
  local function half(n)
    local word
    repeat
      word = cg.atomic_load(words, n)
    until word >= WORD
    return cg.u32(word)
  end
  if SUM == "f32" or SUM == "i32" then return cg.bitcast(half(1), SUM) end
  return cg.bitcast(cg.u64(half(1)) + cg.u64(half(2)) * WORD, SUM)
end

---Gives the sum of all the tiles before this one, a tile being one block's part of a
---row. Tiles form a tree of groups of 32. The last of a group posts the group's sum,
---and each tile adds up what lies to the left of its path to the root, so no tile waits
---for a chain of others. The block's last warp posts, while each of its first warps
---reads one level.
---@param SUM string
---@param LEVELS integer
---@param board cudagrid.Array
---@param tile integer
---@param tiles integer
---@param total number
---@return number
local function look_back(SUM, LEVELS, board, tile, tiles, total)
  local warp, lane = kit.divide(cg.thread_idx.x, WARP)
  local found = cg.shared(LEVELS, SUM)
  local node, nodes, first = tile, tiles, 1
  local own, posts = total, warp == cg.idiv(BLOCK, WARP) - 1
  for level = 1, LEVELS do
    local group, place = kit.divide(node, WARP)
    if posts and lane == 0 then post(SUM, board[first + node], own) end
    posts = posts and place == WARP - 1
    if posts or warp == level - 1 then
      local left = lane < place
          and await(SUM, board[first + WARP * group + lane])
        or nothing(SUM)
      local _, sum = scan.warp(SUM, left)
      own = cg.cast(sum + own, SUM)
      if not posts and lane == 0 then found[level] = sum end
    end
    node, nodes, first = group, cg.idiv(nodes + WARP - 1, WARP), first + nodes
  end
  cg.barrier()
  local before = nothing(SUM)
  for level = 1, LEVELS do
    before = cg.cast(found[level] + before, SUM)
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
---@param WIDTH integer
---@param DEPTH integer
---@param TILED boolean
---@param LEVELS integer
---@param out cudagrid.Array
---@param source cudagrid.Array
---@param board cudagrid.Array
local function along(SUM, WIDTH, DEPTH, TILED, LEVELS, out, source, board)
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
  local sums = cg.table({ DEPTH, WIDTH }, nothing(SUM))
  local function load(WHOLE)
    for d, vector in ipairs(sums) do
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

  local carry = nothing(SUM)
  for _, vector in ipairs(sums) do
    for k = 2, WIDTH do
      vector[k] = cg.cast(vector[k - 1] + vector[k], SUM)
    end
    local before, total = scan.warp(SUM, vector[WIDTH])
    for k = 1, WIDTH do
      vector[k] = cg.cast(carry + before + vector[k], SUM)
    end
    carry = cg.cast(carry + total, SUM)
  end
  local base = nothing(SUM)
  if TILED then
    local before, total = scan.block(SUM, carry)
    base = before
    if LEVELS > 0 then
      local earlier = look_back(SUM, LEVELS, board[row + 1], tile, tiles, total)
      base = cg.cast(earlier + before, SUM)
    end
  end

  local function store(WHOLE)
    for d, vector in ipairs(sums) do
      local at = first + (d - 1) * RUN
      local function result(k)
        return kit.convert(cg.cast(base + vector[k], SUM), out.dtype)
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
---@param CHUNK integer
---@param MODE "alone"|"total"|"continue"
---@param out cudagrid.Array
---@param source cudagrid.Array
---@param totals cudagrid.Array
local function down(SUM, CHUNK, MODE, out, source, totals)
  local DEPTH, length = math.min(CHUNK, 16), out.shape[2]
  local i, chunk, j = kit.unravel(kit.thread(), totals.shape, 3)
  if i > #out then return end
  local sum, last = nothing(SUM), math.min(chunk * CHUNK, length)
  local base = MODE == "continue" and chunk > 1 and totals[i][chunk - 1][j]
    or nothing(SUM)
  for first = (chunk - 1) * CHUNK, last - 1, DEPTH do
    local function load(d)
      return cg.cast(source[i][math.min(first + d, last)][j], SUM)
    end
    for d, value in ipairs { kit.span(1, DEPTH, load) } do
      if first + d <= last then
        sum = cg.cast(sum + value, SUM)
        if MODE ~= "total" then
          out[i][first + d][j] =
            kit.convert(cg.cast(base + sum, SUM), out.dtype)
        end
      end
    end
  end
  if MODE == "total" then totals[i][chunk][j] = sum end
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
}

---@param recipe cudagrid.Recipe
---@param sum string
---@param out cudagrid.View
---@param source cudagrid.View
local function scan_rows(recipe, sum, out, source)
  local rows, length = out.shape[1], out.shape[2]
  local width = math.min(4, view.width { out, source })
  if dtype.kind[sum] == "f" then -- Use a dense copy's width, to get its bits.
    local size = math.max(dtype.size[out.dtype], dtype.size[source.dtype])
    width = math.min(4, view.WIDEST / size)
    if rows ~= 1 and not formula.divides(width, length) then width = 1 end
  end
  if at_most(length, 4 * WARP) then width = 1 end
  local large = at_most(2 ^ 17, length)
    and at_most(2 ^ 22, rows * length)
    and LARGE[sum]
  local share = large and large.share
    or at_most(length, WARP) and 1
    or at_most(length, 4 * WARP) and 4
    or at_most(length, 16 * BLOCK) and 16
    or 32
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
      recipe:new({ rows, count, dtype.size[sum] / 4 }, "u64")
    )
  local kernel = code.own(along, large and large.registers or nil)
  local f = code.bind(kernel, sum, width, depth, tiled, levels)
  recipe:launch(
    f,
    rows * (tiled and tiles * BLOCK or WARP),
    out,
    source,
    board or 0
  )
end

---Sets `out` to the running sums along the middle one of three axes.
---@param recipe cudagrid.Recipe
---@param out cudagrid.View
---@param source cudagrid.View
---@param sum? string The dtype to add in, if not that of `out`.
function scan.sums(recipe, out, source, sum)
  local outer, length, inner = out.shape[1], out.shape[2], out.shape[3]
  sum = sum or dtype.computed(out.dtype)
  if outer * length * inner == 0 then return end
  if inner == 1 and formula.less(8, length) then
    return scan_rows(
      recipe,
      sum,
      view.select(out, { 1, 2 }),
      view.select(source, { 1, 2 })
    )
  end
  -- With few columns, short chunks keep a warp's threads close in memory.
  local chunk = at_most(length, 4) and 4
    or formula.less(inner, WARP) and 16
    or 64
  local shape = { outer, ceil(length, chunk), inner }
  local function launch(mode, totals)
    local f = code.bind(down, sum, chunk, mode)
    recipe:launch(f, view.size(shape), out, source, totals)
  end
  if shape[2] == 1 then
    return launch("alone", view.with(out, shape, out.strides))
  end
  local totals, running = recipe:new(shape, sum), recipe:new(shape, sum)
  launch("total", totals)
  scan.sums(recipe, running, totals)
  launch("continue", running)
end

return scan
