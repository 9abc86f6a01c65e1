-- Solves Poisson's equation on a periodic square. A Fourier transform turns each
-- derivative into a product with a wave number, and so the equation into a division.
local cg = require "cudagrid"

local usage = "usage: poisson.lua [side of 32 or more] [picture.png]"
local n = tonumber(arg[1] or cg.device().kind == "gpu" and 1024 or 64)
assert(n and n >= 32, usage)

-- The square's side is 2 pi. The exact solution is u = exp(sin x) sin 2y + exp(cos y) cos x,
-- whose mean is 0, and the source is its Laplacian.
local x = cg.range(0, n - 1, 1, "f64") * (2 * math.pi / n)
local y = x:unsqueeze(2)
local first = cg.exp(cg.sin(x)) * cg.sin(2 * y)
local second = cg.exp(cg.cos(y)) * cg.cos(x)
local source = first * (cg.cos(x) ^ 2 - cg.sin(x) - 4)
  + second * (cg.sin(y) ^ 2 - cg.cos(y) - 1)

-- The spectrum of real numbers is symmetric, so rfftn keeps half of its last axis. All
-- that lies between the two transforms becomes one kernel.
local WAVES = { d = 1 / n, dtype = "f64" }
local solve = cg.fuse(function(f)
  local kx, ky =
    cg.fft.rfftfreq(n, WAVES), cg.fft.fftfreq(n, WAVES):unsqueeze(2)
  local squares = kx * kx + ky * ky
  -- The equation leaves the mean open, which is the term with no wave at all.
  local factors = cg.where(cg.equal(squares, 0), 0, -1 / squares)
  return cg.fft.irfftn(cg.fft.rfftn(f) * factors, f.shape)
end)

-- A smooth solution needs few points: with 32, the error is already that of rounding.
local u, exact = solve(source), first + second
cg.verify(u, exact, { rtol = 0, atol = 1e-12 })
local seconds = cg.time(function()
  solve(source)
end)

print(u:heatmap { width = 48 })
if arg[2] then u:save_png(arg[2], { colormap = "diverging" }) end
local summary = "%s: verified, with an error of %.1e, in %.3f ms"
print(summary:format(tostring(u.shape), cg.abs(u - exact):max(), 1e3 * seconds))
