-- The frequencies of a spectrum's elements, and the shifts that bring 0 to its middle.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local dtype = require "cudagrid.ops.recipe.dtype"
local option = require "cudagrid.base.option"

local cg = core.public
local frequency = {}

for _, name in ipairs { "fftfreq", "rfftfreq" } do
  frequency[name] = cg.fuse(function(count, given, ...)
    local n = core.integer(count, "the length", 1, 2 ^ 53)
    local options = option.lone(given, "d dtype", ...)
    local spacing = option.finite(options, "d") or 1
    local float = core.dtype { dtype = options.dtype } or "f32"
    if spacing == 0 then
      argument.refuse(name, "needs a spacing d other than 0")
    end
    if dtype.kind[float] ~= "f" then
      core.refuse(float, "the dtype of frequencies", "a real float")
    end
    local half = math.floor(n / 2)
    local cycles = cg.range(0, name == "fftfreq" and n - 1 or half, 1, "f64")
    if name == "fftfreq" then
      cycles = cg.where(cg.less(cycles, n - half), cycles, cycles - n)
    end
    return (cycles / (1.0 * n * spacing)):astype(float)
  end)
end

for name, sign in pairs { fftshift = 1, ifftshift = -1 } do
  frequency[name] = function(a, given, ...)
    local shape, shifts = argument.array(name, a, 1).shape, {}
    local axes =
      argument.axes(name, option.lone(given, "axes", ...).axes, shape)
    for i, axis in ipairs(axes) do
      shifts[i] = sign * math.floor(shape[axis] / 2)
    end
    return axes[1] and a:roll(shifts, axes) or a:copy()
  end
end

return frequency
