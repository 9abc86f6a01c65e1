-- The costs that real scripts meet and a warm loop hides: shapes that change, a
-- process that has just started, and garbage. scripts.py has the peers' side.
local cg = require "cudagrid"
local measure = require "measure"

local MIB, BATCH, ROUNDS, SHORTEST = 2 ^ 20, 200, 41, 1000
local device = cg.device()

---@param job string
---@return table<string, table<string, number>> # Each peer's figures.
local function ask_peers(job)
  local command = "scripts.py %s " .. job
  return {
    cupy = measure.figures("cupy", command:format("cupy")),
    torch = measure.figures("torch", command:format("torch")),
  }
end

-- Shapes that change

local peers_shapes = measure.once(ask_peers, "shapes")

---Times work on the first rows of an array. One contestant gets a new count of rows at
---each call, and the other repeats the middle count of the same batch.
---@param whole cudagrid.Array
---@param work fun(part: cudagrid.Array)
---@return table<string, number>
local function race_shapes(whole, work)
  local function contestant(step)
    local start = SHORTEST
    return function()
      local parts = {}
      for i = 1, BATCH do
        parts[i] = whole:slice { 1, start + BATCH / 2 + step * (i - BATCH / 2) }
      end
      start = start + BATCH
      return measure.until_done(function()
        for i = 1, BATCH do
          work(parts[i])
        end
      end)() / BATCH
    end
  end
  return measure.in_turn(ROUNDS, { new = contestant(1), known = contestant(0) })
end

local data = measure.once(function()
  local most = SHORTEST + (ROUNDS + 1) * BATCH
  return {
    vector = cg.random(most),
    indices = cg.random(most, { dtype = "i64", min = 1, max = most }),
    matrix = cg.random { most, 16 },
    weights = cg.random { 16, 32 },
    halves = cg.random({ most, 64 }, "f16"),
    half_weights = cg.random({ 64, 64 }, "f16"),
  }
end)

-- stylua: ignore
for _, case in ipairs {
  { "add", "vector", function(x) return x + x end },
  { "sum", "vector", function(x) return x:sum { keepdims = true } end },
  { "sum_axis_2", "matrix", function(x) return x:sum(2) end },
  { "cumsum", "vector", function(x) return x:cumsum() end },
  { "take", "indices", function(i) return data().vector:take(i) end },
  { "matmul", "matrix", function(x) return cg.matmul(x, data().weights) end },
  { "matmul_f16", "halves", function(x) return cg.matmul(x, data().half_weights) end },
  { "filter", "vector", function(x) return (x * x + x):sum() end },
} do
  local name = case[1]
  measure.row(("new shape, %s, us"):format(name), function()
    local t, peers = race_shapes(data()[case[2]], case[3]), peers_shapes()
    local row = { ours = t.new, cupy = peers.cupy[name], torch = peers.torch[name] }
    row.scale, row.against, row.most, row.of = 1e6, t.known, 1.15, "a known one"
    if name == "filter" then
      row.against, row.most, row.of = row.torch, 1 / 1.4, "PyTorch"
    end
    return row
  end)
end

---@return number bytes
local function resident()
  collectgarbage()
  local file = assert(io.open("/proc/self/status"))
  local kilobytes = file:read("*a"):match("VmRSS:%s*(%d+)")
  file:close()
  return 1024 * kilobytes
end

measure.row("new shape, a million, MiB of growth", function()
  local whole, before = cg.ones { 1000, 1000 }, 0
  for i = 0, 999999 do
    if i == 100000 then before = resident() end
    local n = i * 7919 % 1000000 -- This visits every shape, in a mixed order.
    cg.neg(whole:slice({ 1, n % 1000 + 1 }, { 1, math.floor(n / 1000) + 1 }))
  end
  return {
    ours = (resident() - before) / MIB,
    against = 8,
    most = 1,
    of = "8 MiB",
  }
end)

-- Garbage

---@return number bytes
local function held()
  local memory = device:memory()
  return memory.used + memory.cached
end

---Each trip makes three arrays. With `x`, it needs four at once.
---@param x cudagrid.Array
---@param trips integer
---@param frees boolean
local function loop(x, trips, frees)
  local y = x:copy()
  for _ = 1, trips do
    local product = x * y
    local sum = product + x
    if frees then product:free() end
    local root = cg.sqrt(sum)
    if frees then
      sum:free()
      y:free()
    end
    y = root
  end
end

local peers_garbage = measure.once(ask_peers, "garbage")

for _, mebibytes in ipairs { 4, 16, 256 } do
  local bytes, trips = mebibytes * MIB, math.max(100, 4096 / mebibytes)
  local run = measure.once(function()
    device:trim()
    local before, x = held(), cg.random(bytes / 4)
    local function contestant(frees)
      return measure.until_done(function()
        loop(x, trips, frees)
      end)
    end
    local t = measure.in_turn(
      15,
      { left = contestant(false), freed = contestant(true) }
    )
    t.peak = held() - before -- The pool gives nothing back by itself.
    return t
  end)
  local function with_peers(row, key)
    for peer, figures in pairs(peers_garbage()) do
      row[peer] = figures[key .. mebibytes]
    end
    return row
  end
  local name = ("temporaries of %d MiB, "):format(mebibytes)
  measure.row(name .. "peak MiB", function()
    local row = {
      ours = run().peak,
      scale = 1 / MIB,
      against = 2 * 4 * bytes + 512 * MIB,
    }
    row.most, row.of = 1, "twice the live + 512"
    return with_peers(row, "peak")
  end)
  measure.row(name .. "us a trip", function()
    local row =
      { ours = run().left / trips, scale = 1e6, against = run().freed / trips }
    row.most, row.of = 1.03, "explicit frees"
    return with_peers(row, "trip")
  end)
end

measure.row("temporaries under a limit, peak MiB", function()
  device:trim()
  local before, peak = held(), 0
  local previous = device:memory_limit(before + 256 * MIB)
  for i = 1, 300 do
    loop(cg.ones(MIB + i * 7919 % 300 * 30000), 3, false)
    peak = math.max(peak, held() - before)
  end
  device:memory_limit(previous)
  return { ours = peak / MIB, against = 256, most = 1, of = "the limit" }
end)

-- A process that has just started

---A contestant that gives the wall time of a whole process.
---@param command string
---@param is_cold? boolean Each run gets empty folders for all caches.
---@return fun(): number
local function process(command, is_cold)
  local folder = measure.build .. "/caches"
  local caches = ("CUDAGRID_CACHE=F/1 CUDA_CACHE_PATH=F/2 CUPY_CACHE_DIR=F/3 "):gsub(
    "F",
    folder
  )
  return function()
    if is_cold then measure.output("rm -rf " .. folder) end
    local start = cg.clock()
    measure.output(caches .. command)
    return cg.clock() - start
  end
end

---@param is_cold boolean
---@return Row
local function five_lines(is_cold)
  local row = measure.in_turn(is_cold and 5 or 11, {
    ours = process(measure.lua .. "bench/five_lines.lua", is_cold),
    against = process(measure.lua .. [[-e 'require("cudagrid").sync()']]),
  })
  for _, peer in ipairs { "cupy", "torch" } do
    local run =
      process(measure.python .. "scripts.py " .. peer .. " five_lines", is_cold)
    row[peer] = (measure.peer(peer, measure.in_turn, 1, { run }) or {})[1]
  end
  return row
end

measure.row("five lines, second run, s", function()
  local row = five_lines(false)
  row.most, row.of = 1.25, "starting the GPU"
  return row
end)

measure.row("five lines, first run, s", function()
  local row = five_lines(true)
  row.against, row.most, row.of = 1.5, 1, "1.5 s"
  return row
end)
