-- Defines the functions that operations run on the device. Each is defined once, and
-- then specialised by binding constants to its first parameters. Throughout ops/, such
-- parameters are spelled in capitals, unless they take functions.
--
-- cudagrid's own functions are only noted here. The compiler reads one when it must
-- compile a kernel with it, which the kernel cache often saves.
local abi = require "cudagrid.abi"
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"

---@class cudagrid.Code: cudagrid.Subject
---@field lasting boolean It is false for a user's function, and for whatever is bound to one.
---@field bindings table The results of `bind`, in a tree with a level for each constant.
---@field kernel? userdata

---@alias cudagrid.Function cudagrid.Code|function

local code = { BLOCK = abi.STEP_BLOCK } -- Every operation's blocks have this many threads.

-- These are cudagrid's own functions, by their limit on registers or "any".
---@type table<integer|"any", table<function|string, cudagrid.Code>>
local known = {}

---@param subject cudagrid.Subject
---@param lasting boolean
---@return cudagrid.Code
local function adopt(subject, lasting)
  ---@cast subject cudagrid.Code
  subject.lasting, subject.bindings = lasting, {}
  return subject
end

---@param definition cudagrid.Definition A user's function, from compile.define.
---@return cudagrid.Code
function code.users(definition)
  return adopt(compile.subject_of(definition), false)
end

---Defines one of cudagrid's own functions, whose indices are not checked. Functions
---with bit operators are given as source text, since not every Lua can load them. The
---cache knows any other by its place, so it must be made only once, and not as one of
---several closures.
---@param f function|string
---@param registers? integer The most registers that a thread may use.
---@return cudagrid.Code
function code.own(f, registers)
  local defined = known[registers or "any"] or {}
  if defined[f] then return defined[f] end
  known[registers or "any"] = defined
  local function identify()
    if type(f) == "string" then return { f, registers } end
    local place = core.inspect(f)
    return { place.source .. ":" .. place.linedefined, registers }
  end
  local function define()
    local settings = { unchecked = "built_in", registers = registers }
    local definition = compile.define(f, settings)
    definition.name, definition.syntax.at.chunk.built_in = "operation", true
    return definition
  end
  defined[f] = adopt(compile.subject(identify, define), true)
  return defined[f]
end

---@param value any
---@return any
local function resolved(value)
  return type(value) == "function" and code.own(value) or value
end

---@param list any[] A function and its constants.
---@return cudagrid.Subject
local function bound(list)
  local function each(convert)
    local converted = {}
    for i, item in ipairs(list) do
      converted[i] = type(item) == "table" and convert(item) or item
    end
    return converted
  end
  local function identify()
    return { bound = each(function(item)
      return item.identify()
    end) }
  end
  local function define()
    local constants = each(compile.definition)
    return compile.run("bind", table.remove(constants, 1), constants)
  end
  return compile.subject(identify, define)
end

---Gives f with its first parameters set to these constants. The result is cached in f,
---or in a user's function among the constants, so that it is collected with that
---function.
---@param f cudagrid.Function
---@param ... cudagrid.Function|integer|string|boolean
---@return cudagrid.Code
function code.bind(f, ...)
  local list, count = { f, ... }, 1 + select("#", ...)
  local keeper = resolved(f)
  for i = 1, count do
    local constant = list[i] or false ---@type any
    list[i] = resolved(constant)
    if type(constant) == "table" and not constant.lasting then
      keeper = constant
    end
  end
  local node = keeper.bindings
  for i = 1, count do
    local branch = node[list[i]] or {}
    node[list[i]], node = branch, branch
  end
  node[code] = node[code] or adopt(bound(list), keeper.lasting)
  return node[code]
end

---@param f cudagrid.Function
---@return userdata
function code.kernel(f)
  f = resolved(f)
  if not f.kernel then
    local traits = { name = "operation", lasting = f.lasting }
    f.kernel = compile.kernel(f, traits, { block = code.BLOCK })
  end
  return f.kernel
end

return code
