-- make bench. docs/performance.md has the method. Exits 1 on a missed target.
local build = assert(arg[1], "usage: run.lua BUILD_FOLDER")
package.path = "bench/?.lua;" .. package.path
local baseline = require "baseline"
local cg = require "cudagrid"
local measure = require "measure"

local now, report = measure.now, measure.report
local LARGE = 64 -- MiB from which a transfer has a target

---@param command string
---@return fun(): number?
local function until_verified(command)
  return function()
    local start = now()
    local pipe = assert(io.popen("exec " .. command .. " 2>/dev/null"))
    local line, seconds = pipe:read("*l"), now() - start
    pipe:close()
    return line == "verified" and seconds or nil
  end
end

---Goes first, since a process that holds the GPU speeds up another's start.
---@return table
local function start_up()
  local t = measure.in_turn(9, {
    ours = until_verified(build .. "/lua bench/first_result.lua"),
    c = until_verified(build .. "/first_result"),
    cupy = until_verified(measure.python .. "peer.py first_result"),
  })
  t.name, t.scale = "start to first verified result, ms", 1e3
  t.against, t.limit, t.of = t.c, 1.25, "C"
  return t
end

local function launches()
  local BATCH = 500 -- few enough that the driver's queue never fills
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local a, b, c = cg.ones(1000), cg.ones(1000), cg.empty(1000)
  local launch = add:over(c)
  local function kept()
    for _ = 1, BATCH do
      launch(a, b, c, 1000)
    end
  end
  local function planned()
    for _ = 1, BATCH do
      add:over(c)(a, b, c, 1000)
    end
  end
  local function unplanned()
    for n = 1, BATCH do
      add:over(1024 - n % 200)(a, b, c, 1000)
    end
  end
  local in_lua = cg.kernel(function(x, y, z)
    local i = cg.index()
    z[i] = x[i] + y[i]
  end):over(c)
  local function compiled()
    for _ = 1, BATCH do
      in_lua(a, b, c)
    end
  end
  local function timed(batch)
    return function()
      local start = now()
      batch()
      local seconds = now() - start
      cg.sync()
      return seconds / BATCH
    end
  end
  local t = measure.in_turn(401, {
    kept = timed(kept),
    planned = timed(planned),
    unplanned = timed(unplanned),
    compiled = timed(compiled),
    c = function()
      return baseline.launches(BATCH) / BATCH
    end,
  })
  cg.verify(c, 2)
  local cupy = measure.figures("peer.py launch").launch
  for _, row in ipairs {
    { name = "launch, kept launcher, us", ours = t.kept, limit = 1.1 },
    { name = "launch, over() each time, us", ours = t.planned, limit = 1.2 },
    { name = "launch, over() a new shape, us", ours = t.unplanned },
    { name = "launch, Lua kernel, us", ours = t.compiled, limit = 1.15 },
  } do
    row.scale, row.c, row.cupy, row.against, row.of = 1e6, t.c, cupy, t.c, "C"
    report(row)
  end
  collectgarbage("stop")
  local before = collectgarbage("count")
  kept()
  compiled()
  local bytes = 1024 * (collectgarbage("count") - before) / BATCH
  collectgarbage("restart")
  local name = "  Lua bytes allocated, kept launcher"
  report {
    name = name,
    scale = 1,
    ours = bytes,
    against = 0,
    limit = 1,
    of = "none",
  }
end

---Times the block that `over` picks against every one of 32 to 1024 threads
---whose sides are powers of two, and some that are not.
---@param kernel any
---@param shape integer[]
local function blocks(kernel, shape)
  local a, b, c = cg.full(shape, 1.25), cg.full(shape, 2.5), cg.empty(shape)
  local function timer(launch)
    return function()
      return cg.time(function()
        launch(a, b, c, (table.unpack or unpack)(shape))
      end)
    end
  end
  local contestants = { chosen = timer(kernel:over(c)) }
  for _, threads in ipairs { 32, 64, 128, 192, 256, 384, 512, 1024 } do
    for _, y in ipairs(#shape == 1 and { 1 } or { 1, 2, 4, 8, 16, 32 }) do
      local fits, launch =
        pcall(kernel.over, kernel, c, { block = { threads / y, y } })
      if fits then
        contestants[("%gx%d"):format(threads / y, y)] = timer(launch)
      end
    end
  end
  local t, best = measure.in_turn(1, contestants), "chosen"
  for block, seconds in pairs(t) do
    if block ~= "chosen" and (best == "chosen" or seconds < t[best]) then
      best = block
    end
  end
  cg.verify(c:reshape(-1):slice { -1000, -1 }, 3.75)
  local block = kernel:over(c).plan.block
  report {
    name = ("%s %s in %dx%d, us"):format(
      kernel.name,
      tostring(c.shape),
      block[1],
      block[2]
    ),
    scale = 1e6,
    ours = t.chosen,
    against = t[best],
    limit = 1.05,
    of = "the best, " .. best,
  }
end

---@param mebibytes integer
local function transfers(mebibytes)
  local size = mebibytes * 1048576
  local data = cg.range(1, 128, 1, "u8"):bytes():rep(math.floor(size / 128))
  local array = cg.from_bytes(data, size, "u8")
  local function timed(work)
    return function()
      collectgarbage()
      local start = now()
      work()
      return now() - start
    end
  end
  local up = measure.in_turn(7, {
    timed(function()
      cg.from_bytes(data, size, "u8")
      cg.sync()
    end),
  })[1]
  assert(array:bytes() == data)
  data = nil -- or a Lua that interns long strings would only look it up
  local down = measure.in_turn(7, {
    timed(function()
      array:bytes()
    end),
  })[1]
  local cupy = measure.figures(("peer.py transfer %.0f"):format(size))
  for _, row in ipairs {
    { name = "from_bytes", ours = up, cupy = cupy.upload, of = "asarray" },
    { name = "bytes", ours = down, cupy = cupy.get, of = "get" },
    { name = "bytes", ours = down, cupy = cupy.tobytes, of = "tobytes" },
  } do
    row.name = ("%s, %d MiB, ms"):format(row.name, mebibytes)
    row.scale, row.against = 1e3, row.cupy
    row.limit = mebibytes >= LARGE and 1 or nil
    report(row)
  end
end

---@param start table
local function gpu(start)
  report(start)
  launches()
  require "compiled"(build)
  require "functions"(build)
  local add_vector = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local add_matrix = cg.load("ptx/matrix.ptx"):kernel("add_matrix")
  blocks(add_vector, { 100000007 })
  blocks(add_matrix, { 8192, 8192 })
  blocks(add_matrix, { 10007, 7777 })
  blocks(add_matrix, { 100003, 777 })
  for _, mebibytes in ipairs { 16, 64, 1024 } do
    transfers(mebibytes)
  end
  require "streams"()
  require "workloads"(build)
end

local start = start_up()
print(cg.info())
local on_gpu = cg.device().kind == "gpu"
measure.heading()
if on_gpu then gpu(start) end
require "cpu"()
if on_gpu then
  require "operations"(build)
else
  print("The other rows need a GPU.")
end
os.exit(measure.missed == 0 and 0 or 1)
