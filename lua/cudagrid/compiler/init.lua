-- Lua to PTX. A kernel is defined once: lexer, parser, resolver. It is then
-- compiled for each signature: typer, lowering, schedule, emission.
local emit = require "cudagrid.compiler.emit.init"
local errors = require "cudagrid.compiler.errors"
local lower = require "cudagrid.compiler.lower.init"
local resolve = require "cudagrid.compiler.resolver"
local schedule = require "cudagrid.compiler.schedule"
local type_kernel = require "cudagrid.compiler.typer.init"

---The binding plans launches by the fields from `indexed` on.
---@class cudagrid.Definition
---@field name string
---@field syntax cudagrid.Syntax
---@field unchecked boolean
---@field registers? integer
---@field library fun(): string
---@field indexed boolean
---@field needs_shape boolean
---@field shared boolean
---@field collective boolean
---@field atomics boolean
---@field thread_idx integer A mask of the axes that are read, with 1 for x.
---@field block_idx integer
---@field block_dim integer

local compiler = {}

---@param definition cudagrid.Definition
---@param named table<string, boolean>
local function add_traits(definition, named)
  local function names(prefix)
    for name in pairs(named) do
      if name:sub(1, #prefix) == prefix then return true end
    end
    return false
  end
  for _, register in ipairs { "thread_idx", "block_idx", "block_dim" } do
    local name, mask = "cg." .. register, 0
    for axis, bit in pairs { x = 1, y = 2, z = 4 } do
      if named[name] or named[name .. "." .. axis] then mask = mask + bit end
    end
    definition[register] = mask
  end
  definition.needs_shape = names("cg.index") or names("cg.inside")
  definition.indexed = definition.needs_shape
    or definition.thread_idx + definition.block_idx == 0
  definition.shared, definition.atomics = names("cg.shared"), names("cg.atomic")
  definition.collective = names("cg.barrier")
    or names("cg.shuffle")
    or names("cg.ballot")
end

---@param f function|string
---@param options { env: table?, unchecked: boolean?, registers: integer? }
---@param host cudagrid.Host
---@return cudagrid.Definition
function compiler.define(f, options, host)
  local syntax, named = resolve(f, options.env or {}, host)
  local definition = {
    name = (syntax.name or "kernel"):sub(1, 60),
    syntax = syntax,
    unchecked = options.unchecked or false,
    registers = options.registers,
    library = function()
      return host.embedded("ptx/math.ptx")
    end,
  }
  add_traits(definition, named)
  return definition
end

---@class cudagrid.Variant
---@field ptx string
---@field messages string Each ends with a zero.
---@field shared number Dynamic bytes.
---@field axes? string If the kernel chose them.
---@field integers table<integer, true>
---@field widths table<integer, true>
---@field alignments table<integer, true>

---@param definition cudagrid.Definition
---@param signature cudagrid.Signature
---@return cudagrid.Variant
function compiler.compile(definition, signature)
  local syntax = definition.syntax
  local count = #syntax.params
  if #signature < count or #signature > count and not syntax.vararg then
    local message = "'%s' takes %s%d argument%s, got %d"
    local least, plural =
      syntax.vararg and "at least " or "", count == 1 and "" or "s"
    errors.refuse(
      nil,
      message,
      definition.name,
      least,
      count,
      plural,
      #signature
    )
  end
  local program = type_kernel(syntax, signature)
  local unit = lower(program, signature, definition)
  local ptx, messages, shared =
    emit(schedule(unit.code), unit.memory, signature, program.axes, definition)
  messages[#messages + 1] = ""
  return {
    ptx = ptx,
    messages = table.concat(messages, "\0"),
    shared = shared,
    axes = signature.any_launch and program.axes or nil,
    integers = program.integers,
    widths = unit.findings.widths,
    alignments = unit.findings.alignments,
  }
end

return compiler
