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

---Is like `read`, but also takes the first key's value by itself, before any options, as
---in a:sum(1) and a:sum({1, 2}, {keepdims = true}).
---@param given any
---@param keys string
---@param more? any
---@return table
function option.lone(given, keys, more, ...)
  if type(given) == "table" and rawget(given, 1) == nil then
    return option.read(given, keys, more, ...)
  end
  local key, options = keys:match("%S+"), {}
  if type(more) ~= "table" then core.nothing_more(more) end
  for name, value in next, option.read(more, keys, ...) do
    options[name] = value
  end
  if given == nil then return options end
  if options[key] ~= nil then
    core.raise(("the %s is given twice"):format(key))
  end
  options[key] = given
  return options
end

---Gives an option that must be one of some words. The first is the default.
---@param options table
---@param key string
---@param words string Such as "xy ij".
---@return string
function option.word(options, key, words)
  local given = options[key]
  for word in words:gmatch("%S+") do
    if given == nil or given == word then return word end
  end
  local advice = type(given) == "string" and core.hint(given, words) or nil
  return core.refuse(given, key, "one of " .. words, advice)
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
