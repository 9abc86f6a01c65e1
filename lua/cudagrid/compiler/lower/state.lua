-- The state of one pass of lowering, and its rules for variables and control flow.
local abi = require "cudagrid.abi"
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

local find = types.find

---A node is lowered to a cudagrid.Value, or to one of these by its `kind`:
---  array   dtype, space, base, offset, extents, strides, whole, argument, column
---  table   cells: values, or the builder's variables if it is mutable
---  tile    cells, view; see tile/state.lua
---  twin    double, single, rough; see twin.lua
---  unset   why it cannot be used, or the type of table to `spill` so it can
---@alias cudagrid.Held table

---What the passes have found out. It is kept when lowering starts again.
---@class cudagrid.Findings
---@field spilled table<cudagrid.Type, true> Tables that must be in memory.
---@field grown table<cudagrid.Slot, true> Slots of type i32 that may pass 32 bits.
---@field guesses integer How many passes wrongly took a slot to fit 32 bits.
---@field widths table<integer, true> The arguments whose `width` is relied on.
---@field alignments table<integer, true> The arguments whose `alignment` is relied on.
---@field early table<integer, true> The arguments whose `steady` is relied on.
---@field written table<integer, true> The arguments that it may change.
---@field read table<integer, true> The arguments whose elements it may read.
---@field plan? cudagrid.TilePlan
---@field first_loss? integer From this position of the plan, a check may have ended some threads.
---@field most_stages? integer More stages of tiles would not fit in shared memory.

---@class cudagrid.Lowering
---@field b cudagrid.Builder
---@field program cudagrid.Program
---@field signature cudagrid.Signature
---@field definition cudagrid.Definition
---@field findings cudagrid.Findings
---@field held table<cudagrid.Node, cudagrid.Held> What each node was lowered to.
---@field labels table<cudagrid.Node, cudagrid.Value>
---@field variables table<cudagrid.Slot, integer>
---@field slots table<integer, cudagrid.Slot> The slot of each of the builder's variables.
---@field instances table<cudagrid.Slot, integer[]> The variables of each slot.
---@field narrow table<cudagrid.Slot, true> The slots that were taken to fit 32 bits.
---@field spills table<cudagrid.Type, true> Tables that this pass found must be in memory, so it is run again.
---@field memory table[] The shared and local variables.
---@field branches integer How many run-time branches are around the present node.
---@field fast? cudagrid.FastLoop
---@field tiles? cudagrid.Tiles
---@field node cudagrid.Node The node that is being lowered.
---@field site? cudagrid.Token The user's call, if the present node is from cudagrid's own code.
---@field coordinates cudagrid.Value[] The thread's element of the launch's shape, from 0.
---@field inside cudagrid.Value Whether that element is within the shape.
local Lowering = { AGAIN = {} }
Lowering.__index = Lowering

---For each op, a rule that lowers such a node and gives its cudagrid.Held.
---@type table<string, fun(low: cudagrid.Lowering, node: cudagrid.Node): any>
Lowering.rules = {}

local MAX_VALUES = 300000
-- Each wrong guess costs a pass, so past this many no slot is taken to fit 32 bits.
local MOST_GUESSES = 3
local NIL =
  { kind = "unset", why = "may be nil here; give it a value on every path" }
Lowering.NIL = NIL
local CLASS = { kind = "table", cells = {} }

---@param block cudagrid.Node[]
function Lowering:block(block)
  local b, rules, held = self.b, Lowering.rules, self.held
  for _, node in ipairs(block) do
    if b.region or node.op == "label" then
      b.at, self.site = node.site or node.at, node.site
      self.node = node
      held[node] = rules[node.op](self, node)
    end
  end
  if b.count > MAX_VALUES then
    errors.refuse(
      b.at,
      "with its loops written out, the kernel passes the limit of %d instructions",
      MAX_VALUES
    )
  end
end

---@param node cudagrid.Node
---@return any
function Lowering:value(node)
  if node.op == "rounded" then -- only now does it have to fit an integer
    return self:whole(self:value(node.args[1]), node.at, "a rounded number")
  elseif node.op ~= "constant" then
    local held = self.held[node]
    if node.type == types.big and held.type == "f64" then
      return self:whole(held, node.at, "the number")
    end
    return held and held.double or held
  end
  local machine, b = node.type.machine, self.b
  return machine == "int" and b:int(node.value)
    or machine == "bool" and b:bool(node.value)
    or machine and b:float(machine, node.value)
    or node.type.kind == "table" and CLASS
    or NIL
end

---The range of all that a slot will hold. One of type i32 is taken to stay in 32
---bits; if `keep` then finds otherwise, the kernel is lowered again.
---@param slot cudagrid.Slot
---@return number?, number?
function Lowering:range_in(slot)
  slot = find(slot)
  if self.findings.grown[slot] or self.findings.guesses > MOST_GUESSES then
    return
  end
  self.narrow[slot] = true
  return slot.type.lo, slot.type.hi
end

---Converts a node's value to the type of the slot that it is assigned to.
---@param slot cudagrid.Slot
---@param node cudagrid.Node
---@return cudagrid.Held
function Lowering:keep(slot, node)
  slot = find(slot)
  local holder = slot.temporary and "this value" or slot.name
  local held = slot.rounded and self:as(node, slot.type)
    or self:exactly(node, slot.type, holder)
  if not held.kind and slot.type.name == "i32" and not self.b.is_i32(held) then
    self.findings.grown[slot] = true
  end
  return held
end

---The most that an extent or a stride can be.
---@return number
function Lowering:most()
  return self.signature.small and abi.SMALL - 1 or 2 ^ 53
end

---@param at cudagrid.Token
---@return boolean
function Lowering:checks_indices(at)
  local unchecked = self.definition.unchecked
  at = self.site or at
  return not unchecked or unchecked == "built_in" and not at.chunk.built_in
end

---Adds a check that fails the thread unless `ok` holds. The message `text` has
---a hole, one of abi.holes, for each value in `shown`.
---@param ok cudagrid.Value
---@param at cudagrid.Token
---@param text string
---@param shown? cudagrid.Value[]
function Lowering:check(ok, at, text, shown)
  local b = self.b
  ok = b:decided(ok)
  if ok.value then return end
  if self.tiles then self.tiles:note_check(self.node) end
  local check = b:effect("check", nil, { ok })
  check.at, check.text = at.chunk.built_in and self.site or at, text
  for i, value in ipairs(shown or {}) do
    check.args[1 + i] = value
  end
  if ok.op ~= "constant" then b:learn(ok, true) end
end

---@param held cudagrid.Held?
---@param slot cudagrid.Slot
---@param at cudagrid.Token
---@return cudagrid.Held
function Lowering:usable(held, slot, at)
  held = held or NIL
  if held.spill then
    self:spill(held.spill, at)
    error(Lowering.AGAIN)
  end
  if held.kind == "unset" then
    errors.refuse(at, "%s %s", slot.name, held.why)
  end
  return held
end

---@param slot cudagrid.Slot
---@param held cudagrid.Held|false
---@return integer
function Lowering:declare(slot, held)
  local variable = self.b:declare(held)
  self.slots[variable], slot = slot, find(slot)
  self.instances[slot] = self.instances[slot] or {}
  table.insert(self.instances[slot], variable)
  return variable
end

---@param slot cudagrid.Slot
---@param node cudagrid.Node
function Lowering:set(slot, node)
  self.variables[slot] = self.variables[slot] or self:declare(slot, false)
  self.b:assign(self.variables[slot], self:keep(slot, node))
end

function Lowering.rules.set(low, node)
  if not node.overwritten then low:set(node.slot, node.args[1]) end
end

function Lowering.rules.get(low, node)
  local b, variable = low.b, low.variables[node.slot]
  local held = variable
    and (node.slot.temporary and b.take or b.read)(b, variable)
  return low:usable(held, node.slot, node.at)
end

---@param node cudagrid.Node
---@return cudagrid.Value
function Lowering:label(node)
  self.labels[node] = self.labels[node] or self.b:label()
  return self.labels[node]
end

function Lowering.rules.jump(low, node)
  for i, slot in ipairs(node.slots or {}) do
    low:set(slot, node.args[i])
  end
  low.b:jump(low:label(node.label))
end

function Lowering.rules.label(low, node)
  low.b:bind(low:label(node))
  low.labels[node] = nil -- Unrolling may reach this label again.
end

Lowering.rules["if"] = function(low, node)
  local test = low.b:decided(low:value(node.args[1]))
  local nesting = test.op == "constant" and 0 or 1
  low.branches = low.branches + nesting
  low.b:branch(test, function()
    low:block(node.yes)
  end, function()
    low:block(node.no)
  end)
  low.branches = low.branches - nesting
end

function Lowering.rules.assert(low, node)
  local ok, shown = low:value(node.args[1]), {}
  for i = 2, #node.args do
    shown[i - 1] = low:value(node.args[i])
  end
  local text = shown[1] and node.message or errors.plain(node.message)
  low:check(ok, node.at, text, shown)
  if ok.value == false then low.b.region = nil end
end

return Lowering
