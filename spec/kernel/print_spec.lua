-- Kernels print all their lines, or a wait says how many were lost.
local lu = require "luaunit"
local support = require "support.common"

local T = {}

-- The CPU device then takes lines only at waits and launches, as a GPU does.
local AS_ON_A_GPU = [[
  local define = cg.kernel
  function cg.kernel(...)
    local kernel = define(...)
    local definition = (debug.getuservalue or debug.getfenv)(kernel).definition
    local compile = definition.compile
    function definition.compile(...)
      local variant = compile(...)
      variant.ptx = variant.ptx:gsub("pmevent 0;", "")
      return variant
    end
    return kernel
  end
]]

-- Gives the count of lines that are a number and its square, and all the others.
local function count_squares(output)
  local seen, count, others = {}, 0, {}
  for line in output:gmatch("([^\n]*)\n") do
    local i, square = line:match("^(%d+)\t(%d+)")
    if i then
      assert(not seen[i] and i * i == tonumber(square), line)
      seen[i], count = true, count + 1
    else
      others[#others + 1] = line
    end
  end
  return count, table.concat(others, "\n")
end

local SQUARES = [[
  local squares = cg.kernel "function(n) local i = cg.index() + n print(i, i * i) end"
]]

function T.test_a_hundred_thousand_threads()
  local output = support.child(SQUARES .. "squares:over(1e5)(cg.i32(0))")
  lu.assertEquals({ count_squares(output) }, { 100000, "" })
end

function T.test_values()
  local output = support.child [=[
    cg.kernel([[function(a, b, c, d)
      print(a[1], b[1], c[1], d[1], math.mininteger, a[1] > 0, 1 / 0, "%s%", 0.1)
    end]]):over(1)(cg.array({ -3 }, "i8"), cg.array({ 2 ^ 32 - 1 }, "u32"),
      cg.array({ 1.5 }, "f16"), cg.array({ 1e300 }, "f64"))]=]
  lu.assertEquals(
    output,
    "-3\t4294967295\t1.5\t1e+300\t-9223372036854775808\tfalse\tinf\t%s%\t0.1\n"
  )
end

function T.test_the_longest_lines_from_whole_warps()
  local output = support.child(
    [=[
    local values = ("i * i"):rep(31):gsub("ii", "i, i")
    cg.kernel("function() local i = cg.index() print(i, " .. values .. ") end"):over(999)()]=]
  )
  lu.assertEquals({ count_squares(output) }, { 999, "" })
  lu.assertEquals(select(2, output:gsub("\t998001", "")), 31)
end

function T.test_lines_keep_their_order_and_outlive_their_kernel()
  local output = support.child(AS_ON_A_GPU .. [[
    cg.kernel "function() for i = 1, 3 do print(i) end end":over(1)()
    cg.kernel "function() print('last') end":over(1)()
    collectgarbage() collectgarbage() cg.device():trim()
    print "host"]])
  lu.assertEquals(output, "1\n2\n3\nlast\nhost\n")
end

function T.test_streams_graphs_and_operations()
  local output = support.child(AS_ON_A_GPU .. SQUARES .. [[
    local stream = cg.stream()
    local main = cg.use(stream)
    squares:over(20)(cg.i32(0))
    cg.event():sync()
    print "event"
    cg.use(main)
    local graph = cg.record(function() squares:over(20)(cg.i32(20)) end)
    graph()
    cg.sync()
    print "graph"
    cg.elementwise("function(x) print(x, x * x) return x end")(cg.range(41, 60)):sum()
    print "sum"]])
  lu.assertEquals(count_squares(output), 60)
  local twenty = ("%d+\t%d+\n"):rep(20)
  lu.assertStrMatches(
    output,
    twenty .. "event\n" .. twenty .. "graph\n" .. twenty .. "sum\n"
  )
end

function T.test_lost_lines_are_counted_once_and_printing_goes_on()
  local threads = support.on_gpu() and 1300000 or 3000
  local output = support.child(AS_ON_A_GPU .. SQUARES .. ([[
    squares:over(%d)(cg.i32(100))
    try(cg.sync)
    squares:over(100)(cg.i32(0))
    cg.sync()]]):format(threads))
  local count, others = count_squares(output)
  local lost = others:match("^[^\n]*: (%d+) printed lines were lost: [^\n]*$")
  lu.assertEquals(count + assert(lost, others), threads + 100)
  lu.assertStrContains(output, "\n100\t10000\n")
end

function T.test_a_failure_and_lost_lines_come_together()
  local output = support.child(AS_ON_A_GPU .. ([[
    cg.kernel "function(n) local i = cg.index() print(i, i * i) assert(i < n, 'end') end"
      :over(%d)(%d)
    try(cg.sync)
    cg.sync()]]):gsub("%%d", support.on_gpu() and 1300000 or 3000))
  lu.assertStrMatches(
    select(2, count_squares(output)),
    ".*%[string%]:1: end\n.*\nand %d+ printed lines were lost[^\n]*"
  )
end

function T.test_a_print_hides_no_race()
  local output = support.child [[
    cg.use "cpu" cg.checking(true)
    local k = cg.kernel "function(a) print(1) a[1] = cg.index() print(2) end"
    try(k:over(2, { block = 1 }), cg.zeros(1))]]
  lu.assertStrContains(output, "has a race on argument #1")
end

function T.test_a_fault_in_the_middle_of_a_line()
  local output = support.child [[
    cg.use "cpu" cg.checking(true)
    assert(not pcall(cg.kernel "function() print(1, cg.shuffle(1, 31)) end":over(1, { block = 1 })))
    cg.kernel "function() print(2) end":over(1)()]]
  lu.assertEquals(output, "2\n")
end

function T.test_printf_from_a_hundred_thousand_threads()
  local ptx = support.ptx(
    support.vprintf
      .. ".global .b8 format[9] = {37, 117, 9, 37, 108, 108, 117, 10, 0};",
    "",
    [[
      .local .align 8 .b8 values[16];
      mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x; mad.lo.u32 %r1, %r1, 100, %r2;
      mul.wide.u32 %d1, %r1, %r1;
      st.local.u32 [values], %r1; st.local.u64 [values+8], %d1;
      cvta.global.u64 %d2, format; cvta.local.u64 %d3, values;
      { .param .b64 f; .param .b64 v; .param .b32 n;
        st.param.b64 [f], %d2; st.param.b64 [v], %d3; call (n), vprintf, (f, v); }]]
  )
  local code =
    "cg.load_string(%q):kernel('k'):with { grid = 1000, block = 100 }()"
  lu.assertEquals(
    { count_squares(support.child(code:format(ptx))) },
    { 100000, "" }
  )
end

return T
