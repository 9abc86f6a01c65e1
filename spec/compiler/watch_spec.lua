-- A kernel never runs with captured values that the script has since changed.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = {}

-- Gives a function that launches the kernel and gives its result.
local function runner(f, options)
  local out = cg.zeros(1, "f64")
  local launch = cg.kernel(f, options):over(1)
  return function()
    launch(out)
    return out[1]
  end
end

function T.test_an_upvalue()
  local dt, twice = 0.1, false
  local function step(out)
    out[1] = twice and 2 * dt or dt
  end
  local run = runner(step)
  lu.assertEquals(run(), 0.1)
  dt = 0.5
  support.raises(
    "'dt' has changed from 0.1 to 0.5 since 'step' was defined; pass it as an argument",
    run
  )
  lu.assertEquals(runner(step)(), 0.5)
  dt = 0.1
  lu.assertEquals(run(), 0.1)
  twice = true
  support.raises("'twice' has changed from false to true", run)
end

function T.test_a_global_and_a_name_in_env()
  rawset(_G, "WATCHED", 3)
  local env = { size = 4 }
  local of_string = runner("function(out) out[1] = size end", { env = env })
  local of_global = runner(function(out)
    out[1] = WATCHED -- luacheck: ignore 113
  end)
  lu.assertEquals({ of_global(), of_string() }, { 3, 4 })
  rawset(_G, "WATCHED", nil)
  env.size = 5
  support.raises("'WATCHED' has changed from 3 to nil", of_global)
  support.raises("'size' has changed from 4 to 5", of_string)
end

function T.test_a_field_on_any_path()
  local defaults = { gain = 2 }
  local config = setmetatable(
    { grid = { step = 0.25 } },
    { __index = defaults }
  )
  local run = runner(function(out)
    out[1] = config.grid.step * config.gain + (config.bias or 0)
  end)
  config.grid, config.unread = { step = 0.25 }, 1
  lu.assertEquals(run(), 0.5)
  config.bias = 1
  support.raises("'config.bias' has changed from nil to 1", run)
  config.bias, defaults.gain = nil, 3
  support.raises("'config.gain' has changed from 2 to 3", run)
  config.grid = nil
  support.raises("'config.grid.step' has changed from 0.25 to nil", run)
end

function T.test_a_table_that_is_copied_whole()
  local ticks = 0
  local params = { weights = { 1, 10 }, frame = 1, scale = 2 }
  function params.clock()
    return ticks
  end
  local function total(p)
    local sum = p.extra or 0
    for _, weight in ipairs(p.weights) do
      sum = sum + p.scale * weight
    end
    return sum
  end
  local run = runner(function(out)
    out[1] = total(params)
  end)
  params.frame, ticks = 2, 1 -- which the kernel never reads
  lu.assertEquals(run(), 22)
  for _, change in ipairs {
    { params, "scale", "'params.scale' has changed from 2 to 7" },
    { params, "extra", "'params.extra' has changed from nil to 7" },
    { params.weights, 2, "'params.weights[2]' has changed from 10 to 7" },
    { params.weights, 3, "'params.weights[3]' has changed from nil to 7" },
  } do
    local owner, key = change[1], change[2]
    local old = owner[key]
    owner[key] = 7
    support.raises(change[3], run)
    owner[key] = old
  end
  lu.assertEquals(run(), 22)
end

function T.test_helpers_strings_and_typed_scalars()
  local k, mode, half, nan = 2, "add", cg.f32(0.5), 0 / 0
  local function helper(x)
    return mode == "add" and x + k or nan
  end
  local run = runner(function(out)
    out[1] = helper(half)
  end)
  half = cg.f32(0.5)
  lu.assertEquals(run(), 2.5)
  half = cg.f32(1)
  support.raises("'half' has changed", run)
  half, k = cg.f32(0.5), 3
  support.raises("'k' has changed from 2 to 3", run)
  k, mode = 2, "none"
  support.raises("'mode' has changed from 'add' to 'none'", run)
  mode, helper = "add", math.abs
  support.raises("'helper' has been replaced", run)
end

function T.test_builtins_tables_and_dtypes_as_keys()
  local shape, option, sizes = math.abs, {}, { f64 = 8 }
  local run = runner(function(out)
    out[1] = option and shape(-sizes[out.dtype]) or 0
  end)
  lu.assertEquals(run(), 8)
  sizes.f64 = 9
  support.raises("'sizes.f64' has changed from 8 to 9", run)
  sizes.f64, option = 8, false
  support.raises("'option' has changed from a table to false", run)
  option, shape = {}, math.floor
  support.raises("'shape' has been replaced", run)
end

function T.test_slices_and_operations()
  local k, x = 2, cg.ones(3)
  local function times(v)
    return k * v
  end
  local sliced = cg.kernel(function(a)
    a[cg.index()] = k
  end):over(x, { slice_ms = 100 })
  local map = cg.elementwise(times)
  local function add(a, b)
    return a + b
  end
  local reduce = cg.reduction { map = times, combine = add, identity = 0 }
  local capped = cg.reduction {
    combine = function(a, b)
      return math.min(a + b, k)
    end,
    identity = 0,
  }
  lu.assertEquals({ map(x)[1], reduce(x), capped(x) }, { 2, 6, 2 })
  k = 3
  for _, f in ipairs { sliced, map, reduce, capped } do
    support.raises("'k' has changed from 2 to 3", f, x)
  end
  cg.verify(x, 1)
end

return T
