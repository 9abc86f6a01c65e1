-- a:histogram, which counts elements into bins of equal width. The edges that the user
-- gets are f64. Elements are compared with limits instead, which are the edges adjusted
-- to the elements' dtype.
local argument = require "cudagrid.ops.recipe.argument"
local code = require "cudagrid.ops.recipe.code"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local formula = require "cudagrid.ops.recipe.formula"
local kit = require "cudagrid.ops.skeleton.kit"
local operation = require "cudagrid.ops.recipe.operation"
local option = require "cudagrid.base.option"
local view = require "cudagrid.ops.recipe.view"

local cg, BLOCK = core.public, code.BLOCK
local histogram = {}

local MOST_SHARED = 4096 -- With up to this many bins, a block counts in shared memory.
local DEPTH, SHARE = 8, 256 -- A thread loads DEPTH elements at once, and SHARE in all.
local LARGEST = 2 ^ 1023 * (2 - 2 ^ -52)

---Gives the first integer of bin i, or the upper bound if i is past the last bin.
---@param i integer
---@param edges cudagrid.Array
---@param min integer
---@param max integer
---@return integer
local function whole_limit(i, edges, min, max)
  local bins, before = cg.u64(math.max(#edges - 1, 1)), cg.u64(i - 1)
  local width = cg.u64(max) - cg.u64(min)
  local rest = cg.idiv(width % bins * before + bins - 1, bins)
  return cg.u64(min) + cg.idiv(width, bins) * before + rest
end

---Whether a whole number has at most seven significant digits, as 1e12 has.
---@param size number Below 2^53.
---@return boolean
local function is_round(size)
  local digits = cg.i64(size)
  while digits > 0 and digits % 10 == 0 do
    digits = cg.idiv(digits, 10)
  end
  return digits < 10000000
end

---Rounds an edge as cg.less would, to compare it with floats of this dtype; see
---`compared_dtype` in arithmetic.lua.
---@param DTYPE string
---@param LEAST integer The exponent of the least such float above 0.
---@param edge number
---@return number
local function as_compared(DTYPE, LEAST, edge)
  local size, near = math.abs(edge), cg.f64(cg.cast(edge, DTYPE))
  if DTYPE == "f64" or size < 2 ^ LEAST then return edge end
  if edge ~= cg.trunc(edge) then
    if size > 2 ^ 24 then return edge end
  elseif edge >= -2 ^ 63 and edge < 2 ^ 64 then
    if size < 2 ^ 53 and not is_round(size) then return edge end
    near = cg.f64(cg.f32(edge))
  end
  return math.abs(near) < math.huge and near or edge
end

---Gives limit i for floats. An element that compares equal to an edge, as the f32 0.3
---does to 0.3, lies on that edge. An element that equals several keeps the bin of its
---exact value.
---@param DTYPE string
---@param LEAST integer
---@param i integer
---@param edges cudagrid.Array
---@return number
local function float_limit(DTYPE, LEAST, i, edges)
  local edge = edges[i]
  local near = as_compared(DTYPE, LEAST, edge)
  if i == #edges then return math.max(edge, near) end
  if i == 1 then return math.min(edge, near) end
  local before = edges[i - 1]
  if math.max(before, as_compared(DTYPE, LEAST, before)) >= near then
    return edge
  end
  return math.min(edge, near)
end

---Sets the limits, and clears the counts.
---@param limit function
---@param counts cudagrid.Array
---@param limits cudagrid.Array
---@param edges cudagrid.Array
local function set_limits(limit, counts, limits, edges, min, max)
  local i = kit.thread() + 1
  if i <= #counts then counts[i] = 0 end
  if i > #limits then return end
  local value = limit(i, edges, kit.descend(min), kit.descend(max))
  limits[i] = cg.cast(value, limits.dtype)
end

---Tells roughly how far x is above the lowest limit. Floats are halved to avoid
---overflow.
---@param x number
---@param low number
---@return number
local function distance(x, low)
  if math.type(low) == "integer" then return cg.f64(cg.u64(x) - cg.u64(low)) end
  return cg.fma(cg.f64(x), 0.5, -0.5 * low)
end

---Gives a bound itself if it is an integer, which its limit may have rounded, or else
---the limit.
---@param given number|cudagrid.Array
---@param limit number
---@return number
local function outermost(given, limit)
  local bound = kit.descend(given)
  if math.type(bound) == "integer" then return bound end
  return limit
end

---@param SHARED boolean
---@param size integer
---@param a cudagrid.Array
---@param limits cudagrid.Array
---@param counts cudagrid.Array
local function kernel(SHARED, size, a, limits, counts, min, max)
  local bins, count, id = #counts, kit.count(size), cg.thread_idx.x
  local tally = SHARED and cg.shared(MOST_SHARED, "i32") or counts
  local low, high = limits[1], limits[bins + 1]
  local scale = bins / distance(high, low)
  local least, most = outermost(min, low), outermost(max, high)
  local function add(x)
    if not (x >= least and x <= most) then return end
    local guess = cg.i32(distance(x, low) * scale)
    local bin = math.max(math.min(guess, bins - 1), 0) + 1
    -- The guess may be off by rounding, so the limits decide.
    while bin > 1 and x < limits[bin] do
      bin = bin - 1
    end
    while bin < bins and x >= limits[bin + 1] do
      bin = bin + 1
    end
    cg.atomic_add(tally, bin, 1)
  end
  for bin = id + 1, SHARED and bins or 0, BLOCK do
    tally[bin] = 0
  end
  cg.barrier()
  local start = SHARE * BLOCK * cg.block_idx.x
  for first = start + id, math.min(start + SHARE * BLOCK, count) - 1, DEPTH * BLOCK do
    local function load(d)
      local n = math.min(first + d * BLOCK, kit.count(size - 1))
      local x = a:get(kit.unravel(n, a.shape, a.rank))
      return cg.cast(x, a.itemsize == 8 and a.dtype or limits.dtype)
    end
    for d, x in ipairs { kit.span(0, DEPTH - 1, load) } do
      if first + (d - 1) * BLOCK < count then add(x) end
    end
  end
  cg.barrier()
  for bin = id + 1, SHARED and bins or 0, BLOCK do
    if tally[bin] > 0 then cg.atomic_add(counts, bin, tally[bin]) end
  end
end

---Gives a dtype that holds the least and the greatest of such elements exactly.
---@param name string
---@return string
local function bounds_dtype(name)
  return (dtype.kind[name] == "f" or name == "u64") and name or "i64"
end

---Writes the recipe, whose operands are the elements, the edges and the two bounds.
---@param recipe cudagrid.Recipe
---@param whole boolean The elements and the bounds are integers of one dtype.
local function write_counts(recipe, whole)
  local a, edges = recipe:array(1), recipe:array(2)
  local bins, size = edges.shape[1] - 1, view.size(a.shape)
  local name = whole and bounds_dtype(a.dtype) or "f64"
  local counts = recipe:give(recipe:new({ bins }, "i64"))
  local limits = recipe:new(edges.shape, name)
  local float = dtype.kind[a.dtype] == "f" and a.dtype or "f64"
  local least = dtype.least_exponent[float]
  local limit = whole and whole_limit or code.bind(float_limit, float, least)
  local function passed(v)
    return view.settle(v, not whole and v.needs or name)
  end
  local min, max = passed(recipe.operands[3]), passed(recipe.operands[4])
  local set_up = code.bind(set_limits, limit)
  recipe:launch(set_up, bins + 1, counts, limits, edges, min, max)
  a = view.merge({ a }, view.by_stride(a))[1]
  local threads = BLOCK * formula.ceil(size, SHARE * BLOCK)
  local count = code.bind(kernel, formula.at_most(bins, MOST_SHARED))
  recipe:launch(count, threads, size, a, limits, counts, min, max)
end

local count_bins = operation("histogram", 4, write_counts)

---Gives the option min or max twice: as a Lua number, and exactly. The exact form of a
---bound that comes from the data stays on the device, since a Lua number may not hold
---it.
---@param a cudagrid.Array
---@param options table
---@param key "min"|"max"
---@return number, number|cudagrid.Array
local function bound(a, options, key)
  local x, found = options[key], nil
  if x == nil and a.size == 0 then
    x = key == "min" and 0 or 1
  elseif x == nil then
    found = a[key](a, { out = cg.empty({}, bounds_dtype(a.dtype)) })
    x = (a.dtype:find("^[iu]64") and found:astype("f64") or found):get()
  end
  if type(x) ~= "number" or x - x ~= 0 then
    core.refuse(
      x,
      "a histogram's " .. key,
      "a finite number",
      "; give {min = , max = }"
    )
  end
  return x, found or x
end

---@param x number|cudagrid.Array
---@param name string
---@return boolean
local function is_whole(x, name)
  if dtype.kind[name] == "f" then return false end
  local least = name == "u64" and 0 or -2 ^ 63
  return type(x) ~= "number" or x % 1 == 0 and x >= least and x < least + 2 ^ 64
end

---@param a cudagrid.Array
---@param given? integer|{ bins: integer?, min: number?, max: number? }
---@return cudagrid.Array counts, cudagrid.Array edges
function histogram.histogram(a, given, ...)
  if dtype.kind[argument.array("histogram", a).dtype] == "c" then
    argument.refuse_complex "histogram"
  end
  local options = option.lone(given, "bins min max", ...)
  local bins = options.bins == nil and 10
    or core.integer(options.bins, "bins", 1, 2 ^ 29)
  local min, low = bound(a, options, "min")
  local max, high = bound(a, options, "max")
  local is_point, is_range = min == max, min < max
  if min + 0.0 >= max + 0.0 and (low ~= min or high ~= max) then
    -- Rounding may hide the order of the two bounds, so compare them on the device.
    is_point, is_range = cg.equal(low, high):get(), cg.less(low, high):get()
  end
  if is_point then
    -- Widen by half a unit to each side, or by enough to keep the edges apart.
    local half = math.max(0.5, math.abs(min + 0.0) * 2 ^ -52 * bins)
    min, max = math.max(min - half, -LARGEST), math.min(min + half, LARGEST)
    low, high = min, max
  elseif not is_range then
    option.refuse_range(min, max)
  end
  local edges = cg.linspace(min, max, bins + 1, "f64")
  local whole = is_range and is_whole(low, a.dtype) and is_whole(high, a.dtype)
  return count_bins(a, edges, low, high, whole), edges
end

return histogram
