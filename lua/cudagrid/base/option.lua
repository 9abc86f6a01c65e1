-- Reads and checks the table of options that ends a call.
local core = require "cudagrid.core"

local option = {}

---Gives the options as a table, and refuses an unknown key or a further argument.
---@param given any A table, or nil.
---@param keys string Such as "axis keepdims".
---@param ... any The arguments after the options.
---@return table
function option.read(given, keys, ...)
  core.options(given, keys)
  core.nothing_more(...)
  return given or {}
end

---Is like `read`, but also takes the first key's value by itself, as in a:sum(1).
---@param given any
---@param keys string
---@return table
function option.lone(given, keys, ...)
  if type(given) ~= "table" then given = { [keys:match("%S+")] = given } end
  return option.read(given, keys, ...)
end

---Gives an option that must be nil or of this Lua type.
---@param options table
---@param key string
---@param kind "boolean"|"table"
---@return any
function option.typed(options, key, kind)
  local value = options[key]
  if value == nil or type(value) == kind then return value end
  core.refuse(value, key, kind == "table" and "a table" or "true or false")
end

---Gives an option that must be nil or a finite number.
---@param options table
---@param key string
---@param least? number
---@return number?
function option.finite(options, key, least)
  local x = options[key]
  if x == nil or type(x) == "number" and x - x == 0 and x >= (least or x) then
    return x
  end
  core.refuse(
    x,
    key,
    least and ("a finite number of %d or more"):format(least)
      or "a finite number"
  )
end

---@param min number
---@param max number
function option.refuse_range(min, max)
  local message = "min must not be above max, got %s and %s"
  core.raise(message:format(core.describe(min), core.describe(max)))
end

return option
