-- The Lua kernels that compiled.lua times. kernels.cu has the same ones in C.
local cg = require "cudagrid"

local kernels = {}
local TILE = 16

function kernels.add(a, b, c)
  local i, j = cg.index()
  c[i][j] = a[i][j] + b[i][j]
end

function kernels.stencil(a, b)
  local i, j = cg.index()
  if i > 1 and i < #a and j > 1 and j < a.shape[2] then
    b[i][j] = 0.2
      * (a[i][j] + a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1])
  end
end

function kernels.matmul(a, b, c)
  local left, right = cg.shared { TILE, TILE }, cg.shared { TILE, TILE }
  local x, y = cg.thread_idx.x + 1, cg.thread_idx.y + 1
  local i, j = cg.index()
  local inner, sum = #b, 0
  for t = 0, inner - 1, TILE do
    left[y][x] = i <= #a and t + x <= inner and a[i][t + x] or 0
    right[y][x] = t + y <= inner and j <= b.shape[2] and b[t + y][j] or 0
    cg.barrier()
    for k = 1, TILE do
      sum = sum + left[y][k] * right[k][x]
    end
    cg.barrier()
  end
  if cg.inside() then c[i][j] = sum end
end

function kernels.coulomb(atoms, map, spacing)
  local i, j, k = cg.index()
  local x, y, z = (k - 1) * spacing, (j - 1) * spacing, (i - 1) * spacing
  local sum = 0
  for n = 1, #atoms do
    local atom = atoms[n]
    local dx, dy, dz = x - atom[1], y - atom[2], z - atom[3]
    sum = sum + atom[4] * cg.rsqrt(dx * dx + dy * dy + dz * dz)
  end
  map[i][j][k] = sum
end

return kernels
