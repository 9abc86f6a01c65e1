-- Finds clusters of points by Lloyd's method. A step is written with operators, as
-- if it had arrays of all the pairs of a point and a centre. cg.fuse joins the
-- operators into a few kernels, in which those arrays never exist.
local cg = require "cudagrid"

local each = tonumber(arg[1] or cg.device().kind == "gpu" and 2 ^ 16 or 20)
assert(each and each >= 1, "usage: kmeans.lua [points in each cluster]")
local CLUSTERS, AXES, STEPS = 16, 8, 5

-- The clusters lie 10 apart along the first axis, and each fills a unit cube.
local corners = cg.from_function({ CLUSTERS, 1, AXES }, function(i, _, axis)
  return axis == 1 and 10 * i or 0
end)
local clusters = corners + cg.random { CLUSTERS, each, AXES }
local points = clusters:reshape { -1, 1, AXES }
local labels = cg.range(1, CLUSTERS, 1, "i64"):reshape { -1, 1 }

local function step(centres)
  local gaps = points - centres -- Its shape is points x centres x axes.
  local nearest = (gaps * gaps):sum(3):argmin(2)
  local belongs = cg.equal(nearest:reshape { -1, 1, 1 }, labels)
  return cg.where(belongs, points, 0):sum(1) / belongs:sum(1)
end

local function run(name, f)
  local centres = corners:reshape { CLUSTERS, AXES } + 3
  f(centres) -- The first call compiles.
  collectgarbage()
  local profile = cg.profile(function()
    for _ = 1, STEPS do
      centres = f(centres)
    end
  end)
  cg.verify(centres, clusters:mean(2), { rtol = 1e-5 })
  print(("%s: verified\n%s\n"):format(name, tostring(profile)))
end

run("unfused", step)
run("fused", cg.fuse(step))
