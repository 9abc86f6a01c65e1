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

-- Each of the rest is written twice: with cg.vec, and with x, y and z spelled out.

function kernels.move(out, pos, vel, dt)
  local i = cg.index()
  local v = cg.vec(vel[i])
  out[i] = cg.vec(pos[i]) + (v + v:cross(cg.vec(0.25, 0.5, 1)) * dt) * dt
end

function kernels.move_spelled(out, pos, vel, dt)
  local i = cg.index()
  local vx, vy, vz = vel[i][1], vel[i][2], vel[i][3]
  local x, y, z = pos[i][1], pos[i][2], pos[i][3]
  local cx, cy, cz =
    vy * 1.0 - vz * 0.5, vz * 0.25 - vx * 1.0, vx * 0.5 - vy * 0.25
  vx, vy, vz = vx + cx * dt, vy + cy * dt, vz + cz * dt
  out[i] = { x + vx * dt, y + vy * dt, z + vz * dt }
end

function kernels.gravity(out, pos, mass, softening)
  local i = cg.index()
  local p, pull = cg.vec(pos[i]), cg.vec(0, 0, 0)
  for j = 1, #pos do
    local d = cg.vec(pos[j]) - p
    local r = cg.rsqrt(d:dot(d) + softening)
    pull = pull + d * (mass[j] * r * r * r)
  end
  out[i] = pull
end

function kernels.gravity_spelled(out, pos, mass, softening)
  local i = cg.index()
  local x, y, z, ax, ay, az = pos[i][1], pos[i][2], pos[i][3], 0.0, 0.0, 0.0
  for j = 1, #pos do
    local qx, qy, qz = pos[j][1], pos[j][2], pos[j][3]
    local dx, dy, dz = qx - x, qy - y, qz - z
    local r = cg.rsqrt(dx * dx + dy * dy + dz * dz + softening)
    local s = mass[j] * r * r * r
    ax, ay, az = ax + dx * s, ay + dy * s, az + dz * s
  end
  out[i] = { ax, ay, az }
end

return kernels
