-- cg.tune, which finds the fastest of the launchers for some settings.
--
-- The kernel cache holds only times: one for each setting, under the very code and grid
-- that were timed. So whatever `build` depends on, a change that reaches the device is
-- timed again. A time only ranks its setting. The winner is always built, run and
-- checked anew, so no entry can make a wrong launcher win.
local arguments = require "cudagrid.tune.arguments"
local cache = require "cudagrid.kernel.cache"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local option = require "cudagrid.base.option"
local report = require "cudagrid.tune.report"
local space = require "cudagrid.tune.space"
local time = require "cudagrid.device.time"

local cg = core.public
local unpack = table.unpack or unpack ---@diagnostic disable-line: deprecated

---One call of cg.tune.
---@class cudagrid.Search
---@field build function
---@field check? function
---@field args any[]
---@field conditions table What every setting's time depends on: the card and the sizes.
---@field restore fun() Gives the arrays their first elements again.
local Search = {}
Search.__index = Search

---@param setting table<string, any>
---@return any
function Search:launcher(setting)
  local launcher = self.build(space.copy(setting))
  if not launcher then error("build gave no launcher", 0) end
  if
    type(launcher) ~= "function"
    and getmetatable(launcher) ~= "cudagrid.launcher"
  then
    core.refuse(
      launcher,
      "the result of build",
      "a launcher, as from kernel:over(shape), or a function"
    )
  end
  return launcher
end

---Runs a launcher once, and raises if it fails or its result is wrong.
---@param launcher any
function Search:verify(launcher)
  self.restore()
  local start = core.lap()
  launcher(unpack(self.args))
  core.lap(start):sync()
  if not self.check then return end
  local verdict, why = self.check(unpack(self.args))
  if verdict == false then error(why or "check gave false", 0) end
end

---Gives a trial its time, from the cache if it is there.
---@param trial cudagrid.Trial
function Search:measure(trial)
  local launcher, cached = self:launcher(trial.setting), true
  local function run()
    launcher(unpack(self.args))
  end
  local function work()
    cached = false
    self:verify(launcher)
    return { nanoseconds = math.ceil(1e9 * time.runs(run, self.restore)) }
  end
  -- Nothing tells what a function will launch, so its time cannot be kept.
  local code = type(launcher) ~= "function"
    and core.identify(launcher, unpack(self.args))
  local function question()
    return { "tune", self.conditions, arguments.outline(trial.setting), code }
  end
  local answer = code and cache.answer(question, work) or work()
  trial.seconds, trial.cached = math.max(answer.nanoseconds, 1) / 1e9, cached
end

---Does some work for a trial, and gives its result. If the work fails, the trial is
---skipped.
---@param trial cudagrid.Trial
---@param work fun(search: cudagrid.Search, trial: cudagrid.Trial): any
---@return any
function Search:attempt(trial, work)
  local ok, result = core.attempt(work, self, trial)
  if ok then return result end
  trial.error, trial.seconds, trial.cached = tostring(result), nil, nil
  local function settle()
    self.restore()
    cg.sync()
  end
  -- Runs that were already queued may fail too, which the next setting must not be
  -- blamed for. A failure that comes yet again means that the device is lost.
  if core.attempt(settle) or core.attempt(settle) then return nil end
  local text = "cg.tune cannot go on after %s: %s"
  core.raise_log(text:format(tostring(trial.setting), trial.error))
end

---The winner is built last, so that it also finds whatever else `build` sets up.
---@param trial cudagrid.Trial
---@return any launcher
function Search:confirm(trial)
  local launcher = self:launcher(trial.setting)
  self:verify(launcher)
  return launcher
end

---@param settings table<string, any>[]
---@return any launcher, table<string, any> setting, cudagrid.Tuning report
function Search:run(settings)
  local trials, meetings = {}, core.meetings()
  for i, setting in ipairs(settings) do
    core.status(("cg.tune: setting %d of %d"):format(i, #settings))
    trials[i] = setmetatable({ setting = setting }, display.Plain)
    self:attempt(trials[i], Search.measure)
    if core.meetings() ~= meetings then
      self.restore()
      core.raise(
        "cg.tune cannot time work that involves other ranks, as each would pick its own "
          .. "winner; tune the kernels alone"
      )
    end
  end
  for _, trial in ipairs(report.ranked(trials)) do
    local launcher = trial.seconds and self:attempt(trial, Search.confirm)
    if launcher then
      self.restore()
      return launcher, trial.setting, report.ranked(trials)
    end
  end
  return report.refuse(trials)
end

---@param given any
---@return table
local function read(given, ...)
  if type(given) ~= "table" then
    core.refuse(given, "the argument of cg.tune", "a table of options")
  end
  option.read(given, "space build args check", ...)
  if type(given.build) ~= "function" then
    core.refuse(given.build, "build", "a function that gives a launcher")
  elseif given.check ~= nil and type(given.check) ~= "function" then
    core.refuse(given.check, "check", "a function")
  elseif core.is_recording() then
    core.raise("cg.tune waits, so it cannot be inside cg.record")
  elseif core.is_fusing() then
    core.raise("cg.tune times its work, so it cannot be inside cg.fuse")
  end
  if given.args ~= nil then space.check_list(given.args, "args") end
  return given
end

---@return any launcher, table<string, any> setting, cudagrid.Tuning report
local function tune(...)
  local options = read(...)
  local settings, args = space.settings(options.space), options.args or {}
  local device, arrays = cg.device(), {}
  local conditions = {
    device.name,
    device.limits.multiprocessors,
    device.kind == "gpu" and core.driver().cuda,
    cg.checking(),
    arguments.outline(args, arrays),
  }
  local restore, free = arguments.save(arrays)
  cg.sync() -- An earlier kernel's failure is no setting's fault.
  local search = setmetatable({
    build = options.build,
    check = options.check,
    args = args,
    conditions = conditions,
    restore = restore,
  }, Search)
  local ok, result, setting, trials = pcall(search.run, search, settings)
  core.status("")
  if ok then
    free()
    return result, setting, trials
  end
  -- After Ctrl-C the CPU device drops what is queued until a wait has raised. A GPU
  -- drops nothing, and is not waited for.
  if device.kind == "cpu" then pcall(cg.sync) end
  pcall(restore)
  error(result, 0)
end

return tune
