-- The instructions for values that have no effect.
local Builder = require "cudagrid.compiler.ir.init"
local set_of = require "cudagrid.compiler.set"

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"
local is_i32, is_u32, is_narrow =
  Builder.is_i32, Builder.is_u32, Emitter.is_narrow

local rules = Emitter.values

-- An operation is modular if its low 32 bits depend only on its operands' low 32.
local MODULAR = set_of "add sub and or xor mul shl select parameter assume wide"

local FLOAT = {
  add = "add.rn.T",
  sub = "sub.rn.T",
  mul = "mul.rn.T",
  div = "div.rn.T",
  fma = "fma.rn.T",
  rcp = "rcp.rn.T",
  sqrt = "sqrt.rn.T",
  rsqrt = "rsqrt.approx.T",
  rough_reciprocal = "rcp.approx.ftz.T",
  rough_rsqrt = "rsqrt.approx.ftz.T",
  rough_exp2 = "ex2.approx.ftz.T",
  neg = "neg.T",
  abs = "abs.T",
  floor = "cvt.rmi.T.T",
  ceil = "cvt.rpi.T.T",
  round = "cvt.rni.T.T",
  trunc = "cvt.rzi.T.T",
}

---@param v cudagrid.Value
---@param opcode string
---@param to string
---@param width? integer Of the operands that are integers.
function Emitter:instruction(v, opcode, to, width)
  local operands = { to }
  for i, arg in ipairs(v.args) do
    operands[1 + i] = self:operand(arg, width)
  end
  self:write(v, "%s %s;", opcode, table.concat(operands, ", "))
end

---The 32-bit type, if any, that holds both integers.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return string?
local function common(a, b)
  return is_i32(a) and is_i32(b) and "s32"
    or is_u32(a) and is_u32(b) and "u32"
    or nil
end

---@param v cudagrid.Value
---@return boolean?
local function is_modular(v)
  -- The bits that such a shift brings into the low half are copies of the sign.
  if v.op == "shr" then
    return is_i32(v.args[1]) and v.args[1].lo < 0 and v.args[2].hi < 32
  end
  return MODULAR[v.op]
end

---The type in which an integer that is not modular is computed.
---@param v cudagrid.Value
---@return string
local function form_of(v)
  local a, b, op = v.args[1], v.args[2], v.op
  if op == "shr" then return is_u32(a) and "u32" or "u64" end
  if op == "sar" then return is_i32(a) and "s32" or "s64" end
  if op == "min" or op == "max" then return common(a, b) or "s64" end
  if op == "div" or op == "rem" then
    local fits = v.detail == "u" and is_u32 or is_i32
    return v.detail .. (fits(a) and fits(b) and fits(v) and 32 or 64)
  end
  return "b" .. Emitter.width(v)
end

function rules.add(out, v, to, width)
  out:instruction(v, v.op .. ".s" .. width, to, width)
end
rules.sub = rules.add

for name in ("min max div rem"):gmatch("%S+") do
  rules[name] = function(out, v, to, width)
    out:instruction(v, name .. "." .. form_of(v), to, width)
  end
end

-- ptxas 12.0 to 13.0 wrongly merges chains of 64-bit `x * c + d`, with constant
-- c, whose coefficients agree in 32 bits. Multiplying by halves hides the chain.
local BY_HALVES = [[{
    .reg .b32 %%low<3>, %%high<3>;
    mov.b64 {%%low0, %%high0}, %s;
    mov.b64 %s, %s;
    mov.b64 {%%low1, %%high1}, TO;
    mul.wide.u32 TO, %%low0, %%low1;
    mov.b64 {%%low2, %%high2}, TO;
    mad.lo.u32 %%high2, %%high0, %%low1, %%high2;
    mad.lo.u32 %%high2, %%low0, %%high1, %%high2;
    mov.b64 TO, {%%low2, %%high2};
  }]]

function rules.mul(out, v, to, width)
  local x, y = v.args[1], v.args[2]
  if x.op == "wide" then
    x, y = y, x
  end
  local form, power = width == 64 and common(x, y), Builder.power_of(y.value)
  if form then
    out:instruction(v, "mul.wide." .. form, to, 32)
  elseif width == 32 or x.op == "wide" or not (y.value or y.op == "wide") then
    out:instruction(v, "mul.lo.s" .. width, to, width)
  elseif power then
    out:write(v, "shl.b64 %s, %s, %d;", to, out:operand(x, 64), power)
  else
    local text = BY_HALVES:format(out:operand(x, 64), to, out:operand(y, 64))
    out:write(v, "%s", (text:gsub("TO", "%" .. to)))
  end
end

function rules.shl(out, v, to, width)
  local opcode = v.op == "shl" and "shl.b" .. width
    or width == 32 and is_modular(v) and "shr.s32"
    or "shr." .. form_of(v)
  out:write(
    v,
    "%s %s, %s, %s;",
    opcode,
    to,
    out:operand(v.args[1], width),
    out:operand(v.args[2], 32)
  )
end
rules.shr, rules.sar = rules.shl, rules.shl

local OPCODES = { select = "selp", copy = "mov" }
for op in ("and or xor not select copy"):gmatch("%S+") do
  rules[op] = function(out, v, to, width)
    local opcode = (OPCODES[op] or op) .. "." .. Emitter.bits(v, width)
    out:instruction(v, opcode, to, width)
  end
end

function rules.parameter(out, v, to, width)
  out:write(v, "ld.param.%s %s, [%s];", Emitter.bits(v, width), to, v.detail)
end

function rules.wide(out, v, to, width)
  out:write(
    v,
    "mov.b%d %s, 0x%s;",
    width,
    to,
    v.detail:sub(width == 32 and -8 or -16)
  )
end

function rules.halves(out, v, to)
  local low, high = out:operand(v.args[1], 32), out:operand(v.args[2], 32)
  out:write(v, "mov.b64 %s, {%s, %s};", to, low, high)
end

function rules.special(out, v, to)
  out:write(v, "mov.u32 %s, %s;", to, v.detail)
end

function rules.symbol(out, v, to, width)
  local offset = out.symbols[v.detail]
  out:write(v, "mov.u%d %s, %s;", width, to, offset and "$shared" or v.detail)
  if offset then out:write(v, "add.u32 %s, %s, %s;", to, to, offset) end
end

function rules.popcount(out, v, to)
  local opcode = (v.op == "popcount" and "popc.b" or "clz.b") .. v.detail
  out:instruction(v, opcode, to, tonumber(v.detail))
end
rules.leading_zeros = rules.popcount

function rules.convert(out, v, to)
  local from = v.args[1]
  local form, rounding = from.type, v.detail == "z" and ".rz" or ".rn"
  if form == "int" then
    form = is_u32(from) and "u32"
      or is_i32(from) and v.detail == "s" and "s32"
      or v.detail .. 64
  elseif v.type == "f64" then
    rounding = "" -- An f64 holds every f32.
  end
  local opcode = ("cvt%s.%s.%s"):format(rounding, v.type, form)
  out:instruction(v, opcode, to, tonumber(form:sub(2)))
end

function rules.truncate(out, v, to)
  out:instruction(v, ("cvt.rzi.%s.%s"):format(v.detail, v.args[1].type), to)
end

function rules.bitcast(out, v, to, width)
  width = width or v.type == "f32" and 32 or 64
  out:instruction(v, "mov.b" .. width, to, width)
end

-- It rounds two floats into the halves of a word. With 0 in the lower half, the word is
-- also the rounded value as an f32.
function rules.to_bfloats(out, v, to)
  out.target = math.max(out.target, 80)
  out:write(v, "{ .reg .b32 %%word;")
  out:instruction(v, "cvt.rn.bf16x2.f32", "%word")
  out:write(v, "mov.b32 %s, %%word; }", to)
end

function rules.to_half(out, v, to)
  local half = out:temporary("h")
  out:instruction(v, "cvt.rn.f16." .. v.args[1].type, half)
  out:write(v, "cvt.u32.u16 %s, %s;", to, half)
end

function rules.from_half(out, v, to)
  local half = out:temporary("h")
  out:instruction(v, "cvt.u16.u32", half, 32)
  out:write(v, "cvt.f32.f16 %s, %s;", to, half)
end

function rules.less(out, v, to)
  local a, b = v.args[1], v.args[2]
  local form = common(a, b) or "s64"
  if v.op == "below" then -- in 32 bits, a negative number is still above `b`
    local mixed = is_u32(b) and a.hi < 2 ^ 32 and a.lo + 2 ^ 32 >= b.hi
    form = (mixed or form ~= "s64") and "u32" or "u64"
  end
  local opcode = ("setp.%s.%s"):format(v.op == "equal" and "eq" or "lt", form)
  out:instruction(v, opcode, to, tonumber(form:sub(2)))
end
rules.below, rules.equal = rules.less, rules.less

function rules.lt(out, v, to)
  out:instruction(v, ("setp.%s.%s"):format(v.op, v.args[1].type), to)
end
rules.le, rules.eq = rules.lt, rules.lt

function rules.phi(out, v, to, width)
  local opcode = "mov." .. Emitter.bits(v, width) .. " %s, %s;"
  for i, arg in ipairs(v.args) do
    local jump, from = v.jumps[i], out:operand(arg, width)
    if jump.parallel and from ~= to then -- another move may overwrite it
      local copy = out:temporary(width or v.type)
      Emitter.add(out.before, jump, opcode:format(copy, from))
      from = copy
    end
    if from ~= to then Emitter.add(out.moves, jump, opcode:format(to, from)) end
  end
end

function rules.load(out, v, to)
  out:transfer(v, "ld", { to })
end

function rules.part(out, v)
  local load, names = v.args[1], {}
  if out.lines[load] then return end
  for i, part in ipairs(load.parts) do
    names[i] = out:operand(part)
  end
  out:transfer(load, "ld", names)
end

---If `width` is not the one that an integer is computed in, converts the
---integer to it and gives true.
---@param v cudagrid.Value
---@param to string
---@param width integer
---@return boolean
function Emitter:derive(v, to, width)
  local free = is_modular(v) or v.op == "phi" and not self.names[v.id .. "d"]
  local own = free and (is_narrow(v) and 32 or width)
    or tonumber(form_of(v):sub(2))
  if own == width then return false end
  local opcode = width == 32 and "cvt.u32.u64"
    or v.lo >= 0 and "cvt.u64.u32"
    or "cvt.s64.s32"
  Emitter.add(
    self.after,
    v,
    ("%s %s, %s;"):format(opcode, to, self:operand(v, own))
  )
  return true
end

---Writes the values in the queue, and the values that those use in turn.
function Emitter:drain()
  while self.queue[1] do
    local wanted = table.remove(self.queue)
    local v, to = wanted.value, wanted.name
    local width = wanted.width --[[@as integer]]
    if not (width and self:derive(v, to, width)) and not v.effect then
      if FLOAT[v.op] and v.type ~= "int" then
        self:instruction(v, (FLOAT[v.op]:gsub("T", v.type)), to)
      else
        rules[v.op](self, v, to, width)
      end
    end
  end
end
