-- The last stage of the compiler: it writes scheduled code out as a PTX module.
local abi = require "cudagrid.abi"
local number = require "cudagrid.compiler.number"

---@class cudagrid.Emitter
---@field heads string[] The prototypes and math functions that precede the kernel.
local Emitter = require "cudagrid.compiler.emit.state"
require "cudagrid.compiler.emit.effect"
require "cudagrid.compiler.emit.failure"
require "cudagrid.compiler.emit.half"
require "cudagrid.compiler.emit.inline"
require "cudagrid.compiler.emit.library"
require "cudagrid.compiler.emit.print"
require "cudagrid.compiler.emit.value"

---The head of a module, in the oldest version of PTX that has the target.
---@param target number A fraction stands for a target such as sm_90a.
---@return string
function Emitter.header(target)
  local version = target > 90 and "8.0" or target == 90 and "7.8" or "7.0"
  local name = ("sm_%.0f%s"):format(target - target % 1, target % 1 > 0 and "a" or "")
  return (".version %s\n.target %s\n.address_size 64"):format(version, name)
end

local MOST_STATIC = 48 * 1024 -- bytes of shared memory
local ENDS_A_RUN = { label = true, jump = true, poll = true }

---Declares the shared and local variables. Past the static limit, the shared
---ones become parts of the launch's dynamic memory.
---@param memory { space: string, bytes: number, symbol: string, alignment: number? }[] Only the first may have an alignment.
---@return string[] declarations, number dynamic_bytes
function Emitter:lay_out(memory)
  local declarations, offsets, total = {}, {}, 0
  for _, variable in ipairs(memory) do
    if variable.space == "shared" then
      offsets[variable.symbol], total =
        number.text(total), total + math.ceil(variable.bytes / 16) * 16
    end
  end
  if total > MOST_STATIC then
    self.symbols = offsets
    table.insert(self.data, (".extern .shared .align %d .b8 $shared[];"):format(memory[1].alignment or 16))
  end
  for _, v in ipairs(memory) do
    if not self.symbols[v.symbol] then
      declarations[#declarations + 1] = (".%s .align %d .b8 %s[%.0f];"):format(
        v.space,
        v.alignment or 16,
        v.symbol,
        v.bytes
      )
    end
  end
  return declarations, total > MOST_STATIC and total or 0
end

---@param declarations string[]
function Emitter:declare_registers(declarations)
  local function declare(format, ...)
    declarations[#declarations + 1] = format:format(...)
  end
  for _, class in ipairs(Emitter.CLASSES) do
    local count = self.counts[class[1]]
    if count then
      declare(".reg .%s %%%s<%d>;", class[2], class[1], count + 1)
    end
  end
  if self.can_fail then declare(".reg .b32 %%message;") end
  if self.shown[1] then
    declare(".reg .b64 %%shown<%d>;", #self.shown + 1)
    declare(".reg .b32 %%short<%d>;", #self.shown + 1)
  end
  for i, truth in ipairs { "false", "true" } do
    if self.names[truth] then
      declare(".reg .pred %%%s;", truth)
      declare("setp.ne.u32 %%%s, 0, %d;", truth, i - 1)
    end
  end
end

---Appends the statements' lines to `body`. Each change of source line gets a
---".loc", which tools and the CPU device cite.
---@param code cudagrid.Value[]
---@param body string[]
function Emitter:collect(code, body)
  local files, last = {}, {}
  for _, statement in ipairs(code) do
    if statement.used then
      body[#body + 1] = ("$L%d:"):format(statement.id)
      body[#body + 1] = statement.rolled and '.pragma "nounroll";' or nil
    end
    local at = statement.at
    if
      self.lines[statement]
      and (at.line ~= last.line or at.chunk.name ~= last.chunk.name)
    then
      if not files[at.chunk.name] then
        files[#files + 1], files[at.chunk.name] = at.chunk, #files + 1
        local name = at.chunk.name:gsub("[^ -~]", "?"):gsub('["\\]', "?")
        table.insert(self.data, ('.file %d "%s"'):format(#files, name))
      end
      body[#body + 1], last =
        (".loc %d %d 0"):format(files[at.chunk.name], at.line), at
    end
    for _, lines in ipairs { self.before, self.moves, self.lines, self.after } do
      for _, line in ipairs(lines[statement] or {}) do
        body[#body + 1] = line
      end
    end
  end
end

---@param signature cudagrid.Signature
---@param axes? string
---@return string
function Emitter:heading(signature, axes)
  local params = {}
  for i = 1, #signature + 1 do
    local facts = signature[i]
    local size = not facts and abi.place.extent + 8 * #(axes or "")
      or facts.form == "array" and 8 + 16 * facts.rank
      or 16
    params[i] = ("\n  .param .align %d .b8 $%s[%d]"):format(
      facts and 8 or 16,
      facts and i or "place",
      size
    )
  end
  local name, block = self.definition.name:gsub("[^%w]", "_"), signature.block
  local registers = self.definition.registers
  return (".visible .entry lua_%s(%s)%s%s"):format(
    name,
    table.concat(params, ","),
    block and ("\n.reqntid %d, %d, %d"):format(block[1], block[2], block[3])
      or "",
    registers and ("\n.maxnreg %d"):format(registers) or os.getenv "MINCTA" and "\n.minnctapersm 1" or ""
  )
end

---Writes the instructions of all statements, and of the values that they use.
---@param code cudagrid.Value[]
function Emitter:write_all(code)
  self:survey(code)
  for i, statement in ipairs(code) do
    if ENDS_A_RUN[statement.op] then self.ending = nil end
    if statement.effect then
      Emitter.effects[statement.op](self, statement, code[i + 1])
    end
    self:drain()
  end
  while self.waiting[1] do
    self.queue[1] = table.remove(self.waiting)
    self:drain()
  end
end

---@param code cudagrid.Value[]
---@param memory table[]
---@param signature cudagrid.Signature
---@param axes? string
---@param definition cudagrid.Definition
---@return string ptx, string[] messages, number dynamic_shared
local function emit(code, memory, signature, axes, definition)
  local self = Emitter.new(definition)
  local body, dynamic = self:lay_out(memory)
  self:write_all(code)
  local reporter = self.can_fail and self:report(code)
  if self.calls[1] then self:link() end
  self:declare_registers(body)
  self:collect(code, body)
  body[#body + 1] = "ret;"
  for _, line in ipairs(self.cold) do
    body[#body + 1] = line
  end
  -- For sm_60 the JIT keeps a warp in step on any GPU, and a lock would hang it.
  local least = signature.overlaps and 90 or signature.sm >= 70 and 70 or 60
  table.insert(self.data, 1, Emitter.header(math.max(self.target, least)))
  local ptx = ("%s\n%s\n%s\n{\n  %s\n}\n%s"):format(
    table.concat(self.data, "\n"),
    table.concat(self.heads, "\n"),
    self:heading(signature, axes),
    (table.concat(body, "\n  "):gsub("\n  %$", "\n$")),
    reporter or "" -- It comes last, so that a reader meets the kernel first.
  )
  return ptx, self.messages, dynamic
end

return emit
