-- Heat flows out of a square plate whose edges are held at 0. Each rank has a share of
-- the rows. Run it alone, or as in `mpirun -n 4 lua heat.lua`: the answer is the same.
local cg = require "cudagrid"

local world = cg.world()
local n = tonumber(arg[1] or world.device.kind == "gpu" and 4096 or 40)
local steps = tonumber(arg[2] or 100)
assert(n and n >= 1 and steps and steps >= 1, "usage: heat.lua [side] [steps]")
local RATE = 0.2

local advance = cg.fuse(function(new, old, above, below, left, right)
  new:copy_from((1 - 4 * RATE) * old + RATE * (above + below + left + right))
end)

-- A rank's rows lie between two halos, which hold copies of its neighbours' rows.
local first, last = world:share(n)
local rows = last - first + 1
local u, v = cg.zeros { rows + 2, n + 2 }, cg.zeros { rows + 2, n + 2 }

-- Views some of this rank's rows, without the plate's edges. The view can be shifted.
local function part(a, top, bottom, down, right)
  down, right = 1 + (down or 0), 1 + (right or 0)
  return a:slice({ top + down, bottom + down }, { 1 + right, n + right })
end

-- This wave keeps its shape, and fades by the same factor at each step.
local angle = math.pi * math.ceil(n / 64) / (n + 1)
local across = cg.sin(angle * cg.range(1, n):astype "f64")
local wave = cg.outer(across:narrow(1, first, last), across):astype "f32"
local fading = 1 - 4 * RATE * (1 - math.cos(angle))
part(u, 1, rows):copy_from(wave)

-- Gives a function that advances some of this rank's rows. The views tell cudagrid
-- which rows it uses, and so what it must wait for.
local function band(from, to, top, bottom)
  if top > math.min(bottom, rows) then
    return function() end
  end
  local new, old = part(to, top, bottom), part(from, top, bottom)
  local above, below = part(from, top, bottom, -1), part(from, top, bottom, 1)
  local left = part(from, top, bottom, 0, -1)
  local right = part(from, top, bottom, 0, 1)
  return function()
    advance(new, old, above, below, left, right)
  end
end

-- Only the first and last rows need the halos, so the others do not wait for them.
local border = cg.stream()
local function stepper(from, to)
  local upper, inner = band(from, to, 1, 1), band(from, to, 2, rows - 1)
  local lower = band(from, to, math.max(2, rows), rows)
  return function()
    local main = cg.use(border)
    world:exchange_halos(from)
    upper()
    lower()
    cg.use(main)
    inner()
    return to
  end
end

local turns = { [0] = stepper(v, u), stepper(u, v) }
local plate = turns[1]() -- The first step compiles the kernels, and is not timed.
world:barrier()
local start = cg.clock()
for step = 2, steps do
  plate = turns[step % 2]()
end
border:sync()
world:barrier()
local seconds = (cg.clock() - start) / math.max(1, steps - 1)

plate = part(plate, 1, rows)
cg.verify(plate, wave * fading ^ steps, { atol = 1e-4 })
local peak = cg.full(1, rows > 0 and plate:max() or 0)
world:all_reduce(peak, { op = "max" })
if world.rank == 0 then
  local answer = "%dx%d after %d steps peaks at %.9g: verified"
  print(answer:format(n, n, steps, peak[1]))
  local speed = "%d x %s: %.2f us a step"
  print(speed:format(world.size, world.device.name, 1e6 * seconds))
end
