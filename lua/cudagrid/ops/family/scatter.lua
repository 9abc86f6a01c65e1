-- a:put, a:add_at and a:bincount, which write elements at indices.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local copy = require "cudagrid.ops.skeleton.copy"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local index = require "cudagrid.ops.skeleton.index"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local scatter = require "cudagrid.ops.skeleton.scatter"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK, bind = core.public, code.BLOCK, code.bind
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated
local writing = {}

-- If the array is small, a block first adds into a tally in shared memory, of SMALL or LARGE
-- bytes. Adding the tally to the array costs time, so a block takes VALUES_PER_BYTE values
-- for each byte of it.
local SMALL, LARGE, VALUES_PER_BYTE = 16 * 1024, 48 * 1024, 2

-- These functions run on the device. `to` is the array from its first element on.
---@type table<string, function>
local on = {}

function on.store(to, at, value)
  to[at] = kit.convert(value, to.dtype)
end

-- The hardware's atomic sum of f32 takes subnormal numbers for 0. They cannot matter
-- beside a value of 2^-100 or more, so only smaller values go the long way.
function on.add(to, at, given)
  local value = cg.cast(given, to.dtype)
  local is_tiny = to.dtype == "f32" and math.abs(value) < 2 ^ -100
  if not is_tiny then
    cg.atomic_add(to, at, value)
  elseif value ~= 0 then
    local seen = cg.atomic_load(to, at)
    repeat
      local expected = seen
      seen = cg.atomic_cas(to, at, expected, expected + value)
    until cg.bitcast(seen, "u32") == cg.bitcast(expected, "u32")
  end
end

function on.add_alone(to, at, sum)
  local old = to[at]
  if type(old) == "boolean" then
    to[at] = old or sum ~= 0
  else
    to[at] = kit.convert(old + sum, to.dtype)
  end
end

-- Does `act` at the element that an index names.
function on.at_index(
  act,
  check,
  site,
  position,
  extent,
  value,
  address,
  to,
  ...
)
  act(
    to.whole,
    1 + address + index.distance(check(site, position, extent), ...),
    value
  )
end

-- Does the same only for the last of equal indices.
function on.at_winner(
  act,
  winner,
  check,
  place,
  slots,
  keys,
  site,
  position,
  extent,
  ...
)
  if winner(check(site, position, extent), place, slots, keys) == place then
    on.at_index(act, check, site, position, extent, ...)
  end
end

-- Adds a value to the sum at its winner's place.
function on.to_winner(
  winner,
  check,
  own,
  slots,
  keys,
  site,
  position,
  extent,
  value,
  address,
  sums,
  stride
)
  local place = winner(check(site, position, extent), own, slots, keys)
  on.add(sums.whole, 1 + address + place * stride, value)
end

-- The kernel of add_at for a small, dense array. Lanes add to different copies of the
-- tally where there is room, so that they seldom meet.
function on.tally(
  check,
  DTYPE,
  TALLY,
  ROUNDS,
  size,
  layout,
  site,
  position,
  extent,
  values,
  address,
  to,
  stride,
  length
)
  local tally, id = cg.shared(TALLY, DTYPE), cg.thread_idx.x
  local count = math.min(kit.count(length), TALLY)
  local copies = math.min(cg.idiv(TALLY, math.max(count, 1)), 32)
  local own = select(2, kit.divide(id % 32, copies))
  for slot = id + 1, count * copies, BLOCK do
    tally[slot] = 0
  end
  cg.barrier()
  local function add(i, value, base)
    local at = base + check(site, i, extent) * stride
    on.add(tally, 1 + at * copies + own, value)
  end
  scatter.visit(
    add,
    scatter.DEEP,
    ROUNDS,
    size,
    layout,
    position,
    values,
    address
  )
  cg.barrier()
  for at = id, count - 1, BLOCK do
    local sum = tally[1 + at * copies]
    for k = 2, copies do
      sum = cg.cast(sum + tally[k + at * copies], DTYPE)
    end
    if sum ~= 0 then on.add(to.whole, 1 + at, sum) end
  end
end

---Reads the operands of a scatter, which are the array, the indices and the values. The
---array is `out` as well, since it is both read and written.
---@param recipe cudagrid.Recipe
---@param options table
---@return cudagrid.View to, cudagrid.Picking picking, cudagrid.View values
local function read(recipe, options)
  local to, operands = recipe:give(assert(recipe.operands.out)), recipe.operands
  for i = 2, 3 do
    if operands[i].overlap then
      operands[i] = copy.dense(recipe, operands[i])
    end
  end
  local p, values = index.picking(recipe, to, options), operands[3]
  if not view.broadcast(values, p.shape) then
    recipe:refuse(
      "got values of shape %s for elements of shape %s",
      values.shape,
      p.shape
    )
  elseif values.shape and dtype.promote(values.dtype, to.dtype) ~= to.dtype then
    recipe:refuse(
      "cannot write %s values to an array of %s; convert them with %s",
      values.dtype,
      to.dtype,
      dtype.converter(values.dtype, to.dtype)
    )
  end
  if not values.shape and values.class ~= "boolean" then
    values = view.as(values, to.dtype)
  end
  return to, p, view.settle(values, to.dtype)
end

---Gives the operands of `at_index`.
---@param recipe cudagrid.Recipe
---@param to cudagrid.View
---@param p cudagrid.Picking
---@param values cudagrid.View
---@return cudagrid.View[]
local function operands_of(recipe, to, p, values)
  return {
    recipe:site(),
    p.indices,
    view.count(p.extent),
    values,
    view.counter(p.shape, p.strides, "address"),
    view.whole(to, p.reach),
    unpack(view.each(p.layout, view.count)),
  }
end

---Holds an election among the indices.
---@param recipe cudagrid.Recipe
---@param p cudagrid.Picking
---@return fun(f: cudagrid.Function, operands: cudagrid.View[]) each Runs `at_winner` or `to_winner`.
local function elect(recipe, p)
  local winner, slots, keys = scatter.elect(recipe, p, recipe.operands[2])
  local shape = p.indices.shape
  local places = view.counter(shape, view.dense_strides(shape), "position")
  return function(f, operands)
    operands = view.concat({ places, slots, keys }, operands)
    scatter.each(recipe, bind(f, winner, p.check), p, operands)
  end
end

---@param recipe cudagrid.Recipe
---@param options table
local function write_put(recipe, options)
  local to, p, values = read(recipe, options)
  if view.size(p.shape) == 0 then return end
  if values.shape and values.dtype == to.dtype then
    to, values = view.bits(to), view.bits(values)
  end
  local operands, differs = operands_of(recipe, to, p, values), false
  local spread = assert(view.broadcast(values, p.shape))
  for axis, n in ipairs(spread.shape and p.indices.shape or {}) do
    differs = differs or n ~= 1 and spread.strides[axis] ~= 0
  end
  if differs then
    elect(recipe, p)(bind(on.at_winner, on.store), operands)
  else -- Equal indices have equal values, so their order cannot matter.
    scatter.each(recipe, bind(on.at_index, on.store, p.check), p, operands)
  end
end

---Elements of under 32 bits have no atomic sum that is rounded only once. So the values
---of equal indices are added up apart, and then added to their element.
---@param recipe cudagrid.Recipe
---@param to cudagrid.View
---@param p cudagrid.Picking
---@param values cudagrid.View
local function add_narrow(recipe, to, p, values)
  local name = to.dtype == "bool" and "i64" or dtype.computed(to.dtype)
  local sums, strides, step =
    copy.clear(recipe, recipe:new(p.shape, name)), {}, 0
  for axis, n in ipairs(p.indices.shape) do
    strides[axis] = n == 1 and sums.strides[axis] or 0
    step = n ~= 1 and sums.strides[axis] or step
  end
  local apart = {
    shape = p.shape,
    indices = p.indices,
    extent = p.extent,
    strides = strides,
  }
  apart.layout, apart.reach = { step }, view.size(p.shape)
  local each = elect(recipe, p)
  each(on.to_winner, operands_of(recipe, sums, apart, values))
  each(bind(on.at_winner, on.add_alone), operands_of(recipe, to, p, sums))
end

---@param recipe cudagrid.Recipe
---@param options table
local function write_add(recipe, options)
  local to, p, values = read(recipe, options)
  local size, length = view.size(p.shape), view.size(to.shape)
  if size == 0 then return end
  if dtype.size[to.dtype] < 4 then return add_narrow(recipe, to, p, values) end
  local operands, flat =
    operands_of(recipe, to, p, values), view.group(to, { #to.shape })
  local name = values.dtype == "bool" and "i32" or to.dtype
  local bytes = formula.at_most(length * dtype.size[name], SMALL) and SMALL
    or LARGE
  local slots, share =
    math.floor(bytes / dtype.size[name]), VALUES_PER_BYTE * bytes
  if
    formula.at_most(length, slots)
    and formula.at_most(4 * share, size)
    and flat
    and (length == 1 or flat.strides[1] == 1)
  then
    local rounds = math.floor(share / (scatter.DEEP * BLOCK))
    table.insert(operands, view.count(length))
    return scatter.launch(
      recipe,
      bind(on.tally, p.check, name, slots, rounds),
      share,
      p.shape,
      operands
    )
  end
  scatter.each(recipe, bind(on.at_index, on.add, p.check), p, operands)
end

for name, writer in pairs { put = write_put, add_at = write_add } do
  local write = operation(name, 3, writer)
  writing[name] = function(a, indices, values, given, ...)
    local options = { axis = option.lone(given, "axis", ...).axis, out = a }
    argument.array(name, a)
    if argument.is_list(values) then values = core.constant(values, a.dtype) end
    if index.is_list(indices) then
      if options.axis ~= nil then argument.refuse(name, index.NO_AXIS) end
      options.leading, indices, options.out =
        #indices, index.positions(name, a, indices)
    end
    write(options.out, index.array(indices), values, options)
    return a
  end
end

---Does a[key] = values, for a key that is a mask, or an array or a list of indices.
---@param a cudagrid.Array
---@param key cudagrid.Array|table
---@param values any
function writing.place(a, key, values)
  if core.is_array(key) and key.dtype == "bool" then
    require("cudagrid.ops.family.selection").set_masked(a, key, values)
  else
    writing.put(a, key, values, not index.is_list(key) and 1 or nil)
  end
end

local count_into = operation("bincount", 3, write_add)

---@param a cudagrid.Array
---@param given? integer|{ weights: cudagrid.Array?, length: integer?, dtype: string? }
---@return cudagrid.Array
function writing.bincount(a, given, ...)
  local options = option.lone(given, "length weights dtype", ...)
  local shape, weights = argument.array("bincount", a).shape, options.weights
  if not a.dtype:find "^[iu]" then
    argument.refuse(
      "bincount",
      "counts integers, got %s; use histogram, or convert them with astype",
      a.dtype
    )
  elseif
    weights ~= nil and not (core.is_array(weights) and weights.shape == shape)
  then
    core.refuse(weights, "weights", "an array of shape " .. tostring(shape))
  end
  local length = options.length
  if length == nil then length = a.size > 0 and math.max(a:max(), 0) or 0 end
  local name = core.dtype { dtype = options.dtype }
    or weights and dtype.total(weights.dtype)
    or "i64"
  -- Added one at a time, floats of 32 bits would stop growing at 2^24.
  local sum = dtype.is_inexact(name) and dtype.promote(name, "f64") or name
  local counts = cg.zeros(core.integer(length, "the length", 0, 2 ^ 53), sum)
  count_into(counts, a, weights or true, { out = counts })
  if sum == name then return counts end
  local rounded = counts:astype(name)
  counts:free()
  return rounded
end

return writing
