-- Graphs, pinned copies, and work that overlaps on several streams.
local baseline = require "baseline"
local cg = require "cudagrid"
local measure = require "measure"

local timed = measure.until_done

---@param kernels integer
---@return Row
local function replays(kernels)
  local TIMES = 50
  local a, b, c = cg.ones(1000), cg.ones(1000), cg.empty(1000)
  local launch = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(c)
  local graph = cg.record(function()
    for _ = 1, kernels do
      launch(a, b, c, 1000)
    end
  end)
  local row = measure.in_turn(101, {
    ours = timed(graph, TIMES),
    c = function()
      return baseline.replays(kernels, TIMES)
    end,
  })
  cg.verify(c, 2)
  row.scale = 1e6 / (kernels * TIMES)
  row.against, row.most, row.of = row.c, 1.05, "C"
  return row
end

for _, kernels in ipairs { 10, 200 } do
  local name = ("graph of %d kernels, us for each"):format(kernels)
  measure.row(name, measure.once(replays, kernels))
end

---Records a loop that drops three arrays of 16 MiB in each step.
---@param steps integer
---@return { bytes: number, seconds: number }
local function long_recording(steps)
  local device, x = cg.device(), cg.ones(2 ^ 22)
  device:trim()
  local before, start = device:memory().used, cg.clock()
  local graph, result = cg.record(function()
    local y = x
    for _ = 1, steps do
      y = (y + y:flip()) * 0.25 + 0.5
    end
    return y
  end)
  local seconds = cg.clock() - start
  device:trim()
  local bytes = device:memory().used - before
  graph()
  cg.verify(result, 1)
  return { bytes = bytes, seconds = seconds / steps }
end

local recordings = measure.once(function()
  long_recording(1) -- This compiles the operations.
  return { short = long_recording(100), long = long_recording(2000) }
end)

for _, case in ipairs {
  { "graph of 2000 steps on 16 MiB, MiB", "bytes", 2 ^ -20 },
  { "recording those steps, us for each", "seconds", 1e6 },
} do
  measure.row(case[1], function()
    local long, short = recordings().long[case[2]], recordings().short[case[2]]
    return {
      ours = long,
      scale = case[3],
      against = short,
      most = 1.5,
      of = "100 steps",
    }
  end)
end

measure.row("graph of one cg.random, us", function()
  local TIMES = 200
  local graph = cg.record(function()
    cg.random(1000)
  end)
  local row = measure.in_turn(101, {
    ours = timed(graph, TIMES),
  })
  row.scale = 1e6 / TIMES
  return row
end)

---@param mebibytes number
---@param upload boolean
---@return Row
local function copies(mebibytes, upload)
  local bytes, times = mebibytes * 2 ^ 20, mebibytes < 100 and 32 or 2
  local pinned, device = cg.pinned(bytes, "u8"), cg.empty(bytes, "u8")
  local to, from = upload and device or pinned, upload and pinned or device
  to:fill(0)
  from:fill(3)
  local row = measure.in_turn(21, {
    ours = timed(function()
      to:copy_from(from)
    end, times),
    c = function()
      return baseline.copies(bytes, times, upload)
    end,
  })
  cg.verify(to:slice { -9, -1 }, 3)
  row.scale, row.against, row.most, row.of = 1e6 / times, row.c, 1 / 0.95, "C"
  return row
end

for _, mebibytes in ipairs { 1 / 16, 1, 256 } do
  for _, way in ipairs { "upload", "download" } do
    local name = ("pinned %s, %g MiB, us"):format(way, mebibytes)
    measure.row(name, measure.once(copies, mebibytes, way == "upload"))
  end
end

local churn = cg.kernel(function(a, turns)
  local i = cg.index()
  local x = a[i]
  for _ = 1, turns do
    x = 0.5 * x + 1
  end
  a[i] = x
end)

-- Uploads, computes and downloads in parts. It places no events, so cudagrid has
-- to order the streams.
local pipeline = measure.once(function()
  local PARTS, SIZE, TURNS = 32, 2 ^ 22, 2000
  local main = cg.use(cg.device())
  local from, to = cg.pinned({ PARTS, SIZE }):fill(1), cg.pinned { PARTS, SIZE }
  local buffers = { cg.empty(SIZE), cg.empty(SIZE), cg.empty(SIZE) }
  local function on(turns, up, compute, down)
    return timed(function()
      for i = 1, PARTS do
        local buffer = buffers[i % #buffers + 1]
        cg.use(up)
        buffer:copy_from(from[i])
        cg.use(compute)
        if turns then churn:over(buffer)(buffer, turns) end
        cg.use(down)
        to[i]:copy_from(buffer)
      end
      cg.sync()
      cg.use(main)
    end)
  end
  local three = { cg.stream(), cg.stream(), cg.stream() }
  local overlapped = on(TURNS, three[1], three[2], three[3])
  local t = measure.in_turn(9, {
    serial = on(TURNS, main, main, main),
    overlapped = overlapped,
    copies = on(nil, three[1], three[2], three[3]),
    kernels = timed(function()
      churn:over(SIZE)(buffers[1], TURNS)
    end, PARTS),
  })
  to:fill(0)
  overlapped()
  cg.verify(to, 2)
  return t
end)

for _, case in ipairs {
  { "pipeline, its kernels alone, ms", "kernels" },
  { "pipeline, its copies alone, ms", "copies" },
  { "pipeline on one stream, ms", "serial" },
  { "pipeline on three streams, ms", "overlapped", 1.2 },
} do
  measure.row(case[1], function()
    local t = pipeline()
    local row = { scale = 1e3, ours = t[case[2]], most = case[3] }
    row.against = row.most and math.max(t.kernels, t.copies)
    row.of = "the slower part"
    return row
  end)
end

-- Each launch must wait for the one before it, which is on the other stream.
measure.row("launch, on another stream each time, us", function()
  local BATCH, a = 200, cg.ones(1000)
  local streams, launch = { cg.stream(), cg.stream() }, churn:over(a)
  local main = cg.use(cg.device())
  local row = measure.in_turn(101, {
    ours = measure.until_queued(function()
      for i = 1, BATCH do
        cg.use(streams[i % 2 + 1])
        launch(a, 1)
      end
    end),
  })
  cg.use(main)
  row.scale = 1e6 / BATCH
  return row
end)
