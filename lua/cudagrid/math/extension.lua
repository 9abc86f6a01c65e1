-- What the math library needs beyond the kernel language. Loading this file teaches
-- it to the compiler, which only happens when cudagrid is built. The result is
-- the library's `cg`.
local builtins = require "cudagrid.compiler.typer.builtin"
local types = require "cudagrid.compiler.types"

local Emitter = require "cudagrid.compiler.emit.state"
local Lowering = require "cudagrid.compiler.lower.state"
require "cudagrid.compiler.lower.thread" -- Its rule for arguments is replaced below.

---@diagnostic disable-next-line: deprecated
local unpack = table.unpack or unpack

---@class cudagrid.MathBuiltins
---@field fma fun(a: number, b: number, c: number): number
---@field cast fun(x: number, dtype: string): any
---@field bitcast fun(x: number, dtype: string): any
---@field idiv fun(a: number, b: number): integer
---@field trunc fun(x: number): number
---@field table fun(count: integer, value: any): any[]
---@field ptx fun(dtype: string, template: string, ...: number): any An instruction that gives $0, of the dtype T, from the operands $1 and so on.
---@field rarely fun(f: function, x: number, y: number?): number Calls f out of line, so that copies of the caller share it.
---@field lookup fun(list: string, index: integer): integer A u32 from constant memory, by an index from 0.
local cg = {}

builtins["cg.ptx"] = function(typer, call, args)
  local dtype = args[1].value
  local operands = { unpack(args, 3) }
  local type = types.dtypes[dtype].type
  for i, operand in ipairs(operands) do
    if operand.type.weak then operands[i] = typer:convert(operand, type) end
  end
  local node = typer:emit("ptx", type, call.at, operands)
  node.template = args[2].value:gsub("T", dtype):gsub("%$0", "#1")
  return node
end

function Lowering.rules.ptx(low, node)
  local type, operands, widths = node.type, {}, {}
  for i, arg in ipairs(node.args) do
    operands[i], widths[i] = low:value(arg), arg.type.bits
  end
  local v = low.b:instruction(
    60,
    node.template,
    type.machine,
    operands,
    type.lo,
    type.hi
  )
  v.widths = widths
  return v
end

builtins["cg.rarely"] = function(typer, call, args)
  local callee = table.remove(args, 1).func
  typer.signature.rare[callee.name] = callee
  return typer:apply(callee.name, call.at, args, true)
end

builtins["cg.lookup"] = function(typer, call, args)
  local node = typer:emit("lookup", types.u32, call.at, { args[2] })
  node.list = args[1].value
  return node
end

function Lowering.rules.lookup(low, node)
  local list = low.b:pure("symbol", "int", {}, nil, nil, "$" .. node.list)
  local place = { space = "const", dtype = "u32", base = list }
  place.offset = low:value(node.args[1])
  return low:load(place)
end

-- A function has its operands and its result in registers; see emit/library.lua.
function Lowering.rules.argument(low, node)
  local bits = node.type == types.f64 and 64 or 32
  local template = ("mov.b%d #1, %%in%d;"):format(bits, node.position)
  return low.b:instruction(
    60,
    template,
    node.type.machine,
    {},
    node.type.lo,
    node.type.hi
  )
end

function Lowering.rules.result(low, node)
  low.b:effect("result", nil, { low:as(node.args[1], node.type) })
end

function Emitter.effects.result(out, statement)
  local v = statement.args[1]
  out:write(statement, "mov.%s %%out, %s;", Emitter.bits(v), out:operand(v))
end

-- The compiler knows a builtin by its value in Lua, so each needs a distinct one.
for path in pairs(builtins) do
  local name = path:match("^cg%.([%w_]+)$")
  if name then cg[name] = {} end
end

return cg
