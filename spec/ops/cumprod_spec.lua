-- Running products, and the option `dtype` of both kinds of running total.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local gives, raises = sample.gives, support.raises
local T = {}

-- The factors are mostly 1, and keep every product a small power of two.
T.test_cumprod = sample.property(24, function(r)
  local shape, dtype = r:shape(1, 12000), r:dtype()
  local s, axis = r:array(shape, dtype), r.draw(4) > 1 and r.draw(#shape) or nil
  local step = axis and sample.size { support.unpack(shape, axis + 1) } or 1
  local length = axis and shape[axis] or #s.values
  local want = { shape = axis and shape or { length }, values = {} }
  local is_float = sample.is_float(dtype)
  for i = 1, #s.values do
    local is_first = math.floor((i - 1) / step) % length == 0
    local before = is_first and 1 or want.values[i - step]
    local x = dtype:find("[if]") and r:choose { 1, -1 } or 1
    if r.draw(4 * length) == 1 then x = 0 end
    if dtype ~= "bool" and math.abs(before) < 64 then x = x * r.draw(2) end
    if is_float and math.abs(before) >= 64 then x = x / 64 end
    s.values[i], want.values[i] = x, before * x
  end
  s.array:copy_from(cg.array(s.values, dtype):reshape(shape))
  local total = is_float and dtype or dtype:find("u") and "u64" or "i64"
  sample.holds(s.array:cumprod(axis), want.shape, total, want)
end)

-- Groups of these factors overflow or underflow, though no running product does.
function T.test_no_step_leaves_the_range()
  for dtype, far in pairs { f32 = 2 ^ 120, f64 = 2 ^ 1000 } do
    local n = support.on_gpu() and 2 ^ 22 or 9000
    local turns = cg.array({ far, far, 1 / far, 1 / far }, dtype):tile(n / 4)
    local want = cg.array({ 1, far, 1, 1 / far }, dtype):tile(n / 4)
    turns[1] = 1
    lu.assertEquals(turns:cumprod():bytes(), want:bytes())
    local columns = turns:unsqueeze(2):broadcast_to { n, 2 }:copy()
    lu.assertEquals(columns:cumprod(1):slice({}, 2):bytes(), want:bytes())
    lu.assertFalse(cg.range(0, n, 1, dtype):cumprod():any())
  end
  gives(
    "f32",
    { 2 ^ 100, 1 / 0, 2 ^ 100 },
    cg.array({ 2 ^ 100, 2 ^ 100, 2 ^ -100 }):cumprod()
  )
  local greatest = cg.full(100, 2 ^ 127 * 1.99)
  greatest[1] = 0
  lu.assertFalse(greatest:cumprod():any())
  local least = 2 ^ -149
  gives(
    "f32",
    { least, 2 ^ -22, 2 ^ -148 },
    cg.array({ least, 2 ^ 127, 2 ^ -126 }):cumprod()
  )
end

-- Products keep their exponents apart, and these factors have the largest fractions.
function T.test_factors_just_below_one()
  local factor, n = 1 - 2 ^ -22, support.on_gpu() and 2 ^ 22 or 140000
  local want = cg.pow(factor, cg.range(1, n, 1, "f64"))
  cg.verify(cg.full(n, factor):cumprod(), want, { rtol = 1e-3 })
end

function T.test_the_option_dtype()
  local bytes = cg.array({ 200, 100, 3 }, "u8")
  gives("u8", { 200, 44, 47 }, bytes:cumsum { dtype = "u8" })
  gives("u32", { 200, 20000, 60000 }, bytes:cumprod(1, { dtype = "u32" }))
  gives("i16", { 200, 20000, -5536 }, bytes:cumprod { dtype = "i16" })
  gives(
    "f64",
    { 2 ^ 40, 2 ^ 80 },
    cg.full(2, 2 ^ 40, "i64"):cumprod { dtype = "f64" }
  )
  local floats = cg.array { 2 ^ 24, 1, -2 ^ 24 }
  gives("f64", { 2 ^ 24, 2 ^ 24 + 1, 1 }, floats:cumsum { dtype = "f64" })
  gives(
    "f32",
    { 2 ^ 24, 2 ^ 24, 1 },
    floats:astype("f64"):cumsum { dtype = "f32" }
  )
  lu.assertEquals(cg.ones(9000, "bool"):cumsum({ dtype = "u32" })[9000], 9000)
  raises("cannot give i32", floats.cumsum, floats, { dtype = "i32" })
  raises(
    "but an 'out' of f32",
    floats.cumprod,
    floats,
    { dtype = "f64", out = floats }
  )
end

return T
