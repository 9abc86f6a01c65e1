-- cg.repl and the command `cudagrid`, from a pipe and in a pseudo-terminal.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"

local T = {}

local function command(arguments, env)
  env = env or {}
  env.CUDAGRID_HISTORY = env.CUDAGRID_HISTORY or "0"
  return shell.lua(env) .. " bin/cudagrid " .. (arguments or "")
end

local function piped(input, arguments)
  return shell.with_file(input, function(path)
    return shell.run(command(arguments) .. " <" .. path)
  end)
end

-- Takes a transcript, in which the lines to type begin with ">".
local function converses(talk)
  local input, output = {}, {}
  for line in (talk .. "\n"):gmatch("    ([^\n]*\n)") do
    local typed = line:match("^>>? ?(.*)")
    table.insert(typed and input or output, typed or (line:gsub("\\t", "\t")))
  end
  lu.assertEquals({ piped(table.concat(input)) }, { table.concat(output), 0 })
end

function T.test_expressions_print_and_statements_do_not()
  converses [[
    > 1 + 2
    3
    > =1 + 2
    3
    > x = 'ünï'
    > x, nil, false;
    ünï\tnil\tfalse
    > select(2, 1)
    > return 4, 5
    4\t5
    >
    > -- a comment
    > 7 -- and one here
    7
    > { 1, { 2 }, name = 'x' }
    {1, {2}, name = "x"}
    > cg.ones(2, "i32").shape
    2]]
  lu.assertEquals(piped "1 +\r\n2\r\n", "3\n")
end

function T.test_an_entry_may_take_several_lines()
  converses [=[
    > 1 +
    >>
    >> 2
    3
    > for i = 1, 2 do
    >>   print(i)
    >> end
    1
    2
    > #[[two
    >> lines]]
    9
    > if true then
    the input ended before the last entry was finished]=]
end

function T.test_a_local_outlasts_its_entry()
  converses [[
    > local a, b = 1, 2
    > local function sum() return a + b end
    > do local a = 10 end -- local b
    > print "local a" local c; c = 4 local d = c * 2
    local a
    > sum(), c, d, rawget(_G, "c")
    3\t4\t8\tnil
    > local c
    > c
    nil
    > c = 5 g = 6
    > local g = g + 1
    > c, g, _G.c, _G.g
    5\t7\tnil\t6]]
  if _VERSION < "Lua 5.4" then return end
  converses [[
    > local n <const>, m = 3, 4
    > local e <close> = cg.event()
    > n + m, e
    7\tnil]]
end

function T.test_no_name_that_an_entry_takes_harms_the_prompt_or_cudagrid()
  converses [[
    > local type, next, string, math, pairs, table, select, tostring = "i32"
    > (cg.ones(2, type) * 3):totable()
    {3, 3}
    > _G.type, print, ipairs = nil
    > type, 1 + 1
    i32\t2]]
end

function T.test_a_typed_function_is_a_kernel_however_long_ago_it_was_typed()
  converses [[
    > function cube(x)
    >>   return x * x * x
    >> end
    > local scale = 2
    > k = cg.kernel(function(v)
    >>   local i = cg.index()
    >>   v[i] = scale * cube(i)
    >> end)
    > v = cg.empty(3) collectgarbage()
    > k:over(v)(v)
    > v:totable()
    {2, 16, 54}
    > cg.elementwise(function(x) return -x end)(v):totable()
    {-2, -16, -54}
    > scale = 3
    > (select(2, pcall(k:over(v), v)):match "'scale' has changed")
    'scale' has changed
    > function cube() return 0 end
    > cg.kernel(function(x) x[1] = cube() end):over(1)(v)
    > v:totable()
    {0, 16, 54}]]
end

function T.test_a_mistake_names_its_entry_and_line_and_the_prompt_goes_on()
  local output, status = piped [[
x = = 1
cg.zeros "many"
cg.verify(cg.ones(1), 2)
cg.kernel(function(v)
  v[5] = 1
end):over(1)(cg.zeros(2))
cg.sync()
cg.zeroes
error { code = 7 }
error(setmetatable({}, { __tostring = error }))
setmetatable({}, { __tostring = function() error "no text" end })
"unfinished
cg.repl()
coroutine.yield()
"still here"
]]
  lu.assertEquals(status, 0)
  lu.assertStrMatches(
    output,
    table.concat({
      "prompt%[1%]:1: unexpected symbol near '='",
      "prompt%[2%]:1: the shape must be [^\n]*",
      "prompt%[3%]:1: .-",
      "prompt%[5%]:1: .-prompt%[4%]:2: index 5 is out of range.-",
      "cudagrid: there is no 'zeroes'; did you mean 'zeros'%?\nnil",
      "{code = 7}",
      "an error with no text",
      "prompt%[9%]:1: no text",
      "prompt%[10%]:1: unfinished string[^\n]*",
      "prompt%[11%]:1: a prompt is already open in this process",
      "[^\n]*yield[^\n]*",
      "still here\n",
    }, "\n")
  )
  lu.assertStrContains(piped "\27Lua\n", "prompt[1]:1: unexpected symbol")
end

function T.test_a_large_or_endless_table_is_cut_short()
  for _, entry in ipairs { "cg.range(1, 10000):totable()", "_G" } do
    local output = piped(entry)
    lu.assertTrue(select(2, output:gsub("\n", "")) < 130, output)
    lu.assertStrContains(output, "...}")
  end
end

function T.test_the_command_runs_a_script_with_its_arguments()
  local code = "x = cg.ones(3):sum() print(#arg, arg[0]:find 'tmp' ~= nil, ...)"
  shell.with_file(code, function(path)
    lu.assertEquals(
      { piped("x", path .. " -i 'b c'") },
      { "2\ttrue\t-i\tb c\n", 0 }
    )
    lu.assertEquals(
      { piped("x == 3", "-i " .. path) },
      { "0\ttrue\ntrue\n", 0 }
    )
  end)
  shell.with_file("print 'before'\ncg.zeros 'many'", function(path)
    local output, status = piped("", path)
    lu.assertEquals(status, 1)
    lu.assertStrMatches(
      output,
      "before\ncudagrid: [^\n]*:2: the shape must be.*traceback:.*:2: in [^\n]*\n"
    )
    lu.assertNotStrContains(output, "bin/cudagrid")
    lu.assertStrContains(piped("'goes on'", "-i " .. path), "\ngoes on\n")
  end)
end

function T.test_a_failure_that_the_script_did_not_wait_for_fails_the_command()
  local code = "cg.kernel(function(v) v[2] = 1 end):over(1)(cg.zeros(1))"
  local output, status = shell.with_file(code, function(path)
    return piped("", path)
  end)
  lu.assertEquals(status, 1)
  lu.assertStrContains(output, ":1: index 2 is out of range")
  lu.assertNotStrContains(output, "bin/cudagrid")
end

function T.test_the_command_explains_itself()
  for arguments, want in pairs {
    ["--help"] = { "usage: cudagrid", 0 },
    ["--version"] = { "cudagrid " .. cg.info().version .. "\n", 0 },
    ["--nope"] = { "'--nope'", 2 },
    ["-i"] = { "usage: cudagrid", 2 },
    ["no/such.lua"] = { "cudagrid: cannot open no/such.lua", 1 },
  } do
    local output, status = piped("", arguments)
    lu.assertStrContains(output, want[1])
    lu.assertEquals(status, want[2])
  end
end

function T.test_info_says_what_is_missing_even_with_a_broken_driver()
  local env =
    { CUDAGRID_DRIVER = "/no/driver.so", CUDAGRID_ZLIB = "/no/zlib.so" }
  local output = shell.must(command("--info", env))
  lu.assertStrMatches(
    output,
    "cudagrid .*cannot load CUDAGRID_DRIVER.*zlib: not found.*\ncpu "
      .. ".*Missing:.*  zlib: cannot load CUDAGRID_ZLIB.*"
  )
end

-- Calls f with `press(keys, words)`, which types at the prompt and waits for the words to
-- appear, after what was seen so far. It gives the command's exit status.
local function in_terminal(env, f)
  shell.needs_unix "pty; windows_spec.lua tests its console"
  shell.needs("util-linux's script", "command -v script")
  return shell.with_file("", function(log)
    local start = "unset LD_PRELOAD; TERM=xterm LC_ALL=C "
      .. "timeout 200 script -qefc %s /dev/null >%s; "
      .. 'echo "status $?" >>%s'
    local keyboard = assert(
      io.popen(
        start:format(shell.quote("exec " .. command("", env)), log, log),
        "w"
      )
    )
    local seen = 0
    local function press(keys, words)
      keyboard:write(keys)
      keyboard:flush()
      local deadline = cg.clock() + 100
      while true do
        local screen = shell.read(log):gsub("\r", "")
        local _, last = screen:find(words, seen + 1, true)
        if last then
          seen = last
          return
        end
        lu.assertTrue(
          cg.clock() < deadline,
          ("no %q in:\n%s"):format(words, screen)
        )
        shell.run "sleep 0.02"
      end
    end
    local ok, why = pcall(function()
      press("", "Try cg.help()")
      f(press)
    end)
    keyboard:close()
    if not ok then error(why, 0) end
    return tonumber(shell.read(log):match("status (%d+)\n$"))
  end)
end

local function needs_libedit()
  shell.needs_unix "libedit"
  lu.skipIf(not cg.info().libraries.libedit.path, "needs libedit")
end

local CTRL_C, CTRL_D, UP, LEFT = "\3", "\4", "\27[A", "\27[D"

-- What all terminals have, with an editor or without.
local function survives_mistakes(press)
  press("", "> ")
  press("k = cg.kernel(function(v)\n", "\n>> ")
  press("  v[cg.index()] = 6 * 7\n", "\n>> ")
  press("end)\n", "\n> ")
  press("v = cg.empty(2, 'i32') k:over(v)(v)\n", "\n> ")
  press("v\n", "{42, 42}\n> ")
  press("v[3]\n", "from 1 to 2, got 3\n> ")
  press("#'žluť' * 111\n", "666\n> ")
  press("function never(\n", "\n>> ")
  press("half a line", "half a line")
  press(CTRL_C, "\n> ")
  press("never, 1 + 1\n", "nil\t2\n> ")
  for _ = 1, 4 do
    press("print('lo' .. 'oping') while true do end\n", "looping\n")
    press(CTRL_C, "interrupted\n> ")
  end
  press(
    "while true do print('try' .. 'ing') pcall(function() while true do end end) end\n",
    "trying\n"
  )
  press(CTRL_C, "trying\n")
  press(CTRL_C, "interrupted\n> ")
  press("v:sum()\n", "84\n> ")
  press(CTRL_D, "status")
end

function T.test_a_terminal_survives_mistakes_and_ctrl_c()
  needs_libedit()
  lu.assertEquals(in_terminal(nil, survives_mistakes), 0)
end

function T.test_without_libedit_the_prompt_says_so_and_works()
  lu.assertEquals(
    in_terminal({ CUDAGRID_LIBEDIT = "/no/libedit.so" }, function(press)
      press("", "lines cannot be edited, as cannot load CUDAGRID_LIBEDIT")
      survives_mistakes(press)
    end),
    0
  )
end

function T.test_ctrl_c_stops_a_kernel_of_the_cpu_device()
  lu.assertEquals(
    in_terminal({ CUDAGRID_DEVICE = "cpu" }, function(press)
      press("v = cg.zeros(1)\n", "\n> ")
      press(
        "cg.kernel(function(x) while x[1] == 0 do end end):over(1)(v)\n",
        "\n> "
      )
      press("print('wai' .. 'ting') cg.sync()\n", "waiting\n")
      shell.run "sleep 0.5"
      press(CTRL_C, "interrupted")
      press("", "\n> ")
      press("v:fill(55)[1]\n", "\n55")
      press("", "\n> ")
      press(CTRL_D, "status")
    end),
    0
  )
end

function T.test_the_third_ctrl_c_in_vain_ends_the_process()
  lu.assertEquals(
    in_terminal(nil, function(press)
      -- This search never leaves C, and so is out of any hook's reach.
      press(
        "print('wai' .. 'ting'); ('a'):rep(99):find(('a*'):rep(20) .. 'b')\n",
        "waiting\n"
      )
      shell.run "sleep 0.5"
      for _ = 1, 2 do
        press(CTRL_C, "^C")
        shell.run "sleep 0.2"
      end
      press(CTRL_C, "^Cstatus")
    end),
    130
  )
end

function T.test_tab_completes_names_and_lists_the_choices()
  needs_libedit()
  in_terminal(nil, function(press)
    press("", "> ")
    press("matrix = cg.iden\t", "tity")
    press("(3, 'i32')\n", "\n> ")
    press("local long_name = 100\n", "\n> ")
    press("long_\t", "name")
    press(" * matrix:cums\t", "um")
    press("(1):sum()\n", "600\n> ")
    press("'of ' ..matrix.dev\t", "ice")
    press(".ki\t", "nd")
    press("\n", "of " .. cg.device().kind .. "\n> ")
    press("cg.linalg.eig\t", "eigh      eigvalsh\n")
    press(CTRL_C, "\n> ")
    press("matrix:s\t", " set ") -- Fields such as `shape` are no methods.
    press("", "> matrix:s")
    press(CTRL_C, "\n> ")
    press("nothing.at.all\t", "all")
    shell.run "sleep 0.2"
    press("\n", "attempt to index")
    press("#next({ pr\t= 1 }) * 100 + #'a\tb'\n", "203\n> ") -- These tabs are pasted.
    press(CTRL_D, "status")
  end)
end

function T.test_a_file_that_is_no_history_is_left_alone()
  needs_libedit()
  shell.with_file("precious\n", function(path)
    in_terminal({ CUDAGRID_HISTORY = path }, function(press)
      press("", "> ")
      press("6 * 7\n", "42\n> ")
      press("1\n", "1\n> ")
      press("\18", "bck:") -- Ctrl-C also ends a search.
      press(CTRL_C, "\n> ")
      press(UP .. UP .. "\27[1~1\27[4~0\n", "1120\n> ")
      press(CTRL_D, "status")
    end)
    lu.assertEquals(shell.read(path), "precious\n")
  end)
end

function T.test_history_and_editing_also_reach_the_next_run()
  needs_libedit()
  shell.with_folder(function(folder)
    local env = { HOME = folder, CUDAGRID_HISTORY = "" }
    in_terminal(env, function(press)
      press("", "> ")
      press("#'é' * 21\n", "42\n> ")
      press(UP .. LEFT .. "0\n", "402\n> ")
      press(CTRL_D, "status")
    end)
    in_terminal(env, function(press)
      press("", "> ")
      press(UP .. UP .. "0\n", "420\n> ")
      press(CTRL_D, "status")
    end)
    lu.assertEquals(
      shell.must("stat -c %a " .. folder .. "/.cudagrid_history"),
      "600\n"
    )
  end)
end

return T
