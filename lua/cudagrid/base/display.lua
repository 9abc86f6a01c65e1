-- Turns arrays, shapes, kernels and plain tables into the text that `print` shows.
local core = require "cudagrid.core"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MOST_SHOWN = 400 -- The most elements to show, since each is read from the device.
local GAP = 0 -- In a list of indices, this stands for those that are left out.

local display = {}

---Writes a whole number with all its digits, which `tostring` does not do on every Lua.
---@param n number
---@return string
function display.count(n)
  return ("%.0f"):format(n)
end

---@param list integer[]
---@param separator string
---@return string
function display.join(list, separator)
  local parts = {}
  for i, n in ipairs(list) do
    parts[i] = display.count(n)
  end
  return table.concat(parts, separator)
end

---@param shape integer[]
---@return string
function display.shape(shape)
  return #shape == 0 and "scalar" or display.join(shape, "x")
end

-- The metatable of the plain tables that we give out, so that they print.
display.Plain = {}

local WIDTH = 80 -- A table with a longer text than this gets a line for each item.
local DEEPEST = 4 -- Deeper tables are cut off, since a user may have made a cycle.

---@param value any
---@param depth integer
---@param budget { items: number } How many more items may be shown.
---@return string
local function plain_text(value, depth, budget)
  if type(value) == "string" then return ("%q"):format(value) end
  if
    type(value) == "number"
    and value % 1 == 0
    and math.abs(value) < 2 ^ 53
  then
    return display.count(value)
  end
  if
    type(value) ~= "table"
    or (getmetatable(value) or display.Plain) ~= display.Plain
  then
    return tostring(value)
  end
  if depth > DEEPEST then return "{...}" end
  local items, fields = {}, {}
  local function text_of(item)
    budget.items = budget.items - 1
    return plain_text(item, depth + 1, budget)
  end
  for i, item in ipairs(value) do
    if budget.items == 0 then break end
    items[i] = text_of(item)
  end
  local is_cut = false
  for key, item in pairs(value) do
    is_cut = not items[key] and budget.items == 0
    if is_cut then break end
    if not items[key] then
      fields[#fields + 1] = tostring(key) .. " = " .. text_of(item)
    end
  end
  table.sort(fields)
  fields[#fields + 1] = is_cut and "..." or nil
  for _, field in ipairs(fields) do
    items[#items + 1] = field
  end
  local line = "{" .. table.concat(items, ", ") .. "}"
  if #line <= WIDTH then return line end
  return "{" .. table.concat(items, ",\n"):gsub("\n", "\n ") .. "}"
end

---Writes a value as it would be inside a plain table.
---@param value any
---@param most? integer The most items to show, with those of inner tables.
---@return string
function display.text(value, most)
  return plain_text(value, 1, { items = most or math.huge })
end

display.Plain.__tostring = display.text

---Makes a table print its contents, and likewise each nested table that has no
---metatable.
---@generic T: table
---@param t T
---@return T
function display.plain(t)
  for _, item in pairs(t) do
    if type(item) == "table" and not getmetatable(item) then
      display.plain(item)
    end
  end
  return setmetatable(t, display.Plain)
end

---Chooses the indices to show along each axis. A small array shows all, and a large one
---only its edges. If there are many axes, the outer ones show fewer indices.
---@param array cudagrid.Array
---@return integer[][]
local function choose_indices(array)
  local shape, chosen, room = array.shape, {}, MOST_SHOWN
  for axis = #shape, 1, -1 do
    local extent, indices = shape[axis], {}
    local whole = array.size <= MOST_SHOWN and (axis < #shape or extent <= 16)
    local most = whole and extent or math.max(1, math.min(6, room))
    local tail = extent > most and math.floor(most / 2) or 0
    for i = 1, math.min(extent, most - tail) do
      indices[i] = i
    end
    if extent > most then indices[#indices + 1] = GAP end
    for i = extent - tail + 1, extent do
      indices[#indices + 1] = i
    end
    chosen[axis] = indices
    room = math.floor(room / math.min(extent, most))
  end
  return chosen
end

---Gives the array as nested braces with an "@" for each element, and the elements'
---texts.
---@param array cudagrid.Array
---@return string template, string[] cells
local function lay_out(array)
  local chosen, index, cells = choose_indices(array), {}, {}
  local function part(axis)
    if axis > #chosen then
      cells[#cells + 1] = core.element_text(array, 6, unpack(index))
      return "@"
    end
    local items = {}
    for n, i in ipairs(chosen[axis]) do
      index[axis] = i
      items[n] = i == GAP and "..." or part(axis + 1)
    end
    local space = axis == #chosen and " "
      or ("\n"):rep(math.min(2, #chosen - axis)) .. (" "):rep(axis)
    return "{" .. table.concat(items, "," .. space) .. "}"
  end
  return part(1), cells
end

---@param array cudagrid.Array
---@return string
function display.array(array)
  if not core.is_live(array) then return "freed array" end
  local head = ("%s %s %s %s"):format(
    array.dtype,
    tostring(array.shape),
    array.pinned and "pinned for" or "on",
    array.device.id
  )
  if array.size == 0 then return head .. "\n{}" end
  local template, cells = lay_out(array)
  local width, n = 0, 0
  for _, cell in ipairs(cells) do
    width = math.max(width, #cell)
  end
  local body = template:gsub("@", function()
    n = n + 1
    return (" "):rep(width - #cells[n]) .. cells[n]
  end)
  return head .. "\n" .. body
end

---@param param cudagrid.Param
---@return string
local function param_text(param)
  if param.kind == "pointer" then
    return (param.const and "const " or "") .. (param.dtype or "void") .. "*"
  elseif param.kind == "struct" and not param.dtype then
    return ("struct(%d)"):format(param.size)
  end
  return param.dtype or ("%s%d"):format(param.kind, 8 * param.size)
end

---@param kernel cudagrid.Kernel
---@return string
function display.kernel(kernel)
  local params = {}
  for i, param in ipairs(kernel.params) do
    params[i] = param_text(param)
  end
  return ("kernel %s(%s)"):format(kernel.name, table.concat(params, ", "))
    .. core.unchecked(kernel)
end

return display
