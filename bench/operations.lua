-- The array operations beside CuPy's and PyTorch's, which operations.py times.
local cg = require "cudagrid"
local measure = require "measure"

local N, KEYS, SIDE, BATCH = 16384, 2 ^ 26, 4096, 500
local CLIFF = 0.75 -- Other arrays must reach this share of the plain one's rate.

local hypot = cg.elementwise(function(a, b)
  return math.sqrt(a * a + b * b)
end)

-- Each entry has a name, how many arrays' worth of bytes the work must move, its
-- target as a share of the rate of a copy or of the better peer, and the work.
-- stylua: ignore
local STREAMING = {
  { "add", 3, 0.97, "copy", function(a, x) return a + x.b end },
  { "add_row", 2, 0.92, "copy", function(a, x) return a + x.row end },
  { "hypot", 3, 0.97, "copy", function(a, x) return hypot(a, x.b) end },
  { "transpose", 2, 0.85, "copy", function(a) return a:transpose():copy() end },
  { "sum", 1, 0.97, "peer", function(a) return a:sum { keepdims = true } end },
  { "argmax", 1, 0.97, "peer", function(a) return a:argmax { keepdims = true } end },
  { "matvec", 1, 0.97, "peer", function(a, x) return cg.matmul(a, x.row) end },
  { "sum_axis_1", 1, 0.97, "peer", function(a) return a:sum(1) end },
  { "sum_axis_2", 1, 0.97, "peer", function(a) return a:sum(2) end },
  { "sum_fours", 1.25, 0.97, "peer", function(_, x) return x.fours:sum(2) end },
  { "cumsum", 2, 1, "peer", function(a) return a:cumsum() end },
  { "cumsum_axis_1", 2, 1, "peer", function(a) return a:cumsum(1) end },
  { "cumsum_axis_2", 2, 1, "peer", function(a) return a:cumsum(2) end },
  { "compare", 2, 0.9, "copy", function(a, x) return cg.verify(a, x.twin) end },
}

-- A peer takes seconds to start, so the rows are listed before any is measured,
-- and each peer then times the work of all the picked ones in a single process.
local rows, keys, peers = {}, {}, nil

---@param name string
---@param key? string What operations.py calls the same work.
---@param work fun(): Row
---@param shown? string
local function add(name, key, work, shown)
  rows[#rows + 1] = { name, work, shown }
  if measure.is_picked(name) then keys[#keys + 1] = key end
end

---The round that warms up also lets the memory pool grow.
---@param work function
---@return number seconds
local function time(work, ...)
  return measure.in_turn(3, { measure.timer(work, { ... }) })[1]
end

---Gives a row of rates, which is compared with the better peer.
---@param key string
---@param amount number The work that is done, in the unit of the row.
---@param seconds? number
---@param least? number
---@return Row
local function rates(key, amount, seconds, least)
  local row = { least = least, of = "the better peer" }
  for column, theirs in pairs(peers(key)) do
    row[column] = amount / theirs
    row.against = math.max(row.against or 0, row[column])
  end
  row.ours = seconds and amount / seconds
  return row
end

---@param shape integer[]
---@param dtype string
---@param skipped integer The elements of the storage that come before the first.
---@return table<string, cudagrid.Array>
local function operands(shape, dtype, skipped)
  local function random()
    local flat = cg.random(shape[1] * shape[2] + skipped, dtype)
    return flat:slice({ 1 + skipped, -1 }):reshape(shape)
  end
  local a, b = random(), random()
  local fours = a:slice({}, { 1, shape[2] - shape[2] % 4 })
    :copy()
    :reshape { -1, 4 }
  return { a = a, b = b, row = b[1]:copy(), twin = a:copy(), fours = fours }
end

local plain = {}
for _, case in ipairs {
  { "plain", { N, N }, "f32", 0 },
  { "odd", { 16381, 16383 }, "f32", 0 },
  { "unaligned", { N, N }, "f32", 1 },
  { "f64", { N, N / 2 }, "f64", 0 },
} do
  local label, shape = case[1], case[2]
  local gigabytes = shape[1] * shape[2] * (case[3] == "f64" and 8 or 4) / 1e9
  local arrays = measure.once(operands, shape, case[3], case[4])
  local copy = measure.once(function()
    local a = arrays().a
    return {
      ours = 2 * gigabytes / time(a.copy_from, cg.empty(shape, a.dtype), a),
    }
  end)
  local heading = label .. " copy, GB/s"
  add(heading, nil, copy)
  for _, job in ipairs(STREAMING) do
    local amount, key = job[2] * gigabytes, label .. "." .. job[1]
    local seconds = measure.once(function()
      return time(job[5], arrays().a, arrays())
    end)
    plain[job] = plain[job]
      or function()
        return amount / seconds()
      end
    -- The heading says which arrays are meant, so a row under it need not.
    local shown = measure.is_picked(heading) and "  " .. job[1] or nil
    add(label .. " " .. job[1], key, function()
      local row = rates(key, amount, seconds(), job[3])
      if label ~= "plain" then
        row.against, row.least, row.of = plain[job](), CLIFF, "plain"
      elseif job[4] == "copy" then
        row.against, row.of = copy().ours, "copy"
      end
      return row
    end, shown)
  end
end

-- tiles.lua has the rows of cudagrid's own product.
for _, case in ipairs { { "f32", 0.97 }, { "f16" }, { "bf16" }, { "f64" } } do
  local dtype, key = case[1], "matmul." .. case[1]
  add(("matmul %s, cublas, TFLOP/s"):format(dtype), key, function()
    local a, b =
      cg.random({ SIDE, SIDE }, dtype), cg.random({ SIDE, SIDE }, dtype)
    local options = { backend = "cublas" }
    local works = measure.peer("cublas", cg.matmul, a, b, options)
    local seconds = works and time(cg.matmul, a, b, options)
    return rates(key, 2 * SIDE ^ 3 / 1e12, seconds, case[2])
  end)
end

for _, case in ipairs { { "sort", 0.9 }, { "argsort" } } do
  add(case[1] .. ", 10^9 keys/s", case[1], function()
    local a = cg.random(KEYS)
    return rates(case[1], KEYS / 1e9, time(a[case[1]], a), case[2])
  end)
end

add("random, GB/s", "random", function()
  return rates("random", 4 * N * N / 1e9, time(cg.random, { N, N }))
end)

local x, y
-- stylua: ignore
for _, case in ipairs {
  { "a + b on 1024, us", "small_add", function() return x + y end },
  { "sum of 1024 into Lua, us", "small_sum", function() return x:sum() end },
} do
  add(case[1], case[2], function()
    x, y = cg.random(1024), cg.random(1024)
    local row, batch = peers(case[2]), measure.until_done(case[3], BATCH)
    row.ours = measure.in_turn(201, { batch })[1] / BATCH
    row.scale, row.against, row.most, row.of = 1e6, row.torch, 1 / 1.4, "PyTorch"
    return row
  end)
end

for _, cache in ipairs { "cached", "uncached" } do
  local times = measure.once(function()
    local cached = cache == "cached"
    if cached then measure.fresh("first_operation.lua", true) end -- to fill it
    return measure.fresh("first_operation.lua", cached)
  end)
  for i, name in ipairs { "-a", "sum", "cumsum", "sort" } do
    add(("first %s, %s, ms"):format(name, cache), nil, function()
      return { ours = 1e3 * times()[i] }
    end)
  end
end

local command = "operations.py %s " .. table.concat(keys, " ")
local cupy = #keys > 0 and measure.figures("cupy", command:format("cupy"))
local torch = #keys > 0 and measure.figures("torch", command:format("torch"))
function peers(key)
  return { cupy = cupy[key], fuse = cupy["fuse." .. key], torch = torch[key] }
end
while rows[1] do
  local row = table.remove(rows, 1) -- Its arrays can then be collected.
  measure.row(row[1], row[2], row[3])
end
