-- cg.block_sum beside CUB's BlockReduce, in the same kernel of sums.cu. With one trip the
-- kernel is limited by memory, and with many by the sums.
local cg = require "cudagrid"
local measure = require "measure"

local module = measure.once(measure.compile_c, "sums")
local SIZE = 2 ^ 25

---Each trip takes the thread's value halfway to its block's mean.
---@param dtype string
---@param threads integer
---@param trips integer
---@param at_launch? boolean The block is given only at the launch, which CUB cannot do.
local function mix(dtype, threads, trips, at_launch)
  local name = ("block_sum x%d, %d %s%s, us"):format(
    trips,
    threads,
    dtype,
    at_launch and " at launch" or ""
  )
  measure.row(name, function()
    local kernel = cg.kernel(function(a, b, count)
      local i = cg.index()
      local x = a[i]
      for _ = 1, count do
        x = (cg.block_sum(x) * (1 / threads) + x) * 0.5
      end
      b[i] = x
    end, { block = not at_launch and threads or nil })
    local a = cg.random(SIZE, { dtype = dtype, seed = 1 })
    local b, block = cg.empty_like(a), { block = threads }
    local launches = { ours = kernel:over(a, block) }
    if module() then
      local entry = ("mix_%s_%d"):format(dtype, threads)
      local signature = ("%s*, %s*, i32"):format(dtype, dtype)
      launches.c = module():kernel(entry, signature):over(a, block)
    end
    local rows, contestants = a:reshape { -1, threads }, {}
    local means = rows:mean { axis = 2, keepdims = true }
    for side, launch in pairs(launches) do
      launch(a, b:fill(0), cg.i32(trips))
      local want = means + (rows - means) * 0.5 ^ trips
      cg.verify(b:reshape(rows.shape), want, { rtol = 0, atol = 1e-4 })
      contestants[side] = measure.timer(launch, { a, b, cg.i32(trips) })
    end
    local row = measure.in_turn(5, contestants)
    row.scale, row.against, row.of = 1e6, row.c, "CUB"
    row.most = not at_launch and 1.05 or nil
    return row
  end)
end

mix("f32", 256, 1)
mix("f32", 128, 64)
mix("f32", 256, 64)
mix("f32", 1024, 64)
mix("f64", 256, 64)
mix("f32", 256, 64, true)
