-- Puts the trials of cg.tune in order, and into words.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"

local MOST_REASONS = 5 -- An error gives no more reasons than this.

local report, Report = {}, {}

---Gives an error's first line, and the next one too if the first only leads up to it.
---@param message string
---@return string
local function headline(message)
  return message:gsub(":\n", ": "):match("[^\n]*")
end

---@param trials cudagrid.Tuning
---@return string
function Report.__tostring(trials)
  local names = {}
  for name in next, trials[1].setting do
    names[#names + 1] = name
  end
  table.sort(names)
  local lines, widths = {}, {}
  local function add(note, ms, ratio, text_of)
    local cells = { ms, ratio, note = note }
    for i, name in ipairs(names) do
      cells[i + 2] = text_of(name)
    end
    for i, cell in ipairs(cells) do
      widths[i] = math.max(widths[i] or 0, #cell)
    end
    lines[#lines + 1] = cells
  end
  add(nil, "ms", "ratio", tostring)
  for _, trial in ipairs(trials) do
    local seconds = trial.seconds
    add(
      trial.error and headline(trial.error) or trial.cached and "cached",
      seconds and ("%.4f"):format(1e3 * seconds) or "-",
      seconds and ("%.2f"):format(seconds / trials[1].seconds) or "-",
      function(name)
        return (display.text(trial.setting[name]):gsub("%s*\n%s*", " "))
      end
    )
  end
  for n, cells in ipairs(lines) do
    for i, cell in ipairs(cells) do
      cells[i] = (" "):rep(widths[i] - #cell) .. cell
    end
    cells[#cells + 1] = cells.note or nil
    lines[n] = table.concat(cells, "  ")
  end
  return table.concat(lines, "\n")
end

---Gives the trials with the fastest first, and those that were skipped last. Equals stay
---in their order.
---@param trials cudagrid.Trial[]
---@return cudagrid.Tuning
function report.ranked(trials)
  local ranked, places = {}, {}
  for i, trial in ipairs(trials) do
    ranked[i], places[trial] = trial, i
  end
  table.sort(ranked, function(a, b)
    if a.seconds == b.seconds then return places[a] < places[b] end
    return (a.seconds or math.huge) < (b.seconds or math.huge)
  end)
  return setmetatable(ranked, Report)
end

---Raises the error for trials that were all skipped, with each reason only once.
---@param trials cudagrid.Trial[]
---@return any ...
function report.refuse(trials)
  local lines, told = { "cg.tune found no setting that works" }, {}
  for _, trial in ipairs(trials) do
    if not told[trial.error] and #lines <= MOST_REASONS then
      lines[#lines + 1] = tostring(trial.setting) .. ": " .. trial.error
      told[trial.error] = true
    end
  end
  return core.raise_log(table.concat(lines, "\n"))
end

return report
