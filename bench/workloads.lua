-- Whole problems: the examples as they stand, beside each way to write them in
-- CuPy. An example verifies its result before it prints its time.
local measure = require "measure"

local SCALES = { ms = 1e3, us = 1e6 }
local WAYS = {
  arrays = "array expressions",
  library = "the sparse cg",
  kernels = "kernels in C",
  unsliced = "the same in one launch",
}

---@param name string It ends with the unit that the example prints.
---@param example string
---@param arguments string
---@param ways? string[] Keys of WAYS, each of which gets a row.
local function race(name, example, arguments, ways)
  local unit = name:match("%a+$")
  local ours = measure.once(function()
    local command = ("examples/%s.lua %s"):format(example, arguments)
    local output = measure.output(measure.lua .. command)
    local time = assert(output:match("verified, (%S+) " .. unit), output)
    return { scale = SCALES[unit], ours = time / SCALES[unit] }
  end)
  if not ways then return measure.row(name, ours) end
  local command = ("workloads.py %s %s"):format(example, arguments)
  local cupy = measure.once(measure.figures, "cupy", command)
  for _, way in ipairs(ways) do
    measure.row(name, function()
      local row, theirs = ours(), cupy()[way]
      row.cupy, row.against, row.most, row.of = theirs, theirs, 1.05, WAYS[way]
      return row
    end)
  end
end

local SLICES = { "arrays", "kernels", "unsliced" }
race("coulomb, 10000 atoms on 256^3, ms", "coulomb", "256 10000", SLICES)
for _, side in ipairs { "256", "4096" } do
  local name = ("conjugate gradient step, %s^2, us"):format(side)
  race(name, "conjugate_gradient", side, { "arrays", "library", "kernels" })
end
race("subdivide to 12.6 million faces, ms", "subdivide", "8")
