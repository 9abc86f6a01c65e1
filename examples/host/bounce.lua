-- The host in particles.c runs this script each frame. Try editing it meanwhile.
local cg = require "cudagrid"

local GRAVITY, DT = 9.8, 1 / 120
local X, Y, VX, VY = 1, 2, 3, 4

local step = cg.kernel(function(particles)
  local p = particles[cg.index()]
  p[VY] = p[VY] - GRAVITY * DT
  p[X], p[Y] = p[X] + p[VX] * DT, p[Y] + p[VY] * DT
  if p[Y] < 0 then
    p[Y], p[VY] = -p[Y], -0.9 * p[VY]
  end
end)

---@param particles cudagrid.Array The host lends this until the function returns.
return function(particles)
  step:over(#particles)(particles)
end
