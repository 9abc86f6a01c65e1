-- Loading files from the page cache onto the GPU, beside the usual way in PyTorch.
local cg = require "cudagrid"
local measure = require "measure"

---The weights of a transformer's layers, as f32, in the proportions of GPT-2's.
---@param width integer
---@param layers integer
---@return table<string, cudagrid.Array>
local function weights(width, layers)
  local arrays = {}
  for layer = 1, layers do
    for i, shape in ipairs { { 1, 3 }, { 1, 1 }, { 1, 4 }, { 4, 1 } } do
      local name, columns = ("h.%d.%d."):format(layer, i), shape[2] * width
      arrays[name .. "weight"] = cg.normal { shape[1] * width, columns }
      arrays[name .. "bias"] = cg.normal(columns)
    end
  end
  return arrays
end

---@param path string
---@return number seconds
local function loading(path)
  local load = measure.until_done(function()
    cg.load_arrays(path)
  end)
  return measure.in_turn(5, {
    function()
      collectgarbage() -- The arrays of the last run go before the clock starts.
      return load()
    end,
  })[1]
end

---@param name string
---@param file string
---@param make fun(): table<string, cudagrid.Array>
---@param compress? boolean
local function race(name, file, make, compress)
  measure.row(name, function()
    local path = measure.build .. "/" .. file
    cg.save_arrays(path, make(), { compress = compress })
    local row = { scale = 1e3, ours = loading(path), most = 1, of = "PyTorch" }
    row.torch = measure.figures("torch", "files.py " .. path).load
    row.against = row.torch
    os.remove(path)
    return row
  end)
end

local function gibibyte()
  local arrays = weights(1024, 20)
  arrays.embedding = cg.normal { 2 ^ 14, 1024 }
  return arrays
end

race("load 1 GiB of safetensors, ms", "bench.safetensors", gibibyte)
race(
  "load safetensors of 8000 small arrays, ms",
  "bench.safetensors",
  function()
    return weights(16, 1000)
  end
)
race("load 1 GiB of .npz, ms", "bench.npz", gibibyte)
race("load 96 MiB of deflated .npz, ms", "bench.npz", function()
  return weights(512, 8)
end, true)
