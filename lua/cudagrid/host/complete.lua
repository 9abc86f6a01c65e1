-- Completes the name before the cursor, as the tab key does at the prompt.
local core = require "cudagrid.core"
local entry = require "cudagrid.host.entry"

local WIDTH = 80
local DEEPEST = 8 -- A chain of __index tables may be a ring.

---Gives the tables whose keys are a value's fields and methods.
---@param value any
---@return table[]
local function homes_of(value)
  local homes, meta = {}, getmetatable(value)
  local class = type(meta) == "string" and core[meta:match("^cudagrid%.(.*)")]
  if class then return { class.members } end
  if rawequal(value, entry.scope) then return { value, _G } end
  if rawequal(value, core.public) then -- It has the methods of arrays, but not their fields.
    local methods = {}
    for name, member in next, core.array.members do
      methods[name] = type(member) == "function" and member or nil
    end
    return { value, methods }
  end
  for _ = 1, DEEPEST do
    if type(value) == "table" then homes[#homes + 1] = value end
    meta = getmetatable(value)
    value = type(meta) == "table" and rawget(meta, "__index") or nil
    if type(value) ~= "table" then break end
  end
  return homes
end

---@param value any
---@param start string
---@param only_functions boolean
---@return string[] names They are sorted.
local function names_in(value, start, only_functions)
  local names, seen = {}, {}
  for _, home in ipairs(homes_of(value)) do
    for name, member in next, home do
      if
        type(name) == "string"
        and name:find(start == "" and "^%a[%w_]*$" or "^[%a_][%w_]*$")
        and name:sub(1, #start) == start
        and not seen[name]
        and (type(member) == "function" or not only_functions)
      then
        names[#names + 1], seen[name] = name, true
      end
    end
  end
  table.sort(names)
  return names
end

---@param names string[]
---@return string
local function in_columns(names)
  local width, cells = 0, {}
  for _, name in ipairs(names) do
    width = math.max(width, #name + 2)
  end
  local columns = math.max(1, math.floor(WIDTH / width))
  for i, name in ipairs(names) do
    local gap = i % columns == 0 and "\n" or (" "):rep(width - #name)
    cells[i] = name .. (i < #names and gap or "")
  end
  return table.concat(cells)
end

---It only follows names, as in `a.device:me`, since a call could do anything.
---@param before string The line up to the cursor.
---@return string insertion, string listing
local function complete(before)
  if before:find("^%s*$") then return "  ", "" end
  local typed = before:gsub("%.%.", " "):match("[%w_.:]*$")
  local path, start = typed:match("^(.-)([%w_]*)$")
  if not typed:find("^[%a_]") then return "", "" end
  local value = entry.scope ---@type any
  for name in path:gmatch("[%w_]+") do
    value = value[name]
  end
  local names = names_in(value, start, path:find(":$") ~= nil)
  if not names[1] then return "", "" end
  local first, last, shared = names[1], names[#names], #start
  while shared < #first and first:byte(shared + 1) == last:byte(shared + 1) do
    shared = shared + 1
  end
  local is_stuck = shared == #start and #names > 1
  return first:sub(#start + 1, shared), is_stuck and in_columns(names) or ""
end

return complete
