-- Checks, and the code that a thread runs when it fails one: it claims the
-- failure slot, fills it if it is the first, and ends. See src/runtime/slot.h.
--
-- The JIT rejoins a warp's lanes where all the paths from a branch meet. If
-- every check led to one block, that block would be the meeting place, and the
-- lanes would stay apart after a loop. So only the checks of one straight run
-- of code share an ending, which is a call and an exit.
local Builder = require "cudagrid.compiler.ir.init"
local abi = require "cudagrid.abi"
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"

---@class cudagrid.Emitter
---@field endings string[] The label of each run's ending.
---@field shown integer[] The width in bits of each register that holds a value for a message.
---@field ending? string The label of the present run's ending, once the run has a check.
local Emitter = require "cudagrid.compiler.emit.state"

---@param format string
---@param ... any
function Emitter:write_cold(format, ...)
  self.cold[#self.cold + 1] = format:format(...)
end

---Gives a message its number. The texts stay on the CPU, and a thread names one.
---@param text string
---@return integer
function Emitter:number_of(text)
  if not self.numbers[text] then
    table.insert(self.messages, text)
    self.numbers[text] = #self.messages
  end
  return self.numbers[text]
end

---@param check cudagrid.Value
---@return integer
function Emitter:message(check)
  local text = ("%s: %s%s\n  in kernel '%s', %s"):format(
    errors.place(check.at),
    check.text,
    errors.excerpt(check.at),
    self.definition.name,
    abi.holes.thread
  )
  if check.at.chunk.built_in then
    local site = check.text:match("^" .. abi.holes.site) or ""
    text = site .. "in an array operation, " .. check.text:sub(#site + 1)
  end
  return self:number_of(text)
end

---Finds whether the kernel can fail, and how wide the values in its messages
---are. If they fit 32 bits, only the ending widens them, which saves the JIT a
---twentieth of its time on a small kernel.
---@param code cudagrid.Value[]
function Emitter:survey(code)
  self.endings, self.shown = {}, {}
  for _, statement in ipairs(code) do
    for _, check in ipairs(statement.checks or {}) do
      self.can_fail = true
      for k = 2, #check.args do
        local v = check.args[k]
        local fits = v.type == "int" and Builder.is_i32(v)
        self.shown[k - 1] = math.max(self.shown[k - 1] or 0, fits and 32 or 64)
      end
    end
  end
end

---Computes a message's value in the cold code, which passing threads never run.
---@param v cudagrid.Value
---@param place integer
function Emitter:show(v, place)
  local to, base, offset = "%shown" .. place, Builder.split(v)
  if not base or v.type ~= "int" then
    base, offset = v, 0
  end
  if self.shown[place] == 32 then
    local low = self:operand(base, 32)
    local step = base ~= v and self:operand(v.args[2], 32) or "0"
    return self:write_cold("add.s32 %%short%d, %s, %s;", place, low, step)
  end
  if v.type == "f32" then
    local wide = self:temporary("f64")
    self:write_cold("cvt.f64.f32 %s, %s;", wide, self:operand(v))
    return self:write_cold("mov.b64 %s, %s;", to, wide)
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
  if not out.ending then
    out.ending = "$E" .. checks[1].id
    table.insert(out.endings, out.ending)
  end
  for i, check in ipairs(checks) do
    out:write_cold("$F%d:", check.id)
    if checks[i + 1] then
      out:write_cold("%s bra $F%d;", out:guard(check.args[1]), checks[i + 1].id)
    end
    out:write_cold("mov.u32 %%message, %d;", out:message(check))
    for k = 2, #check.args do
      out:show(check.args[k], k - 1)
    end
    out:write_cold("bra %s;", out.ending)
  end
end

function Emitter.effects.poll(out, poll)
  if not out.can_fail then return end
  local claim, last, own =
    out:temporary(64), out:temporary(32), out:temporary(32)
  local failed = out:temporary("bool")
  out:write(poll, "%s bra $L%d;", out:guard(poll.args[1], true), poll.id)
  out:write(poll, "ld.param.u64 %s, [$place+%d];", claim, abi.place.claim)
  out:write(poll, "ld.param.u32 %s, [$place+%d];", own, abi.place.serial)
  out:write(poll, "ld.volatile.global.u32 %s, [%s];", last, claim)
  out:write(poll, "setp.eq.u32 %s, %s, %s;", failed, last, own)
  out:write(poll, "@%s exit;", failed)
  out:write(poll, "$L%d:", poll.id)
end

local ENDING = [[
{
  .reg .b32 %serial, %last;
  .reg .b64 %slot, %claim;<widening>
  ld.param.v2.u64 {%slot, %claim}, [$place+<slot>];
  ld.param.u32 %serial, [$place+<serial>];
  atom.global.exch.b32 %last, [%claim], %serial;
  <rest>
  }]]

local PARAMETERS = [[

  .reg .b64 %pair<4>;
  ld.param.v2.u64 {%pair0, %pair1}, [$place];
  ld.param.v2.u64 {%pair2, %pair3}, [$place+16];
  <guard>st.global.v2.u64 [%slot], {%pair0, %pair1};
  <guard>st.global.v2.u64 [%slot+16], {%pair2, %pair3};]]

-- The first thread stores what it has from the parameters before the call, since
-- passing all that would take more registers than most kernels need. Being accesses
-- of the kernel's own, these also keep the JIT from reloading its descriptor of
-- global memory before every other access, as it does around calls on sm_90.
local CALL = [[
.reg .pred %first;
  setp.eq.u32 %first, %last, 0;<first>
  call $report, (%slot, %claim, %serial, %last, %message<arguments>);
  exit;]]

local FUNCTION = [[
.func $report(.reg .b64 %slot, .reg .b64 %claim, .reg .b32 %serial,
  .reg .b32 %last, .reg .b32 %message<parameters>)
{
  <report>
}
]]

-- The CPU may read the failure slot at any time, so the serial number goes last.
local REPORT = [[
.reg .pred %late;
  .reg .b32 %w<6>;
  red.global.add.u64 [%claim+<count>], 1;
  setp.eq.u32 %late, %last, %serial;
  @%late exit;
  setp.ne.u32 %late, %last, 0;
  @%late st.volatile.global.u32 [%slot+<late>], %serial;
  @%late exit;<stores>
  mov.u32 %w0, %tid.x;
  mov.u32 %w1, %tid.y;
  mov.u32 %w2, %tid.z;
  mov.u32 %w3, %ctaid.x;
  mov.u32 %w4, %ctaid.y;
  mov.u32 %w5, %ctaid.z;
  st.global.v4.u32 [%slot+<message>], {%message, %w0, %w1, %w2};
  st.global.v4.u32 [%slot+<block>], {%w3, %w4, %w5, 0};
  membar.sys;
  st.volatile.global.u32 [%slot+<published>], %serial;
  exit;]]

---Whether a jump goes back over a check.
---@param code cudagrid.Value[]
---@return boolean
local function checks_in_a_loop(code)
  local checks, before = 0, {}
  for _, statement in ipairs(code) do
    if statement.op == "checks" then checks = checks + 1 end
    before[statement] = checks
    if
      statement.op == "jump" and (before[statement.label] or checks) < checks
    then
      return true
    end
  end
  return false
end

---Writes the endings, and gives the function that they call. Most small kernels
---have one ending, in no loop, and are quicker to compile and to run without a call.
---@param code cudagrid.Value[]
---@return string?
function Emitter:report(code)
  local holes = {
    slot = abi.place.slot,
    serial = abi.place.serial,
    published = abi.slot.serial,
    late = abi.slot.late,
    message = abi.slot.message,
    block = abi.slot.block,
    count = abi.claim.count,
    arguments = "",
    parameters = "",
    stores = "",
    widening = "",
  }
  local function fill(template)
    return (template:gsub("<(%a+)>", holes))
  end
  local function extend(hole, format, ...)
    holes[hole] = holes[hole] .. format:format(...)
  end
  for i, bits in ipairs(self.shown) do
    local offset = abi.slot.values + 8 * (i - 1)
    extend("arguments", ", %%shown%d", i)
    extend("parameters", ", .reg .b64 %%shown%d", i)
    extend("stores", "\n  st.global.u64 [%%slot+%d], %%shown%d;", offset, i)
    if bits == 32 then
      extend("widening", "\n  cvt.s64.s32 %%shown%d, %%short%d;", i, i)
    end
  end
  local reporter
  if self.endings[2] or checks_in_a_loop(code) then
    holes.guard, holes.report = "@%first ", fill(REPORT)
    holes.first = fill(PARAMETERS)
    holes.rest = fill(CALL)
    reporter = fill(FUNCTION)
    table.insert(self.heads, reporter:match("^.-%)"):gsub("%s+", " ") .. ";")
  else
    holes.guard = ""
    holes.stores = fill(PARAMETERS) .. holes.stores
    holes.rest = fill(REPORT)
  end
  local ending = fill(ENDING)
  for _, label in ipairs(self.endings) do
    self:write_cold("%s:", label)
    self:write_cold("%s", ending)
  end
  return reporter
end
