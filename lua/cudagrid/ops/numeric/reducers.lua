-- The plain reducers, such as sum, min and argmax. Each function takes the dtype to
-- compute in, and gives a reducer for skeleton/reduce.lua. moments.lua has means, norms
-- and deviations.
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"

local cg, bind = core.public, code.bind

---@type table<string, fun(name: string, ...: any): cudagrid.Reducer>
local reducers = {}

-- These functions run on the device. SIGN is 1 for a maximum, and -1 for a minimum.
---@type table<string, function>
local on = {}

function on.constant(DTYPE, VALUE)
  return cg.cast(VALUE, DTYPE)
end

-- Gives the dtype's greatest or least value. A cast to an integer stops at the range's
-- ends.
function on.limit(DTYPE, SIGN)
  return cg.cast(SIGN * math.huge, DTYPE)
end

function on.element(DTYPE, _, x)
  return cg.cast(x, DTYPE)
end

function on.product(DTYPE, _, x, y)
  return cg.cast(cg.cast(x, DTYPE) * cg.cast(y, DTYPE), DTYPE)
end

function on.is_set(DTYPE, _, x)
  return cg.cast(cg.bool(x), DTYPE)
end

function on.add(DTYPE, a, b)
  return cg.cast(a + b, DTYPE)
end

function on.multiply(DTYPE, a, b)
  return cg.cast(a * b, DTYPE)
end

function on.either(_, a, b)
  return a or b
end

function on.both(_, a, b)
  return a and b
end

-- Tells whether b is more extreme than a. A NaN beats any number.
function on.beats(SIGN, b, a)
  local yields = SIGN > 0 and b <= a or SIGN < 0 and b >= a
  return not yields and a == a
end

function on.extreme(SIGN, a, b)
  return on.beats(SIGN, b, a) and b or a
end

-- For argmin and argmax, a state is a place: x is the best value, and y is its
-- position.
function on.no_place(DTYPE, INDEX, SIGN)
  return { x = on.limit(DTYPE, -SIGN), y = cg.cast(0, INDEX) }
end

function on.place(DTYPE, INDEX, position, x)
  return { x = cg.cast(x, DTYPE), y = cg.cast(position, INDEX) }
end

function on.later_place(SIGN, a, b)
  return on.beats(SIGN, b.x, a.x) and b or a
end

function on.best_place(SIGN, a, b)
  local earlier = b.y < a.y and not on.beats(SIGN, a.x, b.x)
  return (earlier or on.beats(SIGN, b.x, a.x)) and b or a
end

function on.index(state)
  return cg.i64(state.y) + 1
end

function on.zeros(FLOAT, FIELDS)
  local zero = cg.cast(0, FLOAT)
  if FIELDS == 2 then return { x = zero, y = zero } end
  return { x = zero, y = zero, z = zero }
end

function on.add_fields(a, b)
  if a.z == nil then return { x = a.x + b.x, y = a.y + b.y } end
  return { x = a.x + b.x, y = a.y + b.y, z = a.z + b.z }
end

---Gives a reducer that keeps two or three sums at once. The caller may replace `combine`.
---@param float string The dtype of each sum.
---@param fields integer
---@param read cudagrid.Function
---@param finish? cudagrid.Function
---@return cudagrid.Reducer
function reducers.sums(float, fields, read, finish)
  return {
    dtypes = { float, float, fields == 3 and float or nil },
    start = bind(on.zeros, float, fields),
    read = read,
    combine = on.add_fields,
    finish = finish,
    costly = true,
  }
end

---@param identity integer
---@param combine function
---@param read? function
---@return fun(name: string): cudagrid.Reducer
local function simple(identity, combine, read)
  return function(name)
    return {
      dtypes = { name },
      start = bind(on.constant, name, identity),
      read = bind(read or on.element, name),
      combine = bind(combine, name),
    }
  end
end

reducers.sum, reducers.prod = simple(0, on.add), simple(1, on.multiply)
reducers.any, reducers.all = simple(0, on.either), simple(1, on.both)
reducers.dot = simple(0, on.add, on.product)
reducers.count = simple(0, on.add, on.is_set)

-- A product of floats is kept as x * 2^y; see scaled.lua. Most steps stay within the range
-- of normal floats, and so need no scaling.

function on.factor(FLOAT, _, x)
  return { x = cg.cast(x, FLOAT), y = cg.cast(0, FLOAT) }
end

function on.multiply_scaled(enter, LEAST, a, b)
  local x, y = a.x * b.x, a.y + b.y
  if math.abs(x) > 2 ^ LEAST and math.abs(x) < math.huge then
    return { x = x, y = y }
  end
  local u, v = enter(a.x), enter(b.x)
  return { x = u.x * v.x, y = y + (u.y + v.y) }
end

function on.unscaled(enter, leave, state)
  local pair = enter(state.x)
  return leave { x = pair.x, y = pair.y + state.y }
end

---Gives a product of floats in which no group of factors can overflow.
---@param float "f32"|"f64"
---@return cudagrid.Reducer
function reducers.scaled_product(float)
  local running = require "cudagrid.ops.numeric.scaled"(float)
  return {
    dtypes = { float, float },
    start = bind(on.factor, float, false, 1),
    read = bind(on.factor, float),
    combine = bind(
      on.multiply_scaled,
      running.enter,
      float == "f32" and -126 or -1022
    ),
    finish = bind(on.unscaled, running.enter, running.leave),
  }
end

for word, sign in pairs { min = -1, max = 1 } do
  reducers[word] = function(name)
    return {
      dtypes = { name },
      start = bind(on.limit, name, -sign),
      read = bind(on.element, name),
      combine = bind(on.extreme, sign),
    }
  end

  reducers["arg" .. word] = function(name, length)
    local index = dtype.index(assert(length))
    return {
      dtypes = { name, index },
      start = bind(on.no_place, name, index, sign),
      read = bind(on.place, name, index),
      follow = bind(on.later_place, sign),
      combine = bind(on.best_place, sign),
      finish = on.index,
      ordered = true,
    }
  end
end

return reducers
