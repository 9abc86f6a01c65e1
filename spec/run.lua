-- run.lua BUILD_FOLDER [PATTERN] runs the tests whose names match, or else all, on the
-- default device. On the CPU device each spec of a whole run has a process, JOBS at a
-- time. A GPU gets one process, since the tests of memory need the card to themselves.
local build, pattern, only = arg[1], arg[2], arg[3]
assert(build, "usage: run.lua BUILD_FOLDER [PATTERN]")
package.path = "spec/?.lua;" .. build .. "/?.lua;" .. package.path
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"
shell.build, shell.device, shell.spec = build, cg.device().id, only or "all"

-- The largest come first, so that no core is left alone with a long one at the end.
local specs = {}
for name in shell.run("ls -S spec/*/*"):gmatch("spec/([%w_/]+)_spec%.lua") do
  specs[#specs + 1] = name
end

local function run_here(names)
  local suites, runner = {}, lu.LuaUnit.new()
  table.sort(names)
  for i, name in ipairs(names) do
    local tests = require(name .. "_spec")
    for key in pairs(tests) do
      local test = key:find("^test") and name .. "." .. key
      if test and (not test:find(pattern or "") or share.leaves_out(test)) then
        tests[key] = nil
      end
    end
    suites[i] = { name, tests }
  end
  runner:runSuiteByInstances(suites)
  local result = runner.result
  return result.successCount, result.notSuccessCount, result.skippedCount
end

-- A process that dies before its summary, or leaks after it, counts as a failure.
local function run_in_processes()
  local command =
    "unset LD_PRELOAD; printf '%%s\\n' %s | xargs -P \"${JOBS:-$(nproc)}\" -I{} sh -c %s"
  local worker = ("log=%s/logs/{}; mkdir -p ${log%%/*}; "):format(build)
    .. ("%s spec/run.lua %s '' {} >$log 2>&1; "):format(shell.lua(), build)
    .. "echo {} $? $log"
  command = command:format(table.concat(specs, " "), shell.quote(worker))
  -- Under Wine there is no pipe to read from, so the lines all come at the end.
  local pipe = not shell.on_windows and io.popen(command)
  local passed, failed, skipped, missing = 0, 0, 0, #specs
  for line in pipe and pipe:lines() or shell.run(command):gmatch("[^\n]+") do
    local name, status, path = line:match("(%S+) (%d+) (.*)")
    local log = shell.read(path):gsub("\r\n", "\n")
    local p, f, s = log:match("\n(%d+) passed, (%d+) failed, (%d+) skipped\n")
    local is_clean = p and status == "0" and not log:find("fake_cuda: ")
    print(is_clean and ("ok %4d  %s"):format(p, name) or name .. ":\n" .. log)
    passed, skipped, missing =
      passed + (p or 0), skipped + (s or 0), missing - 1
    failed = failed + math.max(tonumber(f or 0), is_clean and 0 or 1)
  end
  if pipe then pipe:close() end
  return passed, failed + missing, skipped
end

-- These specs mostly compile kernels, which is a fifth faster with fewer collections.
if
  only
  and (only:find("^ops/") or only:find("^compiler/"))
  and not pcall(collectgarbage, "setpause", 600)
then
  collectgarbage("param", "pause", 600) -- Lua 5.5
end

io.stdout:setvbuf("line")
if not only then print(cg.info()) end
local run = (pattern or cg.device().kind == "gpu") and run_here
  or run_in_processes
local passed, failed, skipped = run(only and { only } or specs)
print(("%d passed, %d failed, %d skipped"):format(passed, failed, skipped))
-- Success does not call os.exit, so that the state closes and leaks are seen.
if failed > 0 or not only and passed + skipped == 0 then os.exit(1) end
