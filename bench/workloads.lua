-- Whole problems: the examples as they stand, beside each way to write them in
-- CuPy. An example verifies its result before it prints its time.
local measure = require "measure"

local UNITS = { ms = 1e3, us = 1e6 }
local LEVEL = 1.05

-- The last does not stay under a watchdog, so it is shown but is no target.
local WAYS = {
  { key = "arrays", name = "array expressions", limit = LEVEL },
  { key = "library", name = "the sparse cg", limit = LEVEL },
  { key = "kernels", name = "kernels in C", limit = LEVEL },
  { key = "unsliced", name = "the same in one launch" },
}

---@param build string
---@param name string
---@param example string
---@param arguments string
local function race(build, name, example, arguments)
  local command = "%s/lua examples/%s.lua %s 2>&1"
  local pipe = assert(io.popen(command:format(build, example, arguments)))
  local output = pipe:read("*a")
  pipe:close()
  local time, unit = output:match("verified, (%S+) (%a+)")
  local scale = assert(UNITS[unit], output)
  local row =
    { name = name .. ", " .. unit, scale = scale, ours = time / scale }
  local cupy = measure.figures("workloads.py " .. example .. " " .. arguments)
  for _, way in ipairs(WAYS) do
    row.cupy, row.against = cupy[way.key], cupy[way.key]
    row.limit, row.of = way.limit, way.name
    if row.cupy then measure.report(row) end
  end
  if not next(cupy) then measure.report(row) end
end

return function(build)
  race(build, "coulomb, 10000 atoms on 256^3", "coulomb", "256 10000")
  race(build, "conjugate gradient step, 256^2", "conjugate_gradient", "256")
  race(build, "conjugate gradient step, 4096^2", "conjugate_gradient", "4096")
  race(build, "subdivide to 12.6 million faces", "subdivide", "8")
end
