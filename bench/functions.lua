-- The math library beside CUDA's, in loops whose speed is limited by arithmetic,
-- and in operations whose speed should be limited by memory.
local cg = require "cudagrid"
local measure = require "measure"

local unpack = table.unpack or unpack
local compiled = measure.once(measure.compile_c, "functions")
local THREADS, BLOCK, TRIPS, STEP = 2 ^ 20, 256, 512, 2 ^ -16

local LOOP = [[
local function sum_of_frexp(x)
  local fraction, exponent = math.frexp(x)
  return fraction + exponent
end
return function(xs, ys, sums, step, trips)
  local i = cg.index()
  local x, y, sum = xs[i], ys[i], 0
  for trip = 0, trips - 1 do
    sum = sum + %s
    x, y = x + step, y + step
  end
  sums[i] = sum
end]]

-- Each entry is a name, an expression and a range of operands. Every thread draws
-- its own operands, so that a warp takes all the ordinary paths of a function.
local FUNCTIONS = {
  { "exp", "math.exp(x)", -20, 20 },
  { "expm1", "cg.expm1(x)", -5, 5 },
  { "sinh", "math.sinh(x)", -5, 5 },
  { "cosh", "math.cosh(x)", -5, 5 },
  { "tanh", "math.tanh(x)", -3, 3 },
  { "erf", "cg.erf(x)", -3, 3 },
  { "log", "math.log(x)", 0.01, 100 },
  { "log1p", "cg.log1p(x)", -0.9, 10 },
  { "log2", "math.log(x, 2)", 0.01, 100 },
  { "log10", "math.log10(x)", 0.01, 100 },
  { "sin", "math.sin(x)", -100, 100 },
  { "cos", "math.cos(x)", -100, 100 },
  { "tan", "math.tan(x)", -100, 100 },
  { "asin", "math.asin(x)", -0.99, 0.99 },
  { "acos", "math.acos(x)", -0.99, 0.99 },
  { "atan", "math.atan(x)", -3, 3 },
  { "atan2", "math.atan(x, y)", -10, 10 },
  { "hypot", "cg.hypot(x, y)", -10, 10 },
  { "pow", "x ^ y", 0.01, 10 },
  { "fmod", "math.fmod(x, y)", 0.01, 100 },
  { "frexp", "sum_of_frexp(x)", -100, 100 },
  { "ldexp", "math.ldexp(x, trip % 16)", -100, 100 },
}

---Times the Lua loop and the C loop, once they have given the same sums.
---@param f any[] An entry of FUNCTIONS.
---@param dtype string
---@return Row
local function contest(f, dtype)
  local module = compiled()
  local name, low, high = f[1] .. "_" .. dtype, f[3], f[4]
  local xs = cg.random(THREADS, dtype) * (high - low) + low
  local ys = cg.random(THREADS, dtype) * (high - low) + low
  local signature = ("T*, T*, T*, T, i32"):gsub("T", dtype)
  local kernels = {
    ours = cg.kernel(LOOP:format(f[2])),
    c = module and module:kernel(name, signature),
  }
  local sums, timers = {}, {}
  for side, kernel in pairs(kernels) do
    local launch = kernel:over(xs, { block = BLOCK })
    sums[side] = cg.empty(THREADS, dtype)
    local args = { xs, ys, sums[side], cg[dtype](STEP), cg.i32(TRIPS) }
    launch(unpack(args))
    timers[side] = measure.timer(launch, args)
  end
  if module then
    local tolerance = dtype == "f32" and 1e-4 or 1e-12
    cg.verify(sums.ours, sums.c, { rtol = tolerance, atol = 1e4 * tolerance })
  end
  local t = measure.in_turn(3, timers)
  t.scale, t.against, t.most, t.of = 1e6, t.c, 1.3, "nvcc"
  return t
end

local loops = {}
for _, dtype in ipairs { "f32", "f64" } do
  for _, f in ipairs(FUNCTIONS) do
    loops[#loops + 1] = measure.once(contest, f, dtype)
    measure.row(("a loop of %s in %s, us"):format(f[1], dtype), loops[#loops])
  end
end

measure.row("  their geometric mean, against nvcc", function()
  local mean = compiled() and 1
  for _, loop in ipairs(mean and loops or {}) do
    mean = mean * (loop().ours / loop().c) ^ (1 / #loops)
  end
  return { ours = mean, against = 1, most = 1.05, of = "nvcc" }
end)

local arrays = measure.once(function()
  return { from = cg.normal(2 ^ 28) * 3, to = cg.empty(2 ^ 28) }
end)
for _, name in ipairs { "sin", "exp", "tanh", "erf" } do
  measure.row(("cg.%s of 1 GiB of f32, us"):format(name), function()
    local a, out = arrays().from, arrays().to
    local t = measure.in_turn(3, {
      ours = measure.timer(cg[name], { a, { out = out } }),
      against = measure.timer(out.copy_from, { out, a }),
    })
    t.scale, t.most, t.of = 1e6, 1 / 0.95, "a copy"
    return t
  end)
end
