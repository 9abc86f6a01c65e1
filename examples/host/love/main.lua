-- Rain on a pool, as a LÖVE game. Two kernels move the water and paint it, and each frame
-- reaches LÖVE through read_into. A click adds a drop.
--
-- usage: love examples/host/love [FRAMES PICTURE]
-- With those arguments it saves the window as a PNG file after so many frames, and ends.
local cg = require "cudagrid"

-- The CPU device gets a coarser pool, so that it keeps up.
local FINE = cg.device().kind == "gpu" and 6 or 1
local ROWS, COLUMNS = 90 * FINE, 160 * FINE
local STIFFNESS, DAMPING = 0.45, 1 - 0.012 / FINE

-- One step of the wave equation. `old` has the step before `now`, and gets the one after.
local ripple = cg.kernel(function(old, now)
  local i, j = cg.index()
  local around = now[math.max(i - 1, 1)][j]
    + now[math.min(i + 1, ROWS)][j]
    + now[i][math.max(j - 1, 1)]
    + now[i][math.min(j + 1, COLUMNS)]
  local speed = now[i][j] - old[i][j] + STIFFNESS * (around - 4 * now[i][j])
  old[i][j] = now[i][j] + DAMPING * speed
end):over { ROWS, COLUMNS }

-- A drop makes a dent with a rim around it, so the level of the pool stays the same.
local splash = cg.kernel(function(height, row, column)
  local i, j = cg.index()
  local r2 = cg.f32((i - row) ^ 2 + (j - column) ^ 2) / (3 * FINE) ^ 2
  height[i][j] = height[i][j] + (r2 - 1) * math.exp(-r2)
end):over { ROWS, COLUMNS }

-- The water's slope bends the view of the tiles below it, and catches the light.
local paint = cg.kernel(function(pixels, height)
  local i, j = cg.index()
  local down = FINE * (height[math.min(i + 1, ROWS)][j] - height[i][j])
  local right = FINE * (height[i][math.min(j + 1, COLUMNS)] - height[i][j])
  local y, x = i / FINE + 40 * down, j / FINE + 40 * right
  local tile = (math.floor(y / 10) + math.floor(x / 10)) % 2
  local light = math.max(0, math.min(0.4 + 0.08 * tile + 6 * (down + right), 1))
  pixels[i][j][1] = math.floor(255 * light ^ 3)
  pixels[i][j][2] = math.floor(255 * light)
  pixels[i][j][3] = math.floor(110 + 145 * light)
  pixels[i][j][4] = 255
end):over { ROWS, COLUMNS }

local old, now = cg.zeros { ROWS, COLUMNS }, cg.zeros { ROWS, COLUMNS }
local pixels = cg.empty({ ROWS, COLUMNS, 4 }, "u8")
local data = love.image.newImageData(COLUMNS, ROWS)
local image = love.graphics.newImage(data)
local rain = love.math.newRandomGenerator(1)
local frames, last_frame, picture = 0, nil, nil

---@param row number
---@param column number
local function drop(row, column)
  splash(old, row, column)
  splash(now, row, column)
end

---Takes one step by the kernel, and compares it with the same step in array operations.
local function verify_a_step()
  local padded = now:pad(1, { mode = "edge" })
  local around = padded:slice({ 1, -3 }, { 2, -2 })
    + padded:slice({ 3, -1 }, { 2, -2 })
    + padded:slice({ 2, -2 }, { 1, -3 })
    + padded:slice({ 2, -2 }, { 3, -1 })
  local got = old:copy()
  ripple(got, now)
  local speed = now - old + STIFFNESS * (around - 4 * now)
  cg.verify(got, now + DAMPING * speed, { atol = 1e-5 })
  print(("%dx%d on %s: verified"):format(ROWS, COLUMNS, cg.device().id))
end

---@param arguments string[]
function love.load(arguments)
  last_frame, picture = tonumber(arguments[1] or ""), arguments[2]
  assert(
    not arguments[1] or last_frame and picture,
    "usage: love GAME [FRAMES PICTURE]"
  )
  love.window.setTitle "cudagrid: rain"
  love.window.setMode(960, 540)
  drop(ROWS / 2, COLUMNS / 2)
  verify_a_step()
end

---@param x number
---@param y number
function love.mousepressed(x, y)
  local width, height = love.graphics.getDimensions()
  drop(y / height * ROWS, x / width * COLUMNS)
end

function love.update()
  frames = frames + 1
  if frames % 15 == 0 then drop(rain:random(ROWS), rain:random(COLUMNS)) end
  for _ = 1, FINE do
    ripple(old, now)
    old, now = now, old
  end
  paint(pixels, now)
  pixels:read_into(data:getPointer(), data:getSize())
  image:replacePixels(data)
end

---@param window table The ImageData of a screenshot.
local function save_and_quit(window)
  local shape = { window:getHeight(), window:getWidth(), 4 }
  cg.empty(shape, "u8")
    :write_from(window:getPointer(), window:getSize())
    :save_png(picture)
  love.event.quit()
end

function love.draw()
  local width, height = love.graphics.getDimensions()
  love.graphics.draw(image, 0, 0, 0, width / COLUMNS, height / ROWS)
  if frames >= (last_frame or math.huge) then
    love.graphics.captureScreenshot(save_and_quit)
  end
end
