-- Whole programs under cg.fuse, beside torch.compile and jax.jit. In these rows the
-- column of PyTorch is that of torch.compile.
local cg = require "cudagrid"
local measure = require "measure"
local programs = require "programs"

local unpack = table.unpack or unpack
local ROUNDS, BATCH, SMALL_BATCH = 15, 20, 500
local CORE = 6 -- The first programs also have a mean of their own.
local MEANS = { "fused, geometric mean of six", "fused, geometric mean of all" }

local function title(program)
  return ("fused %s, us"):format(program[1])
end

local peers = measure.once(function()
  local names = {}
  for _, program in ipairs(programs) do
    local in_mean = measure.is_picked(MEANS[1]) or measure.is_picked(MEANS[2])
    if measure.is_picked(title(program)) or in_mean then
      names[#names + 1] = program[1]
    end
  end
  local command = "programs.py %s time " .. table.concat(names, " ")
  return {
    torch = measure.figures("torch", command:format("torch")),
    jax = measure.figures("jax", command:format("jax")),
  }
end)

---Gives a contestant's seconds for one call.
---@param f function
---@param arguments any[]
---@param calls integer
---@return fun(): number
local function timer(f, arguments, calls)
  local batch = measure.until_done(function()
    f(unpack(arguments))
  end, calls)
  return function()
    return batch() / calls
  end
end

---Checks the fused results against the unfused, and then times the program.
---@param program table
---@return Row
local function race(program)
  local name, f, arguments = program[1], program[2], program[3]()
  local fused = cg.fuse(f)
  local got, want = { fused(unpack(arguments)) }, { f(unpack(arguments)) }
  for i in ipairs(want) do
    if want[i].dtype == "i64" then -- Near ties may go either way.
      assert(cg.not_equal(got[i], want[i]):mean() < 1e-4)
    else
      cg.verify(
        got[i],
        want[i],
        { rtol = 1e-4, atol = 1e-5 * cg.abs(want[i]):max() }
      )
    end
  end
  local calls = program.small and SMALL_BATCH or BATCH
  local row = measure.in_turn(ROUNDS, { ours = timer(fused, arguments, calls) })
  row.torch, row.jax = peers().torch[name], peers().jax[name]
  row.against = row.torch and row.jax and math.min(row.torch, row.jax)
  row.scale, row.most, row.of =
    1e6, program.small and 1 / 2.5 or 1.05, "the better"
  return row
end

local rows = {}
for i, program in ipairs(programs) do
  rows[i] = measure.once(race, program)
  measure.row(title(program), rows[i])
end

for which, name in ipairs(MEANS) do
  measure.row(name, function()
    local sum, count = 0, 0
    for i, program in ipairs(programs) do
      if not program.small and (which == 2 or i <= CORE) then
        local row = rows[i]()
        if not row.against then return { most = 0.9 } end
        sum, count = sum + math.log(row.ours / row.against), count + 1
      end
    end
    return {
      ours = math.exp(sum / count),
      against = 1,
      most = 0.9,
      of = "the better",
    }
  end)
end

for _, name in ipairs { "black_scholes", "softmax", "nearest" } do
  measure.row(("first call of %s, cold, s"):format(name), function()
    local torch =
      measure.figures("torch", "programs.py torch first " .. name)[name]
    local ours = measure.fresh("first_fused.lua " .. name, false)[1]
    return {
      ours = ours,
      torch = torch,
      against = torch,
      most = 0.2,
      of = "PyTorch",
    }
  end)
end

measure.row("fused nearest, peak MiB", function()
  local program = programs[5]
  collectgarbage()
  local before = cg.device():memory().used
  local points, centres = unpack(program[3]())
  local peak = cg.profile(function()
    cg.fuse(program[2])(points, centres)
  end).peak
  local needed = 4 * (points.size + centres.size) + 8 * #points
  return {
    ours = peak - before,
    scale = 2 ^ -20,
    against = needed,
    most = 1.1,
    of = "inputs and outputs",
  }
end)

-- The results are not needed, so this times noting them and then dropping them.
measure.row("noting an operation, us", function()
  local a, b, COUNT = cg.ones(1024), cg.ones(1024), 50
  local note = cg.fuse(function()
    local x = a
    for _ = 1, COUNT / 2 do
      x = x * b + 1
    end
  end)
  local row = measure.in_turn(ROUNDS, { ours = timer(note, {}, SMALL_BATCH) })
  return {
    ours = row.ours / COUNT,
    scale = 1e6,
    against = 0.4e-6,
    most = 1,
    of = "0.4 us",
  }
end)

measure.row("fused softmax of 1000 lengths, kernels", function()
  local whole, softmax = cg.random(16 * 1000), cg.fuse(programs[2][2])
  local lengths = cg.profile(function()
    for n = 1, 1000 do
      softmax(whole:slice({ 1, 16 * n }):reshape { 16, n })
    end
  end)
  return { ours = lengths.compiled, against = 10, most = 1, of = "ten" }
end)

-- These programs have little or nothing to gain, and must not lose.

local WIDTH, LAYERS, STEPS = 256, 12, 200

---One token of a small transformer, whose cache of keys grows by a row at each call.
local function decoder()
  local weights, cache =
    cg.normal({ WIDTH, WIDTH }, { std = 0.05 }),
    cg.zeros { LAYERS, STEPS, WIDTH }
  local softmax, layer_norm, gain =
    programs[2][2], programs[3][2], cg.ones(WIDTH)
  return function(x, step)
    for layer = 1, LAYERS do
      local keys, h = cache:slice(layer, { 1, step }), layer_norm(x, gain, gain)
      keys:slice({ step, step }):copy_from(cg.matmul(h, weights))
      x = x + cg.matmul(softmax(cg.matmul(h, keys:transpose()) / 16), keys)
      h = cg.matmul(layer_norm(x, gain, gain), weights)
      x = x + cg.matmul(0.5 * h * (1 + cg.tanh(0.8 * h)), weights)
    end
    return x
  end
end

local function products()
  local weights = cg.identity(WIDTH)
  return function(x)
    for _ = 1, 20 do
      x = cg.matmul(x, weights)
    end
    return x
  end
end

local function single()
  return function(x)
    return x + x
  end
end

for _, case in ipairs {
  { "a growing decoder", decoder },
  { "20 small products", products },
  { "one small sum", single },
} do
  measure.row(("fused, %s, us"):format(case[1]), function()
    local f, x = case[2](), cg.random { 1, WIDTH }
    local function contestant(g)
      return measure.until_done(function()
        for step = 1, STEPS do
          g(x, step)
        end
      end)
    end
    local t = measure.in_turn(
      ROUNDS,
      { fused = contestant(cg.fuse(f)), plain = contestant(f) }
    )
    return {
      ours = t.fused,
      scale = 1e6 / STEPS,
      against = t.plain,
      most = 1.05,
      of = "unfused",
    }
  end)
end
