-- The interface of cudagrid.h, through spec/support/embedder.c.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

-- On the script's first line, so that its line numbers stay.
local PRELUDE = (
  ([[
  local function fails(words, f, ...)
    local ok, why = pcall(f, ...)
    assert(not ok, "no error, but expected: " .. words)
    assert(why:find(words, 1, true), why)
  end
  local function text(...)
    local list = type(...) == "table" and ... or { ... }
    local parts = {}
    for i, x in ipairs(list) do
      parts[i] = type(x) == "table" and "(" .. text(x) .. ")" or ("%g"):format(x)
    end
    return table.concat(parts, " ")
  end
  local function is(want, ...) assert(text(...) == want, text(...)) end
  local function late_fill(a, x)
    local spin = cg.kernel [=[function(a, x, n)
      local w = cg.f32(x)
      for _ = 1, n do w = w * 0.999 + 1 end
      a[cg.index()] = w >= 0 and x or 0
    end]=]
    spin:over(a)(a, x, a.device.kind == "gpu" and 4000000 or 1)
  end
]]):gsub("%s+", " ")
)

-- Runs a script under a host in a child, and gives what that printed: the log
-- and then the first word of a tensor that outlived the state.
local function hosted(script, options, env)
  local code = [[
    local log, survivor = require("embedder").run(%q, { gpu = %s, %s })
    io.write(log, survivor > 0 and ("%%d"):format(survivor) or "")]]
  return support.child(
    code:format(
      PRELUDE .. script,
      tostring(support.on_gpu() and not env),
      options or ""
    ),
    env
  )
end

local function is_silent(script, options)
  lu.assertEquals(hosted(script, options), "")
end

-- With each kind of context and stream that a host may have.
local function holds(script, output)
  local kinds = support.on_gpu()
      and {
        "",
        "own_stream = true",
        "default_stream = true",
        "own_context = true",
        "own_context = true, own_stream = true",
      }
    or { "" }
  for _, kind in ipairs(kinds) do
    lu.assertEquals(hosted(script, kind), output or "", kind)
  end
end

function T.test_a_loan_is_the_hosts_own_memory_in_the_hosts_order()
  holds [[
    local side = cg.stream()
    for round = 1, 4 do -- the later ones have nothing to compile
      local a, loan = host.lend { shape = { 2, 4 }, dtype = "u32" }
      host.fill(round)
      if round % 2 == 0 then cg.use(side) end
      late_fill(a[2], 10 * round)
      cg.add(a[1], a[2], { out = a[1] })
      host.revoke(loan)
      is(text(11 * round), (host.read(1)))
      host.join()
    end
    is("0", cg.device():memory().used)]]
end

function T.test_a_fused_function_catches_up_before_a_call_of_the_hosts()
  is_silent [[
    local a = host.lend { shape = { 4 }, dtype = "u32" }
    local before = cg.fuse(function()
      a:fill(3)
      local twice = a + a
      host.join()
      is("3", (host.read(1)))
      host.fill(5)
      return twice + a
    end)()
    is("11", before[1])]]
end

function T.test_a_lasting_loan_is_ordered_by_joining()
  holds [[
    local a, side = host.lend { shape = { 4 }, dtype = "u32" }, cg.stream()
    for round = 1, 3 do
      host.fill(round)
      cg.use(side)
      is(text(4 * round), a:sum())
      late_fill(a, 7 + round)
      host.join()
      assert(cg.use(cg.device()) ~= side)
      is(text(7 + round), host.read(1))
    end]]
end

function T.test_revoking_ends_every_view_and_graph()
  is_silent [[
    local a, loan = host.lend { shape = { 2, 2 } }
    local row, pointer = a[1], a:pointer()
    local graph = cg.record(function() a:fill(1) end)
    local axpy = cg.load("ptx/vector.ptx"):kernel("axpy"):over(2)
    host.revoke(loan)
    host.revoke(loan)
    host.revoke(0)
    host.revoke(12345)
    fails("script:9: the array was revoked by the host", function() return a.shape end)
    fails("revoked by the host", row.fill, row, 1)
    fails("got a revoked array; the host has taken its memory back", cg.neg, row)
    fails("the host has taken its memory back", axpy, 1, pointer, pointer, 2)
    fails("the graph uses was revoked by the host", graph)
    fails("got a revoked array", host.take, a)]]
end

function T.test_revoking_orders_work_on_an_array_that_was_dropped()
  holds [[
    cg.use(cg.stream())
    for round = 1, 2 do
      local a, loan = host.lend { shape = { 4 }, dtype = "u32" }
      late_fill(a, round)
      a:free()
      collectgarbage()
      host.revoke(loan)
      is(text(round), host.read(1))
    end]]
end

function T.test_two_loans_of_one_buffer_overlap()
  holds [[
    local n = 4000
    local function lend(at) return (host.lend { shape = { n }, dtype = "i32", offset = at }) end
    local low, high, want = lend(0), lend(4), cg.range(1, n, 1, "i32")
    local function moved(move, from, to)
      from:copy_from(want)
      move(from, to)
      cg.verify(to, want)
    end
    for _, move in ipairs {
      function(from, to) to:copy_from(from) end,
      function(from, to) cg.add(from, 0, { out = to }) end,
    } do
      moved(move, low, high)
      moved(move, high, low)
    end
    low:copy_from(want)
    lend(0):copy_from(low:slice { -1, 1, -1 })
    cg.verify(low, want:slice { -1, 1, -1 })
    local own = want:copy()
    host.round_trip(own):copy_from(own:slice { -1, 1, -1 })
    cg.verify(own, low)]]
end

function T.test_work_on_one_buffer_is_ordered_by_address()
  holds [[
    local s, t = cg.stream(), cg.stream()
    local function lend(at) return (host.lend { shape = { 4 }, dtype = "u32", offset = at }) end
    local function own(make) local a = make(4, "u32") return a, host.round_trip(a) end
    for round = 1, 2 do -- The second has nothing to compile.
      local a, b = lend(0), lend(8)
      local loans = { a:slice { 3, 4 }, b:slice { 1, 2 } }
      for _, pair in ipairs { loans, { own(cg.zeros) }, { own(cg.pinned) } } do
        for way = 1, 2 do
          local from, to, x = pair[way], pair[3 - way], 10 * round + way
          cg.use(from.device == s.device and s or from.device)
          late_fill(from, x)
          cg.use(to.device == t.device and t or to.device)
          is(text(x), to[1])
        end
      end
      cg.use(s)
      late_fill(a, round)
      a = nil
      collectgarbage()
      cg.use(t)
      is(text(round), lend(0)[1])
    end]]
end

function T.test_any_strides()
  is_silent [[
    host.lend({ shape = { 12 }, dtype = "i32" }):copy_from(cg.range(1, 12, 1, "i32"))
    local function view(shape, strides, offset)
      return (host.lend { shape = shape, strides = strides, offset = offset, dtype = "i32" })
    end
    is("(12 8 4) (10 6 2)", view({ 2, 3 }, { -2, -4 }, 44):totable())
    is("2", view({}, nil, 4):get())
    is("0", view({ 3, 0 }, { 7, 9 }, 1):sum())
    for want, a in pairs {
      ["(1 2 3) (1 2 3)"] = view({ 2, 3 }, { 0, 1 }),
      ["(1 1) (5 5)"] = view({ 2, 2 }, { 4, 0 }),
      ["(1 2 3) (2 3 4)"] = view({ 2, 3 }, { 1, 1 }),
    } do
      is(want, a:totable())
      is(want, (a + 0):totable())
      is(text(a:copy():sum(1):totable()), a:sum(1):totable())
      is(text(a:copy():sort(1):cumsum():totable()), a:sort(1):cumsum():totable())
      assert(a.read_only)
    end
    assert(not view({ 2, 2 }, { 3, 2 }).read_only)
    host.lend({ shape = { 64 } }):fill(1)
    for _, strides in ipairs { { 0, 1 }, { 1, 0 }, { 1, 1 } } do
      local m = host.lend { shape = { 20, 20 }, strides = strides }
      cg.verify(cg.matmul(m, m), 20)
    end]]
end

function T.test_a_bad_loan_is_refused()
  is_silent [[
    fails("a shape of 0 to 8 axes, got 9", host.lend, { shape = { 1, 1, 1, 1, 1, 1, 1, 1, 1 } })
    fails("extent 2 of the shape is -1", host.lend, { shape = { 1, -1 } })
    fails("past the limit of 2^53", host.lend, { shape = { 2 ^ 40, 2 ^ 40 } })
    fails("strides reach past", host.lend, { shape = { 9 }, strides = { 2 ^ 62 } })
    fails("not aligned for f64", host.lend, { shape = { 1 }, offset = 4, dtype = "f64" })
    fails("got 'float'", host.lend, { shape = { 1 }, dtype = "float" })
    fails("unknown flags 0x2", host.lend, { shape = { 1 }, flags = 2 })
    fails("names no device", host.lend, { shape = { 1 }, device = "tpu" })
    fails("script:9: argument #1 must be a live array, got 3", function() host.take(3) end)
    fails("already open", host.reopen)
    if cg.device().kind == "gpu" then
      fails("not memory that gpu:0 can reach", host.lend, { shape = { 4 }, on_host = true })
      fails("not memory that gpu:0 can reach", host.lend, { shape = { 2 ^ 40 } })
      is("4", host.lend({ shape = { 4 }, on_host = true, device = "cpu" }):fill(1):to("gpu"):sum())
    end]]
end

function T.test_a_read_only_loan_refuses_every_write()
  is_silent [[
    host.fill(3)
    local a, b = host.lend { shape = { 2, 2 }, dtype = "u32", flags = 1 }, cg.zeros({ 2, 2 }, "u32")
    local module = cg.load "ptx/vector.ptx"
    local function kernel(body) return cg.kernel("function(a, b) " .. body .. " end"):over(1) end
    for _, write in ipairs {
      function() a:fill(1) end,
      function() a[1][1] = 1 end,
      function() a:transpose()[1] = 1 end,
      function() a:copy_from(b) end,
      function() a:copy_from(b:to "cpu") end,
      function() a:copy_from { { 1, 2 }, { 3, 4 } } end,
      function() cg.add(b, b, { out = a }) end,
      function() cg.record(function() a:fill(1) end) end,
      function() kernel "a[1][1] = 1"(a, b) end,
      function() kernel "cg.atomic_add(a, 1, 1, 1)"(a, b) end,
      function() kernel "cg.store_vector(a, 1, 1, cg.load_vector(b, 1, 1, 2))"(a, b) end,
      function() kernel "local m = b[1][1] == 0 and a or b; m[1][1] = 1"(a, b) end,
      function() module:kernel("add_vector"):over(4)(b, b, a, 4) end,
      function() module:kernel("add_vector"):over(4)(b, b, a:pointer(), 4) end,
    } do
      fails("read-only", write)
    end
    kernel "b[1][1] = a[1][1] + cg.atomic_load(a, 2, 2)"(a, b)
    is("6 12 16", b:sum(), a:sum(), (a:copy():fill(4)):sum())
    module:kernel("add_vector", "const void*, const void*, void*, u64"):over(4)(a, a, b, 4)
    is("3 3 3 3", host.read(4))
    is("1 1", host.take(a).flags, host.export(a).flags)
    host.delete()
    assert(host.round_trip(a).read_only)
    fails("cannot say that this array is read-only", host.round_trip, a, true)]]
end

function T.test_the_host_takes_arrays()
  holds [[
    cg.checking(cg.device().kind == "cpu") -- which must not think them unset
    local side = cg.stream()
    for round = 1, 2 do
      cg.use(side)
      local a = cg.empty({ 3, 4 }, "u32")
      late_fill(a[2], round)
      local facts, pointer = host.take(a:slice({ 2, 3 }):transpose())
      assert(facts.kind == "u32 on " .. cg.device().id)
      is("(4 2) (1 4) 0", { facts.shape, facts.strides, facts.flags })
      is(text(round), host.read(1, pointer))
      host.fill(5, pointer, 8)
      is("40", a:slice({ 2, 3 }):sum())
    end
    local p = cg.pinned(4, "u32"):fill(1)
    host.fill(9, select(2, host.take(p)), 4)
    is("9", p[4])
    is("0", host.take(cg.empty(0)).shape)
    fails("inside cg.record", cg.record, function() host.take(cg.ones(1)) end)
    local graph, made = cg.record(function() return cg.full(1, 6, "u32") end)
    fails("until the graph has run", host.take, made)
    fails("until the graph has run", host.export, made)
    graph()
    is("6", host.read(1, select(2, host.take(made))))]]
end

function T.test_toarray_gives_a_status_and_never_raises()
  is_silent [[
    local rank, ok, pushed = host.probe(cg.ones { 2, 3 })
    assert(rank == 2 and ok and pushed == 0)
    local freed = cg.ones(1)
    freed:free()
    for _, bad in ipairs { 3, freed } do
      local why, taken, count = host.probe(bad)
      assert(why:find("must be a live array") and not taken and count == 1, why)
    end]]
end

function T.test_tensors_come_in_and_are_deleted_once_idle()
  holds [[
    host.fill(2)
    for _, legacy in ipairs { false, true } do
      local before = host.deleted()
      local a = host.import { shape = { 2, 3 }, code = 1, bits = 32, offset = 8, legacy = legacy }
      assert(a.dtype == "u32" and not a.read_only)
      local row = a[1]
      a = nil
      collectgarbage()
      late_fill(row, 6)
      row = nil
      collectgarbage()
      cg.empty(1)
      is("0", host.deleted() - before)
      cg.sync()
      is("1", host.deleted() - before)
      is("2 2 6 6 6 2", host.read(6))
    end
    local a, loan = host.import { shape = { 2 }, strides = { 3 }, code = 4, bits = 16, flags = 1 }
    assert(a.dtype == "bf16" and a.read_only and a.strides[1] == 3)
    host.revoke(loan)
    is("3", host.deleted())
    fails("revoked", a.copy, a)]]
end

function T.test_a_managed_tensor_goes_to_the_current_gpu()
  local script = [[
    local tensor = { shape = { 1 }, bits = 8, type = 13 }
    local function managed() return host.import(tensor).device.id end
    io.write(managed())
    cg.use "gpu:0"
    io.write(" ", managed())
    cg.use "cpu"
    io.write(" ", managed())]]
  lu.assertEquals(
    hosted(script, "device = 'gpu:1'", shell.fake()),
    "gpu:1 gpu:0 gpu:1"
  )
end

function T.test_every_tensor_is_deleted_in_the_end()
  local script = PRELUDE
    .. [[
    fails("DLPack 2", host.import, { shape = { 1 }, newer = 1 })
    fails("code 5, 32 bits", host.import, { shape = { 1 }, code = 5, bits = 32 })
    fails("device of type 10", host.import, { shape = { 1 }, bits = 8, type = 10 })
    is("3", host.deleted())
    Kept = host.import { shape = { 1 }, bits = 8 }:fill(1)]]
  local code =
    "local e = require 'embedder'; e.run(%q, { device = 'cpu' }); print(e.deleted() == 4)"
  lu.assertEquals(support.child(code:format(script)), "true\n")
end

function T.test_an_export_outlives_free_and_the_state()
  holds(
    [[
    local device = cg.device()
    local type = device.kind == "gpu" and 2 or 1
    local function used() collectgarbage(); return device:memory().used end
    local codes = { bool = "6/8", i16 = "0/16", u64 = "1/64", f16 = "2/16", bf16 = "4/16" }
    codes.c64, codes.c128 = "5/64", "5/128"
    for dtype, code in pairs(codes) do
      local kind = ("1.0: type %d/0, code %s/1"):format(type, code)
      assert(host.export(cg.empty(1, dtype)).kind == kind)
      assert(host.round_trip(cg.empty(1, dtype), true).dtype == dtype)
    end
    host.delete()
    used()
    local a = cg.full({ 2, 3 }, 8, "u32")
    local facts, pointer = host.export(a:transpose())
    is("(3 2) (1 3)", { facts.shape, facts.strides })
    a:free()
    cg.full(6, 1, "u32")
    is("8 24", host.read(1, pointer), used())
    host.delete()
    is("0", used())
    local global = cg.load_string(".version 7.0 .target sm_60 .address_size 64 .global .u32 g;")
    fails("export its copy()", host.export, global:global("g"))
    cg.use(cg.stream())
    a = cg.empty(2, "u32")
    late_fill(a, 77)
    host.export(a)]],
    "77"
  )
  holds([[host.export(host.round_trip(cg.full(2, 5, "u32")))]], "5")
  holds([[host.export(cg.pinned(2, "u32"):fill(6))]], "6")
end

function T.test_a_context_of_the_hosts_is_the_only_one()
  support.needs_gpu()
  local script = [[
    local a = cg.ones { 64, 64 }
    local graph, c = cg.record(function() return cg.matmul(a, a) + a end)
    graph()
    is("65", c:max())
    is("16", #cg.zeros(2 ^ 22):bytes() / 2 ^ 20)
    assert(host.has_the_hosts_stream())]]
  local kind = "own_context = true, own_stream = true"
  is_silent(script, kind)
  script = "is('3', cg.ones(3):sum()) assert(not host.primary_is_active())"
  is_silent(script, kind)
end

function T.test_the_hosts_own_capture_is_not_spoiled()
  support.needs_gpu()
  local script = [[
    local a, side = host.lend({ shape = { 4 }, dtype = "u32" }):fill(0), cg.stream()
    local function bump() cg.add(a, 1, { out = a }) end
    bump()
    Litter = { cg.ones(2 ^ 20), cg.pinned(4), cg.load "ptx/vector.ptx", (cg.record(bump)) }
    local main = cg.use(side)
    local b = cg.ones(2 ^ 20)
    cg.use(main)
    cg.empty(4)
    collectgarbage() -- which leaves a small block to be used again
    host.capture(function()
      bump()
      Litter = nil
      collectgarbage()
      for _, f in ipairs { function() b:fill(0) end, cg.sync, cg.event, host.sync,
        function() return a[1] end, function() cg.empty(4) end,
        function() cg.empty(2 ^ 21) end, function() a:sum() end } do
        fails("the host is capturing", f)
      end
      cg.load "ptx/matrix.ptx"
      cg.use(side)
      is("8", cg.full(2 ^ 20, 8)[1])
      cg.use(main)
      bump()
    end, 3)
    is("7", a[4])]]
  is_silent(script, "own_stream = true")
end

function T.test_other_threads_finalize_during_the_hosts_capture()
  support.needs_gpu()
  local script = [=[
    local a = host.lend({ shape = { 4 }, dtype = "u32" }):fill(0)
    local function bump() cg.add(a, 1, { out = a }) end
    bump()
    host.capture(function()
      bump()
      io.write(host.threads [[
        for _ = 1, 3 do
          assert(cg.ones(2 ^ 19)[1] + cg.ones(4)[1] == 2)
          collectgarbage()
        end]])
      bump()
    end, 3)
    is("7", a[4])]=]
  is_silent(script, "own_stream = true")
end

function T.test_a_quota_holds()
  local script = [[
    local MiB, device = 2 ^ 20, cg.device()
    for _ = 1, 50 do cg.empty(MiB / 2, "u8") end
    for _ = 1, 10 do cg.pinned(MiB / 2, "u8") end
    local all = cg.empty(MiB, "u8")
    is("0 1", device:memory().free, device:memory().total / MiB)
    fails("1 bytes wanted, with 1.0 MiB in live arrays and a quota of 1.0 MiB", cg.empty, 1, "u8")
    fails("quota", cg.pinned, 1)
    fails("quota", all.to, all:slice { 1, 1 }, "cpu")
    fails("quota", cg.neg, all)
    fails("quota", cg.empty, 2 ^ 50)
    assert(host.lend({ shape = { 1000 } }))
    all:free()
    local kept = {}
    fails("quota", function() while true do kept[#kept + 1] = cg.empty(1, "u8") end end)
    is("2048", #kept)
    kept = nil
    fails("quota", cg.record, function()
      local live = {}
      for i = 1, 3 do live[i] = cg.zeros(MiB / 2, "u8") end
    end)
    is("1", cg.ones(MiB, "u8")[MiB])]]
  is_silent(script, "quota = 2 ^ 20")
end

function T.test_where_a_functions_source_comes_from()
  local own = "fails('cannot be read', cg.kernel, function() end)"
  is_silent(own, "no_source = true")
  shell.with_file("return function(a) a[1] = 1 end", function(path)
    local script = ("io.write(tostring((pcall(cg.kernel, dofile(%q)))))"):format(
      path
    )
    lu.assertEquals(
      { hosted(script), hosted(script, "deny = 1") },
      { "true", "false" }
    )
  end)
  local checked = [[
    local pick = cg.elementwise(function(i) local t = { 1, 2 }; t[i] = 3; return t[1] end)
    local nine = cg.full(1, 9, "i32")
    fails("script:1: index 9 is out of range", function() pick(nine):totable() end)]]
  is_silent(checked:gsub("\n", " ", 1), "deny = 7")
end

function T.test_a_state_without_io_debug_or_load()
  local script = [[
    local a, k = cg.zeros(4), 3
    cg.kernel(function(x) x[cg.index()] = math.sqrt(k * k) end, {}):over(a, { progress = true })(a)
    cg.await(cg.event())
    is("12 2", cg.elementwise(math.abs)(-a):sum(), cg.idiv(5, 2))
    assert(tostring(cg.info()) and tostring(a))]]
  lu.assertEquals(hosted(script, "bare = true"), "kernel: 100%\n")
end

function T.test_the_log_has_what_would_go_to_stderr()
  local script = [[
    assert(require "cudagrid" == cg)
    cg.kernel("function(a) assert(a[1] > 0, 'unseen') end"):over(1)(cg.zeros(1))]]
  local env = shell.fake { FAKE_INIT = 100, CUDAGRID_DEVICE = "" }
  lu.assertStrMatches(
    hosted(script, "", env),
    "using the CPU device %([^\n]*%)\n%[string%]:1: unseen.*"
  )
  is_silent(script .. " fails('unseen', host.sync) host.sync()")
end

function T.test_a_stream_that_differs_by_thread_is_refused()
  local code = "try(require('embedder').run, '', { per_thread = true })"
  lu.assertStrContains(
    support.child_on_fake(code),
    "cudaStreamPerThread cannot be the main stream"
  )
end

function T.test_options_of_other_versions()
  local output = support.child [[
    local run = require("embedder").run
    run("assert(cg.device().id == 'cpu')", { device = "cpu", larger = 8 })
    try(run, "", { larger = 8, later = 1 })
    try(run, "", { deny = 16 })
    try(run, "", { larger = -8 })
    try(run, "", { device = "cpu", default_stream = true })
    try(run, "", { device = "gpu:99" })]]
  lu.assertStrMatches(
    output,
    ".*ask for more than.*ask for more than.*sizeof.*takes no CUDA context or stream\n.+"
  )
end

return T
