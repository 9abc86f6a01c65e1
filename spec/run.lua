-- Runs every spec: run.lua BUILD_FOLDER [LuaUnit's options]. With no GPU it
-- starts again on the stand-in driver, and tests that run kernels are skipped.
local build = assert(table.remove(arg, 1), "usage: run.lua BUILD_FOLDER")
package.path = "spec/?.lua;" .. build .. "/?.lua;" .. package.path
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
shell.build = build

if #cg.devices() == 0 and not os.getenv("CUDAGRID_DEVICE") then
  print("no GPU: using the stand-in driver")
  io.stdout:flush()
  local words = { shell.lua(shell.fake()), "spec/run.lua", shell.quote(build) }
  for _, word in ipairs(arg) do
    words[#words + 1] = shell.quote(word)
  end
  local status = os.execute(table.concat(words, " "))
  os.exit((status == true or status == 0) and 0 or 1)
end

print(cg.info())
local suites = {}
for name in shell.run("ls spec"):gmatch("([%w_]+)_spec%.lua") do
  suites[#suites + 1] = { name, require(name .. "_spec") }
end
local runner = lu.LuaUnit.new()
runner.patternIncludeFilter = lu.LuaUnit.parseCmdLine(arg).pattern
runner:runSuiteByInstances(suites)

local result = runner.result
print(
  ("%d passed, %d failed, %d skipped"):format(
    result.successCount,
    result.notSuccessCount,
    result.skippedCount
  )
)
-- Not os.exit on success, so that the state closes and leaks are seen.
if result.notSuccessCount > 0 or result.selectedCount == 0 then os.exit(1) end
