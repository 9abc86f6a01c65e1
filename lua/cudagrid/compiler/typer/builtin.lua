-- Everything that a kernel can name without defining it, by its name in Lua.
local abi = require "cudagrid.abi"
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

local Typer = require "cudagrid.compiler.typer.state"
require "cudagrid.compiler.typer.class"
require "cudagrid.compiler.typer.cuda"
require "cudagrid.compiler.typer.tile"
require "cudagrid.compiler.typer.complex" -- It extends the builtins of the others.

local builtins, constant, refuse = Typer.builtins, Typer.constant, errors.refuse

---@diagnostic disable-next-line: deprecated
local unpack = table.unpack or unpack

---@class cudagrid.Call
---@field name string
---@field at cudagrid.Token
---@field syntax cudagrid.Syntax
---@field count? integer How many results are used; nil if all are.

---A builtin is a function that types a call and gives its results. One that is
---not called, such as cg.thread_idx, is instead a table with a function `value`.
---@alias cudagrid.Builtin fun(typer: cudagrid.Typer, call: cudagrid.Call, args: cudagrid.Node[]): cudagrid.Node?, ...

local MAX_PRINTED = abi.MAX_PRINTED

---@type cudagrid.Builtin
function builtins.print(typer, call, given)
  local args, imaginary = {}, {}
  for _, arg in ipairs(given) do
    if Typer.is_complex(arg) then
      local re, im = typer:parts(arg, call.at, "a value to print")
      args[#args + 1], imaginary[#args + 2], arg = re, true, im
    end
    args[#args + 1] = arg
  end
  if #args > MAX_PRINTED then
    refuse(call.at, "print takes at most %d values in a kernel", MAX_PRINTED)
  end
  for _, arg in ipairs(args) do
    if
      arg.type ~= types.string
      and arg.type ~= types.none
      and arg.type ~= types.bool
    then
      Typer.number(arg, call.at, "a value to print")
    end
  end
  typer:emit("print", nil, call.at, args).imaginary = imaginary
end

---@param typer cudagrid.Typer
---@param call cudagrid.Call
---@param test cudagrid.Node
---@param message? cudagrid.Node
---@param ... cudagrid.Node The values for the holes in the message.
local function insist(typer, call, test, message, ...)
  if message and message.type ~= types.string then
    refuse(call.at, "the message of %s must be a constant string", call.name)
  end
  typer:emit("assert", nil, call.at, { test, ... }).message = message
      and message.value
    or "assertion failed!"
  if test.value == false then typer.reachable = false end
end

---In the library's own code, numbers may follow the message, one for each of
---its holes. cudagrid.abi lists the kinds of holes.
---@type cudagrid.Builtin
function builtins.assert(typer, call, args)
  Typer.arity(call, args, 1, call.at.chunk.built_in and math.huge or 2)
  insist(typer, call, Typer.truth(args[1]), unpack(args, 2))
  return unpack(args)
end

---@type cudagrid.Builtin
function builtins.error(typer, call, args)
  Typer.arity(call, args, 1, 2) -- a level changes nothing
  insist(typer, call, constant(types.bool, false, call.at), args[1])
end

---In cudagrid's own code, core.raise refuses the kernel, unless constants rule the call out.
---@type cudagrid.Builtin
builtins["core.raise"] = function(_, call, args)
  refuse(call.at, "%s", args[1].value)
end

---@type cudagrid.Builtin
builtins["core.in_kernel"] = function(_, call)
  return constant(types.bool, true, call.at)
end

---@type cudagrid.Builtin
function builtins.select(_, call, args)
  Typer.arity(call, args, 1, math.huge)
  local n, count = args[1].value, #args - 1
  if n == "#" then return constant(types.int, count, call.at) end
  if args[1].type.kind ~= "integer" or not n or n == 0 or n < -count then
    refuse(call.at, "select takes '#' or a constant position; or index {...}")
  end
  return unpack(
    args,
    math.floor(math.min(n > 0 and n or count + n + 1, #args)) + 1
  )
end

---@type cudagrid.Builtin
function builtins.unpack(typer, call, args)
  Typer.arity(call, args, 1, 3)
  local items = typer:items(args[1], call)
  local ends = { 1, #items }
  for i = 2, #args do
    local n = args[i].type.kind == "integer" and args[i].value
    if not n or n < 3 - i or n > #items + 3 - i then
      refuse(call.at, "%s takes constant positions within its table", call.name)
    end
    ends[i - 1] = math.floor(n)
  end
  return unpack(items, ends[1], ends[2])
end
builtins["table.unpack"] = builtins.unpack

---@type cudagrid.Builtin
function builtins.type(_, call, args)
  Typer.arity(call, args, 1, 1)
  local type = args[1].type
  local name = types.is_number(type) and "number" or type.kind
  return constant(types.string, name == "array" and "userdata" or name, call.at)
end

---@type cudagrid.Builtin
function builtins.ipairs(_, call)
  refuse(
    call.at,
    "a kernel's only iterator is ipairs, as in for i, v in ipairs(t)"
  )
end

builtins.pairs = builtins.ipairs

return builtins
