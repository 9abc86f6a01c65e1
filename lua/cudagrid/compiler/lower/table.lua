-- Tables. Each item is a register, unless the table is changed and also indexed
-- by a value that is not constant: then it is an array in local memory.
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
  self.findings.spilled[type] = true
  error(Lowering.AGAIN)
end

---@param item cudagrid.Type
---@return string
local function dtype_of(item)
  if item.weak then return item.kind == "integer" and "i64" or "f64" end
  return item == types.bool and "bool" or item.name
end

function rules.table(low, node)
  local type, cells = find(node.type), {}
  if low.findings.spilled[type] then
    local dtype = dtype_of(find(type.item).type)
    local list = low:allocate("local", dtype, { type.length }, "a table")
    for i, arg in ipairs(node.args) do
      low:store(low:row(list, low.b:int(i), node.at), low:encode(arg, dtype))
    end
    return list
  end
  for i, arg in ipairs(node.args) do
    local slot = Lowering.cell_slot(type, i)
    local held = low:as(arg, find(slot).type)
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
  if type.mutable and not index.value then self:spill(type, node.at) end
  self:check_index(
    index,
    length,
    { name = "a table", shape = { length } },
    1,
    node.at
  )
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
    held = low:merge({ list.cells[other], held }, node.type, function(leaves)
      return b:select(is_other, leaves[1], leaves[2])
    end)
  end
  return low:usable(
    type.mutable and b.variables[held] or held,
    node.slot,
    node.at
  )
end

function rules.write(low, node)
  local list, type = low:value(node.args[1]), find(node.args[1].type)
  if list.kind == "array" then
    local place = low:row(list, low:value(node.args[2]), node.at)
    return low:store(place, low:encode(node.args[3], list.dtype))
  end
  local variable = list.cells[low:cell(node, type)]
  low.b:assign(variable, low:as(node.args[3], find(node.slot).type))
end
