-- Maps the electrostatic potential of atoms on a 3-D grid. The work is long, so
-- it runs as several short launches, called slices.
local cg = require "cudagrid"

local usage = "usage: coulomb.lua [side] [atoms] [picture.png]"
local large = cg.device().kind == "gpu"
local n = tonumber(arg[1] or large and 256 or 32)
local count = tonumber(arg[2] or large and 10000 or 100)
assert(n and count and n >= 1 and count >= 1, usage)
local SOFTENING = 1e-4 -- This keeps the potential finite on top of an atom.

-- Each row holds an atom's x, y and z, and a charge that grows with x.
local atoms = cg.random({ count, 4 }, { seed = 1, min = 0.2, max = 0.8 })
atoms:slice({}, 4):copy_from(atoms:slice({}, 1) - 0.45)

local potential = cg.kernel(function(sources, map, spacing)
  local k, j, i = cg.index()
  local x, y, z = i * spacing, j * spacing, k * spacing
  local sum = 0
  for _, atom in ipairs(sources) do
    local dx, dy, dz = x - atom[1], y - atom[2], z - atom[3]
    sum = sum + atom[4] * cg.rsqrt(SOFTENING + dx * dx + dy * dy + dz * dz)
  end
  map[k][j][i] = sum
end)

-- A GPU that drives a display kills a kernel after some seconds. When the work
-- runs as slices, no launch takes that long, and Ctrl-C works between them. Part
-- of the GPU is idle while a slice's last blocks finish, so the blocks are small.
local map = cg.empty { n, n, n }
local options = { block = 128, slice_ms = 100, progress = true }
local launch = potential:over(map, options)
potential:prepare(atoms, map, 1 / n)
local start = cg.event()
launch(atoms, map, 1 / n)
local seconds = cg.event():since(start)

-- Lua repeats the sums in double precision, for up to 8x8x8 of the points.
local step, list = math.ceil(n / 8), atoms:totable()
local some = { step, -1, step }
cg.verify(map:slice(some, some, some), function(k, j, i)
  local sum = 0
  for _, atom in ipairs(list) do
    local squares = SOFTENING
    for axis, index in ipairs { i, j, k } do
      squares = squares + (index * step / n - atom[axis]) ^ 2
    end
    sum = sum + atom[4] / math.sqrt(squares)
  end
  return sum
end)

local middle = map[math.ceil(n / 2)]
print(middle:heatmap { width = 48 })
if arg[3] then middle:save_png(arg[3]) end
local summary = "%d atoms on %s: verified, %.2f ms"
print(summary:format(count, tostring(map.shape), 1e3 * seconds))
