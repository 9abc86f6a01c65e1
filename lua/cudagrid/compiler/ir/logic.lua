-- The builder's conditions, and the facts that it learns from branches and
-- checks. A fact is the truth of a condition, or a limit to the difference of
-- two integers.

---@class cudagrid.Builder
local Builder = require "cudagrid.compiler.ir.builder"

---The latest fact under a key that holds here. Newer ones from other paths are
---dropped, so as not to be searched again.
---@param key any
---@return any
function Builder:fact(key)
  local learned = self.region and self.facts[key]
  for i = learned and #learned or 0, 1, -1 do
    if self:is_within(learned[i].region) then return learned[i].value end
    learned[i] = nil
  end
end

---@param key any
---@param value any
function Builder:note(key, value)
  self.facts[key] = self.facts[key] or {}
  table.insert(self.facts[key], { region = self.region, value = value })
end

---@param v cudagrid.Value
---@return integer base The id of v's base, or 0 for a constant.
---@return number offset
local function terms(v)
  local base, offset = Builder.split(v)
  if not base then return 0, offset end
  if Builder.is_bounded(v) and Builder.is_bounded(base) then
    return base.id, offset
  end
  return v.id, 0
end

---Whether a - b <= limit is known.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@param limit number
---@return boolean
function Builder:proves(a, b, limit)
  local x, i = terms(a)
  local y, j = terms(b)
  if x == y then return i - j <= limit end
  if a.hi - b.lo <= limit then return true end
  local huge = math.huge
  return (self:fact(x .. "-" .. y) or huge) + i - j <= limit
    or (self:fact(x .. "-0") or huge) + i - b.lo <= limit
    or a.hi + (self:fact("0-" .. y) or huge) - j <= limit
end

---Notes that a - b <= limit.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@param limit number
function Builder:learn_difference(a, b, limit)
  local x, i = terms(a)
  local y, j = terms(b)
  local key = x .. "-" .. y
  if math.abs(i) + math.abs(j) >= 2 ^ 52 then return end -- it would be rounded
  self:note(key, math.min(self:fact(key) or math.huge, limit - i + j))
end

---@param test cudagrid.Value
---@param truth boolean
function Builder:learn(test, truth)
  local op, a, b = test.op, test.args[1], test.args[2]
  self:note(test, truth)
  if op == "not" then
    self:learn(a, not truth)
  elseif op == (truth and "and" or "or") then
    self:learn(a, truth)
    self:learn(b, truth)
  elseif op == "less" then
    self:learn_difference(truth and a or b, truth and b or a, truth and -1 or 0)
  elseif op == "below" and truth and b.lo >= 0 then
    self:learn_difference(self:int(0), a, 0)
    self:learn_difference(a, b, -1)
  elseif op == "equal" and truth then
    self:learn_difference(a, b, 0)
    self:learn_difference(b, a, 0)
  end
end

---A condition, or its truth if that is known here.
---@param op string
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:test(op, a, b)
  return self:decided(self:pure(op, "bool", { a, b }))
end

---@param test cudagrid.Value
---@return cudagrid.Value
function Builder:decided(test)
  local truth = self:fact(test)
  return truth == nil and test or self:bool(truth)
end

---@param test cudagrid.Value
---@return cudagrid.Value
function Builder:invert(test)
  if test.op == "constant" then return self:bool(not test.value) end
  return test.op == "not" and test.args[1] or self:pure("not", "bool", { test })
end

---@param op "and"|"or"
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:connect(op, a, b)
  if b.op == "constant" then
    a, b = b, a
  end
  if a.op == "constant" then return a.value == (op == "or") and a or b end
  return a == b and a or self:pure(op, "bool", { a, b })
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:less(a, b)
  if self:proves(a, b, -1) then return self:bool(true) end
  if self:proves(b, a, 0) then return self:bool(false) end
  -- An i32 plus or minus 1 needs 33 bits, unless the 1 moves to the other side.
  local function fits(v, step)
    return v.lo + step >= -2 ^ 31 and v.hi + step < 2 ^ 31
  end
  local x, i = Builder.split(a)
  local y, j = Builder.split(b)
  if not fits(a, 0) and x and fits(x, 0) then
    if fits(b, -i) then return self:less(x, self:offset(b, -i)) end
    if fits(b, -i - 1) then return self:at_most(x, self:offset(b, -i - 1)) end
  elseif not fits(b, 0) and y and fits(y, 0) then
    if fits(a, -j) then return self:less(self:offset(a, -j), y) end
    if fits(a, 1 - j) then return self:at_most(self:offset(a, 1 - j), y) end
  end
  return self:test("less", a, b)
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:at_most(a, b)
  return self:invert(self:less(b, a))
end

---Whether a < b, with both taken as unsigned.
---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:below(a, b)
  local natural = self:proves(self:int(0), a, 0) and b.lo >= 0
  if natural then return self:less(a, b) end
  if a.hi < 0 and b.lo >= 0 then return self:bool(false) end
  return self:test("below", a, b)
end

---@param a cudagrid.Value
---@param b cudagrid.Value
---@return cudagrid.Value
function Builder:equal(a, b)
  if self:proves(a, b, -1) or self:proves(b, a, -1) then
    return self:bool(false)
  end
  if self:proves(a, b, 0) and self:proves(b, a, 0) then
    return self:bool(true)
  end
  return self:test("equal", a, b)
end

---@param test cudagrid.Value
---@param yes cudagrid.Value
---@param no cudagrid.Value
---@return cudagrid.Value
function Builder:select(test, yes, no)
  if test.op == "constant" or yes == no then return test.value and yes or no end
  if test.op == "not" then
    test, yes, no = test.args[1], no, yes
  end
  if yes.type == "bool" then
    local otherwise = yes.value and no
      or self:connect("and", self:invert(test), no)
    if no.value then return self:connect("or", self:invert(test), yes) end
    return self:connect("or", self:connect("and", test, yes), otherwise)
  end
  local lo, hi = math.min(yes.lo, no.lo), math.max(yes.hi, no.hi)
  return self:pure("select", yes.type, { yes, no, test }, lo, hi)
end
