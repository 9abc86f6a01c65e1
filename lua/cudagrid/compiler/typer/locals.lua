-- Locals that hold integers first and floats later, as a sum does that then
-- becomes a mean. A slot has one type, so from the statement that first gives such
-- a local a float, it gets a second slot, and its integers stay exact until then.
-- A tile of another shape or dtype gets a new slot too, unless it is assigned within a
-- loop or a branch.
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local find = types.find

---A block that is being typed.
---@class cudagrid.Frame
---@field block cudagrid.Syntax[]
---@field context cudagrid.Context
---@field statement cudagrid.Syntax The statement that is being typed.

---The integer data, if any, that a slot of floats has just been given. It is
---read back as an integer, so that `t = t - first` is still exact.
---@param slot cudagrid.Slot
---@return cudagrid.Node?
function Typer:latest(slot)
  local setter = slot.setter
  return setter
      and setter.pass == self.pass
      and setter.stretch == self.stretch
      and types.is_integer_data(setter.args[1].type)
      and types.is_weak_float(find(slot).type)
      and setter.args[1]
    or nil
end

---@param slot cudagrid.Slot
---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:read(slot, at)
  find(slot).pass = self.pass
  return self:latest(slot) or self:fetch("get", slot, at)
end

---Moves a local's value to its second slot.
---@param frame cudagrid.Frame
---@param slot cudagrid.Slot
function Typer:move(frame, slot)
  local bindings, at = frame.context.bindings, frame.statement.at
  self:set(slot, self:read(bindings[slot.decl], at), at)
  bindings[slot.decl], slot.declared = slot, #self.assigned
end

---@param frame cudagrid.Frame
---@param statement cudagrid.Syntax
function Typer:begin(frame, statement)
  local memo = frame.context.memos[statement]
  frame.statement = statement
  for _, slot in ipairs(memo and memo.moved or {}) do
    self:move(frame, slot)
  end
end

---Whether a block has a label with statements after it, which a goto may jump to.
---@param block cudagrid.Syntax[]
---@return boolean
local function has_inner_label(block)
  for i = 1, #block - 1 do
    if block[i].op == "label" then return true end
  end
  return false
end

---The slot in which to set a local to a value.
---@param decl cudagrid.Declaration
---@param value cudagrid.Node
---@return cudagrid.Slot
function Typer:slot_for(decl, value)
  local slot = self:binding(decl)
  local type, frame = find(slot).type, self.frames[slot.level]
  local has_tile = value.type.kind == "tile" or type and type.kind == "tile"
  if has_tile and value.type ~= type and frame == self.frames[#self.frames] then
    if has_inner_label(frame.block) then return slot end
    slot =
      self:memo(frame.statement, decl, { name = slot.name, level = slot.level })
    frame.context.bindings[decl], slot.declared = slot, #self.assigned
    return slot
  end
  local changes = value.type.kind == "float" and type and type.kind == "integer"
  if
    not changes
    or type.literal
    or slot.may_be_nil
    or not frame
    or frame.context.bindings[decl] ~= slot
    or frame.statement == slot.statement
    or has_inner_label(frame.block)
  then
    return slot
  end
  local memos, statement = frame.context.memos, frame.statement
  local second =
    { name = slot.name, decl = decl, level = slot.level, statement = statement }
  memos[statement] = memos[statement] or {}
  memos[statement].moved = memos[statement].moved or {}
  table.insert(memos[statement].moved, second)
  self.unsettled = true -- since the move belongs before the statement
  self:move(frame, second)
  return second
end
