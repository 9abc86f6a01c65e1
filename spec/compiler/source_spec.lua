-- Finding a function's source, and the values of its free names.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local load_string = loadstring or load

local function result_of(f, options)
  local out = cg.zeros(1, "f64")
  cg.kernel(f, options):over(1)(out)
  return out[1]
end

local function gives(want, f, env)
  lu.assertEquals(result_of(f, env and { env = env }), want)
end

local function from_file(text, use)
  return shell.with_file(text, function(path)
    return (use or result_of)(dofile(path), use and path)
  end)
end

function T.test_free_names_of_every_kind()
  local scale, settings, weights = 2, { grid = { step = 0.25 } }, { 1, 10, 100 }
  local sqrt, lib, half = math.sqrt, {}, cg.f32(0.5)
  function lib.twice(x)
    return scale * x
  end
  local kernel = cg.kernel(function(out, k)
    out[1] = lib.twice(weights[k])
      + settings.grid.step
      + sqrt(#weights + 1)
      + half
  end)
  local out = cg.zeros(1)
  kernel:over(1)(out, 2)
  lu.assertEquals(out[1], 22.75)
end

function T.test_closures_of_one_function_differ()
  local function make(k)
    return function(out)
      out[1] = k
    end
  end
  lu.assertEquals({ result_of(make(1)), result_of(make(2.5)) }, { 1, 2.5 })
end

function T.test_a_float_that_is_whole_stays_a_float()
  local big = 1e10
  gives(1e20, function(out)
    out[1] = big * big
  end)
end

function T.test_large_constants_do_not_wrap()
  local env = { physics = { c = 3e8 } }
  gives(
    2.7e25,
    "function(out) out[1] = physics.c * physics.c * physics.c end",
    env
  )
end

function T.test_a_table_may_hold_what_a_kernel_never_reads()
  local M = { 10, 20, clock = os.clock }
  function M.at(i)
    return M[i]
  end
  gives(20, "function(out) out[1] = M.at(2) end", { M = M })
  support.raises(
    "'M.clock' is no Lua function",
    result_of,
    "function(out) local m = M m.clock() end",
    { env = { M = M } }
  )
end

function T.test_a_script_may_reuse_the_name_of_a_builtin()
  local output = support.child([[
    local out = cg.zeros(1)
    error = 0.25
    function select(c, x, y) return c and x or y end
    cg.kernel(function(o) o[1] = select(o[1] == 0, error, 1) end):over(1)(out)
    print(out[1])]])
  lu.assertEquals(output, "0.25\n")
end

function T.test_env()
  gives(3, "function(out) out[1] = f(x) end", { x = -3, f = math.abs })
  gives(4, "local N = 4 local function f(out) out[1] = N end return f")
  local text =
    "LIMIT_IN_SPEC = 5 return function(out) out[1] = LIMIT_IN_SPEC end"
  lu.assertEquals(from_file(text), 5)
  gives(6, load_string(text)(), { LIMIT_IN_SPEC = 6 })
  rawset(_G, "LIMIT_IN_SPEC", nil)
end

function T.test_a_string_sees_no_globals()
  local output = support.child [[
    Limit = 5
    try(cg.kernel, "function(out) out[1] = Limit end")]]
  lu.assertStrContains(output, "'Limit' is unknown")
end

function T.test_const_locals()
  lu.skipIf(_VERSION < "Lua 5.4", "needs <const>")
  lu.assertEquals(
    from_file [[
    local A <const> = 3
    local B <const>, C <const> = A << 1, 0.5
    local D <const> = math.floor(7.5)
    do local A <const> = 100 end
    local KIND <const> = "f32"
    local function make(B)
      return function(out) out[1] = A * 1000 + B * 100 + D + cg.cast(C, KIND) end
    end
    cg = require "cudagrid"
    local f = make(2)
    repeat local E <const> = 2 until cg.kernel(function(out) out[1] = E end)
    return f]],
    3207.5
  )
  rawset(_G, "cg", nil)
end

function T.test_files_as_editors_save_them()
  local text = "-- caf\195\169 --[[ \nlocal s = [==[\nfunction(out) ]] end]==]\n"
    .. "return function(out)\n\tout[1] = 7\nend"
  lu.assertEquals(from_file(text), 7)
  lu.assertEquals(from_file((text:gsub("\n", "\r\n"))), 7)
  lu.assertEquals(from_file("#!/usr/bin/env lua\n" .. text), 7)
  if jit or _VERSION > "Lua 5.1" then
    lu.assertEquals(from_file("\239\187\191" .. text), 7)
  end
  gives(7, "\239\187\191function(out)\r\nout[1] = 7 -- \195\169\r\nend\r\n")
end

function T.test_functions_on_one_line_are_told_apart()
  local functions = load_string(
    "return { function(o) o[1] = 1 end, function(o) o[1] = 2 end }"
  )()
  gives(2, functions[2])
  gives(1, functions[1])
  local twins = load_string(
    "return function(o) o[1] = 16 end, function(o) o[1] = 0x10 end"
  )()
  support.raises(
    "cannot be told from another on its line; give it as a string",
    cg.kernel,
    twins
  )
end

function T.test_a_changed_file_is_refused()
  local text =
    "local k, j = 1, 2\nreturn function(out)\n  out[1] = k + j * 3\nend\n"
  from_file(text, function(f, path)
    gives(7, f)
    for _, change in ipairs {
      { "3", "4" },
      { "%+", "-" },
      { "k %+ j", "j + k" },
      { "^", "\n" },
      { "end", "" },
    } do
      shell.write(path, (text:gsub(change[1], change[2])))
      support.raises(
        "has changed since it was loaded; give it as a string",
        cg.kernel,
        f
      )
    end
    shell.write(path, text .. "-- a change elsewhere does no harm")
    gives(7, f)
    os.remove(path)
    support.raises("cannot be read; give it as a string", cg.kernel, f)
  end)
end

function T.test_a_function_from_the_repl_is_refused()
  support.raises(
    "at stdin:1 cannot be read",
    cg.kernel,
    load_string("return function(a) end", "=stdin")()
  )
  support.raises("is no Lua function", cg.kernel, print)
end

function T.test_a_script_may_supply_the_text()
  local text, texts, asked = "return function(out) out[1] = 7 end", {}, 0
  local function find(chunk)
    asked = asked + (chunk == "=absent" and 1 or 0)
    return texts[chunk]
  end
  cg.sources(find)
  cg.sources(find)
  for _, chunk in ipairs { "=plugin", "@no/such/file.lua", "a name" } do
    texts[chunk] = text
    gives(7, load_string(text, chunk)())
  end
  support.raises("or see cg.sources", cg.kernel, load_string(text, "=absent")())
  lu.assertEquals(asked, 1)
  local f = load_string(text, "=plugin")()
  texts["=plugin"] = text:gsub("7", "8")
  support.raises("has changed since it was loaded", cg.kernel, f)
  texts["=plugin"] = 7
  support.raises("cg.sources must be a string or nil, got 7", cg.kernel, f)
  cg.sources(function(chunk) -- The newest is asked first.
    return chunk == "=plugin" and text
  end)
  gives(7, f)
  support.raises("must be a function from a chunk's name", cg.sources, text)
end

function T.test_no_script_can_supply_the_text_of_an_operation()
  local code = "cg.sources(error); print(cg.range(1, 4):cumsum()[4] == 10)"
  lu.assertEquals(support.child(code, { CUDAGRID_CACHE = 0 }), "true\n")
end

function T.test_any_file_name_stays_text()
  shell.needs_unix "such file names"
  local path = os.tmpname()
  local odd = path .. ' "%s\\\195\169\n}.lua'
  shell.write(odd, "return function(out) out[2] = 1 end")
  local f = dofile(odd)
  support.raises('"%s\\\195\169 }.lua:1: index 2', result_of, f)
  os.remove(odd)
  os.remove(path)
end

return T
