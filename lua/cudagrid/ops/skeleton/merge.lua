-- The skeleton that sorts short rows, in one kernel. A block holds some rows in shared
-- memory, each padded to a power of two, and merges their sorted runs in pairs. In a
-- merge, every element finds its own place by a binary search of the other run.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"

local cg, BLOCK = core.public, code.BLOCK
local merge = { LONGEST = 16 * BLOCK }

-- Merges each pair of runs of this length. Places count from 0, and a thread has DEPTH of
-- them. Of equal keys, those of the left run come first.
local merge_runs = code.own [[function(DEPTH, keys, origins, run)
  local function each(f)
    for d = 1, DEPTH do
      f(d, cg.u32(cg.thread_idx.x + (d - 1) * (#keys // DEPTH)))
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
    keys[to], origins[to] = own[d], from[d]
  end)
  cg.barrier()
end]]

---@param key function
---@param DEPTH integer
---@param padded integer
---@param levels integer The binary logarithm of `padded`.
---@param source cudagrid.Array
---@param sorted cudagrid.Array|integer
---@param order cudagrid.Array|integer
local function kernel(key, DEPTH, padded, levels, source, sorted, order)
  local TILE, WORD = DEPTH * BLOCK, source.itemsize == 8 and "u64" or "u32"
  local keys, origins = cg.shared(TILE, WORD), cg.shared(TILE, "u16")
  local before = kit.high_bits(TILE, levels) * cg.block_idx.x
  local function place(d) -- Gives the place in the tile, the row and the column.
    local at = cg.thread_idx.x + d * BLOCK
    local row = before + kit.high_bits(at, levels) + 1
    return at + 1, row, kit.count(kit.low_bits(at, padded)) + 1
  end
  local function load(d)
    local _, row, i = place(d)
    return key(source[math.min(row, #source)][math.min(i, source.shape[2])])
  end
  for d, own in ipairs { kit.span(0, DEPTH - 1, load) } do
    local at, _, i = place(d - 1)
    keys[at] = i <= source.shape[2] and own or cg.cast(-1, WORD)
    origins[at] = i
  end
  cg.barrier()
  local run = cg.u32(1)
  while run < padded do
    merge_runs(DEPTH, keys, origins, run)
    run = run + run
  end
  -- A key does not tell the sign of a zero, so the elements are read again.
  local wanted = (type(sorted) == "number" and order or sorted).shape[2]
  for d = 0, DEPTH - 1 do
    local at, row, i = place(d)
    if row <= #source and i <= wanted then
      if type(sorted) ~= "number" then
        sorted[row][i] = source[row][origins[at]]
      end
      if type(order) ~= "number" then order[row][i] = origins[at] end
    end
  end
end

---Sorts the rows of a matrix of bits. The results may have fewer columns than it.
---@param recipe cudagrid.Recipe
---@param key cudagrid.Code
---@param source cudagrid.View
---@param sorted? cudagrid.View
---@param order? cudagrid.View
function merge.sort(recipe, key, source, sorted, order)
  local padded, levels = 1, 0
  while formula.less(padded, source.shape[2]) do
    padded, levels = 2 * padded, levels + 1
  end
  local depth = math.max(4, math.floor(padded / BLOCK))
  local blocks = formula.ceil(source.shape[1] * padded, depth * BLOCK)
  local f = code.bind(kernel, key, depth)
  recipe:launch(
    f,
    blocks * BLOCK,
    padded,
    levels,
    source,
    sorted or 0,
    order or 0
  )
end

return merge
