-- The skeleton that sorts short rows, in one kernel. A block holds some rows in shared
-- memory, each padded to a power of two, and merges their sorted runs in pairs. In a
-- merge, every element finds its own place by a binary search of the other run.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"

local cg, BLOCK = core.public, code.BLOCK
local merge = { LONGEST = 16 * BLOCK }

local power_of_two = code.own "function(n) return cg.u32(1) << (n & 31) end"

-- Merges each pair of runs of this length. Places count from 0, and a thread has DEPTH of
-- them. Of equal keys, those of the left run come first. With HALVES, only the first half
-- of each merged run is kept, and those halves close up.
local merge_runs = code.own [[function(BLOCK, DEPTH, HALVES, keys, origins, run)
  local function each(f)
    for d = 1, DEPTH do
      f(d, cg.u32(cg.thread_idx.x + (d - 1) * BLOCK))
    end
  end
  local zero = cg.cast(0, keys.dtype)
  local own, bounds = cg.table(DEPTH, zero), cg.table(DEPTH, zero)
  local from, found = cg.table(DEPTH, cg.i32(0)), cg.table(DEPTH, cg.u32(0))
  each(function(d, at)
    own[d], from[d] = keys[at + 1], origins[at + 1]
    bounds[d] = at & run ~= 0 and own[d] + 1 or own[d]
    found[d] = (at ~ run) & ~(run - 1)
  end)
  local left = run
  repeat
    left = left >> 1
    local step = math.max(left, 1)
    each(function(d)
      local next = found[d] + step
      found[d] = keys[next] < bounds[d] and next or found[d]
    end)
  until left == 0
  cg.barrier()
  each(function(d, at)
    -- The bound of the greatest key has wrapped, and the whole left run lies before it.
    local count = bounds[d] < own[d] and run or found[d] - ((at ~ run) & ~(run - 1))
    local to = (at & ~run) + count + 1
    local place = (at & run - 1) + count
    if HALVES then to = (at >> 1 & ~(run - 1)) + place + 1 end
    if not HALVES or place < run then keys[to], origins[to] = own[d], from[d] end
  end)
  cg.barrier()
end]]

---Merges the runs of length `kept` in each row into one, of which only that much is kept.
---Every round halves the tile, and so the share of each thread.
---@param DEPTH integer
---@param keys cudagrid.Array
---@param origins cudagrid.Array
---@param kept integer
---@param rounds integer
local function keep_first(DEPTH, keys, origins, kept, rounds)
  for _ = 1, DEPTH > 1 and math.min(rounds, 1) or rounds do
    merge_runs(BLOCK, DEPTH, true, keys, origins, kept)
  end
  if DEPTH == 1 then return end
  keep_first(cg.idiv(DEPTH, 2), keys, origins, kept, rounds - 1)
end

---@param key function
---@param DEPTH integer
---@param CUTS boolean `kept` is less than `levels`.
---@param levels integer A padded row has 2^levels places.
---@param kept integer Only its first 2^kept elements are wanted.
---@param source cudagrid.Array
---@param sorted cudagrid.Array|integer
---@param order cudagrid.Array|integer
local function kernel(key, DEPTH, CUTS, levels, kept, source, sorted, order)
  local TILE, WORD = DEPTH * BLOCK, source.itemsize == 8 and "u64" or "u32"
  local keys, origins = cg.shared(TILE, WORD), cg.shared(TILE, "u16")
  local rows = kit.high_bits(TILE, levels)
  local before = rows * cg.block_idx.x
  local function place(d, shift) -- Gives the place in the tile, the row and the column.
    local at = cg.thread_idx.x + d * BLOCK
    local row = before + kit.high_bits(at, shift) + 1
    return at + 1, row, kit.low_bits(at, power_of_two(shift)) + 1
  end
  local function load(d)
    local _, row, i = place(d, levels)
    return key(source[math.min(row, #source)][math.min(i, source.shape[2])])
  end
  for d, own in ipairs { kit.span(0, DEPTH - 1, load) } do
    local at, _, i = place(d - 1, levels)
    keys[at] = i <= source.shape[2] and own or cg.cast(-1, WORD)
    origins[at] = i
  end
  cg.barrier()
  for level = 0, kept - 1 do
    merge_runs(BLOCK, DEPTH, false, keys, origins, power_of_two(level))
  end
  if CUTS then
    keep_first(DEPTH, keys, origins, power_of_two(kept), levels - kept)
  end
  -- A key does not tell the sign of a zero, so the elements are read again.
  local wanted = (type(sorted) == "number" and order or sorted).shape[2]
  for d = 0, DEPTH - 1 do
    local at, row, i = place(d, kept)
    if row <= math.min(before + rows, #source) and i <= wanted then
      if type(sorted) ~= "number" then
        sorted[row][i] = source[row][origins[at]]
      end
      if type(order) ~= "number" then order[row][i] = origins[at] end
    end
  end
end

---Gives the least n for which 2^n reaches this length.
---@param length cudagrid.Size
---@return integer
local function levels_for(length)
  local n = 0
  while formula.less(2 ^ n, length) do
    n = n + 1
  end
  return n
end

---Sorts the rows of a matrix of bits. The results may have fewer columns than it.
---@param recipe cudagrid.Recipe
---@param key cudagrid.Code
---@param source cudagrid.View
---@param sorted? cudagrid.View
---@param order? cudagrid.View
function merge.sort(recipe, key, source, sorted, order)
  local levels = levels_for(source.shape[2])
  local kept = levels_for(assert(sorted or order).shape[2])
  local depth = math.floor(math.max(4, 2 ^ levels / BLOCK))
  local blocks = formula.ceil(source.shape[1], depth * BLOCK / 2 ^ levels)
  local f = code.bind(kernel, key, depth, kept < levels)
  recipe:launch(
    f,
    blocks * BLOCK,
    levels,
    kept,
    source,
    sorted or 0,
    order or 0
  )
end

return merge
