-- Lowers the numeric `for`. A loop with few and constant trips is fully unrolled.
local number = require "cudagrid.compiler.number"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"

local MOST_OFFSET = 2 ^ 12
local NO_STEP = "the step of 'for' is zero"

---@param node cudagrid.Node
---@param counter cudagrid.Value
function Lowering:trip(node, counter)
  self.held[node.counter] = counter
  self:block(node.body)
end

---@param node cudagrid.Node
---@param first cudagrid.Value
---@param last cudagrid.Value
---@param step cudagrid.Value
function Lowering:count_floats(node, first, last, step)
  local b, exit, zero = self.b, self.b:label(), self.b:float(first.type, 0)
  self:check(b:invert(self:compare_floats("==", step, zero)), node.at, NO_STEP)
  local up = self:compare_floats("<", zero, step)
  b:jump(
    exit,
    b:select(up, b:test("lt", last, first), b:test("lt", first, last))
  )
  if not b.region then return b:bind(exit) end
  local loop = self:open(node)
  local counter = b:carry(loop, first)
  self:trip(node, counter)
  if b.region then
    local next = self:float_operation("add", counter, step)
    counter.args[2] = next
    b:jump(
      exit,
      b:invert(b:select(up, b:test("le", next, last), b:test("le", last, next)))
    )
  end
  self:close(loop, node)
  b:bind(exit)
end

---@class cudagrid.Count A `for` over integers, whose counter starts at `base + offset`.
---@field base cudagrid.Value
---@field offset number Kept apart, so that it cancels the 1 of an index.
---@field last cudagrid.Value
---@field step cudagrid.Value
---@field up cudagrid.Value Whether the step is positive.

---Whether `a` comes no later than `c`, in the direction of the count.
---@param count { up: cudagrid.Value }
---@param a cudagrid.Value
---@param c cudagrid.Value
---@return cudagrid.Value
function Lowering:in_order(count, a, c)
  local b = self.b
  return b:select(count.up, b:at_most(a, c), b:at_most(c, a))
end

---Opens a loop, and gives what it carries: the counter less its offset.
---@param node cudagrid.Node
---@param count cudagrid.Count
---@param skip? cudagrid.Value
---@return cudagrid.Loop, cudagrid.Value
function Lowering:open_count(node, count, skip)
  local b, base, last, offset = self.b, count.base, count.last, count.offset
  local lo = count.up.value and base.lo or math.min(base.lo, last.lo - offset)
  local hi = count.up.value == false and base.hi
    or math.max(base.hi, last.hi - offset)
  if count.up.value then hi = math.max(lo, last.hi - offset) end
  local loop = self:open(node, skip)
  local phi = b:carry(loop, base, lo, hi)
  phi.multiple = math.min(base.multiple, count.step.multiple)
  b:learn(self:in_order(count, b:offset(phi, offset), last), true)
  b:learn(self:in_order(count, base, phi), true)
  return loop, phi
end

---@param node cudagrid.Node
---@param count cudagrid.Count
---@param is_rest? boolean
function Lowering:count_plainly(node, count, is_rest)
  local b, exit, last, step = self.b, self.b:label(), count.last, count.step
  b:jump(
    exit,
    b:invert(self:in_order(count, b:offset(count.base, count.offset), last))
  )
  if not b.region then return b:bind(exit) end
  local loop, phi = self:open_count(node, count)
  local counter = b:offset(phi, count.offset)
  loop.head.rolled = is_rest
  self:trip(node, counter)
  if b.region then
    phi.args[2] = b:add(phi, step)
    local done
    if step.value and math.abs(step.value) == 1 then
      done = self:in_order(count, last, counter)
    elseif step.value and b.is_bounded(last) then
      done = b:invert(self:in_order(count, counter, b:sub(last, step)))
    else -- no sum may pass the end of the integers
      local left =
        b:select(count.up, b:sub(last, counter), b:sub(counter, last))
      done = b:below(left, b:select(count.up, step, b:sub(b:int(0), step)))
    end
    b:jump(exit, done)
  end
  self:close(loop, node)
  b:bind(exit)
end

---As Lua does, this rounds a limit that is a float towards the start.
---@param limit cudagrid.Value
---@param up cudagrid.Value
---@param exit cudagrid.Value
---@return cudagrid.Value
function Lowering:integer_limit(limit, up, exit)
  local b = self.b
  if limit.type == "int" then return limit end
  if
    limit.type == "f64"
    and limit.value
    and math.abs(limit.value) < number.EXACT
    and up.op == "constant"
  then
    return b:int(up.value and math.floor(limit.value) or math.ceil(limit.value))
  end
  local rounded = b:select(
    up,
    self:float_operation("floor", limit),
    self:float_operation("ceil", limit)
  )
  b:jump(exit, b:invert(b:test("eq", limit, limit)))
  return self:to_integer(rounded, types.int)
end

Lowering.rules["for"] = function(low, node)
  local b, args = low.b, node.args
  local first, last, step =
    low:value(args[1]), low:value(args[2]), low:value(args[3])
  if node.counter.type.kind == "float" then
    return low:count_floats(node, first, last, step)
  end
  low:check(b:invert(b:equal(step, b:int(0))), node.at, NO_STEP)
  if step.value == 0 then return end
  local up, exit = b:less(b:int(0), step), b:label()
  if args[2].type == types.u64 then
    last =
      b:select(b:less(last, b:int(0)), low:wide("0x7FFFFFFFFFFFFFFF"), last)
  end
  last = low:integer_limit(last, up, exit)
  if not b.region then return b:bind(exit) end
  local span = b:sub(last, first).value
  local trips = b.is_bounded(first)
    and b.is_bounded(last)
    and unrolling.trips(0, span, step.value)
  if trips and unrolling.is_whole(node, trips) then
    for trip = 0, trips - 1 do
      if b.region then
        low:trip(node, b:add(first, b:mul(b:int(trip), step)))
      end
    end
    return b:bind(exit)
  end
  local base, offset = b.split(first)
  local count = {
    base = base or b:int(0),
    offset = offset,
    last = last,
    step = step,
    up = up,
  }
  local may_wrap = not (b.is_bounded(first) and b.is_bounded(count.base))
    or math.abs(offset) > MOST_OFFSET
    or not b.is_bounded(last) and not (up.value and offset >= 0)
  if may_wrap then
    count.base, count.offset = first, 0
  end
  low:count_plainly(node, count, low:count_fast(node, count))
  b:bind(exit)
end
