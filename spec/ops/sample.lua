-- Random arrays in random views, beside their values in plain Lua. The values
-- are small and whole, so that every order of adding them gives one result.
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local support = require "support.common"

local unpack = support.unpack
local sample = {}

function sample.size(shape)
  local size = 1
  for _, n in ipairs(shape) do
    size = size * n
  end
  return size
end

-- Calls f with each list of indices, in row-major order.
function sample.each(shape, f)
  local index = {}
  local function walk(axis)
    if axis > #shape then return f(index) end
    for i = 1, shape[axis] do
      index[axis] = i
      walk(axis + 1)
    end
  end
  walk(1)
end

-- The value at some indices, as broadcasting has it; booleans are 0 and 1.
function sample.at(s, index)
  if type(s) == "number" then return s end
  local shape = s.shape
  local offset, shift = 0, #index - #shape
  for axis = 1, #shape do
    local n = shape[axis]
    offset = offset * n + (n == 1 and 0 or index[axis + shift] - 1)
  end
  return s.values[offset + 1]
end

function sample.is_float(dtype)
  return dtype:find("f") ~= nil
end

local SPAN, LOW = {}, {}
for _, bits in ipairs { 8, 16, 32 } do
  SPAN["i" .. bits], SPAN["u" .. bits] = 2 ^ bits, 2 ^ bits
  LOW["i" .. bits] = -2 ^ (bits - 1)
end

-- What an element of this dtype makes of a small number.
function sample.wrap(x, dtype)
  if x == true or x == false then x = x and 1 or 0 end
  if dtype == "bool" then return x ~= 0 and 1 or 0 end
  local span, low = SPAN[dtype], LOW[dtype] or 0
  return span and (x - low) % span + low or x
end

function sample.gives(dtype, want, got)
  lu.assertEquals({ got.dtype, got:totable() }, { dtype, want })
end

-- The array must have this shape and dtype. Its elements are want(index), or else
-- those of a sample.
function sample.holds(array, shape, dtype, want, options)
  lu.assertEquals(
    { tostring(array.shape), array.dtype },
    { #shape == 0 and "scalar" or table.concat(shape, "x"), dtype }
  )
  cg.verify(array, function(...)
    if type(want) == "function" then return sample.wrap(want { ... }, dtype) end
    return sample.wrap(sample.at(want, { ... }), dtype)
  end, options or { atol = 0 })
end

local Sampler = {}
Sampler.__index = Sampler

function Sampler:choose(list)
  return list[self.draw(#list)]
end

function Sampler:dtype()
  return self.draw(3) == 1 and "f32" or self:choose(support.dtypes)
end

-- Extents lie about the edges of vectors, warps, tiles and blocks.
-- stylua: ignore
local EXTENTS = {
  1, 2, 3, 4, 5, 8, 16, 17, 32, 33, 64, 65, 100, 128, 257, 600, 1024, 4100, 9000,
}

function Sampler:shape(least_rank, most)
  local shape, room = {}, most or 20000
  for _ = 1, math.max(least_rank or 0, self:choose { 0, 1, 1, 2, 2, 2, 3, 3, 4, 8 }) do
    local n
    repeat
      n = self:choose(EXTENTS)
    until n <= room
    room = room / n
    table.insert(shape, self.draw(#shape + 1), self.draw(40) == 1 and 0 or n)
  end
  return shape
end

-- A shape that broadcasts to this one.
function Sampler:part_of(shape)
  local part = {}
  for axis = self.draw(3) == 1 and self.draw(#shape + 1) or 1, #shape do
    part[#part + 1] = self.draw(5) == 1 and 1 or shape[axis]
  end
  return part
end

-- A view that is dense, or else permuted, spaced, reversed or shifted. Its whole
-- array comes second, and holds ones.
function Sampler:view(shape, dtype)
  local kind, order, outer, slices, back = self.draw(4), {}, {}, {}, {}
  for axis = 1, #shape do
    table.insert(order, kind > 2 and self.draw(axis) or axis, axis)
  end
  for place, axis in ipairs(order) do
    local n, cut =
      shape[axis], kind % 2 == 0 and shape[axis] > 0 and self.draw(2) == 1
    local step, before =
      cut and self:choose { 1, 1, 2, -1 } or 1,
      cut and self:choose { 0, 1, 4 } or 0
    local first, last = before + 1, before + 1 + (n - 1) * math.abs(step)
    outer[place], back[axis] = last + before, place
    slices[place] = step > 0 and { first, last, step } or { last, first, step }
  end
  local whole = cg.ones(outer, dtype)
  return whole:slice(unpack(slices)):permute(unpack(back)), whole
end

function Sampler:array(shape, dtype, low, high)
  local values = {}
  low, high = low or -9, high or 9
  if not dtype:find("[if]") then low = math.max(low, 0) end
  if dtype == "bool" then high = 1 end
  for i = 1, sample.size(shape) do
    values[i] = low + self.draw(high - low + 1) - 1
  end
  local s, array =
    { shape = shape, dtype = dtype, values = values }, self:view(shape, dtype)
  local dense = cg.array(values, dtype):reshape(shape)
  s.array = array:copy_from(#shape > 0 and dense:totable() or values[1])
  return s
end

-- Gives f of some arrays: plainly, or fused between other operations, or from a replay.
function Sampler:somehow(f, ...)
  local way = self.draw(4)
  local fused = cg.fuse(function(...)
    local given = { ... }
    for i, a in ipairs(given) do
      given[i] = self.draw(3) > 1 and a:copy() or a
    end
    return f(unpack(given)):copy()
  end)
  if way <= 2 then return (way == 1 and f or fused)(...) end
  local given = { ... }
  local graph, result = cg.record(function()
    return (way == 3 and f or fused)(unpack(given))
  end)
  graph()
  return result
end

-- Gives a copy of a list with one item changed, or removed if `item` is nil.
function sample.with(list, at, item)
  local other = { unpack(list) }
  if item == nil then table.remove(other, at) end
  other[at] = item or other[at]
  return other
end

-- Makes a test that runs a case for each of `count` seeds, the even ones in checking mode.
-- CASES=n multiplies their count, and SEED=n runs one.
function sample.property(count, case)
  return function()
    local only = tonumber(os.getenv("SEED") or "")
    local last = count * (tonumber(os.getenv("CASES") or "") or 1)
    for seed = only or share.first(last), only or last, share.step do
      local was = cg.checking(seed % 2 == 0)
      local ok, problem = pcall(
        case,
        setmetatable({ draw = support.generator(seed * 7919) }, Sampler),
        seed
      )
      cg.checking(was)
      if not ok then
        error(("SEED=%d: %s"):format(seed, tostring(problem)), 0)
      end
    end
  end
end

return sample
