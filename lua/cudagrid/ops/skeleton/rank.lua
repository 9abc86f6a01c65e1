-- The skeleton that finds the keys with given ranks in long rows, without sorting them.
-- It is a radix select: each pass reads the rows once, and settles one more byte, or
-- digit, of every key that is sought. The digits that are settled are the key's prefix.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local scan = require "cudagrid.ops.skeleton.scan"

local cg, BLOCK = core.public, code.BLOCK

local DIGITS = 256 -- A block has a thread for each value of a digit.
local DEPTH = 16 -- A thread loads this many elements at once.
local TILE = DEPTH * BLOCK -- No row may be shorter than this.

-- Gives a key's digit at this shift, and the digits above it.
local split = code.own [[function(key, shift)
  local kept = key >> (shift & 63)
  return cg.i32(kept & 255), kept >> 8
end]]

---@param rank_of function
---@param ranks cudagrid.Array
---@param prefixes cudagrid.Array
---@param tallies cudagrid.Array
local function start(rank_of, ranks, prefixes, tallies, ...)
  local row, id = cg.block_idx.x + 1, cg.thread_idx.x + 1
  for t = 1, ranks.shape[2] do
    tallies[row][t][id] = 0
  end
  if id > ranks.shape[2] then return end
  ranks[row][id], prefixes[row][id] = rank_of(id, ...), 0
end

---Counts the next digits of the keys that have each prefix. Of equal prefixes only the
---first gets counts, so that no element is counted twice.
---@param key function
---@param SOUGHT integer
---@param shift integer
---@param span integer A block takes this many elements.
---@param source cudagrid.Array
---@param prefixes cudagrid.Array
---@param tallies cudagrid.Array
local function count(key, SOUGHT, shift, span, source, prefixes, tallies)
  local length, id = source.shape[2], cg.thread_idx.x + 1
  local row, part =
    kit.divide(cg.block_idx.x, (kit.divide(length + span - 1, span)))
  local tally, wanted = cg.shared(SOUGHT * DIGITS, "i32"), prefixes[row + 1]
  local own = cg.table(SOUGHT, wanted[1])
  for t = 1, SOUGHT do
    own[t], tally[(t - 1) * DIGITS + id] = wanted[t], 0
  end
  cg.barrier()
  for first = part * span, math.min((part + 1) * span, length) - 1, TILE do
    -- The last tile moves back to fit in the row, and skips what was counted already.
    local moved = kit.count(math.min(first, length - TILE))
    local skipped = cg.i32(first - moved - id)
    local function load(d)
      return source[row + 1][moved + d * BLOCK + id]
    end
    for d, bits in ipairs { kit.span(0, DEPTH - 1, load) } do
      local digit, prefix = split(key(bits), shift)
      local slot = cg.i32(0)
      for t = SOUGHT, 1, -1 do
        slot = prefix == own[t] and (t - 1) * DIGITS + 1 or slot
      end
      if slot > 0 and (d - 1) * BLOCK > skipped then
        cg.atomic_add(tally, slot + digit, 1)
      end
    end
  end
  cg.barrier()
  for t = 1, SOUGHT do
    local n = tally[(t - 1) * DIGITS + id]
    if n > 0 then cg.atomic_add(tallies, row + 1, t, id, n) end
  end
end

---Adds to each prefix the digit within whose counts its rank falls. The rank then counts
---among the keys that have the longer prefix. Going from the last prefix to the first
---leaves those alone that others have yet to be compared with.
---@param ranks cudagrid.Array
---@param prefixes cudagrid.Array
---@param tallies cudagrid.Array
local function narrow(ranks, prefixes, tallies)
  local row, id = cg.block_idx.x + 1, cg.thread_idx.x + 1
  for t = ranks.shape[2], 1, -1 do
    local rank, prefix, first = ranks[row][t], prefixes[row][t], 1
    while prefixes[row][first] ~= prefix do
      first = first + 1
    end
    local n = tallies[row][first][id]
    local before = scan.before(tallies.dtype, n)
    if before < rank and rank <= before + n then
      ranks[row][t], prefixes[row][t] = rank - before, prefix * DIGITS + id - 1
    end
    tallies[row][t][id] = 0
    cg.barrier()
  end
end

---Finds some keys in each row of a matrix of bits. Key t is the one that a sort would put
---in the place rank_of(t, ...).
---@param recipe cudagrid.Recipe
---@param key cudagrid.Code
---@param source cudagrid.View
---@param sought integer How many keys to find in each row.
---@param rank_of cudagrid.Function
---@return cudagrid.View keys
local function find(recipe, key, source, sought, rank_of, ...)
  local rows, length = source.shape[1], source.shape[2]
  local bytes, index = dtype.size[source.dtype], dtype.index(length)
  local ranks = recipe:new({ rows, sought }, index)
  local prefixes = recipe:new(ranks.shape, bytes == 8 and "u64" or "u32")
  local tallies = recipe:new({ rows, sought, DIGITS }, index)
  -- A block with more tiles makes fewer additions to the row's tallies, but there must
  -- be enough blocks to fill a GPU.
  local span = TILE
    * (
      formula.at_most(2 ^ 25, rows * length) and 8
      or formula.at_most(2 ^ 23, rows * length) and 2
      or 1
    )
  local threads = rows * formula.ceil(length, span) * BLOCK
  local begin = code.bind(start, rank_of)
  recipe:launch(begin, rows * BLOCK, ranks, prefixes, tallies, ...)
  for shift = 8 * (bytes - 1), 0, -8 do
    local f = code.bind(count, key, sought)
    recipe:launch(f, threads, shift, span, source, prefixes, tallies)
    recipe:launch(narrow, rows * BLOCK, ranks, prefixes, tallies)
  end
  return prefixes
end

return find
