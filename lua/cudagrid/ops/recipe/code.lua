-- Defines the functions that operations run on the device. Each is defined once, and
-- then specialised by binding constants to its first parameters. Throughout ops/, such
-- parameters are spelled in capitals, unless they take functions.
--
-- cudagrid's own functions are only noted here. The compiler reads one when it must
-- compile a kernel with it, which the kernel cache often saves.
local abi = require "cudagrid.abi"
local compile = require "cudagrid.kernel.compile"

---@class cudagrid.Code: cudagrid.Subject
---@field lasting boolean It is false for a user's function, and for whatever is bound to one.
---@field bindings table The results of `bind`, in a tree with a level for each constant.
---@field kernel? userdata
---@field registers? integer The most registers that a thread may use.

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

---@param f function|string
---@param registers? integer
---@param inlines? boolean
---@param lasting boolean
---@return cudagrid.Code
local function built_in(f, registers, inlines, lasting)
  local own = adopt(compile.own(f, registers, inlines), lasting)
  own.registers = registers
  return own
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
  known[registers or "any"] = defined
  defined[f] = defined[f] or built_in(f, registers, nil, true)
  return defined[f]
end

local written = setmetatable({}, { __mode = "v" })

---Is like `own`, for text that a program has written. There is no end to such texts, so
---each lasts only as long as something uses it.
---@param text string
---@param registers? integer
---@param inlines? true As a kernel, it has its math functions written out in place.
---@return cudagrid.Code
function code.written(text, registers, inlines)
  local key = ("%s %s %s"):format(tostring(registers), tostring(inlines), text)
  local f = written[key] or built_in(text, registers, inlines, false)
  written[key] = f
  return f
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
  node[code].registers = list[1].registers
  return node[code]
end

---Gives a kernel that calls f, with each counter and each whole vector among its
---arguments inside a table, by which skeleton/kit.lua knows them.
---@param f cudagrid.Function
---@param arguments any[] Views and counts.
---@param is_fused? true
---@return cudagrid.Function
function code.marking(f, arguments, is_fused)
  local names, passed, is_needed = {}, {}, is_fused or false
  for i, v in ipairs(arguments) do
    local form = type(v) == "table"
      and (
        v.source == abi.FROM_NOWHERE and v.role and "{layout = %s, sum = 0}"
        or v.whole and "{whole = %s}"
      )
    names[i], is_needed = "a" .. i, is_needed or type(form) == "string"
    passed[i] = (form or "%s"):format(names[i])
  end
  if not is_needed then return f end
  local text = ("function(f, %s) return f(%s) end"):format(
    table.concat(names, ", "),
    table.concat(passed, ", ")
  )
  return code.bind(code.written(text, resolved(f).registers, is_fused), f)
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
