-- Checks that several tables of options share.
local core = require "cudagrid.core"

local option = {}

---Options, of which one may be given by itself.
---@param given any
---@param lone string That one's key.
---@param keys string
---@param ... any Must be nothing.
---@return table
function option.read(given, lone, keys, ...)
  local named = type(given) == "table" and given or { [lone] = given }
  core.options(named, keys)
  core.nothing_more(...)
  return named
end

---@param named table
---@param key string
---@return boolean?
function option.flag(named, key)
  local value = named[key]
  if value ~= nil and type(value) ~= "boolean" then
    core.raise(
      ("%s must be true or false, got %s"):format(key, core.describe(value))
    )
  end
  return value
end

---@param min number
---@param max number
function option.check_range(min, max)
  if min <= max then return end
  local message = "min must not be above max, got %s and %s"
  core.raise(message:format(core.describe(min), core.describe(max)))
end

return option
