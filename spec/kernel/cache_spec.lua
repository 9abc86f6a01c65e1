-- The kernel cache on disk. Each test has a folder of its own, and runs children on it.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local folder, cache

function T.setUp()
  folder = shell.new_folder()
  cache = folder .. "/cache"
end

function T.tearDown()
  shell.must("rm -rf " .. shell.quote(folder))
end

-- Writes a script that prints what a body returns, and then how many kernels it compiled.
-- The script always has one path, as that is a part of its kernels' keys.
local function script(body)
  local text = [[local cg, result = require "cudagrid", nil
    local profile = cg.profile(function() result = (function() %s
    end)() end)
    io.write(tostring(result), " ", profile.compiled)]]
  return shell.write(folder .. "/script.lua", text:format(body))
end

local function command(body, env)
  env = env or {}
  env.CUDAGRID_CACHE = env.CUDAGRID_CACHE or cache
  return shell.lua(env) .. " " .. script(body)
end

local function run(body, env)
  return shell.must(command(body, env))
end

local function entries()
  local paths = {}
  for path in
    shell.run("find " .. folder .. " -name '*.cudagrid'"):gmatch("[^\n]+")
  do
    paths[#paths + 1] = path
  end
  return paths
end

local ADD = "local a = cg.full(3, 2, 'i32'); return (a + a)[3]"

function T.test_a_second_run_neither_compiles_nor_loads_the_compiler()
  local body = [[
    local loaded = {}
    debug.sethook(function() loaded[debug.getinfo(2, "S").source] = true end, "c")
    local x = cg.normal({ 40, 4 }, { seed = 1 })
    local sum = (x * x):sum(2):argsort():sum()
    debug.sethook()
    return sum .. " " .. tostring(loaded["=cudagrid.compiler.init"])]]
  lu.assertEquals({ run(body), run(body) }, { "820 true 5", "820 nil 0" })
end

function T.test_users_functions_are_kept_too()
  local body = [[
    local a = cg.full(2, 3, "i32")
    cg.kernel(function(v) v[1] = 2 * v[1] end):over(1)(a)
    local square = cg.elementwise(function(x) return x * x end)
    local total = cg.reduction { combine = "function(x, y) return x + y end", identity = 0 }
    return total(square(a))]]
  lu.assertEquals({ run(body), run(body) }, { "45 3", "45 0" })
  lu.assertEquals(
    run(body .. " -- An edit further down changes nothing.\n"),
    "45 0"
  )
end

local KERNEL = [[
    local K, config = 2, { list = { 10, 20 }, add = true, scale = cg.i32(1) }
    G = 100
    local function helper(x) return x * K end
    local a = cg.full(2, 3, "i32")
    local options = { unchecked = false }
    cg.kernel(function(v)
      local list = config.list
      v[1] = config.scale * helper(v[1]) + (config.add and list[v[2] - 1] or 0) + G + library.f()
    end, options):over(1)(a)
    return a[1] ]]

function T.test_no_edit_runs_stale_code()
  local function edited(from, to, constant)
    local library = folder .. "/library.lua"
    shell.write(
      library,
      ("return { f = function() return %d end }"):format(constant or 0)
    )
    local at = assert(KERNEL:find(from, 1, true))
    local body = KERNEL:sub(1, at - 1) .. to .. KERNEL:sub(at + #from)
    return run(("library = dofile %q; "):format(library) .. body)
  end
  lu.assertEquals(edited("", ""), "126 1")
  for _, edit in ipairs {
    { "129 1", "= 2,", "= 3," },
    { "127 1", "20 }", "21 }" },
    { "106 1", "true", "false" },
    { "132 1", "i32(1)", "i32(2)" },
    { "226 1", "100", "200" },
    { "125 1", "x * K", "x + K" },
    { "-74 1", "+ G", "- G" },
    { "126 1", "unchecked = false", "unchecked = true" },
    { "126 1", "unchecked = false", "registers = 40" },
    { "126 1", "unchecked = false", "block = 1" },
    { "126 1", '3, "i32"', '3, "i64"' },
    { "131 1", "", "", 5 },
    { "126 0", "", "" },
  } do
    lu.assertEquals(edited(edit[2], edit[3], edit[4]), edit[1], edit[3])
  end
end

function T.test_a_scripts_globals_do_not_reach_the_operations()
  local globals = [[local plain = type
    function assert(...) return ... end
    function type(x) return (plain(x)) end ]]
  local body = [[
    local _, why = pcall(function() return (cg.array({ 2 ^ 31 - 1 }, "i32") + 5)[1] end)
    return tostring(why):match("overflows")]]
  lu.assertEquals(
    { run(globals .. body), run(body) },
    { "overflows 1", "overflows 0" }
  )
  local normal = "return cg.normal(1, { seed = 1 })[1]"
  run("math.pi = 3; " .. normal)
  lu.assertEquals(run(normal), run(normal, { CUDAGRID_CACHE = "0" }))
end

function T.test_a_failure_cites_the_present_line()
  local body = [[local kernel = cg.kernel(function(v) v[#v + 1] = 1 end)
    local _, why = pcall(function() kernel:over(1)(cg.ones(1)); cg.sync() end)
    return why:match("(%d+): index")]]
  lu.assertEquals(
    { run(body), run(body), run("\n" .. body) },
    { "2 1", "2 0", "3 1" }
  )
end

function T.test_an_edited_build_runs_no_stale_code()
  local module = shell.read(shell.build .. "/" .. shell.module)
  local body = "return cg.clip(cg.full(1, 1, 'i32'), 2, 3)[1]"
  local edited, count = module:gsub("%(x >= low or", "(x <= low or")
  lu.assertEquals(count, 1)
  shell.write(folder .. "/" .. shell.module, edited)
  lu.assertEquals(run(body), "2 1")
  local first = (" -e 'package.cpath = \"%s/?.so;%s/?.dll\"' "):format(
    folder,
    folder
  )
  local lua = shell.lua { CUDAGRID_CACHE = cache }
  lu.assertEquals(shell.must(lua .. first .. script(body)), "1 1")
  lu.assertEquals(run(body), "2 0")
end

-- One child damages each entry in each way, and then has a new state do the work.
function T.test_every_entry_damaged_in_turn()
  local code = [==[
    local shell, embedder = require "support.shell", require "embedder"
    local function compiles(count)
      embedder.run(([[
        local twice = cg.elementwise "function(x) return 2 * x end"
        local a = cg.full(3, 2, "i32")
        local profile = cg.profile(function() assert(twice(a + a)[3] == 8) end)
        assert(profile.compiled <= %d)]]):format(count), {})
    end
    compiles(2)
    local paths = {}
    for path in shell.run("ls $CUDAGRID_CACHE/*"):gmatch("[^\n]+") do
      paths[#paths + 1] = path
    end
    for i, path in ipairs(paths) do
      local whole = shell.read(path)
      local damaged = { "", whole .. "\0", ("\0"):rep(#whole), shell.read(paths[i % #paths + 1]) }
      for _, at in ipairs { 1, 9, 17, math.floor(#whole / 2), #whole - 30, #whole } do
        local other = string.char((whole:byte(at) + 1) % 256)
        table.insert(damaged, whole:sub(1, at - 1) .. other .. whole:sub(at + 1))
        table.insert(damaged, whole:sub(1, at - 1))
      end
      for _, bytes in ipairs(damaged) do
        shell.write(path, bytes)
        compiles(1)
        assert(shell.read(path) == whole, "it was not written again")
      end
    end
    compiles(0)
    print(#paths)]==]
  lu.assertEquals(support.child_on_cpu(code, { CUDAGRID_CACHE = cache }), "3\n")
end

function T.test_sixteen_processes_share_one_cache()
  local body = "local a = cg.full(3, 2, 'i32'); return (a * a - a)[3] .. ';'"
  local one = command(body, { CUDAGRID_DEVICE = "cpu" })
  local output =
    shell.must(("for i in $(seq 16); do %s & done; wait"):format(one))
  lu.assertEquals({ output:gsub("2; [012]", "") }, { "", 16 })
  lu.assertEquals({ #entries(), shell.must(one) }, { 2, "2; 0" })
end

function T.test_entries_are_private()
  shell.needs_unix "Unix modes"
  shell.must("umask 0; " .. command(ADD))
  local entry = entries()[1]
  lu.assertEquals(
    shell.must(("stat -c %%a %s %s"):format(cache, entry)),
    "700\n600\n"
  )
  local spoilers = {
    "chmod 666 F",
    "mv F F.real; ln -s F.real F",
    "rm F; mkfifo F",
    shell.must("id -u") == "0\n" and "chown 12345 F" or nil,
  }
  for _, spoiler in ipairs(spoilers) do
    shell.must((spoiler:gsub("F", entry)))
    lu.assertEquals({ run(ADD), run(ADD) }, { "4 1", "4 0" }, spoiler)
  end
end

function T.test_a_cache_that_cannot_be_written_costs_only_time()
  local file = shell.write(folder .. "/file", "")
  for _, place in ipairs { file, file .. "/cache", "/proc/none", ("x"):rep(5000) } do
    lu.assertEquals(run(ADD, { CUDAGRID_CACHE = place }), "4 1")
  end
  -- Windows has no signal for this limit, so under Wine it must not come.
  local limit = (shell.on_windows and "trap '' XFSZ; " or "") .. "ulimit -f 1; "
  lu.assertEquals(shell.must(limit .. command(ADD)), "4 1")
  lu.assertEquals(entries(), {})
end

function T.test_the_default_folder_and_turning_it_off()
  shell.needs_unix "XDG folders"
  local function at_home(named, base)
    local env = { HOME = folder, XDG_CACHE_HOME = base, CUDAGRID_CACHE = named }
    env.CUDAGRID_DEVICE = "cpu"
    return run(ADD, env)
  end
  lu.assertEquals(
    { at_home("0", ""), at_home("0", ""), entries() },
    { "4 1", "4 1", {} }
  )
  lu.assertEquals(
    { at_home("", ""), at_home("", "relative") },
    { "4 1", "4 0" }
  )
  lu.assertStrContains(entries()[1], folder .. "/.cache/cudagrid/")
  lu.assertEquals(at_home("", folder .. "/.cache"), "4 0")
  lu.assertEquals(at_home("", folder .. "/other"), "4 1")
end

function T.test_a_host_turns_it_off()
  local function compiled(deny)
    local job = "print(cg.profile(function() return -cg.ones(3) end).compiled)"
    local code = ("require('embedder').run(%q, { deny = %d })"):format(
      job,
      deny
    )
    return tonumber(support.child_on_cpu(code, { CUDAGRID_CACHE = cache }))
  end
  lu.assertEquals({ compiled(8), #entries() }, { 1, 0 })
  lu.assertEquals({ compiled(0), compiled(0), compiled(8) }, { 1, 0, 1 })
end

function T.test_the_least_recently_used_go_from_a_full_cache()
  run(ADD)
  local fill =
    [[cd %s; touch -d 2001-01-01 *; truncate -s 900M notes.txt 0123.cudagrid
    touch -d 2000-01-01 notes.txt 0123.cudagrid
    for day in $(seq 10 29); do
      truncate -s 10M 00000000000000$day.cudagrid; touch -d 2002-01-$day 000*$day.cudagrid
    done]]
  shell.must(fill:format(cache))
  lu.assertEquals(run(ADD), "4 0")
  lu.assertEquals(run("return (-cg.ones(3, 'i32'))[1]"), "-1 1")
  lu.assertEquals(run(ADD), "4 0")
  local left =
    shell.must("cd " .. cache .. "; echo 00000000000000* 0123.* *.txt")
  lu.assertEquals(
    left:gsub("00000000000000", ""):gsub("%.cudagrid", ""),
    "19 20 21 22 23 24 25 26 27 28 29 0123 notes.txt\n"
  )
end

function T.test_a_finalizer_may_load_the_compiler()
  local body = [[
    local a, sum = cg.ones(3, "i32"), nil
    local function finalize() sum = a:sum() end
    local function litter()
      local object = newproxy and newproxy(true) or setmetatable({}, { __gc = finalize })
      getmetatable(object).__gc = finalize
    end
    litter()
    collectgarbage()
    return sum + (-a)[1] ]]
  lu.assertEquals(run(body), "2 2")
end

function T.test_a_collection_takes_the_compiler_out_of_the_heap()
  local body = [[
    local function heap() for _ = 1, 3 do collectgarbage() end return collectgarbage("count") end
    local a, unusable = cg.ones(4, "i32"), { f = io.write, n = 3 }
    local kernel = cg.kernel(function(v, key)
      local t = unusable
      v[1] = type(key) == "boolean" and t.f(1) or t.n
    end)
    local before = heap()
    kernel:over(1)(a, 1)
    local growth = heap() - before
    local _, why = pcall(kernel:over(1), a, true)
    local is_small = growth < 30 and before < 450
    return a[1] .. " " .. tostring(is_small) .. " " .. why:match("no Lua function")]]
  lu.assertEquals(run(body), "3 true no Lua function 1")
end

return T
