-- The emitter's state, and its registers. A value's instructions are written
-- only once something asks for its register, and an integer's at the width that
-- is asked for. So an integer takes 32 bits if it fits them, or if only those
-- are used.
local Builder = require "cudagrid.compiler.ir.init"
local number = require "cudagrid.compiler.number"

---@alias cudagrid.Demand { value: cudagrid.Value, width: integer?, name: string }

---@class cudagrid.Emitter
---@field lines table<cudagrid.Value, string[]> The instructions of each statement.
---@field before table<cudagrid.Value, string[]> The moves to temporaries that precede a jump.
---@field moves table<cudagrid.Value, string[]> The moves into phis that follow those.
---@field after table<cudagrid.Value, string[]> The conversion of an integer to its other width.
---@field names table<string, string> The register of each value, by its id and class.
---@field queue cudagrid.Demand[] The values that are asked for and not yet written.
---@field waiting cudagrid.Demand[] Those that are put off until all else is written.
---@field counts table<string, integer> How many registers each class has.
---@field calls cudagrid.Value[] The calls into the math library.
---@field data string[] The module's variables.
---@field cold string[] The code that only failing threads run.
---@field messages string[]
---@field numbers table<string, integer> The index of each text in `messages`.
---@field symbols table<string, string> Offsets in dynamic shared memory.
---@field definition cudagrid.Definition
---@field can_fail boolean
---@field target number The newest architecture that one of its instructions needs.
---@field retries? integer How many atomic sums of half floats have been written.
local Emitter = {}
Emitter.__index = Emitter

---@type table<string, fun(out: cudagrid.Emitter, statement: cudagrid.Value, next: cudagrid.Value?)>
Emitter.effects = {}

---Each writes `v` into the register `to`, which is `width` bits if an integer.
---@type table<string, fun(out: cudagrid.Emitter, v: cudagrid.Value, to: string, width: integer)>
Emitter.values = {}

Emitter.CLASSES = {
  { "p", "pred" },
  { "h", "b16" },
  { "r", "b32" },
  { "d", "b64" },
  { "f", "f32" },
  { "x", "f64" },
}
local CLASS = { bool = "p", f32 = "f", f64 = "x", [32] = "r", [64] = "d" }

---@param definition cudagrid.Definition
---@return cudagrid.Emitter
function Emitter.new(definition)
  -- stylua: ignore
  return setmetatable({
    definition = definition, can_fail = false, target = 60,
    lines = {}, before = {}, moves = {}, after = {}, names = {}, queue = {},
    counts = {}, calls = {}, data = {}, cold = {}, messages = {}, numbers = {},
    symbols = {}, waiting = {}, heads = {},
  }, Emitter)
end

---@param v cudagrid.Value
---@return boolean
function Emitter.is_narrow(v)
  return Builder.is_i32(v) or Builder.is_u32(v)
end

---@param v cudagrid.Value
---@return integer
function Emitter.width(v)
  return Emitter.is_narrow(v) and 32 or 64
end

---@param list table<cudagrid.Value, string[]>
---@param statement cudagrid.Value
---@param line string
function Emitter.add(list, statement, line)
  list[statement] = list[statement] or {}
  table.insert(list[statement], line)
end

---@param statement cudagrid.Value
---@param format string
---@param ... any
function Emitter:write(statement, format, ...)
  Emitter.add(self.lines, statement, format:format(...))
end

---@param kind string|integer A value's type, an integer's width, or a class.
---@return string
function Emitter:temporary(kind)
  local class = CLASS[kind] or kind
  self.counts[class] = (self.counts[class] or 0) + 1
  return "%" .. class .. self.counts[class]
end

---@param n number
---@param width integer
---@return string
local function integer_text(n, width)
  if width == 32 then
    local _, low = number.halves(n)
    n = low >= 2 ^ 31 and n < 0 and low - 2 ^ 32 or low
  end
  return number.text(n)
end

---A value's register or literal.
---@param v cudagrid.Value
---@param width? integer An integer's width in bits; by default the least that holds it.
---@return string
function Emitter:operand(v, width)
  width = v.type == "int" and (width or Emitter.width(v)) or nil
  while
    v.op == "assume" and (width == 32 or not Emitter.is_narrow(v))
    or v.op == "halves" and width == 32
  do
    v = v.args[1]
  end
  if v.op == "constant" and v.type == "bool" then
    local truth = tostring(v.value) -- PTX has no literal predicates.
    self.names[truth] = "%" .. truth
    return self.names[truth]
  elseif v.op == "constant" then
    return width and integer_text(v.value, width)
      or number.literal(v.value, v.type)
  end
  local key = v.id .. CLASS[width or v.type]
  if not self.names[key] then
    self.names[key] = self:temporary(width or v.type)
    -- The low half of a variable waits, in case the whole is asked for too.
    local waits = v.op == "phi" and width == 32 and not Emitter.is_narrow(v)
    table.insert(
      waits and self.waiting or self.queue,
      { value = v, width = width, name = self.names[key] }
    )
  end
  return self.names[key]
end

---A condition, as the guard of an instruction.
---@param test cudagrid.Value
---@param negated? boolean
---@return string
function Emitter:guard(test, negated)
  if test.op == "not" then return self:guard(test.args[1], not negated) end
  return (negated and "@!" or "@") .. self:operand(test)
end

---The type that an instruction moves a value as.
---@param v cudagrid.Value
---@param width? integer
---@return string
function Emitter.bits(v, width)
  if v.type == "int" then return "b" .. (width or Emitter.width(v)) end
  return v.type == "bool" and "pred" or v.type
end

return Emitter
