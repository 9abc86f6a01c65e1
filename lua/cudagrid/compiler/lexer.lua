-- Splits source text into tokens. It reads any Lua from 5.1 to 5.5 and LuaJIT,
-- since a kernel's whole file is parsed.
local errors = require "cudagrid.compiler.errors"
local set_of = require "cudagrid.compiler.set"

local find, sub, match, byte =
  string.find, string.sub, string.match, string.byte

---@class cudagrid.Chunk
---@field name string
---@field text string With "\n" for each line end.
---@field built_in? boolean It is one of cudagrid's own files.
---@field floats? boolean It is a user's file on a Lua that has no integers.

---@class cudagrid.Token
---@field kind string "name", "number", "string", "eof", or else its text.
---@field text string As it is spelled.
---@field value? string A string's contents, with its escapes decoded.
---@field first integer Its place in the chunk's text.
---@field line integer
---@field chunk cudagrid.Chunk

local FIXED = set_of [[and break do else elseif end false for function if in
  local nil not or repeat return then true until while + - * / % ^ # & ~ | << >>
  // == ~= <= >= < > = ( ) { } [ ] :: ; : , . .. ...]]

local ESCAPES =
  { a = "\a", b = "\b", f = "\f", n = "\n", r = "\r", t = "\t", v = "\v" }
local NAME = "^[A-Za-z_\128-\255][A-Za-z0-9_\128-\255]*"
local NEWLINE, QUOTE, APOSTROPHE, MINUS, DOT, BRACKET = byte("\n\"'-.[", 1, -1)
local ZERO, NINE = byte("09", 1, -1)

---Drops what Lua's own loader drops, and makes all line ends alike.
---@param text string
---@return string
local function normalise(text)
  text = text:gsub("^\239\187\191", ""):gsub("^#[^\r\n]*", "")
  if not find(text, "\r", 1, true) then return text end
  return (
    text:gsub("[\r\n]+", function(run)
      local lines = run:gsub("\r\n", "."):gsub("\n\r", ".")
      return ("\n"):rep(#lines)
    end)
  )
end

---@param code integer
---@return string
local function utf8_of(code)
  local tail, room = "", 128
  while code >= room do
    tail = string.char(128 + code % 64) .. tail
    code, room = math.floor(code / 64), room == 128 and 32 or room / 2
  end
  return string.char((tail == "" and 0 or 256 - 2 * room) + code) .. tail
end

---Decodes the escape after a backslash, and gives its meaning and its length.
---@param text string
---@param at integer
---@return string, integer
local function escape(text, at)
  local decimal = match(text, "^%d%d?%d?", at)
  if decimal then return string.char(tonumber(decimal) % 256), #decimal end
  local hex = match(text, "^x(%x%x)", at)
  if hex then return string.char(tonumber(hex, 16)), 3 end
  local spelled, code = match(text, "^(u{0*(%x%x?%x?%x?%x?%x?%x?)})", at)
  if code then return utf8_of(tonumber(code, 16)), #spelled end
  local c = sub(text, at, at)
  if c == "z" then return "", #match(text, "^z%s*", at) end
  return ESCAPES[c] or c, 1
end

---@param text string
---@param first integer
---@return integer? last, string? value
local function quoted(text, first)
  local parts, at = {}, first + 1
  local stops = "[\\\n" .. sub(text, first, first) .. "]"
  while true do
    local stop = find(text, stops, at)
    if not stop or byte(text, stop) == NEWLINE then return nil end
    parts[#parts + 1] = sub(text, at, stop - 1)
    if byte(text, stop) == byte(text, first) then
      return stop, table.concat(parts)
    end
    local meaning, length = escape(text, stop + 1)
    parts[#parts + 1], at = meaning, stop + 1 + length
  end
end

---@param text string
---@param first integer
---@return integer? last, string? value
local function bracketed(text, first)
  local level, start = match(text, "^%[(=*)%[\n?()", first)
  local stop, last = find(text, "]" .. level .. "]", start, true)
  return last, stop and sub(text, start, stop - 1)
end

---@param text string
---@param first integer
---@return integer last
local function numeral(text, first)
  local sign = find(text, "^0[xX]", first) and "^[pP][+-]" or "^[eE][+-]"
  local after = match(text, "^[%w_.]*()", first)
  if find(text, sign, after - 1) then
    after = match(text, "^[%w_.]*()", after + 1)
  end
  return after - 1
end

---@param text string
---@param at integer
---@return string kind, integer? last, string? value
local function scan(text, at)
  if at > #text then return "eof", at end
  local _, last = find(text, NAME, at)
  if last then return "name", last end
  local c, d = byte(text, at, at + 1)
  local digit = c == DOT and d or c
  if digit >= ZERO and digit <= NINE then
    return "number", numeral(text, at)
  elseif c == QUOTE or c == APOSTROPHE then
    return "string", quoted(text, at)
  elseif c == BRACKET and find(text, "^%[=*%[", at) then
    return "string", bracketed(text, at)
  elseif c == MINUS and d == MINUS then
    if find(text, "^%[=*%[", at + 2) then
      return "comment", bracketed(text, at + 2)
    end
    return "comment", (find(text, "\n", at, true) or #text + 1) - 1
  end
  last = math.min(at + 2, #text)
  while last > at and not FIXED[sub(text, at, last)] do
    last = last - 1
  end
  return "symbol", last
end

---@param name string For messages.
---@param source string
---@return cudagrid.Token[]
local function lex(name, source)
  local text = normalise(source)
  local chunk, tokens = { name = name, text = text }, {}
  local line, line_end = 1, find(text, "\n", 1, true)
  local at = find(text, "[^ \t\n\v\f]")
  while true do
    local first = at or #text + 1
    while line_end and line_end < first do
      line, line_end = line + 1, find(text, "\n", line_end + 1, true)
    end
    local kind, last, value = scan(text, first)
    local spelled = sub(text, first, last)
    local token = {
      kind = FIXED[spelled] and spelled or kind,
      text = spelled,
      value = value,
      first = first,
      line = line,
      chunk = chunk,
    }
    if not last then errors.refuse(token, "this %s has no end", kind) end
    if kind ~= "comment" then tokens[#tokens + 1] = token end
    if not at then return tokens end
    at = find(text, "[^ \t\n\v\f]", last + 1)
  end
end

return lex
