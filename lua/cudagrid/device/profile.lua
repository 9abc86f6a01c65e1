-- cg.profile, which shows where a function's time on the device goes. The timing is in
-- src/runtime/profile.h; this module sorts the rows and prints them.
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local time = require "cudagrid.device.time"

local Profile = {}

---@param count integer
---@param one string
---@param many string
---@return string
local function counted(count, one, many)
  return display.count(count) .. " " .. (count == 1 and one or many)
end

---Gives a text such as "a.lua:3-5,8 b.lua:2".
---@param lines cudagrid.Line[]
---@return string
local function places(lines)
  local function adjoin(a, b)
    return a and b and a.source == b.source and a.line + 1 == b.line
  end
  local text = ""
  for i, at in ipairs(lines) do
    local before = lines[i - 1]
    if not adjoin(before, at) then
      local goes_on = before and before.source == at.source
      text = text .. (goes_on and "," or " " .. at.source .. ":") .. at.line
    elseif not adjoin(at, lines[i + 1]) then
      text = text .. "-" .. at.line
    end
  end
  return lines[1] and text:sub(2) or "?"
end

---@param rows cudagrid.Profile
---@return string
function Profile.__tostring(rows)
  local total, width = 0, #"name"
  for _, row in ipairs(rows) do
    total, width = total + row.seconds, math.max(width, #row.name)
  end
  local function line(ms, share, calls, name, place)
    local text = ("%10s %6s %8s  "):format(ms, share, calls)
    return text .. name .. (" "):rep(width - #name + 2) .. place
  end
  local lines = { line("ms", "share", "calls", "name", "line") }
  for i, row in ipairs(rows) do
    lines[i + 1] = line(
      ("%.3f"):format(1e3 * row.seconds),
      ("%.0f%%"):format(total > 0 and 100 * row.seconds / total or 0),
      display.count(row.calls),
      row.name,
      places(row.lines)
    )
  end
  lines[#lines + 1] = ("%.3f ms in all; %s, %s compiled, a peak of %.1f MiB"):format(
    1e3 * total,
    counted(rows.launches, "launch", "launches"),
    counted(rows.compiled, "kernel", "kernels"),
    rows.peak / 2 ^ 20
  )
  return table.concat(lines, "\n")
end

---@param f function|cudagrid.Graph
---@return cudagrid.Profile
local function profile(f, ...)
  time.check("cg.profile", f, ...)
  local before = compile.count
  local rows = core.profile(f)
  rows.compiled = compile.count - before
  table.sort(rows, function(a, b)
    return a.seconds > b.seconds
  end)
  return setmetatable(rows, Profile)
end

return profile
