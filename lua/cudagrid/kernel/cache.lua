-- Keeps the compiler's answers on disk, so that a later run need not ask again. The
-- files themselves, and the part of each key that names the build, are in
-- src/kernel/cache.h.
local core = require "cudagrid.core"

local cache = {}

---Writes strings, whole numbers, booleans and tables of those as a string. Equal values
---give equal strings.
---@param value any
---@return string
local function encode(value)
  if type(value) == "string" then return "s" .. #value .. ":" .. value end
  if type(value) == "number" then return ("n%.0f:"):format(value) end
  if type(value) == "boolean" then return value and "t:" or "f:" end
  local fields = {}
  for key, item in pairs(value) do
    fields[#fields + 1] = encode(key) .. encode(item)
  end
  table.sort(fields)
  return "l" .. #fields .. ":" .. table.concat(fields)
end

---@param text string
---@param at integer
---@return any value, integer after
local function decode(text, at)
  local tag, digits, after = text:match("^(.)(%-?%d*):()", at)
  local n = tonumber(digits)
  if tag == "s" then return text:sub(after, after + n - 1), after + n end
  if tag ~= "l" then return n or tag == "t", after end
  local fields = {}
  for _ = 1, n do
    local key
    key, after = decode(text, after)
    fields[key], after = decode(text, after)
  end
  return fields, after
end

---Tells how the running Lua treats numbers. The operations' kernels also read its two
---constants, which a script could have changed.
---@return string
local function number_model()
  local kind = math.type and "integers"
    or rawget(_G, "jit") and "jit"
    or "floats"
  return ("%s %.17g %.17g"):format(kind, math.pi, math.huge)
end

---Gives what an earlier run got from `work` for this question, or else calls `work` and
---keeps its answer.
---@generic T: table
---@param question fun(): table Gives all that the answer depends on.
---@param work fun(): T
---@return T
function cache.answer(question, work)
  if not core.has_cache() then return work() end
  local key = number_model() .. encode(question())
  local kept = core.recall(key)
  if kept then return (decode(kept, 1)) end
  local answer = work()
  core.remember(key, encode(answer))
  return answer
end

return cache
