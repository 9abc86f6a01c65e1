-- a:save_png saves a matrix as a heatmap, or an array of RGB or RGBA as it is.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local option = require "cudagrid.base.option"
local scale = require "cudagrid.picture.scale"

local MOST_PIXELS = 2 ^ 28

local colors = {}
for level = 0, 255 do
  colors[level + 1] = string.char(scale.color(level))
end
local PALETTE = table.concat(colors)

---@param a cudagrid.Array
---@param options cudagrid.PngOptions
---@return cudagrid.Array
local function cells(a, options)
  if a.rank == 2 then
    local min, max = scale.ends(a, options)
    return scale.levels(a, min, max, scale.TOP, scale.NAN)
  end
  local min, max = scale.ends(a, options, 0, a.dtype:find("^[iu]") and 255 or 1)
  return scale.levels(a, min, max, 255, 0)
end

---@param a cudagrid.Array
---@param path string
---@param options? cudagrid.PngOptions
return function(a, path, options, ...)
  core.is_live(a) -- raises for anything but an array
  options = option.read(options, "min max scale", ...)
  local shape = a.shape
  local channels = #shape == 3 and shape[3]
  if a.size == 0 or #shape ~= 2 and channels ~= 3 and channels ~= 4 then
    core.refuse(
      a,
      "a picture",
      "an array of HxW, HxWx3 or HxWx4 that is not empty"
    )
  end
  local side = options.scale == nil and 1
    or core.integer(options.scale, "scale", 1, 2 ^ 14)
  local height, width = 1.0 * side * shape[1], 1.0 * side * shape[2]
  if height * width > MOST_PIXELS then
    core.raise(
      ("a picture has at most 2^28 pixels, not %s; take a slice with steps"):format(
        display.shape { height, width }
      )
    )
  end
  local bytes = scale.beside(a, function()
    return cells(a, options):bytes()
  end)
  core.save_png(path, bytes, shape[1], shape[2], side, PALETTE)
end
