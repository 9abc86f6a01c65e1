-- The array operations beside CuPy's and PyTorch's, which operations.py times.
local cg = require "cudagrid"
local measure = require "measure"

local N, ODD_ROWS, ODD_COLUMNS, KEYS, SIDE = 16384, 16381, 16383, 2 ^ 26, 4096
local ROW = "%-34s %9s %9s %9s %9s  %s"

local hypot = cg.elementwise(function(a, b)
  return math.sqrt(a * a + b * b)
end)

---Each is its name, the arrays that it must move, its target as a share of the
---rate of a copy or of the better peer, and its work.
---@param a any
---@param b any
---@return table[]
local function streaming(a, b)
  local row, twin = b[1]:copy(), a:copy()
  local fours = a:slice({}, { 1, a.shape[2] - a.shape[2] % 4 })
    :copy()
    :reshape { -1, 4 }
  -- stylua: ignore
  return {
    { "add", 3, 0.97, "copy", function() return a + b end },
    { "add_row", 2, 0.92, "copy", function() return a + row end },
    { "hypot", 3, 0.97, "copy", function() return hypot(a, b) end },
    { "transpose", 2, 0.85, "copy", function() return a:transpose():copy() end },
    { "sum", 1, 0.97, "peer", function() return a:sum { keepdims = true } end },
    { "argmax", 1, 0.97, "peer", function() return a:argmax { keepdims = true } end },
    { "matvec", 1, 0.97, "peer", function() return cg.matmul(a, row) end },
    { "sum_axis_1", 1, 0.97, "peer", function() return a:sum(1) end },
    { "sum_axis_2", 1, 0.97, "peer", function() return a:sum(2) end },
    { "sum_fours", 1.25, 0.97, "peer", function() return fours:sum(2) end },
    { "cumsum", 2, 1, "peer", function() return a:cumsum() end },
    { "cumsum_axis_1", 2, 1, "peer", function() return a:cumsum(1) end },
    { "cumsum_axis_2", 2, 1, "peer", function() return a:cumsum(2) end },
    { "compare", 2, 0.9, "copy", function() return cg.verify(a, twin) end },
  }
end

---The first round also lets the pool grow.
---@param work function
---@return number seconds
local function time(work)
  return measure.in_turn(3, {
    function()
      return cg.time(work)
    end,
  })[1]
end

---@param name string
---@param cells table Ours, CuPy's, CuPy's fused and PyTorch's.
---@param ratio? number
---@param least? number
---@param of? string
local function report(name, cells, ratio, least, of)
  local texts = {}
  for i = 1, 4 do
    texts[i] = cells[i]
        and (cells[i] < 1000 and "%.2f" or "%.0f"):format(cells[i])
      or "-"
  end
  local verdict = ratio and ("%.3fx of %s"):format(ratio, of) or ""
  if least and not ratio then
    verdict = "not compared"
  elseif least then
    if ratio < least then measure.missed = measure.missed + 1 end
    verdict = ("%s: %s, at least %.2fx"):format(
      ratio < least and "MISSED" or "met",
      verdict,
      least
    )
  end
  print(ROW:format(name, texts[1], texts[2], texts[3], texts[4], verdict))
end

local peers = {}

---@param key string
---@param amount number
---@param seconds number
---@return table rates, number? best_of_peers
local function rates(key, amount, seconds)
  local cells, best = { amount / seconds }, nil
  for i, peer in ipairs { "cupy", "fuse", "torch" } do
    local theirs = peers[peer .. "." .. key]
    cells[1 + i] = theirs and amount / theirs
    best = theirs and math.max(best or 0, cells[1 + i]) or best
  end
  return cells, best
end

---@param shape integer[]
---@param dtype string
---@param skipped integer Elements before the first.
---@return any
local function random(shape, dtype, skipped)
  local flat = cg.random(shape[1] * shape[2] + skipped, dtype)
  return flat:slice({ 1 + skipped, -1 }):reshape(shape)
end

local CLIFF = 0.75 -- of the rate for the plain array

local function bandwidth()
  local plain = {}
  for _, case in ipairs {
    { "plain", { N, N }, "f32", 0 },
    { "odd", { ODD_ROWS, ODD_COLUMNS }, "f32", 0 },
    { "unaligned", { N, N }, "f32", 1 },
    { "f64", { N, N / 2 }, "f64", 0 },
  } do
    local label, a, b =
      case[1],
      random(case[2], case[3], case[4]),
      random(case[2], case[3], case[4])
    local gigabytes, target =
      a.size * a.itemsize / 1e9, cg.empty(a.shape, a.dtype)
    local copy = 2
      * gigabytes
      / time(function()
        target:copy_from(a)
      end)
    report(label .. " copy, GB/s", { copy })
    for _, job in ipairs(streaming(a, b)) do
      local name, least, of = job[1], job[3], job[4]
      local cells, best =
        rates(label .. "." .. name, job[2] * gigabytes, time(job[5]))
      local against = of == "copy" and copy or best
      if label == "plain" then
        plain[name] = cells[1]
      else
        against, least, of = plain[name], CLIFF, "plain"
      end
      report(
        ("  %s"):format(name),
        cells,
        against and cells[1] / against,
        least,
        of == "peer" and "the better peer" or of
      )
    end
  end
end

---@param name string
---@param key string
---@param amount number
---@param least? number
---@param work function
local function against_peers(name, key, amount, least, work)
  local cells, best = rates(key, amount, time(work))
  report(name, cells, best and cells[1] / best, least, "the better peer")
end

local function products()
  local operations = 2 * SIDE ^ 3 / 1e12
  for _, case in ipairs {
    { "f32", "cublas", 0.97 },
    { "f32", "own", 0.8 },
    { "f16", "cublas" },
    { "bf16", "cublas" },
    { "f64", "cublas" },
    { "f64", "own" },
  } do
    local a, b =
      cg.random({ SIDE, SIDE }, case[1]), cg.random({ SIDE, SIDE }, case[1])
    local options = { backend = case[2] }
    local name = ("matmul %s, %s, TFLOP/s"):format(case[1], case[2])
    if pcall(cg.matmul, a, b, options) then
      against_peers(name, "matmul." .. case[1], operations, case[3], function()
        return cg.matmul(a, b, options)
      end)
    else
      report(name, {}, nil, case[3])
    end
  end
end

local function others()
  local keys = cg.random(KEYS)
  against_peers("sort, 10^9 keys/s", "sort", KEYS / 1e9, 0.5, function()
    return keys:sort()
  end)
  against_peers("argsort, 10^9 keys/s", "argsort", KEYS / 1e9, nil, function()
    return keys:argsort()
  end)
  against_peers("random, GB/s", "random", 4 * N * N / 1e9, nil, function()
    return cg.random { N, N }
  end)
end

local function latency()
  local BATCH = 500
  local a, b = cg.random(1024), cg.random(1024)
  for _, job in ipairs {
    {
      "small_add",
      "a + b on 1024, us",
      function()
        return a + b
      end,
    },
    {
      "small_sum",
      "sum of 1024 into Lua, us",
      function()
        return a:sum()
      end,
    },
  } do
    local work = job[3]
    local seconds = measure.in_turn(201, {
      function()
        local start = measure.now()
        for _ = 1, BATCH do
          work()
        end
        cg.sync()
        return (measure.now() - start) / BATCH
      end,
    })[1]
    local cupy, torch = peers["cupy." .. job[1]], peers["torch." .. job[1]]
    local cells =
      { 1e6 * seconds, cupy and 1e6 * cupy, nil, torch and 1e6 * torch }
    report(job[2], cells, torch and torch / seconds, 1.4, "PyTorch's speed")
  end
end

local function new_shapes()
  local a, n = cg.ones(8192), 0
  local seconds = measure.in_turn(9, {
    function()
      local start = measure.now()
      for _ = 1, 500 do
        n = n + 1
        cg.neg(a:slice { 1, n })
      end
      return (measure.now() - start) / 500
    end,
  })[1]
  report("-a with a new shape, us", { 1e6 * seconds })
end

---@param build string
local function first_calls(build)
  local command = "CUDA_CACHE_DISABLE=%d %s/lua bench/first_operation.lua"
  for _, case in ipairs { { 0 }, { 0, "cached" }, { 1, "uncached" } } do
    local pipe = assert(io.popen(command:format(case[1], build)))
    for _, name in ipairs { "-a", "sum", "cumsum", "sort" } do
      local seconds = assert(pipe:read("*n"))
      if case[2] then
        report(
          ("first %s, JIT %s, ms"):format(name, case[2]),
          { 1e3 * seconds }
        )
      end
    end
    pipe:close()
  end
end

---@param build string
return function(build)
  for _, peer in ipairs { "cupy", "torch" } do
    for key, seconds in pairs(measure.figures("operations.py " .. peer)) do
      peers[key] = seconds
    end
  end
  print(ROW:format("", "cudagrid", "CuPy", "cupy.fuse", "PyTorch", "target"))
  bandwidth()
  products()
  others()
  latency()
  new_shapes()
  first_calls(build)
  cg.device():trim()
end
