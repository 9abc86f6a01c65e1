-- The functions that operations run on the device. Each is resolved once, and
-- then specialised by binding constants to its first parameters, which are
-- spelled in capitals unless they are functions.
local compile = require "cudagrid.kernel.compile"

---@class cudagrid.Code: cudagrid.Definition
---@field lasting boolean Unless it is the user's, or was made for one that is.
---@field bindings table A tree, by the constants in turn.
---@field kernel? userdata

---@alias cudagrid.Function cudagrid.Code|function

local code = { BLOCK = 256 }

---@type table<function, cudagrid.Code>
local known = {}

---@param definition cudagrid.Definition
---@param lasting boolean
---@return cudagrid.Code
local function adopt(definition, lasting)
  ---@cast definition cudagrid.Code
  definition.lasting, definition.bindings, definition.kernel = lasting, {}, nil
  return definition
end

---@param f function|string
---@param env? table
---@return cudagrid.Code
function code.users(f, env)
  return adopt(compile.define(f, { env = env }), false)
end

---One of the library's, whose indices are trusted unless the settings differ.
---Those with bit operators are strings, which any Lua can load.
---@param f function|string
---@param settings? table As for cg.kernel.
---@return cudagrid.Code
function code.own(f, settings)
  local own = compile.define(f, settings or { unchecked = "built_in" })
  own.syntax.at.chunk.built_in = true
  return adopt(own, true)
end

---@param value any
---@return any
local function resolved(value)
  if type(value) ~= "function" then return value end
  known[value] = known[value] or code.own(value)
  return known[value]
end

---The result is kept by f, or else by a user's function among the constants,
---so that all that is made for one of the user's goes when that does.
---@param f cudagrid.Function
---@param ... cudagrid.Function|number|string|boolean
---@return cudagrid.Code
function code.bind(f, ...)
  local list, count = { f, ... }, 1 + select("#", ...)
  local keeper = resolved(f)
  for i = 1, count do
    local constant = list[i] or false ---@type any
    local kind = type(constant)
    list[i] = kind == "function" and resolved(constant) or constant
    if kind == "table" and not constant.lasting then keeper = constant end
  end
  local node = keeper.bindings
  for i = 1, count do
    local branch = node[list[i]] or {}
    node[list[i]], node = branch, branch
  end
  if not node[code] then
    local callee = table.remove(list, 1)
    node[code] = adopt(compile.run("bind", callee, list), keeper.lasting)
  end
  return node[code]
end

---@param f cudagrid.Function
---@return userdata
function code.kernel(f)
  f = resolved(f)
  if not f.kernel then
    f.name = "operation"
    f.kernel = compile.kernel(f, { block = code.BLOCK })
  end
  return f.kernel
end

return code
