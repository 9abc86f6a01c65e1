-- Tables as arguments of Lua kernels.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local support = require "support.common"

local T = {}
local raises = support.raises

local step = cg.kernel(function(s)
  local i = cg.index()
  s.pos[i] = s.pos[i] + s.dt * s.vel[i]
end)

local function state()
  return { pos = cg.zeros(3), vel = cg.array { 1, 2, 3 }, dt = 0.5 }
end

local function compiled(f)
  return cg.profile(f).compiled
end

function T.test_each_launch_reads_the_table_anew()
  local s = state()
  harness.launcher(step, 3)(s)
  s.dt, s.vel = 2, cg.array { 1, 0, -1 }
  lu.assertEquals(
    compiled(function()
      step:over(3)(s)
    end),
    0
  )
  lu.assertEquals(s.pos:totable(), { 2.5, 1, -0.5 })
  s.a, s.name, s.callback = 100, "left on the host", print
  step:over(3, { slice_ms = 50 })(s)
  s.a, s.z = nil, 100 -- There are as many values as before, in another order.
  step:over(3)(s)
  lu.assertEquals(s.pos:totable(), { 6.5, 1, -4.5 })
end

function T.test_the_code_is_that_of_separate_arguments()
  local flat = cg.kernel(function(dt, pos, vel)
    local i = cg.index()
    pos[i] = pos[i] + dt * vel[i]
  end)
  local function instructions(ptx)
    return (ptx:gsub("%.entry %S+%(", ""):gsub("[ \t]*%.loc[^\n]*\n", ""))
  end
  local s = state()
  lu.assertIs(step:prepare(s), step)
  lu.assertEquals(
    instructions(step:ptx(s)),
    instructions(flat:ptx(s.dt, s.pos, s.vel))
  )
end

function T.test_lists_nested_tables_and_vectors()
  local kernel = cg.kernel(function(out, t, k, g, ...)
    local sum = g
    for _, part in ipairs(t.parts) do
      sum = sum + cg.vec(part[t.row]) * t.weights[k]
    end
    out[1] = t.options.negate and -sum or sum
    out[2] = { #t.weights, t.options.missing or t.options.big % 10 + #(...) }
  end)
  local m, out = cg.array { { 1, 2 }, { 3, 4 } }, cg.zeros { 2, 2 }
  local options = { negate = true, big = cg.i64 "9007199254740993" }
  local t = {
    parts = { m, m * 10 },
    row = 2,
    weights = { 0.5, 2, 7 },
    options = options,
  }
  harness.launcher(kernel, 1)(out, t, 2, cg.vec(0.25, 1), {})
  lu.assertEquals(out:totable(), { { -66.25, -89 }, { 3, 3 } })
end

function T.test_a_loop_may_swap_what_was_passed()
  local t = { { a = cg.zeros(1) }, { a = cg.zeros(1) } }
  harness.launcher(function(s, n)
    local pair = { now = s[1], next = s[2] }
    for i = 1, n do
      pair.now.a[1] = pair.now.a[1] + i
      pair.now, pair.next = pair.next, pair.now
    end
  end, 1)(t, 5)
  lu.assertEquals({ t[1].a[1], t[2].a[1] }, { 9, 6 })
end

function T.test_an_instance_brings_its_methods()
  local Grid = { scale = 2 }
  Grid.__index = Grid
  function Grid:fill(value)
    self.cells[cg.index()] = self:scaled(value)
  end
  function Grid:scaled(value)
    return self.scale * value
  end
  function Grid.wait()
    cg.barrier()
  end
  local Other = setmetatable({ scale = 3 }, Grid)
  Other.__index = Other
  local kernel = cg.kernel(function(grid, x)
    grid:fill(getmetatable(grid) == Other and -x or x)
  end)
  local grid = setmetatable({ cells = cg.zeros(2) }, Grid)
  local unnamed = cg.kernel "function(grid) grid:fill(1) end"
  unnamed:over(2)(grid)
  lu.assertEquals(grid.cells:totable(), { 2, 2 })
  raises(
    "launch it with kernel:over(shape)",
    unnamed:with { grid = 1, block = 1 },
    grid
  )
  kernel:over(2)(grid, 5)
  lu.assertEquals(grid.cells:totable(), { 10, 10 })
  kernel:over(2)(setmetatable(grid, Other), 5)
  lu.assertEquals(grid.cells:totable(), { -15, -15 })
  raises(
    "as in Class.method(object)",
    cg.kernel("function(g) g:wait() end"):over(1),
    grid
  )
  Grid.scale = 4
  raises(
    "scale' has changed from 2 to 4",
    unnamed:over(2),
    setmetatable(grid, Grid)
  )
end

function T.test_streams_recordings_and_fusion_see_the_arrays()
  local s, stream = state(), cg.stream()
  support.using(stream, step:over(3), s)
  lu.assertEquals((s.pos + 1):totable(), { 1.5, 2, 2.5 })
  local graph = cg.record(function()
    step:over(3) { pos = s.pos, vel = s.vel * 2, dt = 1 }
  end)
  graph()
  graph()
  lu.assertEquals(s.pos:totable(), { 4.5, 9, 13.5 })
  local fused = cg.fuse(function(x)
    local pos = x + 1
    local before = pos * 1
    step:over(3) { pos = pos, vel = x * x, dt = 2 }
    return pos - before
  end)
  lu.assertEquals(fused(s.vel):totable(), { 2, 8, 18 })
end

function T.test_errors_name_the_field()
  local launch, freed, cycle = step:over(3), cg.zeros(3), state()
  freed:free()
  cycle.again = cycle
  local function refuses(words, key, value)
    local s = state()
    s[key] = value
    raises(words, launch, s)
  end
  refuses("'s.vel' in argument #1 of 'step' must be a live array", "vel", freed)
  refuses(
    "'s.pos' in argument #1 of 'step' must be an array that it may write",
    "pos",
    cg.zeros(1):broadcast_to(3)
  )
  refuses("'s.dt' is no number, boolean, array or table", "dt", "0.5")
  refuses("must be a number, got nil", "dt", nil)
  refuses(
    "argument #1 of 'step' must have only named fields, and items in order",
    5,
    1
  )
  refuses(
    "past the limit of 64 numbers and arrays",
    "list",
    cg.zeros(70):totable()
  )
  refuses(
    "that __metatable hides",
    "other",
    setmetatable({}, { __metatable = 1 })
  )
  raises("does it hold itself?", launch, cycle)
  raises("'step' takes 1 argument, got 2", launch, state(), 1)
  support.raises_late(
    "out of range for 's.pos'",
    step:over(4),
    { pos = cg.zeros(3), vel = cg.zeros(4), dt = 1 }
  )
  local pick = cg.kernel("function(t, k) t.a[t.i] = t.a[k] end"):over(1)
  local t = { a = cg.zeros(2), i = 1.5 }
  raises("'t.i' in argument #1 of 'kernel' must be a whole number", pick, t, 1)
  t.i = 1
  raises("argument #2 of 'kernel' must be a whole number", pick, t, 1.5)
  raises("argument #2 of 'kernel' must be an array, a number", pick, t, nil)
  raises(
    "'t' is a copy of the script's table",
    cg.kernel("function(t) t.i = 2 end"):over(1),
    t
  )
end

return T
