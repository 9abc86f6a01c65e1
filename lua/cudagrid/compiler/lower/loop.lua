-- Lowers `while` and `repeat`, and has the steps that they share with `for`.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules, find = Lowering.rules, types.find

local MOST_PEELED = 12 -- enough to halve the largest block down to nothing
local POLL_EVERY = 1024 -- trips

---@param node cudagrid.Node
---@param skip? cudagrid.Value
---@return cudagrid.Loop
function Lowering:open(node, skip)
  local seen, changed = {}, {}
  for _, slot in ipairs(node.assigned) do
    slot = find(slot)
    for _, variable in ipairs(not seen[slot] and self.instances[slot] or {}) do
      changed[#changed + 1] = variable
    end
    seen[slot] = true
  end
  table.sort(changed)
  return self.b:open_loop(changed, skip)
end

---@param loop cudagrid.Loop
---@param node cudagrid.Node
function Lowering:close(loop, node)
  local variable = self.b:close_loop(loop)
  if variable then
    local name = self.slots[variable].name
    errors.refuse(
      node.at,
      "%s may be nil on this loop's next trip; give it a value",
      name
    )
  end
end

---A loop may be waiting for a thread that has failed. So every POLL_EVERY trips
---it looks for a failure of its launch, and exits if there is one.
---@param trips cudagrid.Value
function Lowering:poll(trips)
  local b = self.b
  trips.args[2] = b:bitwise("and", b:offset(trips, 1), b:int(POLL_EVERY - 1))
  b:effect("poll", nil, { b:equal(trips.args[2], b:int(0)) })
end

function rules.loop(low, node)
  local b, exit, test = low.b, low.b:label(), nil
  for peeled = 1, node.tests_first and math.huge or 0 do
    low:block(node.head)
    test = b.region and low:value(node.test)
    local peels = test
      and test.value
      and not node.test.value
      and peeled <= MOST_PEELED
    if not (peels and unrolling.is_whole(node, peeled + 1)) then break end
    low:block(node.body)
    if not b.region then return end
  end
  if test then b:jump(exit, b:invert(test)) end
  if b.region then
    local loop = low:open(node)
    local trips = node.meets and b:carry(loop, b:int(0), 0, POLL_EVERY - 1)
    low:block(node.body)
    low:block(node.head)
    if b.region then b:jump(exit, b:invert(low:value(node.test))) end
    if b.region and trips then low:poll(trips) end
    low:close(loop, node)
  end
  b:bind(exit)
end
