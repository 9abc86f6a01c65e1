-- Checks, and the code that a thread runs when it fails one: it claims the
-- stream's record, fills it if it is the first, and ends. See core/failure.h.
local Builder = require "cudagrid.compiler.ir.init"
local errors = require "cudagrid.compiler.errors"
local layout = require "cudagrid.compiler.layout"
local number = require "cudagrid.compiler.number"

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

---@param format string
---@param ... any
function Emitter:write_cold(format, ...)
  self.cold[#self.cold + 1] = format:format(...)
end

---@param check cudagrid.Value
---@return integer
function Emitter:message(check)
  local text = ("%s: %s%s\n  in kernel '%s', %s"):format(
    errors.place(check.at),
    check.text,
    errors.excerpt(check.at),
    self.definition.name,
    layout.holes.thread
  )
  if not self.numbers[text] then
    table.insert(self.messages, text)
    self.numbers[text] = #self.messages
  end
  return self.numbers[text]
end

---Widens a value here, so that the threads that pass do not.
---@param v cudagrid.Value
---@param to string
function Emitter:show(v, to)
  if v.type == "f32" then
    local wide = self:temporary("f64")
    self:write_cold("cvt.f64.f32 %s, %s;", wide, self:operand(v))
    return self:write_cold("mov.b64 %s, %s;", to, wide)
  end
  local base, offset = Builder.split(v)
  if not base or v.type == "f64" then
    base, offset = v, 0
  end
  if v.type == "f64" or base.value or not Emitter.is_narrow(base) then
    self:write_cold("mov.b64 %s, %s;", to, self:operand(base, 64))
  else
    self:write_cold(
      "cvt.%s %s, %s;",
      base.lo >= 0 and "u64.u32" or "s64.s32",
      to,
      self:operand(base)
    )
  end
  if offset ~= 0 then
    self:write_cold("add.s64 %s, %s, %s;", to, to, number.text(offset))
  end
end

function Emitter.effects.checks(out, statement)
  local checks = statement.checks
  local label, all = "$F" .. checks[1].id, out:operand(checks[1].args[1])
  for i = 2, #checks do
    local both = out:temporary("bool")
    out:write(
      statement,
      "and.pred %s, %s, %s;",
      both,
      all,
      out:operand(checks[i].args[1])
    )
    all = both
  end
  out:write(statement, "@!%s bra %s;", all, label)
  for i, check in ipairs(checks) do
    out:write_cold("$F%d:", check.id)
    if checks[i + 1] then
      out:write_cold("%s bra $F%d;", out:guard(check.args[1]), checks[i + 1].id)
    end
    out:write_cold("mov.u32 %%message, %d;", out:message(check))
    for k = 2, #check.args do
      out:show(check.args[k], "%shown" .. k - 2)
    end
    out.most_shown = math.max(out.most_shown, #check.args - 1)
    out:write_cold("bra $failed;")
  end
end

function Emitter.effects.poll(out, poll)
  if not out.can_fail then return end
  local claim, last, own =
    out:temporary(64), out:temporary(32), out:temporary(32)
  local failed = out:temporary("bool")
  out:write(poll, "%s bra $L%d;", out:guard(poll.args[1], true), poll.id)
  out:write(poll, "ld.param.u64 %s, [$place+%d];", claim, layout.place.claim)
  out:write(poll, "ld.param.u32 %s, [$place+%d];", own, layout.place.serial)
  out:write(poll, "ld.volatile.global.u32 %s, [%s];", last, claim)
  out:write(poll, "setp.eq.u32 %s, %s, %s;", failed, last, own)
  out:write(poll, "@%s exit;", failed)
  out:write(poll, "$L%d:", poll.id)
end

function Emitter:report()
  local place, record = layout.place, layout.record
  local address, wide, origin =
    self:temporary(64), self:temporary(64), self:temporary(64)
  local word, late = self:temporary(32), self:temporary("bool")
  local function store(type, offset, value)
    self:write_cold("st.global.%s [%s+%d], %s;", type, address, offset, value)
  end
  self:write_cold("$failed:")
  self:write_cold("ld.param.u64 %s, [$place+%d];", address, place.claim)
  self:write_cold("ld.param.u32 %s, [$place+%d];", word, place.serial)
  self:write_cold("atom.global.exch.b32 %s, [%s], %s;", word, address, word)
  self:write_cold("setp.ne.u32 %s, %s, 0;", late, word)
  self:write_cold("@%s exit;", late)
  self:write_cold("ld.param.u64 %s, [$place+%d];", address, place.record)
  self:write_cold("ld.param.u64 %s, [$place+%d];", wide, place.module)
  store("u64", record.module, wide)
  for i, axis in ipairs { "x", "y", "z" } do
    self:write_cold("mov.u32 %s, %%tid.%s;", word, axis)
    store("u32", record.thread + 4 * (i - 1), word)
    self:write_cold("mov.u32 %s, %%ctaid.%s;", word, axis)
    self:write_cold(
      "ld.param.u64 %s, [$place+%d];",
      origin,
      place.origin + 8 * (i - 1)
    )
    self:write_cold("mad.wide.u32 %s, %s, 1, %s;", wide, word, origin)
    store("u64", record.block + 8 * (i - 1), wide)
  end
  for i = 0, self.most_shown - 1 do
    store("u64", record.values + 8 * i, "%shown" .. i)
  end
  self:write_cold("membar.sys;")
  store("u32", record.message, "%message")
  self:write_cold("exit;")
end
