-- Random programs, run fused and unfused. Both must give the same bits and errors.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"
local words = require "support.words"

local unpack = support.unpack
local T = {}

local UNARY =
  words "neg abs sign floor round sqrt exp log tanh erf isnan logical_not bnot"
local BINARY =
  words "add sub mul div add sub mul minimum maximum less equal bxor hypot"
local FOLDS = words "sum sum mean norm min max argmin argmax any all"

local lerp = cg.elementwise(function(a, b)
  return a + (b - a) / 4
end)
local total = cg.reduction {
  map = function(x)
    return x * x
  end,
  combine = function(a, b)
    return a + b
  end,
  identity = 0,
}
local swap = cg.kernel(function(a)
  a[1], a[#a] = a[#a], a[1]
end)

-- A program is a sampler with a list of arrays. Each step adds one, or writes to one.
local function pick(p)
  return p[math.max(#p + 1 - p.draw(p.draw(2) == 1 and 2 or #p), 1)]
end

local function operand(p, a)
  if p.draw(4) == 1 then
    return sample.is_float(a.dtype) and p.draw(9) / 2 or cg[a.dtype](1)
  end
  for _ = 1, 5 do
    local b = pick(p)
    local fits = true
    for axis = 0, math.min(a.rank, b.rank) - 1 do
      local m, n = a.shape[a.rank - axis], b.shape[b.rank - axis]
      fits = fits and (m == n or m == 1 or n == 1)
    end
    if fits and a.size * b.size <= 1e5 + a.size ^ 2 then return b end
  end
  return p.draw(9) == 1 and pick(p) or a
end

local function axis_of(p, a)
  return p.draw(2) == 1 and math.max(a.rank, 1) or p.draw(math.max(a.rank, 1))
end

local function cut(a, axis, range)
  return a:slice(unpack({ [axis] = range }, 1, axis))
end

-- Small whole numbers have the same sum in any order. NaN and -0 are left out too, since
-- the order decides which of them is the least.
local function tame(a)
  if not sample.is_float(a.dtype) then return cg.clip(a, 0, 1) end
  return cg.where(cg.isnan(a), 1, cg.round(cg.clip(a, -3, 3))) + 0
end

local steps = {}

function steps.unary(p, a)
  return cg[p:choose(UNARY)](a)
end

function steps.binary(p, a)
  return cg[p:choose(BINARY)](a, operand(p, a))
end

function steps.where(p, a)
  return cg.where(a, operand(p, a), operand(p, a))
end

function steps.cast(p, a)
  return p.draw(4) == 1 and a:copy() or a:astype(p:dtype())
end

function steps.custom(p, a)
  if p.draw(2) == 1 then
    return total(tame(a):astype "f32", { axis = axis_of(p, a) })
  end
  return lerp(a:astype "f32", operand(p, a:astype "f32"))
end

function steps.slice(p, a)
  local axis = axis_of(p, a)
  return cut(
    a,
    axis,
    p:choose { { 2, -1 }, { 1, -2 }, { -1, 1, -1 }, { 1, -1, 2 }, 1, { 1, 1 } }
  )
end

function steps.rearrange(p, a)
  local way, shape = p.draw(4), { unpack(a.shape) }
  if way == 1 then return a:transpose() end
  if way == 2 then return a:reshape { -1 } end
  if way == 3 then return a:reshape { 2, -1 } end
  table.insert(shape, p.draw(#shape + 1), 1)
  return a:reshape(shape)
end

function steps.fold(p, a)
  local tamed, options = tame(a), { keepdims = p.draw(3) > 1 }
  options.axis = p.draw(5) > 1 and axis_of(p, a) or nil
  if p.draw(8) == 1 then return cg.dot(tamed, tamed, options) end
  local result = tamed[p:choose(FOLDS)](tamed, options)
  return p.draw(2) == 1 and a * result or result
end

-- The vector is a line of the matrix, and may depend on a fold of its own.
function steps.product(p, a)
  local matrix, side = tame(a), p.draw(3) == 1 and -2 or -1
  if a.rank == 1 then return cg.matmul(matrix, matrix) end
  local vector = cut(matrix, a.rank + 1 + side, { 1, 1 }):transpose(-2, -1)
  if p.draw(2) == 1 then
    vector = cg.minimum(vector, vector:max { axis = side, keepdims = true })
  end
  if side == -1 then return cg.matmul(vector, matrix) end
  return cg.matmul(matrix, vector)
end

-- Gives a factor with some of an array's elements, and these extents after its batch.
local function factor(p, a, batch, rows, columns)
  local shape = { unpack(batch) }
  shape[#batch + 1], shape[#batch + 2] = rows, columns
  local line = a:reshape { -1 }
  local picks = cg.range(0, sample.size(shape) - 1) * p.draw(9) % #line + 1
  return line:take(picks):reshape(shape)
end

-- The result is large enough for cudagrid's own kernel. It has the extents of `a` where
-- it can, so that later steps combine the two.
function steps.tiles(p, a)
  if a.size == 0 then return end
  local batch, extents = {}, {}
  for i = 1, 2 do
    local n = a.shape[a.rank - 2 + i] or 1
    extents[i] = n >= 24 and n <= 200 and n or p:choose { 24, 27, 32 }
  end
  if a.rank > 2 and a.shape[a.rank - 2] <= 3 then
    batch[1] = a.shape[a.rank - 2]
  end
  local inner = p:choose { 1, 5, 8, 16 }
  local left = factor(p, a, batch, extents[1], inner)
  local other = pick(p)
  local right = factor(p, other.size > 0 and other or a, {}, extents[2], inner)
  return cg.matmul(left, right:transpose(), { backend = "own" })
end

function steps.read(p, a)
  local way = p.draw(3)
  p.log[#p.log + 1] = way == 1 and tame(a):max()
    or way == 2 and tostring(tame(a))
    or cg.sync()
end

function steps.take(p, a)
  local axis = p.draw(4) > 1 and axis_of(p, a) or nil
  local extent, indices = axis and a.shape[axis] or a.size, {}
  for i = 1, extent > 0 and p.draw(5) or 0 do
    indices[i] = p.draw(extent)
  end
  return a:take(cg.abs(cg.array(indices, "i32")), axis)
end

function steps.concat(p, a)
  local axis = axis_of(p, a)
  if p.draw(2) == 1 then
    return cg.concat(
      { cut(a, axis, { -1, -1 }), cut(a, axis, { 1, -2 }) },
      axis
    )
  end
  return cg.concat(
    { a, a.size < 9000 and pick(p) or a, cut(a, axis, { 1, 1 }) },
    axis
  )
end

function steps.make(p, a)
  if p.draw(2) == 1 then return cg.full(a.shape, 1, p:dtype()) end
  return cg.range(1, a.shape[a.rank] or 2, 1, p:choose { "i32", "f32", "f64" })
end

function steps.opaque(p, a)
  return p.draw(2) == 1 and tame(a):sort() or tame(a):cumsum(axis_of(p, a))
end

function steps.write(p, a)
  local way, to = p.draw(6), p.draw(2) == 1 and p[p.draw(3)] or a
  if way == 1 then return to:fill(1) end
  if way == 2 then return cg.maximum(to, operand(p, to), { out = to }) end
  if way == 3 then
    return to:copy_from(cg.maximum(to, operand(p, to)):astype(to.dtype))
  end
  if way == 4 then
    return tame(a):sum { axis = axis_of(p, a), out = pick(p) }
  end
  local axis = axis_of(p, to)
  if way == 5 then
    return cut(to, axis, { 2, -1 }):copy_from(cg.abs(cut(to, axis, { 1, -2 })))
  end
  if to.size > 0 then swap:over(1)(to:reshape { -1 }) end
end

local KINDS =
  words [[unary unary binary binary binary binary binary where cast custom slice
  slice rearrange fold fold fold product take concat make opaque write write read]]

local AROUND_PRODUCTS =
  words [[tiles tiles tiles tiles unary unary binary binary binary binary binary binary binary
  binary where where cast custom slice rearrange fold take concat make opaque write write read]]

local function run_steps(p, count)
  for _ = 1, count do
    local kind = p:choose(p.multiplies and AROUND_PRODUCTS or KINDS)
    if p.draw(25) == 1 then
      p.wrap(function()
        local before = #p
        run_steps(p, 3)
        return { unpack(p, before + 1) }
      end)()
    elseif p.waits or kind ~= "read" and kind ~= "take" then
      local ok, result = pcall(steps[kind], p, pick(p))
      p.log[#p.log + 1] = ok and kind or result
      if ok and result and result.size <= 1e5 then p[#p + 1] = result end
    end
  end
end

local function bits(a)
  local shown = { a.dtype, tostring(a.shape) }
  if not sample.is_float(a.dtype) then return { shown, a:bytes() } end
  return { shown, cg.isnan(a):bytes(), cg.where(cg.isnan(a), 0, a):bytes() }
end

-- Gives all that a program shows: its log, its results, and what became of its inputs.
local function run(r, seed, wrap, multiplies)
  local draw = support.generator(seed * 104729)
  local p = setmetatable({
    draw = draw,
    wrap = wrap,
    log = {},
    waits = seed % 8 ~= 1,
    multiplies = multiplies,
  }, getmetatable(r))
  local shape = multiplies
      and { draw(2), p:choose { 24, 33 }, p:choose { 24, 26, 48, 132 } }
    or seed % 5 == 0 and { draw(3), p:choose { 300, 601, 1030, 2100, 4100 } }
    or seed % 5 == 1 and { draw(2), p:choose { 16, 40, 130 }, 4 * draw(5) }
    or p:shape(1, 3000)
  for i = 1, 3 do
    local s = p:array(i < 3 and shape or p:part_of(shape), p:dtype())
    p[i] = s.array
  end
  local program, results =
    wrap(function()
      run_steps(p, 4 + draw(20))
      if seed % 7 == 0 then error("stopped halfway", 0) end
      return { p[#p], pick(p), pick(p) }
    end), nil
  local ok, problem = pcall(function()
    if p.waits then
      results = program()
    else
      cg.record(function()
        results = program()
      end)()
    end
  end)
  lu.assertEquals(ok or problem, seed % 7 ~= 0 or "stopped halfway")
  local shown = { log = p.log }
  for i, a in ipairs { p[1], p[2], p[3], unpack(results or {}) } do
    shown[i] = bits(a)
  end
  return shown
end

local function compare(r, seed, multiplies)
  local want = run(r, seed, function(f)
    return f
  end, multiplies)
  local got = run(r, seed, cg.fuse, multiplies)
  lu.assertEquals(got.log, want.log)
  for i, expected in ipairs(want) do
    lu.assertEquals(got[i][1], expected[1])
    local is_same = got[i][2] == expected[2] and got[i][3] == expected[3]
    lu.assertTrue(is_same, ("array %d differs"):format(i))
  end
end

T.test_random_programs = sample.property(150, compare)

T.test_random_programs_with_matrix_products = sample.property(
  40,
  function(r, seed)
    compare(r, seed, true)
  end
)

function T.test_compute_sanitizer_finds_nothing()
  support.sanitize("fuse/property", "random_programs", 2)
end

return T
