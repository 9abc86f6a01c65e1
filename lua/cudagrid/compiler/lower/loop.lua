-- Loops. One with few and constant trips is written out. A short one that counts
-- also gets a fast copy, which takes several trips at a time and whose indices
-- are checked before it starts; the plain copy then does whatever is left.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"
local unrolling = require "cudagrid.compiler.unrolling"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"
local rules, find = Lowering.rules, types.find

local MOST_PEELED = 12 -- enough to halve the largest block down to nothing
local POLL_EVERY = 1024 -- trips
local FAST_BOUND, FAST_SLOPE = 2 ^ 30, 2 ^ 12 -- within these, no index can wrap

---@class cudagrid.FastLoop
---@field depth integer
---@field branches integer
---@field phi cudagrid.Value
---@field ends cudagrid.Value[] What that would be on the first and the last trip.
---@field safe cudagrid.Value
---@field known table<cudagrid.Value, true>

---@param loop cudagrid.Loop
---@param node cudagrid.Node
function Lowering:open(loop, node)
  local assigned = {}
  for _, slot in ipairs(node.assigned) do
    assigned[find(slot)] = true
  end
  self.b:open_loop(loop, function(variable)
    return self.slots[variable] and assigned[find(self.slots[variable])]
  end)
end

---@param loop cudagrid.Loop
---@param node cudagrid.Node
function Lowering:close(loop, node)
  local variable = self.b:close_loop(loop)
  if variable then
    local name = self.slots[variable].name
    errors.refuse(
      node.at,
      "%s may be nil on this loop's next trip; give it a value",
      name
    )
  end
end

---A thread may be waiting for one that has failed, so now and then it looks.
---@param trips cudagrid.Value
function Lowering:poll(trips)
  local b = self.b
  trips.args[2] = b:bitwise("and", b:offset(trips, 1), b:int(POLL_EVERY - 1))
  b:effect("poll", nil, { b:equal(trips.args[2], b:int(0)) })
end

function rules.loop(low, node)
  local b, exit, test = low.b, low.b:label(), nil
  for peeled = 1, node.tests_first and math.huge or 0 do
    low:block(node.head)
    test = b.region and low:value(node.test)
    local peels = test
      and test.value
      and not node.test.value
      and peeled <= MOST_PEELED
    if not (peels and unrolling.is_whole(node, peeled + 1)) then break end
    low:block(node.body)
    if not b.region then return end
  end
  local loop = b:before_loop()
  if test then b:jump(exit, b:invert(test)) end
  if b.region then
    low:open(loop, node)
    local trips = node.meets and b:carry(loop, b:int(0), 0, POLL_EVERY - 1)
    low:block(node.body)
    low:block(node.head)
    if b.region then b:jump(exit, b:invert(low:value(node.test))) end
    if b.region and trips then low:poll(trips) end
    low:close(loop, node)
  end
  b:bind(exit)
end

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
  self:check(
    b:invert(self:compare_floats("==", step, zero)),
    node.at,
    "the step of 'for' is zero"
  )
  local up = self:compare_floats("<", zero, step)
  local loop = b:before_loop()
  b:jump(
    exit,
    b:select(up, b:test("lt", last, first), b:test("lt", first, last))
  )
  self:open(loop, node)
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

---@class cudagrid.Count The counter is `base + offset` at first.
---@field base cudagrid.Value
---@field offset number Kept apart, so that it cancels the 1 of an index.
---@field last cudagrid.Value
---@field step cudagrid.Value
---@field up cudagrid.Value

---Whether `a` comes no later than `b`.
---@param count cudagrid.Count
---@param a cudagrid.Value
---@param c cudagrid.Value
---@return cudagrid.Value
function Lowering:in_order(count, a, c)
  local b = self.b
  return b:select(count.up, b:at_most(a, c), b:at_most(c, a))
end

---Opens a loop, and gives what it carries: the counter less its offset.
---@param loop cudagrid.Loop
---@param node cudagrid.Node
---@param count cudagrid.Count
---@return cudagrid.Value
function Lowering:open_count(loop, node, count)
  local b, base, last, offset = self.b, count.base, count.last, count.offset
  local lo = count.up.value and base.lo or math.min(base.lo, last.lo - offset)
  local hi = count.up.value == false and base.hi
    or math.max(base.hi, last.hi - offset)
  if count.up.value then hi = math.max(lo, last.hi - offset) end
  self:open(loop, node)
  local phi = b:carry(loop, base, lo, hi)
  phi.multiple = math.min(base.multiple, count.step.multiple)
  b:learn(self:in_order(count, b:offset(phi, offset), last), true)
  b:learn(self:in_order(count, base, phi), true)
  return phi
end

---@param node cudagrid.Node
---@param count cudagrid.Count
---@param is_rest? boolean
function Lowering:count_plainly(node, count, is_rest)
  local b, exit, last, step = self.b, self.b:label(), count.last, count.step
  local loop = b:before_loop()
  b:jump(
    exit,
    b:invert(self:in_order(count, b:offset(count.base, count.offset), last))
  )
  if not b.region then return b:bind(exit) end
  local phi = self:open_count(loop, node, count)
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

---A value with something else for the fast loop's counter, if it is linear in that.
---@param v cudagrid.Value
---@param counter cudagrid.Value
---@return cudagrid.Value? value, number slope At most.
function Lowering:substitute(v, counter)
  if v.depth < self.fast.depth then return v, 0 end
  if v == self.fast.phi then return counter, 1 end
  local factor = v.op == "mul" and v.args[2].value
  if not (factor or v.op == "add" or v.op == "sub") then return nil, 0 end
  local x, p = self:substitute(v.args[1], counter)
  if not x then return nil, 0 end
  local y, q = self:substitute(v.args[2], counter)
  local slope = factor and p * math.abs(factor) or p + q
  return y and slope <= FAST_SLOPE and self.b[v.op](self.b, x, y) or nil, slope
end

---Tries to move a check of `0 <= place < extent` ahead of the fast loop in hand.
---@param place cudagrid.Value
---@param extent cudagrid.Value
---@return boolean
function Lowering:checked_ahead(place, extent)
  local b, fast = self.b, self.fast
  -- Under a condition it may well fail at an end, and so rule the loop out.
  if not fast or self.branches ~= fast.branches or #b.loops ~= fast.depth then
    return false
  end
  if extent.depth >= fast.depth then return false end
  for _, counter in ipairs(fast.ends) do
    local at_end = self:substitute(place, counter)
    if not at_end then return false end
    local ok = b:below(at_end, extent)
    if not fast.known[ok] then fast.safe = b:connect("and", fast.safe, ok) end
    fast.known[ok] = true
  end
  return true
end

---Runs what it can of a loop, and leaves `count` at the first trip that is left.
---@param node cudagrid.Node
---@param count cudagrid.Count
function Lowering:count_fast(node, count)
  local b, rest, step, offset =
    self.b, self.b:label(), count.step.value, count.offset
  local enter, bounds = b:bool(true), { count.base, count.last }
  for i, bound in ipairs(bounds) do
    if bound.lo > FAST_BOUND or bound.hi < -FAST_BOUND then return end
    enter = b:connect("and", enter, b:at_most(b:int(-FAST_BOUND), bound))
    enter = b:connect("and", enter, b:at_most(bound, b:int(FAST_BOUND)))
    bounds[i] = b:assume(
      bound,
      math.max(bound.lo, -FAST_BOUND),
      math.min(bound.hi, FAST_BOUND)
    )
  end
  local base, limit = bounds[1], b:offset(bounds[2], -offset)
  local stop = b:offset(limit, -(unrolling.FACTOR - 1) * step)
  enter = b:connect("and", enter, self:in_order(count, base, stop))
  if enter.value == false then return end
  local final =
    b:sub(limit, self:floor_divide("rem", b:sub(limit, base), count.step))
  local variable, loop = b:declare(count.base), b:before_loop()
  local ready = b:pin("copy", "bool")
  b:jump(rest, b:invert(ready))
  local shorter =
    { base = base, offset = 0, last = stop, step = count.step, up = count.up }
  local phi, outer = self:open_count(loop, node, shorter), self.fast
  local fast = {
    depth = #b.loops,
    branches = self.branches,
    phi = phi,
    safe = enter,
    known = {},
  }
  self.fast = fast
  for copy = 0, unrolling.FACTOR - 1 do
    if not b.region then break end
    fast.ends = { b:offset(base, -copy * step), b:offset(final, -copy * step) }
    self:trip(node, b:offset(phi, offset + copy * step))
  end
  self.fast, ready.args[1] = outer, fast.safe
  if b.region then
    phi.args[2] = b:offset(phi, unrolling.FACTOR * step)
    b:assign(variable, phi.args[2])
    b:jump(rest, b:invert(self:in_order(count, phi.args[2], stop)))
  end
  self:close(loop, node)
  b:bind(rest)
  count.base, b.variables[variable] = b.variables[variable], false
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
    and math.abs(limit.value) < FAST_BOUND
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

rules["for"] = function(low, node)
  local b, args = low.b, node.args
  local first, last, step =
    low:value(args[1]), low:value(args[2]), low:value(args[3])
  if node.counter.type ~= types.int then
    return low:count_floats(node, first, last, step)
  end
  low:check(
    b:invert(b:equal(step, b:int(0))),
    node.at,
    "the step of 'for' is zero"
  )
  if step.value == 0 then return end
  local up, exit = b:less(b:int(0), step), b:label()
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
    or math.abs(offset) > FAST_SLOPE
    or not b.is_bounded(last) and not (up.value and offset >= 0)
  if may_wrap then
    count.base, count.offset = first, 0
  end
  local fast = step.value
    and math.abs(step.value) <= FAST_SLOPE
    and unrolling.is_partial(node)
  if fast then low:count_fast(node, count) end
  low:count_plainly(node, count, fast)
  b:bind(exit)
end
