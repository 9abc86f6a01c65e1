-- The functions that operations run on the device. Each is resolved once, and
-- then specialised by binding constants to its first parameters, which are
-- spelled in capitals unless they are functions.
local compile = require "cudagrid.compile"

---@class cudagrid.Code: cudagrid.Definition
---@field age integer
---@field bindings table A tree, by the constants in turn.
---@field kernel? userdata

---@alias cudagrid.Function cudagrid.Code|function

local code = { BLOCK = 256 }

---@type table<function, cudagrid.Code>
local known = {}
local count = 0

---@param definition cudagrid.Definition
---@return cudagrid.Code
local function adopt(definition)
  ---@cast definition cudagrid.Code
  count = count + 1
  definition.age, definition.bindings, definition.kernel = count, {}, nil
  return definition
end

---@param f function|string
---@param settings table As for cg.kernel.
---@return cudagrid.Code
function code.define(f, settings)
  return adopt(compile.define(f, settings))
end

---One of the library's, whose indices are trusted. Those with bit operators are
---strings, which any Lua can load.
---@param f function|string
---@param env? table
---@return cudagrid.Code
function code.own(f, env)
  local own = code.define(f, { env = env, unchecked = "built_in" })
  own.syntax.at.chunk.built_in = true
  return own
end

---@param value any
---@return any
local function resolved(value)
  if type(value) ~= "function" then return value end
  known[value] = known[value] or code.own(value)
  return known[value]
end

---The youngest function keeps the result, so all that is made for one of the
---user's goes when that does.
---@param f cudagrid.Function
---@param ... cudagrid.Function|number|string|boolean
---@return cudagrid.Code
function code.bind(f, ...)
  local list = { f, ... }
  local keeper = resolved(f)
  for i = 1, 1 + select("#", ...) do
    list[i] = resolved(list[i] or false)
    if type(list[i]) == "table" and list[i].age > keeper.age then
      keeper = list[i]
    end
  end
  local node = keeper.bindings
  for _, constant in ipairs(list) do
    node[constant] = node[constant] or {}
    node = node[constant]
  end
  if not node[code] then
    local callee = table.remove(list, 1)
    node[code] = adopt(compile.run("bind", callee, list))
  end
  return node[code]
end

---@param f cudagrid.Function
---@return userdata
function code.kernel(f)
  f = resolved(f)
  f.kernel = f.kernel or compile.kernel(f, { block = code.BLOCK })
  return f.kernel
end

return code
