-- Refusals: the errors that the compiler raises for code that it cannot
-- compile. Each shows the line of source at fault.
local errors = {}

local WIDTH = 100 -- characters of a long line to show

---@class cudagrid.Refusal
---@field text string
---@field message string The text without its place.
---@field built_in? boolean Its place is in cudagrid's own code.
---@field is_refusal true
local Refusal = {}

---@param refusal cudagrid.Refusal
---@return string
function Refusal.__tostring(refusal)
  return refusal.text
end

---Blanks out control characters, which would shift the caret, or be taken for
---the holes that mark values in a failed check's message.
---@param text string
---@return string
function errors.plain(text)
  return (text:gsub("[^ -~\128-\255]", " "))
end

---@param at cudagrid.Token
---@return string
function errors.place(at)
  return ("%s:%d"):format(errors.plain(at.chunk.name), at.line)
end

---The token's line, with a caret under the token.
---@param at cudagrid.Token
---@return string
function errors.excerpt(at)
  local text = at.chunk.text
  local before = text:sub(math.max(1, at.first - WIDTH / 2), at.first - 1)
  before = before:reverse():match("^[^\n]*"):reverse():gsub("^[\128-\191]+", "")
  local after = text:sub(at.first, at.first + WIDTH):match("^[^\n]*")
  local indent = before:gsub("[\128-\191]", ""):gsub(".", " ")
  local line = errors.plain(before .. after)
  return ("\n%5d | %s\n      | %s^"):format(at.line, line, indent)
end

---@param at cudagrid.Token?
---@param message string
---@param ... any
function errors.refuse(at, message, ...)
  message = message:format(...)
  error(setmetatable({
    text = at and errors.place(at) .. ": " .. message .. errors.excerpt(at)
      or message,
    message = message,
    built_in = at and at.chunk.built_in,
    is_refusal = true,
  }, Refusal))
end

---Raises an error again. A refusal of cudagrid's own code moves to the user's call.
---@param problem any
---@param site? cudagrid.Token
function errors.blame(problem, site)
  if site and errors.is_refusal(problem) and problem.built_in then
    errors.refuse(site, "%s", problem.message)
  end
  error(problem, 0)
end

---Gives "; did you mean 'x'?" or "". It loads base/hint.lua only when called.
---@param typed any
---@param names cudagrid.Names
---@param elsewhere? cudagrid.Names
---@return string
function errors.hint(typed, names, elsewhere)
  return errors.plain(require "cudagrid.base.hint"(typed, names, elsewhere))
end

---A kernel's syntax may hold a refusal from an earlier copy of this module, so the
---metatable cannot tell.
---@param value any
---@return boolean
function errors.is_refusal(value)
  return type(value) == "table" and rawget(value, "is_refusal") == true
end

return errors
