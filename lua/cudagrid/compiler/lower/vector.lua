-- Lowers cg.load_vector and cg.store_vector, which move elements in pieces as
-- wide as their address is known to allow. Small elements move as 32-bit words.
local abi = require "cudagrid.abi"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules = Lowering.rules

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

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
---@return cudagrid.Held[] places, integer per_piece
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
  return places, per_piece
end

---How many elements each register of an access holds.
---@param dtype string
---@param count integer
---@return integer
local function per_word_of(dtype, count)
  local fitting = math.ceil(WORD / types.dtypes[dtype].size)
  return math.floor(math.min(count, fitting))
end

---The dtype that an access moves, if each of its registers holds so many elements.
---@param dtype string
---@param per_word integer
---@return string
local function word_dtype(dtype, per_word)
  return per_word > 1
      and ("u%d"):format(8 * per_word * types.dtypes[dtype].size)
    or dtype
end

---@param access cudagrid.Value
---@param guard? cudagrid.Value
local function add_guard(access, guard)
  access.guard = guard and not guard.value and guard or nil
  if access.op == "load" then access.args[2] = access.guard end
end

---Loads so many neighbouring elements by one instruction. Complex ones come as their parts.
---@param place cudagrid.Held
---@param dtype string
---@param count integer
---@param guard? cudagrid.Value Where it does not hold, the elements are 0.
---@return cudagrid.Value[]
function Lowering:load_piece(place, dtype, count, guard)
  local part = types.dtypes[dtype].part
  if part then return self:load_piece(place, part, 2 * count, guard) end
  local b, per_word, items = self.b, per_word_of(dtype, count), {}
  local load = self:access("load", place, {}, word_dtype(dtype, per_word))
  local words, bits = { load }, 8 * types.dtypes[dtype].size
  add_guard(load, guard)
  if count > per_word then
    for i = 1, math.floor(count / per_word) do
      words[i] = b:pin("part", load.type, { load }, load.lo, load.hi)
    end
    load.parts = words
  end
  for _, word in ipairs(words) do
    for i = 0, per_word - 1 do
      local raw = i > 0 and b:shift("shr", word, b:int(bits * i)) or word
      local is_in_place = i == 1 and dtype == "bf16" -- It is the top of an f32.
      items[#items + 1] = is_in_place
          and self:bitcast(b:bitwise("and", word, b:int(0xFFFF0000)), "f32")
        or self:decode(raw, dtype)
    end
  end
  return items
end

function rules.load_vector(low, node)
  local places, per_piece = low:pieces(node, node.count)
  local items, loaded = {}, {}
  for _, place in ipairs(places) do
    -- The pieces of a broadcast row all have one offset.
    loaded[place.offset] = loaded[place.offset]
      or low:load_piece(place, place.dtype, per_piece)
    for _, item in ipairs(loaded[place.offset]) do
      items[#items + 1] = item
    end
  end
  return items
end

function rules.load_parts(low, node)
  local place = low:value(node.args[1])
  return low:load_piece(place, place.dtype, 1)
end

---Each part of a complex element is added to atomically, but not both at once.
function rules.add_parts(low, node)
  local place, olds = low:value(node.args[1]), {}
  local part = assert(types.dtypes[place.dtype].part)
  for i = 1, 2 do
    olds[i] =
      low:access("atomic", place, { low:encode(node.args[1 + i], part) }, part)
    olds[i].operation = "add"
    olds[i].immediate = olds[i].immediate + (i - 1) * types.dtypes[part].size
  end
  return olds
end

function rules.part(low, node)
  return low:value(node.args[1])[node.position]
end

---The f32 that a value is the rounding of, if it was just rounded to this dtype.
---@param v cudagrid.Value
---@param dtype string
---@return cudagrid.Value
local function unrounded(v, dtype)
  if dtype == "bf16" then return v.op == "to_bfloats" and v.args[1] or v end
  local half = v.op == "from_half" and v.args[1]
  local source = half and half.op == "to_half" and half.args[1]
  return source and source.type == "f32" and source or v
end

---Packs elements into one register.
---@param nodes cudagrid.Node[]
---@param dtype string
---@return cudagrid.Value
function Lowering:pack(nodes, dtype)
  local b, bits, x, y = self.b, 8 * types.dtypes[dtype].size, nodes[1], nodes[2]
  if not y then return self:encode(x, dtype) end
  local is_pair = dtype:find("f16") and x.type == types.f32 and y.type == x.type
  if is_pair and self.signature.sm >= 80 then
    local text = ("cvt.rn.%sx2.f32 #1, $1, $2;"):format(dtype)
    local pair =
      { unrounded(self:value(y), dtype), unrounded(self:value(x), dtype) }
    return b:instruction(80, text, "int", pair, 0, 0xFFFFFFFF)
  end
  local word = b:int(0)
  for i, node in ipairs(nodes) do
    local raw = b:wrap(self:encode(node, dtype), bits, true)
    word = b:bitwise("or", word, b:shift("shl", raw, b:int(bits * (i - 1))))
  end
  return word
end

---Stores neighbouring elements by one instruction.
---@param place cudagrid.Held
---@param dtype string
---@param nodes cudagrid.Node[]
---@param guard? cudagrid.Value Where it does not hold, nothing is stored.
function Lowering:store_piece(place, dtype, nodes, guard)
  dtype = types.dtypes[dtype].part or dtype
  local per_word, words = per_word_of(dtype, #nodes), {}
  for first = 1, #nodes, per_word do
    local last = first + per_word - 1
    words[#words + 1] = self:pack({ unpack(nodes, first, last) }, dtype)
  end
  add_guard(
    self:access("store", place, words, word_dtype(dtype, per_word)),
    guard
  )
end

function rules.store_vector(low, node)
  local places = low:pieces(node, node.count)
  local per_piece = math.floor((#node.args - 2) / #places)
  for i, place in ipairs(places) do
    local last = 2 + i * per_piece
    low:store_piece(
      place,
      place.dtype,
      { unpack(node.args, last - per_piece + 1, last) }
    )
  end
end
