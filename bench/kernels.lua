-- The Lua kernels that compiled.lua times. kernels.cu has the first four in C.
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

-- A block of 256 threads makes 128x128 of the product, and each thread 8x8 of
-- that. The next tiles wait in registers while these are used. All extents must
-- be multiples of 128.
function kernels.blocked_matmul(a, b, c)
  local DEPTH = 8
  local left, right = cg.shared { 2, DEPTH, 132 }, cg.shared { 2, DEPTH, 128 }
  local id = cg.thread_idx.x
  local top, edge = 128 * cg.block_idx.y, 128 * cg.block_idx.x
  local a_row, a_column = cg.idiv(id, 2) + 1, id % 2 * 4
  local b_row, b_column = cg.idiv(id, 32) + 1, id % 32 * 4 + 1
  local y = cg.idiv(id, 64) * 16 + cg.idiv(id % 32, 8) * 4
  local x = cg.idiv(id, 32) % 2 * 32 + id % 8 * 4
  local sums = cg.table({ 8, 2, 4 }, 0)

  local function fetch(t)
    return cg.load_vector(a, top + a_row, t + a_column + 1),
      cg.load_vector(b, t + b_row, edge + b_column)
  end

  local function put(side, u, v)
    for n = 1, 4 do
      left[side][a_column + n][a_row] = u[n]
    end
    cg.store_vector(right, side, b_row, b_column, v)
    cg.barrier()
  end

  put(1, fetch(0))
  for step = 1, cg.idiv(#b, DEPTH) do
    local u, v = fetch(math.min(step * DEPTH, #b - DEPTH))
    local side = step % 2
    for k = 1, DEPTH do
      local function halves(tile, at)
        return {
          cg.load_vector(tile, 2 - side, k, at + 1),
          cg.load_vector(tile, 2 - side, k, at + 65),
        }
      end
      local p, q = halves(left, y), halves(right, x)
      for i = 0, 7 do
        local factor = p[cg.idiv(i, 4) + 1][i % 4 + 1]
        for half, row in ipairs(sums[i + 1]) do
          for j = 1, 4 do
            row[j] = row[j] + factor * q[half][j]
          end
        end
      end
    end
    put(side + 1, u, v)
  end
  for i = 0, 7 do
    for half, row in ipairs(sums[i + 1]) do
      local down = cg.idiv(i, 4) * 64 + y + i % 4
      cg.store_vector(c, top + down + 1, edge + 64 * half - 63 + x, row)
    end
  end
end

return kernels
