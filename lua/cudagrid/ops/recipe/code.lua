-- Defines the functions that operations run on the device. Each is defined once, and
-- then specialised by binding constants to its first parameters. Throughout ops/, such
-- parameters are spelled in capitals, unless they take functions.
local abi = require "cudagrid.abi"
local compile = require "cudagrid.kernel.compile"

---@class cudagrid.Code: cudagrid.Definition
---@field lasting boolean It is false for a user's function, and for whatever is bound to one.
---@field bindings table The results of `bind`, in a tree with a level for each constant.
---@field kernel? userdata

---@alias cudagrid.Function cudagrid.Code|function

local code = { BLOCK = abi.STEP_BLOCK } -- Every operation's blocks have this many threads.

-- The definitions of cudagrid's own functions, by their limit on registers or "any".
---@type table<integer|"any", table<function|string, cudagrid.Code>>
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

---Defines one of cudagrid's own functions, whose indices are not checked. Functions
---with bit operators are given as source text, since not every Lua can load them.
---@param f function|string
---@param registers? integer The most registers that a thread may use.
---@return cudagrid.Code
function code.own(f, registers)
  local defined = known[registers or "any"] or {}
  if defined[f] then return defined[f] end
  known[registers or "any"] = defined
  local settings = { unchecked = "built_in", registers = registers }
  defined[f] = adopt(compile.define(f, settings), true)
  defined[f].syntax.at.chunk.built_in = true
  return defined[f]
end

---@param value any
---@return any
local function resolved(value)
  return type(value) == "function" and code.own(value) or value
end

---Gives f with its first parameters set to these constants. The result is cached in f,
---or in a user's function among the constants, so that it is collected with that
---function.
---@param f cudagrid.Function
---@param ... cudagrid.Function|number|string|boolean
---@return cudagrid.Code
function code.bind(f, ...)
  local list, count = { f, ... }, 1 + select("#", ...)
  local keeper = resolved(f)
  for i = 1, count do
    local constant = list[i] or false ---@type any
    local kind = type(constant)
    list[i] = kind == "function" and code.own(constant) or constant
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
