-- Lowers a thread's arguments, its position in the grid, and what threads do
-- together. The hidden last parameter, $place, is a cg_Place of src/kernel/launch.h.
local abi = require "cudagrid.abi"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules = Lowering.rules

local AXES = { x = 1, y = 2, z = 3 }
local MOST_THREADS, MOST_BLOCKS =
  { 1024, 1024, 64 }, { 2 ^ 31 - 1, 65535, 65535 }

---@param position integer
---@param offset integer
---@param machine string
---@param lo? number
---@param hi? number
---@return cudagrid.Value
function Lowering:parameter(position, offset, machine, lo, hi)
  local name = position > #self.signature and "$place" or "$" .. position
  return self.b:pure("parameter", machine, {}, lo, hi, name .. "+" .. offset)
end

---@param field string
---@param index integer
---@param lo number
---@return cudagrid.Value
function Lowering:place(field, index, lo)
  local offset = abi.place[field] + 8 * (index - 1)
  return self:parameter(#self.signature + 1, offset, "int", lo, self:most())
end

function rules.argument(low, node)
  local position, facts = node.position, low.signature[node.position]
  if facts.form == "array" then return low:array_argument(node) end
  if node.type == types.int then return low:parameter(position, 0, "int") end
  if node.offset then -- It is a part of a complex scalar.
    return low:parameter(position, node.offset, node.type.machine)
  end
  if node.type ~= types.float then
    return low:decode(low:parameter(position, 0, "int"), facts.dtype)
  end
  local value = low:parameter(position, 0, "f64")
  value.single = low:parameter(position, 8, "f32")
  return value
end

---@param name string
---@param axis integer
---@return cudagrid.Value
function Lowering:register(name, axis)
  local b, fixed = self.b, self.signature.block and self.signature.block[axis]
  local function special(register, lo, hi)
    return b:pure(
      "special",
      "int",
      {},
      lo,
      hi + 0.0,
      register .. ("xyz"):sub(axis, axis)
    )
  end
  if name == "grid_dim" then return self:place("grid", axis, 1) end
  if name == "block_dim" then
    return fixed and b:int(fixed) or special("%ntid.", 1, MOST_THREADS[axis])
  end
  if name == "thread_idx" then
    return special("%tid.", 0, (fixed or MOST_THREADS[axis]) - 1)
  end
  local index = special("%ctaid.", 0, MOST_BLOCKS[axis] - 1)
  if self.program.axes then
    index = b:add(index, self:place("origin", axis, 0))
  end
  return b:assume(
    index,
    0,
    math.min(index.hi, math.floor(self:most() / (fixed or 1)))
  )
end

---Finds the thread's element of the launch's shape. Where several axes of the
---shape share CUDA's z, the last of them runs fastest.
function Lowering:locate()
  local b, axes, along = self.b, self.program.axes or "", {}
  self.coordinates, self.inside = {}, b:bool(true)
  for i = #axes, 1, -1 do
    local letter, extent = axes:sub(i, i), self:place("extent", i, 1)
    local axis = AXES[letter]
    if not along[axis] then
      local first = b:mul(
        self:register("block_idx", axis),
        self:register("block_dim", axis)
      )
      local most = self:most()
        + (self.signature.small and 0 or MOST_THREADS[axis])
      along[axis] =
        b:assume(b:add(first, self:register("thread_idx", axis)), 0, most)
    end
    local coordinate = along[axis]
    if axes:find(letter) < i then
      along[axis] = self:divide("div", coordinate, extent)
      coordinate =
        b:assume(b:sub(coordinate, b:mul(along[axis], extent)), 0, extent.hi)
    else
      self.inside = b:connect("and", b:less(coordinate, extent), self.inside)
    end
    self.coordinates[i] = coordinate
  end
end

function rules.register(low, node)
  return low:register(node.register, node.axis)
end

function rules.index(low, node)
  return low.b:offset(low.coordinates[node.axis], 1)
end

function rules.inside(low)
  return low.b:decided(low.inside)
end

function rules.barrier(low, node)
  low.b:effect(node.op)
end
rules.fence = rules.barrier

function rules.ballot(low, node)
  local mask = low.b:effect("ballot", "int", { low:value(node.args[1]) })
  mask.lo, mask.hi = 0, 2 ^ 32 - 1
  return mask
end

-- A lane that has ended may give any bits, so the value's range is lost. The
-- low word is always shuffled, as the warp must meet; others only if they are used.
function rules.shuffle(low, node)
  local b, lane, statement = low.b, low:value(node.args[2]), low.b.effect
  local function word(bits)
    local moved = statement(b, "shuffle", "int", { bits, lane })
    moved.mode, moved.lo, moved.hi, statement = node.mode, 0, 2 ^ 32 - 1, b.pin
    return moved
  end
  local function move(v)
    local bits = low:bitcast(v, "int")
    local moved = word(bits)
    if b.is_i32(bits) and not node.type.unsigned then
      moved = b:wrap(moved, 32)
    elseif not b.is_u32(bits) then
      local high = word(b:shift("shr", bits, b:int(32)))
      moved = b:pure("halves", "int", { moved, high })
    end
    return low:bitcast(moved, v.type)
  end
  if node.type == types.bool then
    return low:decode(word(low:encode(node.args[1], "bool")), "bool")
  end
  local held = low:as(node.args[1], node.type)
  if not held.kind then return move(held) end
  local single = move(held.single)
  return Lowering.new_twin(move(held.double), single, held.rough)
end

function rules.atomic(low, node)
  local b, place, operation = low.b, low:value(node.args[1]), node.operation
  local info = types.dtypes[place.dtype]
  local as_bits = info.type.kind == "float" and operation ~= "add"
  local function atomic(name, sign)
    local operands = {}
    for i = 2, #node.args do
      local raw = low:encode(node.args[i], place.dtype)
      operands[i - 1] = as_bits and low:bitcast(raw, "int") or raw
    end
    local dtype = as_bits and sign .. 8 * info.size or nil
    local old = low:access("atomic", place, operands, dtype)
    old.operation = name
    if info.size == 2 then
      old.half, old.in_word = place.dtype, low.signature.sm < 70
    end
    return low:decode(old, place.dtype)
  end
  if not as_bits or operation ~= "min" and operation ~= "max" then
    return atomic(operation, "u")
  end
  -- Floats order as their bits do, except that negative ones go in reverse.
  local bits = low:bitcast(low:encode(node.args[2], place.dtype), "int")
  return b:choose(b:less(b:wrap(bits, 8 * info.size), b:int(0)), function()
    return atomic(operation == "min" and "max" or "min", "u")
  end, function()
    return atomic(operation, "i")
  end)
end

function rules.print(low, node)
  local values, formats = {}, {}
  for i, arg in ipairs(node.args) do
    local type = arg.type
    if type.machine then
      local float = type.kind == "float" or type == types.big
      values[#values + 1] = low:as(arg, float and types.f64 or nil)
    end
    formats[i] = type == types.string
        and arg.value:gsub("%%", "%%%%"):gsub("%z", "\\0")
      or type == types.none and "nil"
      or type == types.bool and "%s"
      or type.machine == "int" and (type.unsigned and "%llu" or "%lld")
      or type == types.f32 and "%.7g"
      or "%.14g"
    formats[i] = node.imaginary[i] and "%+" .. formats[i]:sub(2) .. "i"
      or (i > 1 and "\t" or "") .. formats[i]
  end
  low.b:effect("print", nil, values).format = table.concat(formats) .. "\n"
end
