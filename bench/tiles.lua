-- Kernels that are written in tiles: cudagrid's own matrix product and the attention
-- example. Their peers are cuBLAS, in the column of C, and the same kernels in Triton,
-- which tiles.py times, in the column of PyTorch.
local cg = require "cudagrid"
local measure = require "measure"

local SIDE, HEADS = 4096, 32
local OWN = { backend = "own" }

-- A product's elements are about 64 in size. With both tolerances given, the GPU
-- judges all of them.
local TOLERANCES = {
  bf16 = { rtol = 1.6e-2, atol = 0.05 },
  f16 = { rtol = 2e-3, atol = 0.05 },
  tf32 = { rtol = 2e-3, atol = 0.5 },
  f32 = { rtol = 1e-5, atol = 0.01 },
  f64 = { rtol = 1e-12, atol = 1e-10 },
  i8 = { rtol = 0, atol = 0 },
}

-- Triton takes seconds to start, so the rows are listed before any is measured, and it
-- then times the work of all the picked ones in a single process.
local rows, keys = {}, {}
local torch = measure.once(function()
  return measure.figures("torch", "tiles.py torch " .. table.concat(keys, " "))
end)

---Lists a row of rates.
---@param name string
---@param operations number The multiplications and additions that the work does.
---@param key? string What tiles.py calls the same work.
---@param work fun(): Row Gives the row with seconds for its figures.
local function add(name, operations, key, work)
  name = ("tiles: %s, TFLOP/s"):format(name)
  if not measure.is_picked(name) then return end
  keys[#keys + 1] = key
  rows[#rows + 1] = function()
    measure.row(name, function()
      local row = work()
      for column in ("ours c cupy torch against"):gmatch("%S+") do
        row[column] = row[column] and operations / row[column] / 1e12
      end
      return row
    end)
  end
end

---@param a cudagrid.Array
---@param b cudagrid.Array
---@return cudagrid.Array
local function exact_product(a, b)
  return cg.matmul(a:astype "f64", b:astype "f64")
end

---Verifies our own product, and times it in turn with that of cuBLAS.
---@param kind string A key of TOLERANCES.
---@param side integer
---@param transposed? string "left" or "right", for the factor that is a transposed view.
---@return Row
local function product(kind, side, transposed)
  local shape, tf32 = { side, side }, kind == "tf32" or nil
  local dtype = tf32 and "f32" or kind
  local function factor(place)
    local x = kind == "i8"
        and cg.random(shape, { dtype = dtype, min = -128, max = 127 })
      or cg.normal(shape, dtype)
    return place == transposed and x:transpose() or x
  end
  local a, b = factor "left", factor "right"
  local out = cg.zeros(shape, kind == "i8" and "i32" or dtype)
  local own = { backend = "own", tf32 = tf32, out = out }
  local cublas = { backend = "cublas", tf32 = tf32, out = out }
  cg.verify(cg.matmul(a, b, own), exact_product(a, b), TOLERANCES[kind])
  local contestants = { ours = measure.timer(cg.matmul, { a, b, own }) }
  if kind ~= "i8" and measure.peer("cublas", cg.matmul, a, b, cublas) then
    contestants.c = measure.timer(cg.matmul, { a, b, cublas })
  end
  return measure.in_turn(3, contestants)
end

for _, case in ipairs {
  { "bf16", 0.8 },
  { "f16" },
  { "f64", 0.7 },
  { "f32", 0.87 },
  { "tf32" },
  { "i8" },
} do
  add("matmul " .. case[1], 2 * SIDE ^ 3, nil, function()
    local row = product(case[1], SIDE)
    row.against, row.least, row.of = row.c, case[2], "cuBLAS"
    return row
  end)
end

add("matmul f32 beside peers", 2 * SIDE ^ 3, "matmul.f32", function()
  local row, key = product("f32", SIDE), "matmul.f32"
  row.torch = torch()[key]
  row.cupy = measure.figures("cupy", "operations.py cupy " .. key)[key]
  local either = row.cupy or row.torch
  row.against = either and math.min(either, row.torch or either)
  row.least, row.of = 0.8, "the better peer"
  return row
end)

---@param row Row
---@param key string
---@param least number
---@return Row
local function beside_triton(row, key, least)
  row.torch = torch()[key]
  row.against, row.least, row.of = row.torch, least, "Triton"
  return row
end

for _, case in ipairs {
  { "odd", 4001, "at 4001" },
  { "left", SIDE, "left transposed" },
  { "right", SIDE, "right transposed" },
} do
  local key, side = case[1], case[2]
  add("matmul bf16 " .. case[3], 2 * side ^ 3, key, function()
    return beside_triton(product("bf16", side, key), key, 0.75)
  end)
end

add("fused bias and maximum, bf16", 2 * SIDE ^ 3, nil, function()
  local function layer(a, b, bias)
    return cg.maximum(cg.matmul(a, b, OWN) + bias, 0)
  end
  local fused, shape = cg.fuse(layer), { SIDE, SIDE }
  local a, b = cg.normal(shape, "bf16"), cg.normal(shape, "bf16")
  local bias = cg.normal(SIDE, "bf16")
  local want = cg.maximum(exact_product(a, b) + bias, 0)
  cg.verify(fused(a, b, bias), want, TOLERANCES.bf16)
  local row = measure.in_turn(3, {
    ours = measure.timer(fused, { a, b, bias }),
    against = measure.timer(layer, { a, b, bias }),
  })
  row.of = "unfused"
  return row
end)

for _, size in ipairs { 128, 64 } do
  local key, shape = "attention." .. size, { HEADS, SIDE, size }
  local name = "attention " .. table.concat(shape, "x")
  add(name, 4 * HEADS * SIDE ^ 2 * size, key, function()
    local attend = require "examples.attention"
    local q, k = cg.normal(shape, "bf16"), cg.normal(shape, "bf16")
    local v, out = cg.normal(shape, "bf16"), cg.zeros(shape, "bf16")
    attend(q, k, v, out)
    for head = 1, HEADS do
      local scores = exact_product(q[head], k[head]:transpose())
      local want = exact_product((scores / math.sqrt(size)):softmax(2), v[head])
      cg.verify(out[head], want, { rtol = 1.6e-2, atol = 3e-3 })
    end
    local ours = measure.timer(attend, { q, k, v, out })
    return beside_triton(measure.in_turn(3, { ours = ours }), key, 0.85)
  end)
end

for _, row in ipairs(rows) do
  row()
end
