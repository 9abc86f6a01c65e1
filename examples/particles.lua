-- Particles on springs are shaken by a warm fluid, until they are as warm as it is.
-- Each has its own stream of random numbers, so Lua can repeat any one's path.
local cg = require "cudagrid"

local n = tonumber(arg[1] or cg.device().kind == "gpu" and 10 ^ 6 or 1000)
assert(n and n >= 1, "usage: particles.lua [count]")
local SEED, STEPS, DT, DRAG, TEMPERATURE = 42, 60, 0.1, 1.5, 2
local KEPT = math.exp(-DRAG * DT) -- This share of a velocity outlasts a step.
local KICK = math.sqrt(TEMPERATURE * (1 - KEPT ^ 2))

-- This is ordinary Lua, which both the kernel and the host call.
local function step(position, velocity, rng)
  local noise = cg.vec(rng:normal(), rng:normal(), rng:normal())
  velocity = KEPT * velocity + KICK * noise - DT * position
  return position + DT * velocity, velocity
end

local simulate = cg.kernel(function(positions, velocities, energies)
  local i = cg.index()
  local rng = cg.rng(SEED, i)
  local position, velocity = cg.vec(0, 0, 0), cg.vec(0, 0, 0)
  for t = 1, #energies do
    position, velocity = step(position, velocity, rng)
    -- Spare threads must reach the sum too, but they add nothing to it.
    local sum = cg.block_sum(cg.inside() and velocity:dot(velocity) / 2 or 0)
    if cg.thread_idx.x == 0 then cg.atomic_add(energies, t, sum) end
  end
  if cg.inside() then
    positions[i], velocities[i] = position, velocity
  end
end, { block = 256 })

local positions, velocities = cg.empty { n, 3 }, cg.empty { n, 3 }
local energies = cg.zeros(STEPS, "f64")
simulate:over(n)(positions, velocities, energies)

-- Lua follows a few of the particles again, in double precision.
for i = 1, n, math.ceil(n / 10) do
  local rng, position, velocity =
    cg.rng(SEED, i), cg.vec(0, 0, 0), cg.vec(0, 0, 0)
  for _ = 1, STEPS do
    position, velocity = step(position, velocity, rng)
  end
  assert((cg.vec(positions[i]) - position):norm() < 1e-3, "a path differs")
end
cg.verify(energies[STEPS], (velocities ^ 2):sum() / 2, { rtol = 1e-4 })

-- In equilibrium, a particle's mean kinetic energy is 3/2 of the temperature.
local temperatures = energies / (1.5 * n)
local margin = 0.01 + 4 / math.sqrt(n) -- for the length of a step, and for chance
cg.verify(temperatures[STEPS], TEMPERATURE, { rtol = margin })
for _, t in ipairs { 1, 2, 5, 10, 20, STEPS } do
  print(("step %2d: the temperature is %.2f"):format(t, temperatures[t]))
end
print(("%d particles: verified"):format(n))
