-- Merges what a variable holds on different paths into one value. Arrays, and
-- tables that never change, are merged part by part.
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"

local find = types.find

local CARRIED = {
  kind = "unset",
  why = "is a table that is both changed in place and replaced in a loop; do only one of those",
}

---@param list any[]
---@param key any
---@param index? integer
---@return any[]
local function each(list, key, index)
  local parts = {}
  for i, held in ipairs(list) do
    parts[i] = index and held[key][index] or held[key]
  end
  return parts
end

---@param list any[]
---@return boolean
local function all_same(list)
  for i = 2, #list do
    if list[i] ~= list[1] then return false end
  end
  return true
end

---@param arrays cudagrid.Held[]
---@param combine cudagrid.Combine
---@param carried? boolean
---@return cudagrid.Held
function Lowering:merge_arrays(arrays, combine, carried)
  local function part(key, index, lo, hi)
    local leaves = each(arrays, key, index)
    return not carried and all_same(leaves) and leaves[1]
      or combine(leaves, lo, hi)
  end
  local first, most = arrays[1], self:most()
  local array = { kind = "array", dtype = first.dtype, space = first.space }
  array.base, array.offset, array.extents, array.strides =
    part("base"), part("offset"), {}, {}
  for axis = 1, #first.extents do
    array.extents[axis] = part("extents", axis, 0, most)
    array.strides[axis] = part("strides", axis, -most, most)
  end
  array.whole = { name = "an array", shape = array.extents }
  if not carried and all_same(each(arrays, "whole")) then
    array.whole, array.argument = first.whole, first.argument
  end
  return array
end

---@param held cudagrid.Held[]
---@param slot? cudagrid.Slot The slot that holds them; nil for lowering's own variables.
---@param combine cudagrid.Combine
---@param carried? boolean Whether the paths are the trips of a loop.
---@return cudagrid.Held
function Lowering:merge(held, slot, combine, carried)
  if not carried and all_same(held) then return held[1] end
  for _, one in ipairs(held) do
    if not one or one.kind == "unset" then return one or Lowering.NIL end
  end
  if not held[1].kind then
    if not (slot and carried) then return combine(held) end
    return combine(held, self:range_in(slot))
  elseif held[1].kind == "tile" then
    local cells, dtype = {}, slot and find(slot).type.dtype
    local element = carried and dtype and types.dtypes[dtype].type or {}
    for i = 1, #held[1].cells do
      cells[i] = combine(each(held, "cells", i), element.lo, element.hi)
    end
    return { kind = "tile", cells = cells }
  elseif held[1].kind == "twin" then
    local double, rough = combine(each(held, "double")), false
    for _, twin in ipairs(held) do
      rough = rough or not carried and twin.rough
    end
    return Lowering.new_twin(double, combine(each(held, "single")), rough)
  end
  local type = find(find(slot).type)
  -- Each trip would use the same memory for its new table.
  if type.mutable and carried then return CARRIED end
  if held[1].kind == "array" then
    return self:merge_arrays(held, combine, carried)
  end
  if type.mutable then return { kind = "unset", spill = type } end
  local cells = {}
  for i = 1, #held[1].cells do
    local cell = Lowering.cell_slot(type, i)
    cells[i] = self:merge(each(held, "cells", i), cell, combine, carried)
  end
  return { kind = "table", cells = cells }
end
