-- What the deny switches of cudagrid.h promise, for every public name.
local lu = require "luaunit"
local share = require "support.share"
local shell = require "support.shell"

local T = {}

local ALL = 15

-- Gives what a script prints under a host with these switches. A prompt gets no input.
local function hosted(script, deny, device, env)
  local code =
    'require("embedder").run(%q, { deny = %d, device = %q, quota = 2 ^ 28 })'
  return shell.with_file(
    code:format(script, deny, device or shell.device),
    function(path)
      return shell.must(shell.lua(env) .. " " .. path .. " </dev/null")
    end
  )
end

function T.test_denying_files_denies_other_processes()
  local env = { PMI_SIZE = 2, CUDAGRID_MPI = "absent.so" }
  for deny, words in pairs {
    [1] = "joining other processes is not allowed",
    [14] = "MPI is needed",
  } do
    lu.assertStrContains(
      hosted("print(pcall(cg.world))", deny, nil, env),
      words
    )
  end
end

function T.test_each_deny_switch()
  local script = [[
    local a, path, denied = cg.ones(2), os.tmpname(), {}
    local pointer = host.pointer()
    local ptx = ".version 7.0 .target sm_60 .address_size 64"
    for name, f in pairs {
      address = function() a:address() end,
      read_into = function() a:read_into(pointer, 8) end,
      wrap = function() cg.wrap(pointer, 2) end,
      write_from = function() a:copy():write_from(pointer, 8) end,
      write_from_a_string = function() a:write_from(a:bytes()) end,
      repl = cg.repl,
      compile = function() cg.compile "" end,
      link = function() cg.link { cg } end,
      link_path = function() cg.link { "ptx/vector.ptx" } end,
      load = function() cg.load "ptx/vector.ptx" end,
      load_array = function() cg.load_array(path) end,
      load_arrays = function() cg.load_arrays(path) end,
      load_image = function() cg.load_image(path) end,
      load_string = function() cg.load_string(ptx) end,
      save = function() a:save(path) end,
      save_arrays = function() cg.save_arrays(path, {}) end,
      save_png = function() a:reshape { 1, 2 }:save_png(path) end,
      unchecked_module = function() cg.load_string(ptx, { unchecked = true }) end,
      unchecked = function() cg.kernel("function() end", { unchecked = true }) end,
    } do
      local ok, why = pcall(f)
      if not ok and why:find("the host has denied") then denied[#denied + 1] = name end
    end
    os.remove(path)
    table.sort(denied)
    cg.kernel(function(x) x[cg.index()] = 2 end, { unchecked = false }):over(a)(a)
    assert((a * a):sort()[2] == 4)
    io.write(table.concat(denied, " "))]]
  for deny, denied in pairs {
    [0] = "",
    [1] = "compile link_path load load_array load_arrays load_image repl save "
      .. "save_arrays save_png",
    [2] = "compile link link_path load load_string unchecked_module",
    [4] = "address read_into unchecked unchecked_module wrap write_from",
    [7] = "address compile link link_path load load_array load_arrays load_image "
      .. "load_string read_into repl save save_arrays save_png unchecked "
      .. "unchecked_module wrap write_from",
  } do
    lu.assertEquals(hosted(script, deny), denied)
  end
end

function T.test_no_public_function_breaks_a_promise()
  local script = [[
    print = function() end -- cg.help would print.
    local broken, denied, count = dofile "spec/host/walk.lua"(%d, %d)
    assert(count > 300 and #broken == 0, table.concat(broken, "\n"))
    io.write(table.concat(denied, " "))]]
  -- A name that is new here belongs in the test above, and in cudagrid.h.
  lu.assertEquals(
    hosted(script:format(share.first(share.step), share.step), ALL, "cpu"),
    "array:address array:read_into array:save array:save_png array:write_from "
      .. "cg.compile cg.kernel cg.link cg.load cg.load_array cg.load_arrays "
      .. "cg.load_image cg.load_string cg.repl cg.save_arrays cg.wrap"
  )
end

function T.test_the_walk_finds_each_kind_of_broken_promise()
  local script = [[
    local broken = dofile "spec/host/walk.lua"(1, 1, {
      { name = "opens", f = cg.load_array },
      { name = "takes", f = cg.write_from },
      { name = "shows", f = cg.address },
      { name = "loads", f = cg.load_string },
      { name = "writes", f = function(a) return cg.wrap(a:address(), 1) end },
      { name = "strays", f = function(a)
        cg.kernel("function(a) a[9999] = 1 end", { unchecked = true }):over(1)(a:copy())
      end },
    })
    io.write(table.concat(broken, "\n"))]]
  lu.assertStrMatches(
    hosted(script, 0, "cpu"),
    "opens, [^\n]*opens a file.*takes, [^\n]*accepts it.*shows, [^\n]*gives a pointer.*"
      .. "loads, [^\n]*gives foreign code.*writes, [^\n]*writes to a read%-only.*"
      .. "strays, [^\n]*wrote outside.*"
  )
end

-- The walk cannot call what only kernels have, nor what needs a function or a setting.
function T.test_kernels_fusion_and_tuning_keep_the_promises()
  local script = [[
    local lent = host.lend { shape = { 16, 16 }, flags = 1, on_host = true, device = "cpu" }
    local own, far = cg.zeros { 16, 16 }, cg.full(1, 8, "i32")
    local function fails(words, f, ...)
      local ok, why = pcall(function(...) f(...) cg.sync() end, ...)
      assert(not ok and why:find(words), words .. ": " .. tostring(why))
    end
    local function once(f, ...) cg.kernel(f):with { grid = 1, block = 128 }(...) end
    for _, writes in ipairs {
      "function(a) cg.store_tile(a, { 1, 1 }, cg.tile({ 16, 16 }, 1)) end",
      "function(a) a[1] = a[2] end",
      "function(a) cg.atomic_add(a, 1, 1, cg.block_sum(1)) end",
    } do
      fails("read%-only", once, writes, lent)
    end
    fails("read%-only", once, "function(t) t.a[1][1] = 1 end", { a = lent })
    fails("out of range", once, "function(t) t.a[t.i][1] = 1 end", { a = own, i = 17 })
    fails("out of range", once, "function(a, i) a[1][1] = cg.vec(a[i]).x end", cg.zeros { 2, 3 }, 3)
    once([=[function(a, i)
      cg.store_tile(a, { i, -i }, cg.load_tile(a, { -i, i }, { 16, 16 }))
    end]=], own, 2 ^ 40)
    fails("read%-only", cg.fuse(function() lent:copy_from(own + 1) end))
    fails("read%-only", cg.fuse(function() cg.add(own + 1, 1, { out = lent:transpose() }) end))
    fails("out of range", cg.fuse(function() return (own + 1):take(far * 99) + 1 end))
    fails("read%-only", cg.record, function() lent:fill(1) end)
    local function build(setting)
      return cg.kernel("function(a) a[1][1] = 1 end", setting):over(1)
    end
    fails("read%-only", cg.tune, { space = { unchecked = { false } },
      build = build, args = { lent } })
    fails("denied", cg.tune, { space = { unchecked = { true } }, build = build, args = { own } })
    local wrong = "return function(a) a[1][1] = 1 end"
    _G.love = { filesystem = { read = function() return wrong end } }
    fails("cannot be read", cg.kernel, (loadstring or load)(wrong, "@main.lua")())
    assert(lent:sum() == 0 and own:sum() == 0)]]
  lu.assertEquals(hosted(script, ALL, "cpu"), "")
end

function T.test_wrapped_memory_cannot_outlive_the_state_as_a_tensor()
  local script = [[
    local a = cg.ones(2)
    print(select(2, pcall(host.export, cg.wrap(a:address(), 2, { owner = a }))))]]
  lu.assertStrContains(
    hosted(script, 0),
    "an array from cg.wrap cannot be exported"
  )
end

return T
