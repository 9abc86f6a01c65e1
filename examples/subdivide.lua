-- Refines a mesh by splitting each of its edges, level by level. It shows how
-- lists can grow while they stay on the device.
local cg = require "cudagrid"

local usage = "usage: subdivide.lua [levels]"
local levels = tonumber(arg[1] or cg.device().kind == "gpu" and 8 or 3)
assert(levels and levels >= 0 and levels % 1 == 0, usage)
local AROUND, ACROSS = 12, 8

-- The first mesh is a torus. Each point is the corner of a patch of two triangles.
local generate = cg.kernel(function(points, faces)
  local i, j = cg.index()
  local u, v = 2 * math.pi * i / AROUND, 2 * math.pi * j / ACROSS
  local function at(di, dj)
    return (i + di - 1) % AROUND * ACROSS + (j + dj - 1) % ACROSS + 1
  end
  local here, radius = at(0, 0), 2 + math.cos(v)
  points[here] = { radius * math.cos(u), radius * math.sin(u), math.sin(v) }
  faces[2 * here - 1] = { here, at(1, 0), at(1, 1) }
  faces[2 * here] = { here, at(1, 1), at(0, 1) }
end)

-- An edge's key is made of its two points, so both its faces give the same key.
local name_edges = cg.kernel(function(faces, keys)
  local f, side = cg.index()
  local a, b = faces[f][side], faces[f][side % 3 + 1]
  keys[f][side] = cg.i64(math.min(a, b)) * 0x80000000 + math.max(a, b)
end)

local add_midpoints = cg.kernel(function(points, edges, midpoints)
  local e, axis = cg.index()
  local a, b = cg.idiv(edges[e], 0x80000000), edges[e] % 0x80000000
  midpoints[e][axis] = (points[a][axis] + points[b][axis]) / 2
end)

-- Each face becomes four. The midpoint of edge e is point number old + e.
local split = cg.kernel(function(faces, sides, old, children)
  local f = cg.index()
  local corner, side, child = faces[f], sides[f], children[f]
  local ab, bc, ca = old + side[1], old + side[2], old + side[3]
  child[1] = { corner[1], ab, ca }
  child[2] = { ab, corner[2], bc }
  child[3] = { ca, bc, corner[3] }
  child[4] = { ab, bc, ca }
end)

---@param faces cudagrid.Array
---@return cudagrid.Array edges, cudagrid.Array sides Which edge each side of a face is.
local function find_edges(faces)
  local keys = cg.empty(faces.shape, "i64")
  name_edges:over(keys)(faces, keys)
  return keys:unique()
end

local first_points = cg.empty { AROUND * ACROSS, 3 }
local first_faces = cg.empty({ 2 * AROUND * ACROSS, 3 }, "i32")
generate:over { AROUND, ACROSS }(first_points, first_faces)
local before = first_points:take(first_faces, 1):totable()

---@param points cudagrid.Array
---@param faces cudagrid.Array
---@return cudagrid.Array points, cudagrid.Array faces
local function subdivide(points, faces)
  local edges, sides = find_edges(faces)
  local grown = points:resized(#points + #edges)
  local midpoints = grown:slice { #points + 1, -1 }
  local children = cg.empty({ #faces, 4, 3 }, "i32")
  add_midpoints:over(midpoints)(points, edges, midpoints)
  split:over(#faces)(faces, sides, #points, children)
  return grown, children:reshape { -1, 3 }
end

local points, faces
local seconds = cg.time(function()
  points, faces = first_points, first_faces
  for _ = 1, levels do
    points, faces = subdivide(points, faces)
  end
end)

local edges = find_edges(faces)
print(("%d points, %d edges, %d faces"):format(#points, #edges, #faces))
assert(#points - #edges + #faces == 0, "Euler's formula fails for a torus")

---Checks in Lua by another method: a face's corners follow from its parent's.
---@param f integer
---@param level integer
---@return number[][]
local function corners(f, level)
  if level == 0 then return before[f] end
  local parent = corners(math.ceil(f / 4), level - 1)
  local function mid(i, j)
    local p, q = parent[i], parent[j]
    return { (p[1] + q[1]) / 2, (p[2] + q[2]) / 2, (p[3] + q[3]) / 2 }
  end
  local c = (f - 1) % 4 + 1
  if c == 4 then return { mid(1, 2), mid(2, 3), mid(3, 1) } end
  return { mid(c, 1), mid(c, 2), mid(c, 3) }
end

-- The step is odd, so that the sample has all four kinds of child.
local step, wanted = 2 * math.floor(#faces / 40000) + 1, {}
for f = 1, #faces, step do
  wanted[#wanted + 1] = corners(f, levels)
end
cg.verify(points:take(faces:slice { 1, -1, step }, 1), wanted)
cg.verify(first_points:take(first_faces, 1), before, { atol = 0 })
print(("%d faces agree with Lua's, and the input is untouched"):format(#wanted))
print(("%d levels: verified, %.2f ms"):format(levels, 1e3 * seconds))
