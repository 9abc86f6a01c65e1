-- Lowers cg.load_vector and cg.store_vector, which move elements in pieces as
-- wide as their address is known to allow. Small elements move as 32-bit words.
local abi = require "cudagrid.abi"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules = Lowering.rules

local WIDEST, WORD = abi.WIDEST_ACCESS, 4

---The bytes that a row's start is a multiple of; 1 if its elements have gaps.
---@param row cudagrid.Held
---@return number
function Lowering:alignment(row)
  if row.strides[1].value ~= 1 then return 1 end
  if row.space == "shared" then
    return math.min(WIDEST, row.offset.multiple * types.dtypes[row.dtype].size)
  elseif not row.argument then
    return 1
  end
  self.findings.alignments[row.argument] = true
  return self.signature[row.argument].alignment
end

---Checks the elements, and gives the place of each piece.
---@param node cudagrid.Node
---@param count integer
---@return cudagrid.Held[] places, integer per_piece, integer per_word
function Lowering:pieces(node, count)
  local b, row, index =
    self.b, self:value(node.args[1]), self:value(node.args[2])
  self:consider_width(row, index)
  if self:checks_indices(node.at) then
    local rest = b:bitwise("and", b:offset(index, -1), b:int(count - 1))
    local text =
      "index %s is not aligned for a vector of %d, which starts at 1, %d, %d and so on"
    text = text:format(abi.holes.signed, count, count + 1, 2 * count + 1)
    self:check(b:equal(rest, b:int(0)), node.at, text, { index })
  end
  -- Since the first index is aligned, all are in range if the last is.
  local last = b:offset(index, count - 1)
  self:check_index(last, row.whole, #row.whole.shape, node.at)
  local size = types.dtypes[row.dtype].size
  -- Asking for the alignment would give the kernel a variant for each.
  local bytes = count > 1 and math.min(count * size, self:alignment(row))
    or size
  local per_piece = bytes >= math.max(WORD, size) and math.floor(bytes / size)
    or 1
  local places = {}
  for first = 0, count - 1, per_piece do
    places[#places + 1] = self:advance(row, b:offset(index, first))
  end
  return places, per_piece, math.min(per_piece, math.ceil(WORD / size))
end

function rules.load_vector(low, node)
  local places, per_piece, per_word = low:pieces(node, node.count)
  local b, items, loads = low.b, {}, {}
  for _, place in ipairs(places) do
    -- The pieces of a broadcast row all have one offset.
    local load = loads[place.offset]
      or low:access("load", place, {}, per_word > 1 and "u32" or nil)
    loads[place.offset] = load
    local words = { load }
    if per_piece > per_word then
      for i = 1, math.floor(per_piece / per_word) do
        words[i] = b:pin("part", load.type, { load }, load.lo, load.hi)
      end
      load.parts = words
    end
    for _, word in ipairs(words) do
      for i = 0, per_word - 1 do
        local raw = i > 0 and b:shift("shr", word, b:int(32 / per_word * i))
          or word
        local is_in_place = i == 1 and place.dtype == "bf16" -- It is the top of an f32.
        items[#items + 1] = is_in_place
            and low:bitcast(b:bitwise("and", word, b:int(0xFFFF0000)), "f32")
          or low:decode(raw, place.dtype)
      end
    end
  end
  return items
end

function rules.part(low, node)
  return low:value(node.args[1])[node.position]
end

---Packs the elements of a store, from its argument `first` on, into one word.
---@param node cudagrid.Node
---@param first integer
---@param count integer
---@param dtype string
---@return cudagrid.Value
function Lowering:pack(node, first, count, dtype)
  local b, bits, x, y =
    self.b, math.floor(32 / count), node.args[first], node.args[first + 1]
  if count == 1 then return self:encode(x, dtype) end
  if
    dtype == "bf16"
    and self.signature.rounds_bf16
    and x.type == types.f32
    and y.type == x.type
  then
    return b:pure(
      "to_bfloats",
      "int",
      { self:value(y), self:value(x) },
      0,
      0xFFFFFFFF
    )
  end
  local word
  for i = 0, count - 1 do
    local raw = b:wrap(self:encode(node.args[first + i], dtype), bits, true)
    raw = b:shift("shl", raw, b:int(bits * i))
    word = word and b:bitwise("or", word, raw) or raw
  end
  return word
end

function rules.store_vector(low, node)
  local places, per_piece, per_word = low:pieces(node, #node.args - 2)
  local next = 3
  for _, place in ipairs(places) do
    local words = {}
    for w = 1, math.floor(per_piece / per_word) do
      words[w], next =
        low:pack(node, next, per_word, place.dtype), next + per_word
    end
    low:access("store", place, words, per_word > 1 and "u32" or nil)
  end
end
