-- Solves Poisson's equation on the unit square by conjugate gradients. One
-- iteration is recorded as a graph, which is then replayed many times.
local cg = require "cudagrid"

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 256 or 48)
assert(n and n >= 1, "usage: conjugate_gradient.lua [side]")
local h = 1 / (n + 1)
local BATCH = 25 -- Reading the residual waits, so it is read once in this many steps.

-- This computes minus the Laplacian of u, times h^2, with zeros beyond the edge.
local stencil = cg.kernel(function(u, v)
  local i, j = cg.index()
  local function at(y, x)
    return y >= 1 and y <= #u and x >= 1 and x <= #u and u[y][x] or 0
  end
  local around = at(i - 1, j) + at(i + 1, j) + at(i, j - 1) + at(i, j + 1)
  v[i][j] = 4 * u[i][j] - around
end):over { n, n }

-- The factor above / below would be 0 / 0 once the residual has vanished.
local add_multiple = cg.elementwise(function(a, b, above, below)
  return below == 0 and a or a + above / below * b
end)

-- A replay cannot ask Lua for anything, so the scalars stay on the device.
local function dot(a, b)
  return cg.dot(a, b, { out = cg.empty({}, "f64") })
end

-- With this right-hand side, u is exactly x (1 - x^2) y (1 - y) at each point.
local r = cg.from_function({ n, n }, function(i, j)
  local x, y = j * h, i * h
  return h * h * (6 * x * y * (1 - y) + 2 * x * (1 - x * x))
end, "f64")
local u, p, q = cg.zeros(r.shape, "f64"), r:copy(), cg.empty(r.shape, "f64")
local rr = dot(r, r)
local enough = 1e-20 * rr:get()

local iterate = cg.record(function()
  stencil(p, q)
  local pq = dot(p, q)
  add_multiple(u, p, rr, pq, { out = u })
  add_multiple(r, q, -rr, pq, { out = r })
  local next_rr = dot(r, r)
  add_multiple(r, p, next_rr, rr, { out = p })
  rr:copy_from(next_rr)
end)

local start, iterations = cg.event(), 0
while rr:get() > enough do
  assert(iterations <= 10 * n, "it does not converge")
  for _ = 1, BATCH do
    iterate()
  end
  iterations = iterations + BATCH
end
local seconds = cg.event():since(start)

cg.verify(u, function(i, j)
  local x, y = j * h, i * h
  return x * (1 - x * x) * y * (1 - y)
end, { atol = 1e-9 })
local summary = "%s in %d iterations: verified, %.2f us each"
print(summary:format(tostring(u.shape), iterations, 1e6 * seconds / iterations))
