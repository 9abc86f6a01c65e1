-- Compiles Lua to PTX. A kernel is defined once, by the lexer, parser and
-- resolver. It is then compiled for each signature, which describes the
-- arguments and the launch, by the typer, lowering, scheduling, widening,
-- overlapping and emission.
--
-- Most modules of those later stages are loaded only when a signature is compiled, so
-- a kernel that is found in the kernel cache does not pay for them.
local capture = require "cudagrid.compiler.capture"
local classes = require "cudagrid.compiler.classes"
local errors = require "cudagrid.compiler.errors"
local fingerprint = require "cudagrid.compiler.fingerprint"
local new_captor = require "cudagrid.compiler.resolver"
local types = require "cudagrid.compiler.types"
local watch = require "cudagrid.compiler.watch"

---A defined kernel. The binding plans launches by the fields from `indexed` on.
---@class cudagrid.Definition
---@field name string
---@field syntax cudagrid.Syntax
---@field unchecked boolean|"built_in" The last drops index checks only in cudagrid's own lines.
---@field registers? integer
---@field stages? integer How many buffers each tile that a loop loads ahead has.
---@field inlines? boolean Its math functions are written out in place, though that takes longer.
---@field named table<string, boolean> The builtins in its source.
---@field find_change? fun(): cudagrid.Watch?, any Finds a stale captured value; nil if none can change.
---@field captured table Lets the classes of its arguments be captured later.
---@field layouts? cudagrid.Layout[] Those of the tables that it has been given.
---@field library fun(): string Gives the PTX of the math library.
---@field runtime cudagrid.Runtime
---@field reads_ids boolean It names one of CUDA's indices or extents.
---@field indexed boolean Each thread has one element of the launch's shape, and spare threads end.
---@field needs_shape boolean It names cg.index or cg.inside.
---@field tiles boolean It names a builtin that makes a tile.
---@field shared boolean
---@field collective boolean It names a barrier, a shuffle or a ballot.
---@field atomics boolean
---@field thread_idx integer A mask of the axes that are read, with 1 for x.
---@field block_idx integer
---@field block_dim integer
---@field compile? function This and the next six are added for the binding to call.
---@field check? function
---@field slicer? function
---@field params? function
---@field text? function
---@field spread? function
---@field place? function

local compiler = { fingerprint = fingerprint }

---@param definition cudagrid.Definition
---@param named table<string, boolean>
local function add_traits(definition, named)
  local function names(prefix)
    for name in pairs(named) do
      if name:sub(1, #prefix) == prefix then return true end
    end
    return false
  end
  definition.tiles = named["cg.tile"] or named["cg.load_tile"] or false
  for _, register in ipairs { "thread_idx", "block_idx", "block_dim" } do
    local name, mask = "cg." .. register, 0
    for axis, bit in pairs { x = 1, y = 2, z = 4 } do
      if named[name] or named[name .. "." .. axis] then mask = mask + bit end
    end
    definition[register] = mask
  end
  if definition.tiles then definition.thread_idx = 1 + 2 + 4 end
  definition.reads_ids = names("cg.thread_idx")
    or names("cg.block_")
    or names("cg.grid_dim")
  definition.needs_shape = names("cg.index") or names("cg.inside")
  definition.indexed = definition.needs_shape
    or definition.thread_idx + definition.block_idx == 0
  definition.shared, definition.atomics = names("cg.shared"), names("cg.atomic")
  definition.collective = definition.tiles
    or names("cg.barrier")
    or names("cg.shuffle")
    or names("cg.ballot")
end

---@param f function|string
---@param options { env: table?, unchecked: boolean|"built_in"?, registers: integer?, stages: integer? }
---@param runtime cudagrid.Runtime
---@return cudagrid.Definition
function compiler.define(f, options, runtime)
  local captor = new_captor(options.env or {}, runtime)
  local syntax, named = captor:kernel(f), captor.mentioned
  local watched = classes.finish(captor, syntax.free_names)
  local definition = {
    name = (syntax.name or "kernel"):sub(1, 60),
    syntax = syntax,
    named = named,
    captured = capture.suspend(captor),
    find_change = watch.finder(watched, captor.strings, runtime),
    unchecked = options.unchecked or false,
    registers = options.registers,
    stages = options.stages,
    runtime = runtime,
    library = function()
      return assert(runtime.source("=math.ptx"))
    end,
  }
  add_traits(definition, named)
  return definition
end

---@param value cudagrid.Definition|number|string|boolean
---@param at cudagrid.Token
---@return cudagrid.Syntax
local function literal(value, at)
  local kind = type(value)
  if kind == "table" then
    return { op = "helper", at = at, func = value.syntax }
  end
  if kind == "boolean" then return { op = tostring(value), at = at } end
  if kind == "string" then return { op = kind, at = at, value = value } end
  return { op = kind, at = at, value = value + 0.0, integer = true }
end

---Defines a function that only calls f.
---@param f cudagrid.Definition
---@param args cudagrid.Syntax[]
---@param params? cudagrid.Declaration[] Without these, it takes `...`.
---@return cudagrid.Definition
local function wrap(f, args, params)
  local at, wrapper = f.syntax.at, {}
  local call = { op = "call", at = at, callee = literal(f, at), args = args }
  for key, value in pairs(f) do
    wrapper[key] = value
  end
  wrapper.syntax = {
    op = "function",
    at = at,
    params = params or {},
    vararg = not params,
    body = { { op = "return", at = at, values = { call } } },
  }
  return wrapper
end

---Defines `function(...) return f(c1, c2, ...) end`. The constants are integers,
---strings, booleans and other definitions, which add nothing to f's traits.
---@param f cudagrid.Definition
---@param constants any[]
---@return cudagrid.Definition
function compiler.bind(f, constants)
  local at, args = f.syntax.at, {}
  for i, value in ipairs(constants) do
    args[i] = literal(value, at)
  end
  args[#args + 1] = { op = "...", at = at }
  return wrap(f, args)
end

---@param definition cudagrid.Definition
---@param given integer
local function check_count(definition, given)
  local syntax = definition.syntax
  local count = #syntax.params
  if given < count or given > count and not syntax.vararg then
    local message = "'%s' takes %s%d argument%s, got %d"
    local least, plural =
      syntax.vararg and "at least " or "", count == 1 and "" or "s"
    errors.refuse(nil, message, definition.name, least, count, plural, given)
  end
end

-- A launch is planned by these before its arguments are known.
local PLANNED = "tiles shared collective thread_idx block_idx block_dim"

---Defines f as a function of the numbers and arrays in its arguments; see spread.lua.
---@param f cudagrid.Definition
---@param layout cudagrid.Layout
---@param runtime cudagrid.Runtime
---@return cudagrid.Definition
function compiler.spread(f, layout, runtime)
  check_count(f, #layout)
  local captor = new_captor(f.captured.env, runtime)
  local args, params, find_change =
    require "cudagrid.compiler.spread"(f, layout, captor)
  local wrapper, named = wrap(f, args, params), captor.mentioned
  for name in pairs(f.named) do
    named[name] = true
  end
  wrapper.named, wrapper.find_change = named, find_change
  add_traits(wrapper, named)
  for trait in PLANNED:gmatch("%S+") do
    if wrapper[trait] ~= f[trait] then
      errors.refuse(
        f.syntax.at,
        "a method of an argument of '%s' uses its block or the indices of CUDA, which "
          .. "a launch must know ahead; call it by its class, as in Class.method(object)",
        f.name
      )
    end
  end
  return wrapper
end

---A kernel as compiled for one signature.
---@class cudagrid.Variant
---@field ptx string
---@field messages string The texts of its checks and prints, each ended by a zero byte.
---@field shared number The bytes of dynamic shared memory that it needs.
---@field needs_block boolean Its result may depend on the block, which cg.kernel was not given.
---@field axes? string The signature's `axes`, if the kernel chose them itself.
---@field integers table<integer, true> The plain arguments that are integers.
---@field sizes table<integer, true> The arguments whose `bits` or `large` it relies on.
---@field written table<integer, true> The arrays that it may change.
---@field read table<integer, true> The arrays whose elements it may read.
---@field covered table<integer, true> The arrays in which every thread sets its own element.
---@field widths table<integer, true> The arrays whose `width` it relies on.
---@field lengths table<integer, true> The arrays whose `length` it relies on.
---@field alignments table<integer, true> The arrays whose `alignment` it relies on.
---@field early table<integer, true> The arrays whose `steady` it relies on.

---@param definition cudagrid.Definition
---@param signature cudagrid.Signature
---@return cudagrid.Program
local function typed(definition, signature)
  check_count(definition, #signature)
  if
    definition.needs_shape
    and signature.layout
    and not (signature.axes or signature.any_launch)
  then
    errors.refuse(
      nil,
      "a method of an argument of '%s' uses cg.index() or cg.inside(); launch it "
        .. "with kernel:over(shape)",
      definition.name
    )
  end
  local function library(name)
    return require "cudagrid.compiler.complex"(definition.runtime, name)
  end
  return require "cudagrid.compiler.typer.init"(
    definition.syntax,
    signature,
    library
  )
end

---The types that a function returns as a helper with such arguments, and which
---of the plain numbers among them it takes for integers.
---@param definition cudagrid.Definition
---@param signature cudagrid.Signature
---@return { [integer]: cudagrid.Type, integers: table<integer, true> } # Each type has only its plain fields.
function compiler.results(definition, signature)
  signature.as_helper = true
  local program = typed(definition, signature)
  local list = { integers = program.integers }
  for i, node in ipairs(program.results) do
    local type = node.type
    list[i] = {
      kind = type.kind,
      name = type.name,
      machine = type.machine,
      weak = type.weak,
      data = type.data,
    }
    local re = type.meta and type.meta.is_complex and type.fields.re
    local part = re and types.find(re).type
    if part then -- A complex value is told by its parts.
      list[i] = { kind = "complex", name = part.name, machine = part.machine }
      list[i].weak, list[i].data = part.weak, part.data
    end
  end
  return list
end

---@param definition cudagrid.Definition
---@param signature cudagrid.Signature
---@return cudagrid.Variant
function compiler.compile(definition, signature)
  local emit = require "cudagrid.compiler.emit.init"
  local lower = require "cudagrid.compiler.lower.init"
  local schedule = require "cudagrid.compiler.schedule"
  local widen = require "cudagrid.compiler.widen"
  local program = typed(definition, signature)
  local unit = lower(program, signature, definition)
  local code = schedule(unit.code)
  local needs_block = definition.reads_ids
    and not signature.block
    and not require "cudagrid.compiler.index"(code)
  code = widen(code, signature, unit.findings)
  if signature.overlaps then
    code = require "cudagrid.compiler.overlap"(code, signature, unit.findings)
  end
  local ptx, messages, shared =
    emit(code, unit.memory, signature, program, definition)
  messages[#messages + 1] = ""
  return {
    ptx = ptx,
    messages = table.concat(messages, "\0"),
    shared = shared,
    needs_block = needs_block,
    axes = signature.any_launch and program.axes or nil,
    integers = program.integers,
    sizes = program.sizes,
    written = unit.findings.written,
    read = unit.findings.read,
    covered = require "cudagrid.compiler.cover"(program.body, {}),
    widths = unit.findings.widths,
    lengths = program.lengths,
    alignments = unit.findings.alignments,
    early = unit.findings.early,
  }
end

return compiler
