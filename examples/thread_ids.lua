-- Gives each thread an id of its own, from its three coordinates in its block and
-- the block's three in the grid.
local cg = require "cudagrid"

local usage = "usage: thread_ids.lua [rows] [columns]"
local rows, columns = tonumber(arg[1] or 5), tonumber(arg[2] or 12)
assert(rows and columns and rows >= 1 and columns >= 1, usage)

---Numbers a place in a box, counting from 0, with x running fastest.
---@param place cudagrid.Dim3
---@param box cudagrid.Dim3
---@return integer
local function flatten(place, box)
  return (place.z * box.y + place.y) * box.x + place.x
end

local sign_in = cg.kernel(function(visits, xs)
  local size = cg.block_dim.x * cg.block_dim.y * cg.block_dim.z
  local id = flatten(cg.block_idx, cg.grid_dim) * size
    + flatten(cg.thread_idx, cg.block_dim)
  cg.atomic_add(visits, id + 1, 1)
  xs[id + 1] = cg.thread_idx.x
end)

local launch = sign_in:with { grid = { 2, 3, 4 }, block = { 5, 6, 7 } }
local threads = launch.plan.threads
local visits, xs = cg.zeros(threads, "i32"), cg.empty(threads, "i32")
launch(visits, xs)
cg.verify(visits, 1)
cg.verify(xs, function(i)
  return (i - 1) % 5
end)
print(launch.plan)
local summary = "verified: %d ids, of which %d have thread x = 0"
print(summary:format(visits:sum(), cg.equal(xs, 0):sum()))

-- In two dimensions, the same formula gives an element's offset in memory.
local number = cg.kernel(function(m)
  local i, j = cg.index()
  m[i][j] = (i - 1) * m.shape[2] + (j - 1)
end)

local m = cg.empty({ rows, columns }, "i64")
number:over(m)(m)
cg.verify(m:reshape(-1), function(i)
  return i - 1
end)
print(m)
print("verified: each element holds its own offset")
