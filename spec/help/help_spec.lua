-- cg.help, and the reference that comes from the same definitions.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

local function help(...)
  local original, text = print, nil
  rawset(_G, "print", function(line)
    text = line
  end)
  local ok, why = pcall(cg.help, ...)
  rawset(_G, "print", original)
  assert(ok, why)
  for line in text:gmatch("[^\n]+") do
    lu.assertTrue(#line <= 80, line)
  end
  return text
end

local function begins(text, start)
  lu.assertEquals(text:sub(1, #start), start)
end

function T.test_every_function_is_listed_and_explained()
  local overview, reference = help(), shell.read("docs/reference.md")
  lu.assertEquals(help(cg), overview)
  for name, value in pairs(cg) do
    lu.assertNotNil(overview:find("%s" .. name .. "%s"), name)
    begins(help(value), "cg." .. name)
    lu.assertEquals(help("cg." .. name), help(value))
    lu.assertNotNil(reference:find("`cg%." .. name .. "[(:]"), name)
  end
end

function T.test_every_method_is_explained()
  local a = cg.zeros(1)
  for name, method in pairs(debug.getmetatable(a).members) do
    if type(method) == "function" then
      begins(help(method), "a:" .. name .. "(")
      lu.assertEquals(help("a:" .. name), help(method))
    end
  end
end

function T.test_every_kind_of_object()
  local a, module = cg.zeros(2), cg.load("ptx/vector.ptx")
  local own = cg.kernel("function(v) v[cg.index()] = 1 end")
  local _, report = cg.compare(a, 1)
  for class, object in pairs {
    Array = a,
    Shape = a.shape,
    Device = a.device,
    Limits = a.device.limits,
    Memory = a.device:memory(),
    Stream = cg.stream(),
    Event = cg.event(),
    Graph = cg.record(function() end),
    Info = cg.info(),
    Module = module,
    Kernel = module:kernel("axpy"),
    LuaKernel = own,
    Launcher = own:over(2),
    Argument = cg.i32(1),
    Plan = cg.grid(5),
    Report = report,
    Mismatch = report.first,
  } do
    begins(help(object), class .. "\n")
    lu.assertEquals(help(class), help(object))
  end
  a:free()
  begins(help(a), "Array\n")
end

function T.test_names_of_groups_options_and_several_things()
  lu.assertStrContains(help("math"), "cg.sqrt(x [, options])")
  lu.assertStrContains(help("slice_ms"), "For kernel:over.")
  lu.assertStrContains(
    help("sum"),
    "a:sum() -> number\na:sum(axis [, options]) -> Array"
  )
  lu.assertStrMatches(help("sync"), "cg.sync.*stream:sync.*event:sync.*")
  lu.assertStrContains(help(cg.kernel), "Example:\n  local scale = ")
end

function T.test_what_has_no_help()
  raises("did you mean 'cg.zeros'?", cg.help, "zeroes")
  raises("did you mean 'a:sum'?", cg.help, "cg.sum")
  raises("cg.help() lists the names", cg.help, "%(qqqqqq")
  raises("put it in quotes", cg.help, nil)
  for _, thing in ipairs { 5, false, {}, print, io.stdout } do
    raises("there is no help for", cg.help, thing)
  end
end

function T.test_the_reference_is_current()
  lu.assertTrue(
    shell.run(shell.lua() .. " docs/reference.lua")
      == shell.read("docs/reference.md"),
    "run `make docs`"
  )
end

function T.test_at_a_real_prompt()
  local typed = [[
    cg.zeroes(3)
    a = cg.ones(2)
    return a
    return a.T
    cg.help "ones"
    os.exit()
  ]]
  lu.assertStrMatches(
    shell.in_terminal("", nil, typed),
    ".*did you mean 'zeros'.*{1, 1}.*did you mean 'transpose'.*An array of 1.*"
  )
end

return T
