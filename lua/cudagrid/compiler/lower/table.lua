-- Lowers tables. Each item is a register, unless the table is changed and also
-- indexed by a value that is not constant: then it is spilled to local memory.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules, find = Lowering.rules, types.find

---A table's cells are its items, and then its fields in the order of their keys.
---@param type cudagrid.Type
---@param cell integer
---@return cudagrid.Slot
function Lowering.cell_slot(type, cell)
  return type.fields[type.keys[cell - type.length]] or type.item
end

---@param type cudagrid.Type
---@param at cudagrid.Token
function Lowering:spill(type, at)
  local item = find(type.item).type
  if type.keys[1] or not (item and item.machine) then
    errors.refuse(
      at,
      "a table that is changed can be chosen or indexed at run time only if it is "
        .. "a plain list of numbers; make a new table rather than change one"
    )
  end
  self.spills[type] = true
end

---The dtype in which memory holds a table's items.
---@param slot cudagrid.Slot
---@return string
function Lowering:dtype_of(slot)
  local type = find(slot).type
  if type.machine ~= "int" then return type.machine end
  return not type.weak and self:range_in(slot) and type.name or "i64"
end

---@param list cudagrid.Held A spilled table.
---@param index cudagrid.Value
---@param slot cudagrid.Slot
---@param node cudagrid.Node
function Lowering:store_item(list, index, slot, node)
  local place = self:row(list, index, self.b.at)
  self:keep(slot, node) -- This notes an i32 that outgrows its 32 bits.
  self:access("store", place, { self:encode(node, list.dtype) })
end

function rules.table(low, node)
  local type, cells = find(node.type), {}
  if low.findings.spilled[type] then
    local dtype = low:dtype_of(type.item)
    local list = low:allocate("local", dtype, { type.length }, "a table")
    for i, arg in ipairs(node.args) do
      low:store_item(list, low.b:int(i), type.item, arg)
    end
    return list
  end
  for i, arg in ipairs(node.args) do
    local slot = Lowering.cell_slot(type, i)
    local held = low:keep(slot, arg)
    cells[i] = type.mutable and low:declare(slot, held) or held
  end
  return { kind = "table", cells = cells }
end

---The cell for a key, or else the checked index that chooses one.
---@param node cudagrid.Node
---@param type cudagrid.Type
---@return integer? cell, cudagrid.Value index
function Lowering:cell(node, type)
  local key, b = node.args[2], self.b
  for i, name in ipairs(type.keys) do
    if name == key.value then return type.length + i, b:int(0) end
  end
  local index, length = self:value(key), b:int(type.length)
  if type.mutable and not index.value then
    self:spill(type, node.at)
    return 1, b:int(1) -- Any cell will do, since this pass is run again.
  end
  self:check_index(index, { name = "a table", shape = { length } }, 1, node.at)
  return index.value and math.floor(
    math.max(1, math.min(index.value, type.length))
  ),
    index
end

function rules.read(low, node)
  local list, type, b = low:value(node.args[1]), find(node.args[1].type), low.b
  if list.kind == "array" then
    return low:load(low:row(list, low:value(node.args[2]), node.at))
  end
  local cell, index = low:cell(node, type)
  local held = list.cells[cell or 1]
  for other = 2, cell and 0 or type.length do
    local is_other = b:equal(index, b:int(other))
    held = low:merge({ list.cells[other], held }, node.slot, function(leaves)
      return b:select(is_other, leaves[1], leaves[2])
    end)
  end
  return low:usable(
    type.mutable and b:read(held --[[@as integer]]) or held,
    node.slot,
    node.at
  )
end

function rules.write(low, node)
  local list, type = low:value(node.args[1]), find(node.args[1].type)
  if list.kind == "array" then
    local index = low:value(node.args[2])
    return low:store_item(list, index, node.slot, node.args[3])
  end
  local variable = list.cells[low:cell(node, type)]
  low.b:assign(variable, low:keep(node.slot, node.args[3]))
end
