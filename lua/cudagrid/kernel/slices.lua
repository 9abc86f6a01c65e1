-- Runs a long launch as several short ones, called slices. Each slice is sized
-- from the time that the one before it took.
local core = require "cudagrid.core"

local DEFAULT_MS = 100
-- Blocks that were quick say little about the rest, so these three are cautious.
local AIM = 0.5 -- A slice is sized to take this share of the time limit.
local GROWTH = 4 -- A slice has at most this many times the blocks of the last.
local FEWEST = 16 -- A slice has at most the grid's blocks divided by this.

---Makes a progress function that reports each new percent.
---@param name string
---@return fun(done: number)
local function meter(name)
  local shown = -1
  return function(done)
    local percent = math.floor(100 * done)
    if percent == shown then return end
    core.progress(name, percent, shown)
    shown = percent
  end
end

---Shortens a slice to end with a plane or a row of the grid, if one ends near. A
---ragged end is a launch of its own, which leaves most of the device idle.
---@param grid integer[]
---@param first integer
---@param count integer
---@param least integer
---@return integer
local function squared_off(grid, first, count, least)
  for _, unit in ipairs { grid[1] * grid[2], grid[1] } do
    local whole = count - (first + count) % unit
    if whole >= math.max(least, count / 2) then return whole end
  end
  return count
end

---@param launcher any
---@param seconds number
---@param progress? fun(done: number)|false
local function run(launcher, seconds, progress, ...)
  if core.is_recording() then
    core.raise("a launch in slices waits, so it cannot be inside cg.record")
  end
  local grid = launcher.plan.grid
  local total, done = grid[1] * grid[2] * grid[3], 0
  local wave = core.public.device().limits.multiprocessors
  local count, most = wave, math.max(wave, math.ceil(total / FEWEST))
  core.launch_blocks(0, 0, launcher, ...) -- This checks and compiles, untimed.
  repeat
    count = squared_off(grid, done, math.min(count, total - done), wave)
    local start = core.public.event()
    core.launch_blocks(done, count, launcher, ...)
    local taken = core.public.event():since(start)
    done = done + count
    if progress then progress(done == total and 1 or done / total) end
    local factor = math.min(GROWTH, AIM * seconds / math.max(taken, 1e-9))
    -- A slice lasts as long as its busiest multiprocessor, so give each equal work.
    count = wave
      * math.max(1, math.floor(math.min(most, count * factor) / wave))
  until done == total
end

---Checks the options of a launch in slices, and gives the function that runs the
---launch.
---@param definition cudagrid.Definition
---@param options table The options that were given to `over`.
---@return fun(launcher: any, ...)
local function slices(definition, options)
  local ms, progress = options.slice_ms, options.progress
  if ms == nil then ms = DEFAULT_MS end
  if type(ms) ~= "number" or ms ~= ms or ms <= 0 then
    core.refuse(ms, "slice_ms", "a number above 0")
  elseif
    progress ~= nil
    and type(progress) ~= "boolean"
    and type(progress) ~= "function"
  then
    core.refuse(progress, "progress", "true or a function")
  elseif not definition.indexed then
    core.raise(
      ("'%s' does not use cg.index(), so it cannot run in slices"):format(
        definition.name
      )
    )
  end
  return function(launcher, ...)
    local report = progress == true and meter(definition.name) or progress
    run(launcher, ms / 1000, report, ...)
  end
end

return slices
