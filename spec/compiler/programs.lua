-- From a seed, a random kernel that is also a plain Lua 5.4 function. Integers
-- and floats keep to their own variables, and every loop ends.
local generator = require "support.generator"
local words = require "support.words"

local INTEGERS =
  words [[0 1 2 3 4 7 8 31 32 33 63 64 100 255 256 65535 (-1) (-2)
  (-7) (-64) 2147483647 2147483648 (-2147483648) 4294967295 4294967296
  9007199254740991 9007199254740993 0x9E3779B97F4A7C15 math.maxinteger
  math.mininteger]]
local DIVISORS =
  words "1 2 3 7 8 10 256 1000 4294967296 4294967297 (-1) (-4) (-5)"
local FLOATS = words [[0.0 0.5 1.0 2.0 4.0 0.1 (-3.25) (-0.0) 1e10 1e-310 1e300
  9007199254740992.0 9223372036854775808.0 math.huge math.pi]]
local COMPARISONS = words "< <= > >= == ~="

local NARROW =
  words "0 1 2 3 7 31 255 65535 16777217 2147483647 (-1) (-2147483648)"
local ATOMS = { I = INTEGERS, S = NARROW, F = FLOATS, B = { "true", "false" } }

-- In a template, I, F and B stand for an expression of that kind, S for an
-- integer from data of at most 32 bits, D for a divisor, N for a small number and
-- C for a comparison.
-- stylua: ignore
local TEMPLATES = {
  S = {
    "(S + S)", "(S - S)", "(S * S)", "(S // (S | 1))", "(S % (S | 1))",
    "(S // (N + 1))", "(S & S)", "(S ~ S)", "(~S)", "(-S)", "(S << N)", "(S << 32 | S)",
    "(S >> N)", "(S >> (S & 31) & 65535)", "math.min(S, S)", "math.max(S, S)",
    "math.abs(S)", "math.fmod(S, S | 1)", "(B and S or S)", "cg.i32(S)",
    "narrow[S % #narrow + 1]", "bytes[S % #bytes + 1]",
  },
  I = {
    "S", "S", "S", "(ints[i][1] - epoch)", "(I + I)", "(I + N)", "(I - I)", "(I - N)",
    "(I * I)", "(I * N)", "(I // D)", "(I % D)", "(I & I)", "(I | I)", "(I ~ I)",
    "(~I)", "(-I)", "(I << I)", "(I >> I)", "(I << N)", "(I >> N)", "(I >> (I & 63))",
    "(I & 255)", "(I & 0xFFFFFFFF)", "(I >> 33)", "(I % 100 - 50)", "math.min(I, I)",
    "math.max(I, I)", "math.abs(I)", "math.fmod(I, D)", "(B and I or I)",
    "(B and I or B and I or I)", "data[I % #data + 1]", "math.floor(bounded(F))",
    "math.ceil(bounded(F))",
  },
  F = {
    "(F + F)", "(F - F)", "(F * F)", "(F / F)", "(F // F)", "(F % F)", "(-F)",
    "(F ^ 2)", "(I * one)", "(I / I)", "(S / S)", "(S * 0.1)", "(S - plain)",
    "(bytes[i] * 0.7 + bytes[1] / 3)", "math.sqrt(F)", "math.abs(F)", "math.min(F, F)",
    "math.max(F, F)", "math.fmod(F, F)", "(B and F or F)",
  },
  B = {
    "(I C I)", "(I C I)", "(I C N)", "(S C S)", "(S C F)", "(small C N)", "(F C F)",
    "(I C F)", "(F C I)", "(not B)", "(B and B)", "(B or B)", "(B == B)",
    "math.ult(I, I)", "(I & 1 == 0)",
  },
}

local Writer = {}
Writer.__index = Writer

function Writer:pick(list)
  return list[self.random(#list)]
end

function Writer:name()
  self.count = self.count + 1
  return "v" .. self.count
end

function Writer:visible(kind, writable)
  local found = {}
  for _, entry in ipairs(self.scope) do
    if entry.kind == kind and (entry.writable or not writable) then
      found[#found + 1] = entry.text
    end
  end
  return found
end

function Writer:declare(kind, text, writable)
  self.scope[#self.scope + 1] =
    { kind = kind, text = text, writable = writable }
  return text
end

function Writer:fill(template, depth)
  return (
    template:gsub("%f[%w][ISFBDNC]%f[%W]", function(kind)
      if kind == "N" then return tostring(self.random(12) - 1) end
      if kind == "C" then return self:pick(COMPARISONS) end
      if kind ~= "D" then return self:expression(kind, depth) end
      local divisors = { self:pick(DIVISORS), "(I | 1)", "(I & 15 | 1)" }
      return self:fill(self:pick(divisors), depth - 1)
    end)
  )
end

function Writer:expression(kind, depth)
  if depth > 0 and self.random(5) > 1 then
    return self:fill(self:pick(TEMPLATES[kind]), depth - 1)
  elseif self.random(4) > 1 then
    return self:fill(self:pick(self:visible(kind)), 0)
  end
  return self:pick(ATOMS[kind])
end

function Writer:line(template, ...)
  self.lines[#self.lines + 1] = self:fill(template:format(...), self.random(3))
end

-- Ends with `last`, if there is one, and forgets what the block declared.
function Writer:block(depth, last, declare)
  local size = #self.scope
  if declare then declare() end
  for _ = 1, self.random(3) do
    self:statement(depth - 1)
  end
  if last then self:line(last) end
  for i = #self.scope, size + 1, -1 do
    self.scope[i] = nil
  end
end

function Writer:loop(head, depth, counter, tail)
  local outer, label = self.label, self:name()
  self:line(head .. " do")
  self.label = label
  self:block(depth, nil, counter and function()
    self:declare("I", counter)
  end)
  self.label = outer
  self:line("end ::%s:: %s", label, tail or "end")
end

local simple, nested = {}, {}

function simple.declare(self)
  local kind, name = self:pick { "I", "I", "S", "F", "B" }, self:name()
  self:line("local %s = %s", name, kind)
  self:declare(kind, name, self.random(3) > 1)
end

-- The same expression again is shared, if it is still available.
function simple.again(self)
  local kind = self:pick { "I", "B" }
  self:declare(kind, self:expression(kind, 1))
end

function simple.assign(self)
  local kind = self:pick { "I", "I", "I", "S", "S", "F", "B" }
  self:line("%s = %s", self:pick(self:visible(kind, true)), kind)
end

function simple.mix(self)
  self:line("sum = sum * 31 + I")
end

function simple.swap(self)
  self:line("a, b, c = b, c + N, a")
end

function simple.list(self)
  local name, kind = self:name(), self:pick { "I", "S" }
  self:line("local %s = { %s, %s, %s }", name, kind, kind, kind)
  self:declare(
    kind,
    name .. self:pick { "[2]", "[3]", "[(a >> 3) % 3 + 1]" },
    self.random(2) == 1
  )
  self:declare(kind, name .. "[1]")
end

function simple.record(self)
  self:line("pair = { x = pair.y, y = I, z = F }")
end

function simple.call(self)
  local helper = self:pick(self:visible("helper"))
  self:line("b, x = %s(I, F)", helper)
end

function simple.leave(self)
  if self.label then
    self:line("if B then %s end", self:pick { "break", "goto " .. self.label })
  elseif self.in_helper then
    self:line("if B then return I, F end")
  end
end

function nested.branch(self, depth)
  self:line("if B then")
  self:block(depth)
  for _, word in ipairs { "elseif B then", "else" } do
    if self.random(2) == 1 then
      self:line(word)
      self:block(depth)
    end
  end
  self:line("end")
end

function nested.count(self, depth)
  local name = self:name()
  local bounds = self:pick {
    "1, N",
    "N, 1, -1",
    "1, I & 7",
    "I % 5, 9, 2",
    "I % 9, -3, -3",
    "N, I % 7, (I | 1) % 5 - 7",
    "0, small",
    "1, small",
    "small, 0, -2",
    "1, bounded(F) % 6",
    "math.maxinteger - 2, math.maxinteger",
    "math.mininteger + (I & 7), math.mininteger, -2",
    "-N, N, (I & 3) + 1",
  }
  self:loop(
    ("for %s = %s do"):format(name, bounds:gsub("%%", "%%%%")),
    depth,
    name
  )
end

-- Now and then an index leaves the array, which must raise.
function nested.scan(self)
  local scans = {
    "for n = 1, #data do sum = sum * 3 + data[n] end",
    "for n = #data - 1, 1 + (I & 7), -1 do sum = sum ~ data[n + 1] << 1 end",
    "for n = I & 3, small, 2 do sum = sum - data[2 * n + 1] if B then break end end",
    "for n = 1, small do if n > 2 then sum = sum + data[n - 2] end end",
    "for n, v in ipairs(data) do a = a + n * v end",
  }
  local risks = {
    "for n = 1, I % 26 do sum = sum + data[n] end",
    "for n = I % 40 - 1, 20 do sum = sum + data[24 - n] end",
    "sum = sum // (I % 500)",
  }
  self:line("%s", self:pick(self.random(12) == 1 and risks or scans))
end

function nested.repeats(self, depth)
  local fuel = self:name()
  self:line("local %s = %s", fuel, self:pick { "N", "I & 7" })
  if self.random(2) == 1 then
    local test = self:pick { "", " and B" }
    self:loop(
      ("while %s > 0%s do %s = %s - 1"):format(fuel, test, fuel, fuel),
      depth
    )
  else
    self:loop(
      ("repeat %s = %s - 1"):format(fuel, fuel),
      depth,
      nil,
      ("until %s <= 0 or B"):format(fuel)
    )
  end
end

-- A local that holds small integers, and from some statement on may hold floats.
function nested.mean(self, depth)
  local name = self:name()
  self:line("local %s = I %% 1000", name)
  for _ = 1, 3 do
    local change = self:pick { "V = V + (S & 255)", "V = V / 4", "V = V * one" }
    local around =
      self:pick { "%s", "if B then %s end", "for _ = 1, small do %s end" }
    self:line(around, (change:gsub("V", name)))
    self:statement(depth - 1)
    self:line("x = x + %s", name)
  end
end

function nested.helper(self, depth)
  local name, n, f = self:name(), self:name(), self:name()
  local label, in_helper = self.label, self.in_helper
  self.label, self.in_helper = nil, true
  self:line("local function %s(%s, %s)", name, n, f)
  self:block(depth, "return I, F", function()
    self:declare("I", n, true)
    self:declare("F", f, true)
  end)
  self:line("end")
  self.label, self.in_helper = label, in_helper
  self:declare("helper", name)
  self:line("c, y = %s(I, F)", name)
end

local SIMPLE =
  words "declare again again assign assign assign mix mix swap list record call leave leave"
local NESTED = words "branch branch count count scan repeats mean helper"

function Writer:statement(depth)
  if depth > 0 and self.random(2) == 1 then
    return nested[self:pick(NESTED)](self, depth)
  end
  simple[self:pick(SIMPLE)](self)
end

local HEAD = [[
function(ints, floats, narrow, bytes, data, out, fout, low, small, plain, epoch)
local i = cg.index()
local a, b, c = ints[i][1], ints[i][2], ints[i][3]
local x, y, one = floats[i][1], floats[i][2], floats[i][3]
local s, p, q = narrow[i], narrow[#narrow + 1 - i], bytes[i]
local sum, flag, pair = 0, i % 3 == 0, { x = i, y = b, z = one }
local function bounded(f) return math.abs(f) < 1e18 and f * one or one end
local function plainly(n, f) return n + 1, f * 0.5 end
local function settled(f) return f ~= f and 0.25 or f end
]]

local TAIL = [[
out[i][1], out[i][2], out[i][3], out[i][4] = a, b, c + pair.x, sum + (flag and small or 0)
low[i] = p + q
fout[i][1], fout[i][2] = settled(x), settled(y + pair.z)
end]]

return function(seed)
  local self = setmetatable(
    { random = generator(seed * 7919 + 1), lines = {}, scope = {}, count = 0 },
    Writer
  )
  for kind, names in pairs { I = "a b c sum", S = "p q", F = "x y", B = "flag" } do
    for _, name in ipairs(words(names)) do
      self:declare(kind, name, true)
    end
  end
  for _, name in ipairs(words "i small pair.x pair.y") do
    self:declare("I", name)
  end
  self:declare("S", "s")
  self:declare("F", "(plain * one)")
  self:declare("helper", "plainly")
  for _ = 1, 8 do
    self:statement(3)
    simple.mix(self)
  end
  return HEAD .. table.concat(self.lines, "\n") .. "\n" .. TAIL
end
