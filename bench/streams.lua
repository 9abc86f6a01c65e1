-- Graphs, pinned copies, and work that overlaps on several streams.
local baseline = require "baseline"
local cg = require "cudagrid"
local measure = require "measure"

local now, report = measure.now, measure.report

---@param work function
---@param times? integer
---@return fun(): number # The wall time until the current stream has done it.
local function timed(work, times)
  return function()
    local start = now()
    for _ = 1, times or 1 do
      work()
    end
    cg.sync()
    return now() - start
  end
end

---@param kernels integer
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
  row.name = ("graph of %d kernels, us for each"):format(kernels)
  row.scale = 1e6 / (kernels * TIMES)
  row.against, row.limit, row.of = row.c, 1.05, "C"
  report(row)
end

---@param mebibytes number
---@param limit? number
local function copies(mebibytes, limit)
  local bytes, times = mebibytes * 2 ^ 20, mebibytes < 100 and 32 or 2
  local host, device = cg.pinned(bytes, "u8"):fill(3), cg.empty(bytes, "u8")
  for _, upload in ipairs { true, false } do
    local to, from = upload and device or host, upload and host or device
    local row = measure.in_turn(21, {
      ours = timed(function()
        to:copy_from(from)
      end, times),
      c = function()
        return baseline.copies(bytes, times, upload)
      end,
    })
    local name = "pinned %s, %g MiB, us"
    row.name = name:format(upload and "upload" or "download", mebibytes)
    row.scale, row.against, row.limit, row.of = 1e6 / times, row.c, limit, "C"
    report(row)
  end
  cg.verify(device:slice { -9, -1 }, 3)
end

local churn = cg.kernel(function(a, turns)
  local i = cg.index()
  local x = a[i]
  for _ = 1, turns do
    x = 0.5 * x + 1
  end
  a[i] = x
end)

---Uploads, computes and downloads in parts. The script orders nothing itself.
local function pipeline()
  local PARTS, SIZE, TURNS = 32, 2 ^ 22, 2000
  local main = cg.use(cg.device())
  local from, to = cg.pinned({ PARTS, SIZE }):fill(1), cg.pinned { PARTS, SIZE }
  local buffers = { cg.empty(SIZE), cg.empty(SIZE), cg.empty(SIZE) }
  local function on(turns, up, compute, down)
    return function()
      local start = now()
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
      return now() - start
    end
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
  for _, row in ipairs {
    { name = "pipeline, its kernels alone, ms", ours = t.kernels },
    { name = "pipeline, its copies alone, ms", ours = t.copies },
    { name = "pipeline on one stream, ms", ours = t.serial },
    {
      name = "pipeline on three streams, ms",
      ours = t.overlapped,
      against = math.max(t.kernels, t.copies),
      limit = 1.2,
      of = "the slower part",
    },
  } do
    row.scale = 1e3
    report(row)
  end
end

---The host's time for a launch that must wait for another stream.
local function hand_over()
  local BATCH, a = 200, cg.ones(1000)
  local streams, launch = { cg.stream(), cg.stream() }, churn:over(a)
  local main = cg.use(cg.device())
  local seconds = measure.in_turn(101, {
    function()
      local start = now()
      for i = 1, BATCH do
        cg.use(streams[i % 2 + 1])
        launch(a, 1)
      end
      local taken = now() - start
      cg.sync()
      return taken / BATCH
    end,
  })[1]
  cg.use(main)
  report {
    name = "launch, on another stream each time, us",
    scale = 1e6,
    ours = seconds,
  }
end

return function()
  replays(10)
  replays(200)
  copies(1 / 16) -- where the call takes longer than the copy
  copies(1, 1 / 0.95)
  copies(256, 1 / 0.95)
  pipeline()
  hand_over()
end
