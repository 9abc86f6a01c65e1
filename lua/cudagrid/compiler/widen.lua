-- Makes one vector load of p[1], p[2], p[3] and p[4], if nothing with an effect
-- comes between them. The JIT would not, as it cannot know the row's alignment.
local abi = require "cudagrid.abi"

local WIDEST, WORD = abi.WIDEST_ACCESS, 4

---Loads from one address, by their constant offsets. An element may have several.
---@alias cudagrid.Places table<number, cudagrid.Value[]>

---@param places cudagrid.Places
---@param first cudagrid.Value
---@param bytes number
---@return cudagrid.Value[][]? piece The loads of each element, if all have some.
local function piece_at(places, first, bytes)
  local piece = {}
  for offset = 0, bytes - 1, first.size do
    local loads = places[first.immediate + offset]
    if not loads or loads[1].op ~= "load" then return nil end
    piece[#piece + 1] = loads
  end
  return piece
end

---Turns the loads into the parts of a vector, or into copies of those.
---@param piece cudagrid.Value[][]
local function join(piece)
  local first, parts = piece[1][1], {}
  local vector = { parts = parts }
  for key, value in pairs(first) do
    vector[key] = value
  end
  for i, loads in ipairs(piece) do
    parts[i] = loads[1]
    for k, load in ipairs(loads) do
      load.op = k == 1 and "part" or "copy"
      load.args = { k == 1 and vector or loads[1] }
    end
  end
end

---For each load of a constant column, the loads from the same address that no
---side effect or label separates from it.
---@param code cudagrid.Value[]
---@return table<cudagrid.Value, cudagrid.Places>
local function find_neighbours(code)
  local neighbours, run = {}, {}
  for _, statement in ipairs(code) do
    if statement.column then
      local address, immediate = statement.args[1], statement.immediate
      local places = run[address] or {}
      run[address], neighbours[statement] = places, places
      places[immediate] = places[immediate] or {}
      table.insert(places[immediate], statement)
    elseif statement.effect or statement.op == "label" then
      run = {}
    end
  end
  return neighbours
end

---@param code cudagrid.Value[] As scheduled.
---@param signature cudagrid.Signature
---@param findings cudagrid.Findings
---@return cudagrid.Value[]
local function widen(code, signature, findings)
  local neighbours = find_neighbours(code)
  for _, bytes in ipairs { WIDEST, WIDEST / 2 } do
    for _, load in ipairs(code) do
      local piece = neighbours[load]
        and load.op == "load"
        and load.size >= WORD
        and load.size < bytes
        and (load.column - 1) * load.size % bytes == 0
        and piece_at(neighbours[load], load, bytes)
      if piece then
        findings.alignments[load.argument] = true
        if signature[load.argument].alignment >= bytes then join(piece) end
      end
    end
  end
  local out, placed = {}, {}
  for _, statement in ipairs(code) do
    local vector = neighbours[statement]
      and statement.op == "part"
      and statement.args[1]
    if vector and not placed[vector] then
      out[#out + 1], placed[vector] = vector, true
    end
    out[#out + 1] = statement
  end
  return out
end

return widen
