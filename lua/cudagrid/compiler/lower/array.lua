-- Lowers arrays: their rows and elements, with checked indices.
local abi = require "cudagrid.abi"
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules, HOLE = Lowering.rules, abi.holes.signed

local MOST_IMMEDIATE = 2 ^ 19 -- elements that an instruction can add to an address
local MOST_SHARED = 2 ^ 20 -- bytes; no device has so many

---@param node cudagrid.Node
---@return cudagrid.Held
function Lowering:array_argument(node)
  local b, position, most = self.b, node.position, self:most()
  local facts, extents, strides = self.signature[position], {}, {}
  local rank = facts.rank
  for axis = 1, rank do
    extents[axis] = self:parameter(position, 8 * axis, "int", 0, most)
    strides[axis] =
      self:parameter(position, 8 * (rank + axis), "int", -most, most)
  end
  if facts.unit or facts.flat then
    strides[rank] = b:int(facts.unit and 1 or 0)
  end
  if self.findings.widths[position] and facts.width > 0 then
    extents[rank], strides[rank - 1] = b:int(facts.width), b:int(facts.width)
  end
  if self.program.lengths[position] and facts.length > 0 then
    extents[rank] = b:int(facts.length)
  end
  local name = node.name and ("'%s'"):format(node.name)
    or "argument #" .. position
  return {
    kind = "array",
    dtype = facts.dtype,
    space = "global",
    base = self:parameter(position, 0, "int"),
    offset = b:int(0),
    extents = extents,
    strides = strides,
    whole = { name = name, shape = extents },
    argument = position,
  }
end

---@param space "shared"|"local"
---@param dtype string
---@param shape number[]
---@param name string
---@param owner? cudagrid.Node The cg.shared call; its unrolled copies all get the same memory.
---@return cudagrid.Held
function Lowering:allocate(space, dtype, shape, name, owner)
  local b, extents, strides, size = self.b, {}, {}, 1
  for axis = #shape, 1, -1 do
    extents[axis], strides[axis], size =
      b:int(shape[axis]), b:int(size), size * shape[axis]
  end
  local bytes, variable = math.max(size, 1) * types.dtypes[dtype].size, nil
  for _, other in ipairs(owner and self.memory or {}) do
    if other.owner == owner and other.bytes == bytes then variable = other end
  end
  if not variable then
    local symbol = ("$%s_%d"):format(
      owner and owner.name or space,
      #self.memory + 1
    )
    variable = {
      space = space,
      bytes = bytes,
      owner = owner,
      symbol = symbol:gsub("[^%w$]", "_"),
    }
    table.insert(self.memory, variable)
  end
  local most = space == "shared" and 2 ^ 31 - 1 or nil
  return {
    kind = "array",
    dtype = dtype,
    space = space,
    base = b:pure("symbol", "int", {}, most and 0, most, variable.symbol),
    offset = b:int(0),
    extents = extents,
    strides = strides,
    whole = { name = name, shape = extents },
  }
end

function rules.shared(low, node)
  local shape, bytes = {}, types.dtypes[node.type.dtype].size
  for axis, extent in ipairs(node.args) do
    shape[axis] = low:value(extent).value
    if not shape[axis] or shape[axis] < 0 then
      errors.refuse(
        node.at,
        "the extents of cg.shared must be constants from 0; cg.block_dim is one "
          .. "when cg.kernel is given the block"
      )
    end
    bytes = bytes * math.max(shape[axis], 1)
  end
  if bytes > MOST_SHARED then
    errors.refuse(
      node.at,
      "no device has %.0f bytes of shared memory for a block",
      bytes
    )
  end
  local name = node.name and ("'%s'"):format(node.name) or "a shared array"
  return low:allocate("shared", node.type.dtype, shape, name, node)
end

---@param index cudagrid.Value
---@param whole { name: string, shape: cudagrid.Value[] }
---@param axis integer
---@param at cudagrid.Token
function Lowering:check_index(index, whole, axis, at)
  local b, extent = self.b, whole.shape[axis]
  local place = b:offset(index, -1)
  if not self:checks_indices(at) then return end
  local ok = b:below(place, extent)
  if ok.value or self:checked_ahead(place, extent) then return end
  local shown, shape = { index }, {}
  for i, n in ipairs(whole.shape) do
    shape[i] = n.value and number.text(n.value) or HOLE
    shown[#shown + 1] = not n.value and n or nil
  end
  local text = ("index %s is out of range for %s%s, whose shape is %s"):format(
    HOLE,
    #shape > 1 and ("axis %d of "):format(axis) or "",
    whole.name,
    table.concat(shape, "x")
  )
  self:check(ok, at, text, shown)
end

---Notes that a row is indexed by a constant. If the argument's rows are short,
---lowering starts again with their width as a constant.
---@param array cudagrid.Held
---@param index cudagrid.Value
function Lowering:consider_width(array, index)
  local position, widths = array.argument, self.findings.widths
  local last = #array.extents == 1 and #array.whole.shape > 1
  if position and last and index.value and not widths[position] then
    widths[position] = true
    if self.signature[position].width > 0 then error(Lowering.AGAIN) end
  end
end

---The row or element at an index, which is not checked.
---@param array cudagrid.Held
---@param index cudagrid.Value
---@return cudagrid.Held
function Lowering:advance(array, index)
  local b, row, stride = self.b, {}, array.strides[1]
  for key, value in pairs(array) do
    row[key] = value
  end
  row.extents, row.strides = {}, {}
  for axis = 2, #array.extents do
    row.extents[axis - 1], row.strides[axis - 1] =
      array.extents[axis], array.strides[axis]
  end
  -- The constant term is multiplied apart, so neighbouring rows share a product.
  local base, offset = b.split(b:offset(index, -1))
  row.offset = b:add(array.offset, b:mul(b:int(offset), stride))
  if base then row.offset = b:add(row.offset, b:mul(base, stride)) end
  return row
end

---@param array cudagrid.Held
---@param index cudagrid.Value
---@param at cudagrid.Token
---@return cudagrid.Held
function Lowering:row(array, index, at)
  local axis = #array.whole.shape - #array.extents + 1
  self:consider_width(array, index)
  self:check_index(index, array.whole, axis, at)
  local row = self:advance(array, index)
  if axis > 1 and not row.extents[1] and array.strides[1].value == 1 then
    row.column = array.argument and index.value
  end
  return row
end

---Adds the argument that an element belongs to. An array that was merged from
---several paths may be any argument of its dtype.
---@param place cudagrid.Held
---@param positions table<integer, true> The set of argument positions to add to.
function Lowering:note_access(place, positions)
  if place.space ~= "global" then return end
  for position, facts in ipairs(self.signature) do
    local may_be = not place.argument and facts.dtype == place.dtype
    if may_be or position == place.argument then positions[position] = true end
  end
end

---An element's address, as a value and a constant number of bytes to add to it.
---@param place cudagrid.Held
---@return cudagrid.Value address, number immediate
function Lowering:address(place)
  local b, size = self.b, types.dtypes[place.dtype].size
  local offset, immediate = b.split(place.offset)
  if math.abs(immediate) > MOST_IMMEDIATE then
    offset, immediate = place.offset, 0
  end
  if offset and self.signature.small then offset = b:wrap(offset, 32) end
  local address = offset and b:add(place.base, b:mul(offset, b:int(size)))
  return address or place.base, immediate * size
end

---Makes a load, store or atomic, with an element's address as its first argument.
---@param op "load"|"store"|"atomic"
---@param place cudagrid.Held
---@param operands cudagrid.Value[]
---@param dtype? string The dtype to access, if not the array's own.
---@return cudagrid.Value
function Lowering:access(op, place, operands, dtype)
  if operands[1] then self:note_access(place, self.findings.written) end
  if op ~= "store" then self:note_access(place, self.findings.read) end
  local address, immediate = self:address(place)
  table.insert(operands, 1, address)
  local info = types.dtypes[dtype or place.dtype]
  local float = info.type.kind == "float" and info.size > 2
  local access = self.b:pin(op, float and info.type.machine or "int", operands)
  access.effect = op ~= "load"
  local signed = not info.unsigned and info.type.kind == "integer"
  access.space, access.immediate = place.space, immediate
  access.argument = place.argument
  access.form = (float and "f" or signed and "s" or "u") .. 8 * info.size
  if not float and info.size < 8 then
    access.lo = signed and -2 ^ (8 * info.size - 1) or 0
    access.hi = access.lo + 2 ^ (8 * info.size) - 1
  end
  return access
end

---@param place cudagrid.Held
---@return cudagrid.Value
function Lowering:load(place)
  local load = self:access("load", place, {})
  load.column = place.column -- for widen.lua
  load.size = types.dtypes[place.dtype].size
  return self:decode(load, place.dtype)
end

function rules.row(low, node)
  return low:row(low:value(node.args[1]), low:value(node.args[2]), node.at)
end

function rules.has_length(low, node)
  local b, row, count = low.b, low:value(node.args[1]), low:value(node.args[2])
  low:consider_width(row, count)
  if not low:checks_indices(node.at) then return end
  local text = ("a %s of %s cannot fill axis %d of %s, whose extent is %s"):format(
    node.what,
    count.value and number.text(count.value) or HOLE,
    #row.whole.shape - #row.extents + 1,
    row.whole.name,
    HOLE
  )
  local extent = row.extents[1]
  local shown = count.value and { extent } or { count, extent }
  low:check(b:equal(extent, count), node.at, text, shown)
end

function rules.load(low, node)
  return low:load(low:value(node.args[1]))
end

function rules.store(low, node)
  local place = low:value(node.args[1])
  if node.args[3] then -- These are the parts of a complex element.
    return low:store_piece(place, place.dtype, { node.args[2], node.args[3] })
  end
  low:access("store", place, { low:encode(node.args[2], place.dtype) })
end

function rules.dimension(low, node)
  return low:value(node.args[1])[node.list][node.axis]
end
