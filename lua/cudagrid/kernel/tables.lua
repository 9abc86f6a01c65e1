-- Tables as arguments of a Lua kernel. A launch spreads each table out into its numbers
-- and arrays, which are passed as other arguments are. The kernel is compiled for each
-- *layout*, which is all that it needs to put the tables together again.
local abi = require "cudagrid.abi"
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"

local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

local MAX_DEPTH = 8 -- This also ends a cycle.
local TOO_MANY = ("is past the limit of %d numbers and arrays; "):format(
  abi.MAX_ARGUMENTS
) .. "if they are data, upload them with cg.array"

---The layout of one value. A table's parts are its items, and then its fields by name.
---@class cudagrid.Part
---@field kind "passed"|"table"|"left out"
---@field name string Its path from the kernel's parameter.
---@field key? string|integer
---@field meta? table
---@field [integer] cudagrid.Part

---@class cudagrid.Layout
---@field [integer] cudagrid.Part
---@field places string[] What an error calls each value that is passed.
---@field definition cudagrid.Definition The kernel, as a function of those values.

---Whatever else a table holds, such as a string or a function, stays on the host.
---@param value any
---@return string
local function kind_of(value)
  local kind = type(value)
  if kind == "table" then return kind end
  local is_passed = kind == "number"
    or kind == "boolean"
    or kind == "userdata" and (core.is_array(value) or core.scalar(value))
  return is_passed and "passed" or "left out"
end

---Whether a table has this layout. Meanwhile, adds what is passed to `values`.
---@param part cudagrid.Part
---@param value table
---@param values table
---@return boolean
local function gather(part, value, values)
  local count = 0
  for _ in next, value do
    count = count + 1
  end
  if count ~= #part or not rawequal(getmetatable(value), part.meta) then
    return false
  end
  for i = 1, count do
    local inner = part[i]
    local held = rawget(value, inner.key)
    local kind = held ~= nil and kind_of(held)
    if kind ~= inner.kind then return false end
    if kind == "passed" then
      values.n = values.n + 1
      values[values.n] = held
    end
    if kind == "table" and not gather(inner, held, values) then return false end
  end
  return true
end

---@param value table
---@return (string|integer)[]? keys Nil unless all are names, or the positions of a list.
local function keys_of(value)
  local keys, names, count = {}, {}, 0
  while rawget(value, #keys + 1) ~= nil do
    keys[#keys + 1] = #keys + 1
  end
  for key in next, value do
    count, names[#names + 1] = count + 1, type(key) == "string" and key or nil
  end
  table.sort(names)
  for _, name in ipairs(names) do
    keys[#keys + 1] = name
  end
  return #keys == count and keys or nil
end

---@param definition cudagrid.Definition
---@param arguments table The arguments, and their count as `n`.
---@return cudagrid.Layout
local function lay_out(definition, arguments)
  local layout = { places = {} }

  local function describe(value, name, argument, depth)
    local part = { kind = kind_of(value), name = name }
    local place = depth > 0 and ("'%s' in %s"):format(name, argument)
      or argument
    local function refuse(problem)
      core.raise(("%s of '%s' %s"):format(place, definition.name, problem))
    end
    if part.kind == "passed" or depth == 0 and part.kind ~= "table" then
      part.kind, layout.places[#layout.places + 1] = "passed", place
      if #layout.places > abi.MAX_ARGUMENTS then refuse(TOO_MANY) end
    elseif part.kind == "table" then
      local keys = keys_of(value)
      if not keys then
        refuse("must have only named fields, and items in order")
      end
      if depth >= MAX_DEPTH then
        refuse("is nested too deeply; does it hold itself?")
      end
      part.meta = getmetatable(value)
      if not pcall(setmetatable, value, part.meta) then
        refuse("has a metatable that __metatable hides")
      end
      for i, key in
        ipairs(keys --[[@as table]])
      do
        local step = type(key) == "string" and "." .. key
          or ("[%d]"):format(key)
        part[i] =
          describe(rawget(value, key), name .. step, argument, depth + 1)
        part[i].key = key
      end
    end
    return part
  end

  for i = 1, arguments.n do
    local decl = definition.syntax.params[i]
    layout[i] =
      describe(arguments[i], decl and decl.name or "...", "argument #" .. i, 0)
  end
  layout.definition = compile.spread(definition, layout)
  return layout
end

---The values to pass, with their count as `n`, if the arguments have this layout.
---@param layout cudagrid.Layout
---@param arguments table
---@return table?
local function values_of(layout, arguments)
  local values = { n = 0 }
  if #layout ~= arguments.n then return nil end
  for i, part in ipairs(layout) do
    local value = arguments[i]
    if (type(value) == "table") ~= (part.kind == "table") then return nil end
    if part.kind ~= "table" then
      values.n = values.n + 1
      values[values.n] = value
    elseif not gather(part, value, values) then
      return nil
    end
  end
  return values
end

---Gives the number of the arguments' layout in `definition.layouts`, and the values to pass.
---@param definition cudagrid.Definition
---@return integer, any ...
local function spread(definition, ...)
  local layouts, arguments =
    assert(definition.layouts), { n = select("#", ...), ... }
  local number, values = 0, nil
  while not values do
    number = number + 1
    if not layouts[number] then
      -- Defining runs finalizers, which may add layouts of their own.
      local layout = lay_out(definition, arguments)
      layouts[#layouts + 1] = layout
    end
    values = values_of(layouts[number], arguments)
  end
  compile.check(layouts[number].definition)
  return number, unpack(values, 1, values.n)
end

return spread
