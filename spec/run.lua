-- Runs every spec: run.lua BUILD_FOLDER [LuaUnit's options]. They run on the
-- default device, so with no GPU on the CPU device.
local build = assert(table.remove(arg, 1), "usage: run.lua BUILD_FOLDER")
package.path = "spec/?.lua;" .. build .. "/?.lua;" .. package.path
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
shell.build, shell.device = build, cg.device().id

print(cg.info())
local suites = {}
for name in shell.run("ls spec/*/*"):gmatch("spec/([%w_/]+)_spec%.lua") do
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
