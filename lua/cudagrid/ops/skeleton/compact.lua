-- The skeleton that packs the chosen elements of rows together. Its first kernel tests
-- each element once, and keeps a bit for it, its mark. Running counts of the marks then
-- give each chosen element its place, and a second kernel visits only those elements.
-- An operation can wait for the count in between, to make a result of the right size.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local scan = require "cudagrid.ops.skeleton.scan"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local compact = {}

local WARP = 32 -- A word has as many marks as a warp has lanes.
local TILE = WARP * WARP -- A warp takes this many elements, and so a word for each lane.
local DEPTH = 4 -- A visiting thread reads this many elements before it writes any.

local with_bit = code.own [[function(word, n, is_set)
  return is_set and word | cg.u32(1) << (n & 31) or word
end]]

-- Gives the number of a word's lowest set bit, and the word without that bit.
local take_lowest = code.own [[function(word)
  local rest = word & word - 1
  return 31 - cg.leading_zeros(word ~ rest), rest
end]]

local count_above = code.own [[function(word, n)
  return cg.popcount(word >> (n & 31) >> 1)
end]]

-- Bit j of lane i's word becomes bit i of lane j's.
local transposed = code.own [[function(word)
  for i, low in ipairs { 0xFFFF, 0xFF00FF, 0xF0F0F0F, 0x33333333, 0x55555555 } do
    local step, mask = 32 >> i, cg.u32(low)
    local other = cg.shuffle_xor(word, step)
    word = cg.thread_idx.x & step == 0 and word & mask | (other & mask) << step
      or word & ~mask | other >> step & mask
  end
  return word
end]]

---Lanes test neighbouring elements, and exchange their bits only at the end, so that no
---load waits for another.
---@param test function
---@param KINDS integer
---@param words cudagrid.Array
---@param counts cudagrid.Array
---@param length integer
local function mark(test, KINDS, words, counts, length, ...)
  local warp, lane = kit.divide(kit.thread(), WARP)
  local tiles = cg.idiv(words.shape[2], KINDS * WARP)
  local row, tile = kit.divide(warp, tiles)
  if row >= #words then return end
  local first, own = tile * TILE + lane + 1, cg.table(KINDS, cg.u32(0))
  local function try(d, ...)
    for kind, is_set in ipairs { test(row + 1, first + d * WARP, ...) } do
      own[kind] = with_bit(own[kind], d, is_set)
    end
  end
  if (tile + 1) * TILE <= length then
    kit.span(0, WARP - 1, try, ...)
  else
    for d = 0, cg.idiv(length - first, WARP) do
      try(d, ...)
    end
  end
  for kind = 1, KINDS do
    local word, at = transposed(own[kind]), ((kind - 1) * tiles + tile) * WARP
    words[row + 1][at + lane + 1] = word
    counts[row + 1][at + lane + 1] = cg.popcount(word)
  end
end

---Marks the elements for which test(row, i, ...) holds. The test may give a result for
---each of several kinds of mark. All of a row's marks of the first kind then come before
---those of the second.
---@param recipe cudagrid.Recipe
---@param shape cudagrid.Size[] The count of rows, and their length.
---@param kinds integer
---@param test cudagrid.Function
---@return cudagrid.View words, cudagrid.View sums The marks, and their running counts up to the end of each word.
function compact.mark(recipe, shape, kinds, test, ...)
  local rows, length = shape[1], shape[2]
  local lanes = formula.ceil(length, TILE) * WARP
  local words = recipe:new({ rows, kinds * lanes }, "u32")
  local counts = recipe:new(words.shape, "u8")
  local sums = recipe:new(words.shape, dtype.index(length))
  local f = code.bind(mark, test, kinds)
  recipe:launch(f, rows * lanes, words, counts, length, ...)
  scan.sums(
    recipe,
    view.select(sums, { 1, 2, 0 }),
    view.select(counts, { 1, 2, 0 })
  )
  return words, sums
end

---Counts the marks of a row up to and including that of element i. It runs on the device.
---@param words cudagrid.Array
---@param sums cudagrid.Array
---@param i integer
---@return integer
function compact.count_to(words, sums, i)
  local word, bit = kit.divide(kit.count(i - 1), WARP)
  return sums[word + 1] - count_above(words[word + 1], bit)
end

---A warp first lists its tile's marks in shared memory. All its lanes then have work,
---however few the marks are, and they write neighbouring places.
---@param read function
---@param write function
---@param KINDS integer
---@param words cudagrid.Array
---@param sums cudagrid.Array
---@param most integer
local function visit(read, write, KINDS, words, sums, most, ...)
  local warp, lane = kit.divide(kit.thread(), WARP)
  local tiles = cg.idiv(words.shape[2], WARP)
  local own_row, tile = kit.divide(warp, tiles)
  local row = math.min(own_row, #words - 1) -- A spare warp stays until the barrier.
  local lists = cg.shared({ cg.idiv(BLOCK, WARP), TILE + WARP }, "u16")
  local list = lists[cg.idiv(cg.thread_idx.x, WARP) + 1]
  local function slot(n) -- The gaps keep the lanes of a full tile in different banks.
    local at = cg.u32(n)
    return at + 2 * cg.idiv(at, 2 * WARP) + 1
  end
  local word = words[row + 1][tile * WARP + lane + 1]
  local sum = sums[row + 1][tile * WARP + lane + 1]
  local before = cg.shuffle(cg.cast(sum - cg.popcount(word), sums.dtype), 0)
  local n = cg.i32(sum - cg.popcount(word) - before)
  while word ~= 0 do
    local bit, rest = take_lowest(word)
    list[slot(n)], word, n = lane * WARP + bit, rest, cg.i32(n + 1)
  end
  cg.barrier()
  if own_row > row then return end
  local room = cg.i32(math.max(math.min(most - before, TILE), 0))
  local count = math.min(cg.shuffle(n, WARP - 1), room)
  local _, own_tile = kit.divide(tile, cg.idiv(tiles, KINDS))
  local start = (KINDS > 1 and own_tile or tile) * TILE
  for first = lane, count - 1, DEPTH * WARP do
    local function fetch(d, ...)
      local own = math.min(first + d * WARP, count - 1)
      local i = start + list[slot(own)] + 1
      return { i = i, value = read(row + 1, i, before + own + 1, ...) }
    end
    for d, item in ipairs { kit.span(0, DEPTH - 1, fetch, ...) } do
      local own = first + (d - 1) * WARP
      if own < count then
        write(item.value, row + 1, item.i, before + own + 1, ...)
      end
    end
  end
end

---A visitor says what to do with each marked element. Both functions get a row, the element's
---index i, its number j among the row's marks, and the arguments of the visit.
---@class cudagrid.Visitor
---@field read cudagrid.Function
---@field write cudagrid.Function Before those, it gets what `read` gave.
---@field kinds? integer The count of the kinds of mark, if not 1.

---Visits the first marked elements of each row, up to `most` of them.
---@param recipe cudagrid.Recipe
---@param visitor cudagrid.Visitor
---@param words cudagrid.View
---@param sums cudagrid.View
---@param most cudagrid.Size
function compact.visit(recipe, visitor, words, sums, most, ...)
  if most == 0 then return end
  local f = code.bind(visit, visitor.read, visitor.write, visitor.kinds or 1)
  recipe:launch(f, view.size(words.shape), words, sums, most, ...)
end

return compact
