-- Fourier transforms and solvers beside CuPy's and PyTorch's, which solvers.py times, and
-- complex arithmetic beside a copy.
local cg = require "cudagrid"
local measure = require "measure"

local SIDE, LIMIT = 2048, 1.03

---@param shape integer|integer[]
---@param dtype string
---@return cudagrid.Array
local function random(shape, dtype)
  local float = ({ c64 = "f32", c128 = "f64" })[dtype]
  if not float then return cg.random(shape, { dtype = dtype }) end
  return cg.complex(random(shape, float), random(shape, float))
end

---@param dtype string
---@return cudagrid.Array
local function definite(dtype)
  local a = random({ SIDE, SIDE }, dtype)
  return a + a:transpose() + SIDE * cg.eye(SIDE, dtype)
end

local cases = {}

---@param key string
---@param make function Gives the arguments.
local function add(key, make)
  cases[#cases + 1] = { key, make, LIMIT }
end

-- stylua: ignore start
for _, dtype in ipairs { "c64", "c128" } do
  add("fft.2^24_" .. dtype, function() return random(2 ^ 24, dtype) end)
  add("fftn.4096x4096_" .. dtype, function() return random({ 4096, 4096 }, dtype) end)
  add("fftn.256^3_" .. dtype, function() return random({ 256, 256, 256 }, dtype) end)
  add("fft.65536_rows_of_1000_" .. dtype, function() return random({ 65536, 1000 }, dtype) end)
end
add("ifft.2^24_c64", function() return random(2 ^ 24, "c64") end)
add("rfftn.4096x4096_f32", function() return random({ 4096, 4096 }, "f32") end)
add("irfftn.4096x4096_f32", function() return random({ 4096, 2049 }, "c64") end)
for _, dtype in ipairs { "f32", "f64" } do
  add("solve.2048_" .. dtype, function()
    return random({ SIDE, SIDE }, dtype), random(SIDE, dtype)
  end)
  add("cholesky.2048_" .. dtype, function() return definite(dtype) end)
  add("eigh.2048_" .. dtype, function() return definite(dtype) end)
  add("svd.2048_" .. dtype, function() return random({ SIDE, SIDE }, dtype) end)
  add("solve.a_million_3x3_" .. dtype, function()
    return random({ 1e6, 3, 3 }, dtype) + 3 * cg.eye(3), random({ 1e6, 3, 1 }, dtype)
  end)
end
-- stylua: ignore end

local named = setmetatable({}, {
  __index = function(_, name)
    return cg.fft[name] or cg.linalg[name]
  end,
})
measure.beside_peers("solvers.py", named, cases)

-- The CPU's work decides this row, so it has the wall time of many calls.
measure.row("fft, 1024 c64, us a call", function()
  local row, x =
    { scale = 1e6, of = "the better peer", most = 1 / 1.3 }, random(1024, "c64")
  for _, peer in ipairs { "cupy", "torch" } do
    row[peer] =
      measure.figures(peer, ("solvers.py %s small"):format(peer)).small
    row.against = row[peer] and math.min(row[peer], row.against or math.huge)
      or row.against
  end
  local function transform()
    cg.fft.fft(x)
  end
  row.ours = measure.in_turn(9, { measure.until_done(transform, 2000) })[1]
    / 2000
  return row
end)

for _, dtype in ipairs { "c64", "c128" } do
  measure.row(("fused a * b + c, 1 GiB of %s, GB/s"):format(dtype), function()
    local count = 2 ^ 30 / cg.empty(0, dtype).itemsize
    local a, b, c =
      random(count, dtype), random(count, dtype), random(count, dtype)
    local fused = cg.fuse(function()
      return a * b + c
    end)
    local seconds = measure.in_turn(5, {
      ours = measure.timer(fused, {}),
      copy = measure.timer(cg.copy_from, { cg.empty_like(a), a }),
    })
    local ours, copy = 4 * 2 ^ 30 / seconds.ours, 2 * 2 ^ 30 / seconds.copy
    return {
      ours = ours,
      scale = 1e-9,
      against = copy,
      of = "a copy",
      least = 0.95,
    }
  end)
end
