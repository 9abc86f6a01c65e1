-- a:save_png saves a matrix through a colormap, or an array of channels as it is.
local argument = require "cudagrid.ops.recipe.argument"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local option = require "cudagrid.base.option"
local scale = require "cudagrid.picture.scale"

local MOST_PIXELS = 2 ^ 28

local NAMES = "default diverging gray heat"

---@param colormap any The name of a colormap, or a list of colours.
---@return cudagrid.Stops
local function read_stops(colormap)
  if scale.COLORMAPS[colormap] then return scale.COLORMAPS[colormap] end
  if type(colormap) ~= "table" or #colormap < 2 then
    local wanted = ("one of %s, or a list of two colours or more"):format(NAMES)
    core.refuse(colormap, "colormap", wanted, core.hint(colormap, NAMES))
  end
  for i = 1, #colormap do
    local color, what = colormap[i], ("colour %d of the colormap"):format(i)
    if type(color) ~= "table" or #color ~= 3 then
      core.refuse(color, what, "a list of red, green and blue")
    end
    for k = 1, 3 do
      core.integer(color[k], "each part of " .. what, 0, 255)
    end
  end
  return colormap
end

---@param stops cudagrid.Stops
---@return string
local function palette_of(stops)
  local colors = {}
  for level = 0, 255 do
    colors[level + 1] = string.char(scale.color(level, stops))
  end
  return table.concat(colors)
end

---@param a cudagrid.Array
---@param options cudagrid.PngOptions
---@param has_palette boolean
---@return cudagrid.Array
local function cells(a, options, has_palette)
  local min, max
  if a.rank == 3 or a.dtype == "u8" and not has_palette then
    min, max = scale.ends(a, options, 0, a.dtype:find("^[iu]") and 255 or 1)
  else
    min, max = scale.ends(a, options)
  end
  if options.colormap == "diverging" and not (options.min or options.max) then
    max = math.max(-min, max) -- Zero gets the colour in the middle.
    min = -max
  end
  if has_palette then return scale.levels(a, min, max, scale.TOP, scale.NAN) end
  if a.dtype == "u8" and min == 0 and max == 255 then return a:copy() end
  return scale.levels(a, min, max, 255, 0)
end

---@param a cudagrid.Array
---@param path string
---@param options? cudagrid.PngOptions
return function(a, path, options, ...)
  core.is_live(a) -- raises for anything but an array
  if a.dtype:find "^c" then argument.refuse_complex "save_png" end
  options = option.read(options, "min max scale colormap", ...)
  if type(path) == "string" and path:lower():find "%.jpe?g$" then
    core.refuse(
      path,
      "the path",
      "the name of a PNG file",
      "; cudagrid cannot write JPEG"
    )
  end
  local shape = a.shape
  if a.size == 0 or #shape ~= 2 and (#shape ~= 3 or shape[3] > 4) then
    core.refuse(
      a,
      "a picture",
      "an array of HxW, or of HxWxC with 1 to 4 channels, that is not empty",
      #shape == 3
          and shape[1] <= 4
          and a.size > 0
          and "; for CxHxW, save its permute(2, 3, 1)"
        or nil
    )
  end
  local colormap, palette = options.colormap, nil
  if colormap ~= nil and #shape == 3 then
    core.refuse(a, "a picture with a colormap", "a matrix")
  elseif #shape == 2 and colormap ~= "gray" and colormap ~= "grey" then
    palette = palette_of(read_stops(colormap == nil and "default" or colormap))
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
    return cells(a, options, palette ~= nil):bytes()
  end)
  core.save_png(path, bytes, shape[1], shape[2], side, palette)
end
