-- Whole problems: the examples as they stand, beside each way to write them in
-- CuPy. An example verifies its result before it prints its time.
local measure = require "measure"

local UNITS = { ms = 1e3, us = 1e6 }
local LEVEL = 1.05

local WAYS = {
  { "arrays", "CuPy's array expressions" },
  { "library", "CuPy's sparse cg" },
  { "kernels", "CuPy with kernels in C" },
}

---@param build string
---@param name string
---@param example string
---@param arguments string
---@return { name: string, scale: number, ours: number }
local function run(build, name, example, arguments)
  local command = ("%s/lua examples/%s.lua %s 2>&1"):format(
    build,
    example,
    arguments
  )
  local pipe = assert(io.popen(command))
  local output = pipe:read("*a")
  pipe:close()
  local time, unit = output:match("verified, (%S+) (%a+)")
  assert(time, output)
  return {
    name = name .. ", " .. unit,
    scale = UNITS[unit],
    ours = time / UNITS[unit],
  }
end

---@param build string
---@param name string
---@param example string
---@param arguments string
local function race(build, name, example, arguments)
  local row = run(build, name, example, arguments)
  local cupy =
    measure.figures(("workloads.py %s %s"):format(example, arguments))
  for _, way in ipairs(WAYS) do
    if cupy[way[1]] or way[1] == "kernels" then
      row.cupy, row.against = cupy[way[1]], cupy[way[1]]
      row.limit, row.of = LEVEL, way[2]
      measure.report(row)
    end
  end
end

return function(build)
  race(build, "coulomb, 10000 atoms on 256^3", "coulomb", "256 10000")
  race(build, "conjugate gradient step, 256^2", "conjugate_gradient", "256")
  race(build, "conjugate gradient step, 4096^2", "conjugate_gradient", "4096")
  measure.report(
    run(build, "subdivide to 12.6 million faces", "subdivide", "8")
  )
end
