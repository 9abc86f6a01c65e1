-- The math library beside CUDA's, in loops that are bound by arithmetic, and in
-- operations that should be bound by memory.
local cg = require "cudagrid"
local measure = require "measure"

local report, unpack = measure.report, table.unpack or unpack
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

-- Each thread draws its own operands from the range, so that the lanes of a warp
-- take all the ordinary paths of a function.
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

---Both must give the same sums before they are timed.
---@param module any?
---@param f any[] A row of FUNCTIONS.
---@param dtype string
---@return number? ratio
local function contest(module, f, dtype)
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
  t.name, t.scale = ("a loop of %s in %s, us"):format(f[1], dtype), 1e6
  t.against, t.limit, t.of = t.c, 1.3, "nvcc"
  report(t)
  return t.c and t.ours / t.c
end

---@param build string
local function loops(build)
  local module, logarithms = measure.compile_c(build, "functions"), 0
  for _, dtype in ipairs { "f32", "f64" } do
    for _, f in ipairs(FUNCTIONS) do
      logarithms = logarithms + math.log(contest(module, f, dtype) or 1)
    end
  end
  if not module then return end
  report {
    name = "  their geometric mean, against nvcc",
    scale = 1,
    ours = math.exp(logarithms / (2 * #FUNCTIONS)),
    against = 1,
    limit = 1.05,
    of = "nvcc",
  }
end

local function operations()
  local a = cg.normal(2 ^ 28) * 3
  local out = cg.empty(a.shape)
  for _, name in ipairs { "sin", "exp", "tanh", "erf" } do
    local t = measure.in_turn(3, {
      ours = measure.timer(cg[name], { a, { out = out } }),
      against = measure.timer(out.copy_from, { out, a }),
    })
    t.name, t.scale = ("cg.%s of 1 GiB of f32, us"):format(name), 1e6
    t.limit, t.of = 1 / 0.95, "a copy"
    report(t)
  end
end

---@param build string
return function(build)
  loops(build)
  operations()
end
