-- a:heatmap and a:save_png.
local cg = require "cudagrid"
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
  local python = shell.python
  shell.needs("Python", python .. " -V")
  return shell.with_file("", function(path)
    a:save_png(path, options)
    local output = shell.must(python .. " spec/support/read_png.py " .. path)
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
  for channels = 3, 4 do -- these take several blocks of the stream
    local a = cg.random({ 130, 171, channels }, { seed = 1, dtype = "u8" })
    lu.assertEquals(pixels(a), a:totable())
  end
  local floats = cg.array { { { -1, 0.2, 1 }, { 2, 0 / 0, 0 } } }
  lu.assertEquals(pixels(floats), { { { 0, 51, 255 }, { 255, 0, 0 } } })
end

function T.test_bad_pictures()
  local a, cube = cg.ones { 2, 2 }, cg.ones { 2, 2, 2 }
  raises("shape 2x2x2; pick a plane", cube.heatmap, cube)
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
      "HxWx4 that is not empty, got an array of f32, shape 2x2x2",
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
