-- a:heatmap and a:save_png.
local cg = require "cudagrid"
local files = require "support.files"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, true)

local DARKEST, MIDDLE, BRIGHTEST, NAN =
  { 20, 10, 60 }, { 30, 150, 150 }, { 255, 240, 80 }, { 255, 0, 90 }

local function text(a, options)
  options = options or {}
  options.color = false
  return a:heatmap(options)
end

local function pixels(a, options)
  return shell.with_file("", function(path)
    a:save_png(path, options)
    local output = files.python("images", "read", path)
    return assert((loadstring or load)("return " .. output))()
  end)
end

function T.test_a_heatmap_of_every_dtype()
  for _, dtype in ipairs(support.dtypes) do
    lu.assertEquals(
      text(cg.range(0, 8):astype(dtype)),
      dtype == "bool" and "..@@@@@@@@@@@@@@@@\n0 .:-=+*#%@ 1"
        or "..::--==++**##%%@@\n0 .:-=+*#%@ 8"
    )
  end
end

function T.test_a_heatmap_of_a_view_and_of_another_device()
  local want = "++..\n@@--\n0 .:-=+*#%@ 8"
  local a = cg.array { { 0, 2 }, { 4, 8 } }
  lu.assertEquals(text(a:transpose():slice({}, { -1, 1, -1 })), want)
  lu.assertEquals(text(cg.array({ { 4, 0 }, { 8, 2 } }):to("cpu")), want)
  support.using("cpu", function()
    lu.assertEquals(text(a), "..--\n++@@\n0 .:-=+*#%@ 8")
    lu.assertEquals(cg.device().id, "cpu")
  end)
end

function T.test_a_cell_is_the_mean_of_its_elements()
  local a = cg.from_function({ 300, 900 }, function(i, j)
    return j <= 300 and 0 or j <= 600 and (i + j) % 2 * 8 or 8
  end)
  lu.assertEquals(text(a, { width = 3, height = 1 }), ".+@\n0 .:-=+*#%@ 8")
end

function T.test_a_heatmap_keeps_to_its_size()
  for _, shape in ipairs { { 1, 999 }, { 999, 1 }, { 200, 200 }, { 47, 73 } } do
    local lines = 0
    for line in text(cg.ones(shape)):gmatch("(.-)\n") do
      lu.assertTrue(#line >= 1 and #line <= 72)
      lines = lines + 1
    end
    lu.assertTrue(lines >= 1 and lines <= 24)
  end
end

function T.test_the_ends_of_the_scale()
  local a = cg.array({ 2, math.huge, 0 / 0, -math.huge, 4 }, "f64")
  lu.assertEquals(text(a), "..@@??..@@\n2 .:-=+*#%@ 4, ? NaN")
  lu.assertEquals(
    text(cg.range(0, 4), { min = 1, max = 3 }),
    "....++@@@@\n1 .:-=+*#%@ 3"
  )
  lu.assertEquals(text(cg.full(1, 5)), "@@\n0 .:-=+*#%@ 5")
  lu.assertEquals(text(cg.zeros(1)), "..\n0 .:-=+*#%@ 1")
  lu.assertEquals(text(cg.full(1, 0 / 0)), "??\n0 .:-=+*#%@ 1, ? NaN")
  lu.assertEquals(
    text(cg.array({ -1e308, 0, 1e308 }, "f64")),
    "..++@@\n-1e+308 .:-=+*#%@ 1e+308"
  )
end

function T.test_a_character_in_colour_is_two_cells()
  local column = cg.array { { 0 }, { 1 } }
  lu.assertEquals(
    column:heatmap({ color = true, width = 1, height = 1 }):match("[^\n]*"),
    "\27[38;2;20;10;60m\27[48;2;255;240;80m\226\150\128\27[0m"
  )
end

function T.test_colour_is_for_a_terminal_that_wants_it()
  shell.needs_unix "pty; windows_spec.lua tests its console"
  local code = "print(cg.range(0, 1):heatmap())"
  local plain = "..@@\n0 .:-=+*#%@ 1\n"
  lu.assertEquals(support.child(code, { TERM = "xterm" }), plain)
  lu.assertEquals(shell.in_terminal(code, { NO_COLOR = 1 }), plain)
  lu.assertEquals(shell.in_terminal(code, { TERM = "dumb" }), plain)
  lu.assertEquals(shell.in_terminal(code, { TERM = "" }), plain)
  lu.assertStrContains(shell.in_terminal(code), "\27[38;2;")
  lu.assertStrContains(shell.in_terminal(code, { NO_COLOR = "" }), "\27[38;2;")
end

function T.test_a_matrix_as_png()
  local a = cg.array { { 0, 1, 2 }, { 2, 0 / 0, 0 } }
  lu.assertEquals(
    pixels(a),
    { { DARKEST, MIDDLE, BRIGHTEST }, { BRIGHTEST, NAN, DARKEST } }
  )
  local row = { MIDDLE, MIDDLE, BRIGHTEST, BRIGHTEST }
  lu.assertEquals(
    pixels(a:slice({ 1, 1 }, { 1, 2 }), { min = -1, max = 1, scale = 2 }),
    { row, row }
  )
end

function T.test_channels_as_png()
  for channels = 2, 4 do
    local a = cg.random({ 130, 171, channels }, { seed = 1, dtype = "u8" })
    lu.assertEquals(pixels(a), a:totable())
  end
  local floats = cg.array { { { -1, 0.2, 1 }, { 2, 0 / 0, 0 } } }
  lu.assertEquals(pixels(floats), { { { 0, 51, 255 }, { 255, 0, 0 } } })
end

function T.test_one_channel_is_grey()
  lu.assertEquals(pixels(cg.array { { { 0.2 }, { 2 } } }), { { 51, 255 } })
end

function T.test_colormaps()
  local a = cg.array { { -1, 0, 2, 0 / 0 } }
  local function row(colormap, min, max)
    return pixels(a, { colormap = colormap, min = min, max = max })[1]
  end
  lu.assertEquals(
    row("default", -2),
    { { 50, 81, 150 }, MIDDLE, BRIGHTEST, NAN }
  )
  lu.assertEquals(row("gray"), { 0, 85, 255, 0 })
  lu.assertEquals(
    row("heat"),
    { { 0, 0, 0 }, { 170, 21, 20 }, { 255, 255, 255 }, NAN }
  )
  lu.assertEquals(
    row("diverging"),
    { { 138, 158, 208 }, { 245, 245, 245 }, { 160, 50, 10 }, NAN }
  )
  lu.assertEquals(row("diverging", 0)[2], { 30, 70, 170 })
  lu.assertEquals(
    row({ { 0, 10, 200 }, { 100, 10, 0 } }, -1, 1),
    { { 0, 10, 200 }, { 50, 10, 100 }, { 100, 10, 0 }, NAN }
  )
end

function T.test_grey_bytes_are_saved_as_they_are()
  local a = cg.range(3, 252, 1, "u8"):reshape { 10, 25 }
  lu.assertEquals(pixels(a, { colormap = "grey" }), a:totable())
end

-- It takes several bands of lines, each of which is deflated in several shares.
function T.test_a_large_png_is_compressed_and_reads_back()
  local a = cg.random({ 7, 9, 4 }, { seed = 1, dtype = "u8" })
  shell.with_file("", function(path)
    a:save_png(path, { scale = 190 })
    lu.assertTrue(#shell.read(path) < 2 ^ 15)
    local b = cg.load_image(path)
    lu.assertEquals(tostring(b.shape), "1330x1710x4")
    for _, first in ipairs { 1, 190 } do
      files.assert_same(b:slice({ first, -1, 190 }, { first, -1, 190 }), a)
    end
  end)
end

function T.test_bad_colormaps()
  local a, path = cg.ones { 2, 2 }, "/nowhere/a.png"
  for words, colormap in pairs {
    ["one of default diverging gray heat, or a list"] = "viridis",
    ["did you mean 'heat'"] = "haet",
    ["got false"] = false,
    ["two colours or more"] = { { 0, 0, 0 } },
    ["colour 2 of the colormap must be a list of red"] = { { 0, 0, 0 }, 7 },
    ["from 0 to 255, got 0.5"] = { { 0, 0, 0 }, { 1, 0.5, 0 } },
  } do
    raises(words, a.save_png, a, path, { colormap = colormap })
  end
  local rgb = cg.ones { 2, 2, 3 }
  raises(
    "with a colormap must be a matrix",
    a.save_png,
    rgb,
    path,
    { colormap = "heat" }
  )
end

function T.test_bad_pictures()
  local a, cube = cg.ones { 2, 2 }, cg.ones { 3, 2, 5 }
  raises("shape 3x2x5; pick a plane", cube.heatmap, cube)
  raises(
    "not empty, got an array of f32, shape 0x2",
    a.heatmap,
    cg.empty { 0, 2 }
  )
  raises("width", a.heatmap, a, { width = 0 })
  raises("did you mean 'color'", a.heatmap, a, { colour = true })
  raises("min must be a finite number", a.heatmap, a, { min = 0 / 0 })
  raises("min", a.heatmap, a, { min = 2, max = 1 })
  raises("No such file", a.save_png, a, "/nowhere/a.png")
  shell.with_file("kept", function(path)
    raises(
      "not empty, got an array of f32, shape 3x2x5; for CxHxW, save its permute",
      a.save_png,
      cube,
      path
    )
    raises("at most 2^28 pixels", a.save_png, a, path, { scale = 2 ^ 14 })
    raises("scale", a.save_png, a, path, { scale = 1.5 })
    a:free()
    raises("freed", a.save_png, a, path)
    raises("freed", a.heatmap, a)
    lu.assertEquals(shell.read(path), "kept")
  end)
end

return T
