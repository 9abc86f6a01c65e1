-- A block works on a tile together, so all its threads must reach each use of one, with
-- the same numbers. Otherwise the result would depend on which thread holds what, or the
-- block would hang. This finds the nodes that may vary from thread to thread, and refuses
-- a kernel in which a tile depends on one.
local errors = require "cudagrid.compiler.errors"
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

local find, refuse = types.find, errors.refuse

local OWN = set_of "index inside shuffle ballot atomic"
local EFFECTS =
  set_of "store store_vector print atomic barrier fence shuffle ballot"

---The slot that a node gives each of its arguments to, if any.
---@param node cudagrid.Node
---@param i integer
---@return cudagrid.Slot?
local function target(node, i)
  if node.op == "table" then
    local type = find(node.type)
    return type.fields[type.keys[i - type.length]] or type.item
  end
  if node.op == "set" or node.op == "write" then return node.slot end
  return node.slots and node.slots[i]
end

---@param plan cudagrid.TilePlan
---@return table<any, true> varying The nodes and slots whose values may vary.
---@return table<cudagrid.Node, true> divided The nodes that only some threads may reach.
local function trace(plan)
  local varying, divided, splits, changed = {}, {}, {}, true
  local function mark(set, key)
    changed, set[key] = changed or not set[key], true
  end
  while changed do
    changed = false
    local apart_until = 0 -- Some threads may have jumped as far as this position.
    for position, node in ipairs(plan.nodes) do
      local parent = plan.parent[node]
      local is_apart = position < apart_until
        or divided[parent]
        or splits[parent]
      if is_apart then mark(divided, node) end
      local varies = OWN[node.op]
        or node.register == "thread_idx"
        or (node.op == "get" or node.op == "read") and varying[find(node.slot)]
        or varying[node.test]
      for i, arg in ipairs(node.args) do
        local slot, differs =
          target(node, i), varying[arg] or arg.op == "element"
        if slot and (differs or is_apart) then mark(varying, find(slot)) end
        varies = varies or differs and not slot
      end
      if varies then mark(varying, node) end
      if varies and node.counter then mark(varying, node.counter) end
      if varies and (node.yes or node.body) then mark(splits, node) end
      if node.op == "jump" and is_apart then
        apart_until = math.max(apart_until, plan.first[node.label])
        while parent and not plan:is_within(node.label, parent) do
          if parent.body then mark(splits, parent) end -- Its later trips lack those threads.
          parent = plan.parent[parent]
        end
      end
    end
  end
  return varying, divided
end

---The code for an element may run in several threads, which hold copies of the element.
---So it must have no effect, and its other numbers must not vary.
---@param plan cudagrid.TilePlan
---@param map cudagrid.Node
---@param varying table<any, true>
---@param earlier table<cudagrid.Slot, true> The locals that were set before it.
---@return boolean varies
local function check_elements(plan, map, varying, earlier)
  local varies = false
  for position = plan.first[map] + 1, plan.last[map] do
    local node = plan.nodes[position]
    local escapes = node.op == "set" and earlier[node.slot]
      or node.op == "write" and earlier[find(node.slot)]
    if EFFECTS[node.op] or escapes then
      refuse(
        node.site or node.at,
        "the function of t:map may run several times for one element, so it can only "
          .. "compute its result; it cannot store, print or change what is outside it"
      )
    end
    varies = varies or OWN[node.op] or node.register == "thread_idx"
    varies = varies or earlier[node.slot] and varying[find(node.slot)]
    for _, arg in ipairs(node.args) do
      varies = varies or varying[arg] and not plan:is_within(arg, map)
    end
  end
  return varies
end

---@param plan cudagrid.TilePlan
---@return table<cudagrid.Node, true> # The nodes at which a check could end some threads only.
local function uniform(plan)
  local varying, divided = trace(plan)
  local earlier = {}
  for _, node in ipairs(plan.nodes) do
    local has_tile = node.op:find("^tile_")
      or node.op == "set" and node.args[1].type.kind == "tile"
    if has_tile and divided[node] then
      refuse(
        node.site or node.at,
        "all threads of a block must reach a use of a tile, but a test that varies "
          .. "from thread to thread decides whether this one runs"
      )
    elseif
      has_tile
      and (
        varying[node]
        or node.elements and check_elements(plan, node, varying, earlier)
      )
    then
      refuse(
        node.site or node.at,
        "a tile belongs to the whole block, but this depends on a number that varies from "
          .. "thread to thread; use cg.block_idx, not cg.index() or cg.thread_idx"
      )
    end
    for i = 1, #node.args do
      local slot = target(node, i)
      if slot then
        earlier[slot], earlier[find(slot)] = true, true
      end
    end
    if varying[node] then divided[node] = true end
  end
  return divided
end

return uniform
