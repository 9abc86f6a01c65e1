-- Looks inside the arguments of a launch: for their sizes, which a time depends on, and
-- for their arrays, which the launch may change.
local core = require "cudagrid.core"

local arguments = {}

---Gives what a time may depend on in a value, as data that the kernel cache can have in a
---key. That is everything but addresses and the elements of arrays.
---@param value any
---@param arrays? cudagrid.Array[] The arrays within the value are added to this.
---@param seen? table<table, boolean> The tables that the value is inside of.
---@return any
function arguments.outline(value, arrays, seen)
  arrays, seen = arrays or {}, seen or {}
  local kind = type(value)
  if kind == "number" then return ("%.17g"):format(value) end
  if kind == "string" or kind == "boolean" then return value end
  if core.is_array(value) then
    if not core.is_live(value) then
      core.refuse(value, "an array in args", "live")
    end
    arrays[#arrays + 1] = value
    return { value.dtype, value.shape, value.strides, value.pinned }
  elseif getmetatable(value) == "cudagrid.argument" then
    local parts = core.open_argument(value)
    return { tostring(value), arguments.outline(parts, arrays, seen) }
  elseif kind ~= "table" or seen[value] then
    return kind
  end
  local fields = {}
  seen[value] = true
  for key, item in next, value do
    fields[arguments.outline(key)] = arguments.outline(item, arrays, seen)
  end
  seen[value] = nil
  return fields
end

---Copies those of some arrays that can be written.
---@param arrays cudagrid.Array[]
---@return fun() restore Queues the copies back.
---@return fun() free
function arguments.save(arrays)
  local copies = {}
  for _, array in ipairs(arrays) do
    if not array.read_only then
      copies[array] = copies[array] or array:copy()
    end
  end
  local function restore()
    for array, copy in next, copies do
      if core.is_live(array) then array:copy_from(copy) end
    end
  end
  local function free()
    for _, copy in next, copies do
      copy:free()
    end
    copies = {}
  end
  return restore, free
end

return arguments
