-- PTX from several compilers, with saved results: a test for each folder of
-- CUDAGRID_CORPUS. docs/architecture.md has the format.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"
local shell = require "support.shell"

local T = support.suite(nil, false)
local root = os.getenv("CUDAGRID_CORPUS")

local function run(folder)
  local function array(spec, file)
    return cg.from_bytes(shell.read(folder .. file), spec.count, spec.array)
  end
  local case, args = dofile(folder .. "case.lua"), {}
  local kernel = cg.load(folder .. "kernel.ptx"):kernel(case.entry)
  for i, spec in ipairs(case.args) do
    if spec.array then
      args[i] = array(spec, spec.input)
    elseif spec.bytes then
      args[i] = shell.read(folder .. spec.bytes)
    else
      local null = spec.value == 0 and kernel.params[i].kind == "pointer"
      args[i] = null and cg.null or spec.value
    end
  end
  kernel:with { grid = case.grid, block = case.block, shared = case.shared }(
    support.unpack(args)
  )
  for i, spec in ipairs(case.args) do
    local want = spec.array and array(spec, spec.output or spec.input)
    if spec.rtol or spec.atol then
      cg.verify(args[i], want, { rtol = spec.rtol or 0, atol = spec.atol or 0 })
    elseif want then
      lu.assertTrue(args[i]:bytes() == want:bytes(), "argument " .. i)
    end
  end
end

if root then
  local list = shell.must("ls " .. shell.quote(root) .. "/*/case.lua")
  for name in list:gmatch("([^/]+)/case%.lua") do
    T["test_" .. name] = function()
      local folder = root .. "/" .. name .. "/"
      run(folder)
      cg.checking(true) -- which must raise no false alarm
      support.using("cpu", run, folder)
    end
  end
end

return T
