-- What is particular to Windows: its paths, its DLLs, its console and its C libraries.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local raises = support.raises
local windows = shell.on_windows and require "windows"
local folder

function T.setUp()
  lu.skipIf(not windows, "is for Windows")
  folder = shell.new_folder()
end

function T.tearDown()
  if folder then shell.must("rm -rf " .. shell.quote(folder)) end
end

local function run(command)
  return shell.must(("cd %s && %s"):format(folder, command))
end

-- Wine shows the machine's files as the drive Z.
local function native(path)
  return "Z:" .. path:gsub("/", "\\")
end

-- Runs code in a child that first sets some variables, even ones that Wine would replace.
local function with_variables(variables, code, env)
  local lines = {}
  for name, value in pairs(variables) do
    lines[#lines + 1] = ("require('windows').set_variable(%q, %q)\n"):format(
      name,
      value
    )
  end
  local text = table.concat(lines) .. "local cg = require 'cudagrid'\n" .. code
  return shell.with_file(text, function(script)
    return shell.must(shell.lua(env) .. " " .. script)
  end)
end

local function round_trip(path)
  for value = 1, 2 do
    cg.full(3, value):save(path)
    lu.assertEquals(cg.load_array(path)[3], value)
  end
end

-- Paths

function T.test_paths_are_in_utf8()
  run "mkdir 'données 行列'"
  round_trip(folder .. "/données 行列/ω🙂.npy")
  lu.assertEquals(run "ls -A données*", "ω🙂.npy\n")
  local picture = native(folder .. "/données 行列/я.png")
  cg.range(1, 4):reshape({ 2, 2 }):save_png(picture, { scale = 1 })
  lu.assertEquals(cg.load_image(picture).shape[1], 2)
  raises(
    "cannot read " .. folder .. "/行.npy: No such file",
    cg.load_array,
    folder .. "/行.npy"
  )
end

function T.test_a_kernel_finds_its_source_by_a_name_in_the_users_code_page()
  shell.write(
    folder .. "/script",
    [[
    local cg = require "cudagrid"
    local a = cg.zeros(1, "i32")
    cg.kernel(function(v) v[1] = 7 end):over(1)(a)
    print(a[1], arg[0]:byte(-5))]]
  )
  run "mv script José.lua"
  lu.assertEquals(
    shell.must(shell.lua() .. " " .. folder .. "/José.lua"),
    "7\t233\n"
  )
end

function T.test_a_path_may_be_longer_than_260_characters()
  local deep = (("n"):rep(100) .. "/"):rep(6)
  run("mkdir -p " .. deep)
  round_trip(folder .. "/" .. deep .. "../a.npy")
  round_trip("\\\\?\\" .. native(folder .. "/" .. deep .. "b.npy"))
  lu.assertEquals(
    run "find . -type f -printf '%f %d\\n' | sort",
    "a.npy 6\nb.npy 7\n"
  )
end

function T.test_what_is_no_file()
  local a = cg.ones(2)
  for path, words in pairs {
    NUL = "it is not a regular file",
    [native(folder)] = "it is not a regular file",
    [folder .. "/what?.npy"] = "Windows does not allow such a name",
    [folder .. "/missing/a.npy"] = "No such file",
    ["Q:\\a.npy"] = "No such file",
    [("n/"):rep(3000)] = "too long",
  } do
    raises(words, cg.load_array, path)
    raises(words, a.save, a, path)
  end
  lu.assertEquals(run "ls -A", "")
end

function T.test_a_file_that_is_open_is_kept_whole()
  local path, a = shell.write(folder .. "/a.npy", "old"), cg.ones(2)
  local file = assert(io.open(path, "rb"))
  raises(
    "cannot write " .. path .. ": it is open in some program",
    a.save,
    a,
    path
  )
  lu.assertEquals({ file:read "*a", run "ls -A" }, { "old", "a.npy\n" })
  file:close()
  round_trip(path)
end

function T.test_saving_waits_for_a_scanner()
  local path, a = shell.write(folder .. "/a.npy", "old"), cg.full(2, 5)
  cg.sync()
  windows.scan(path)
  a:save(path)
  lu.assertEquals({ cg.load_array(path)[2], run "ls -A" }, { 5, "a.npy\n" })
end

-- Wine keeps the rights of everyone as the last digit of a file's mode.
function T.test_who_may_use_a_file_is_kept()
  shell.write(folder .. "/a.npy", "old")
  for _, others in ipairs { "0", "4" } do
    run("chmod 66" .. others .. " a.npy")
    round_trip(folder .. "/a.npy")
    lu.assertEquals(
      run("stat -c %A a.npy"):sub(8, 9),
      others == "0" and "--" or "r-"
    )
  end
end

function T.test_an_entry_of_the_cache_that_others_may_write_is_not_used()
  local function compiled()
    local code = "print(cg.profile(function() return -cg.ones(3) end).compiled)"
    return support.child(code, { CUDAGRID_CACHE = folder .. "/cache" })
  end
  lu.assertEquals(
    { compiled(), compiled(), run "find cache -perm /o=rw" },
    { "1\n", "0\n", "" }
  )
  run "chmod o+w cache/*"
  lu.assertEquals({ compiled(), compiled() }, { "1\n", "0\n" })
end

function T.test_the_cache_is_among_the_users_local_data()
  local function compiled(named)
    return with_variables({
      LOCALAPPDATA = native(folder .. "/Лена/Local"),
      CUDAGRID_CACHE = named,
    }, "print(cg.profile(function() return -cg.ones(3) end).compiled)")
  end
  lu.assertEquals({ compiled "0", run "ls" }, { "1\n", "" })
  lu.assertEquals({ compiled "", compiled "" }, { "1\n", "0\n" })
  lu.assertStrMatches(run "ls Лена/Local/cudagrid", "%x+%.cudagrid\n")
end

function T.test_headers_by_backslashes_drives_and_any_case()
  support.needs_nvrtc()
  run "mkdir src lib"
  shell.write(
    folder .. "/lib/one.h",
    "#pragma once\nconst int ONE = 1;\nvoid on_host() {}\n"
  )
  shell.write(
    folder .. "/src/two.h",
    '#include "..\\LIB\\One.h"\nconst int TWO = 2;\n'
  )
  local source = [[#include "%s"
    #include "two.h"
    __global__ void k(int *out) { *out = ONE + TWO; }
    int main() {}]]
  shell.write(
    folder .. "/src/main.cu",
    source:format(native(folder .. "/lib/one.h"))
  )
  local out = cg.zeros(1, "i32")
  support.once(cg.load(native(folder .. "/src/main.cu")):kernel "k")(out)
  lu.assertEquals(out[1], 3)
end

function T.test_a_fault_names_a_source_whose_path_is_not_ascii()
  support.needs_nvrtc()
  run "mkdir 行列"
  local path = shell.write(
    folder .. "/行列/é.cu",
    "__global__ void k(int *a) { a[5] = 1; }"
  )
  local kernel = cg.load(native(path)):kernel "k"
  local message = support.raises_late(
    ("at PTX of %s:"):format(native(path)),
    support.once(kernel),
    cg.zeros(1, "i32")
  )
  lu.assertStrContains(message, " (" .. native(folder) .. "\\")
end

function T.test_a_long_has_32_bits_in_cuda_c()
  support.needs_nvrtc()
  local code = [==[
    local kernel = cg.compile [[
      #include <limits.h>
      #include <stdint.h>
      __global__ void k(long *a, long n) {
        printf("%ld %ld %lld %d\n", a[1] * n, LONG_MAX, LLONG_MAX, SIZE_MAX == (size_t)-1);
      }]]:kernel "k"
    kernel:with { grid = 1, block = 1 }(cg.array({ 1, -2 }, "i32"), 3)
    cg.sync()
    try(kernel:with { grid = 1, block = 1 }, cg.zeros(2, "i32"), 2 ^ 31)]==]
  lu.assertStrMatches(
    support.child(code),
    "%-6 2147483647 9223372036854775807 1\n.*i32.*"
  )
end

-- Libraries

function T.test_the_module_needs_only_windows_and_lua()
  local headers = shell.must("objdump -p " .. shell.build .. "/cudagrid.dll")
  local names = {}
  for name in headers:lower():gmatch("dll name: (%a+)") do
    names[#names + 1] = name
  end
  lu.assertItemsEquals(
    names,
    { "advapi", "bcrypt", "kernel", "lua", "msvcrt", "ntdll", "ws" }
  )
end

function T.test_the_module_outlasts_the_last_state_that_used_it()
  local code = [[
    require("host").run "return require('cudagrid').sync"
    io.write(require("windows").modules())]]
  lu.assertStrContains(shell.must(shell.inline(code)), "cudagrid.dll")
end

function T.test_messages_name_the_dlls()
  local code =
    "for _, each in pairs(cg.info().libraries) do print(each.problem) end"
  local output =
    with_variables({ PATH = "" }, code, shell.fake { FAKE_VERSION = 13000 })
  for _, words in ipairs {
    "no nvrtc64_130_0.dll or older is on PATH",
    "no cublas64_13.dll or older",
    "no cufft64_12.dll or older",
    "no cusolver64_12.dll or older",
  } do
    lu.assertStrContains(output, words)
  end
  output =
    with_variables({ PATH = "" }, "print(cg.info().libraries.libpng.problem)")
  lu.assertEquals(
    output,
    "no libpng16.dll or libpng16-16.dll is on PATH; install the package libpng "
      .. "from MSYS2 or conda-forge, or set CUDAGRID_PNG to its path\n"
  )
end

function T.test_where_a_library_of_the_toolkit_is_found()
  local function found(place, variables)
    run(("rm -rf ./*; mkdir -p '%s'"):format(place))
    shell.must(
      ("cp %s/fake_cublas.so '%s/%s/cublas64_11.dll'"):format(
        shell.build,
        folder,
        place
      )
    )
    local code = "io.write(cg.info().libraries.cublas.path or 'none')"
    return with_variables(variables, code, shell.fake())
  end
  for place, variables in pairs {
    ["v13 é/bin/x64"] = { CUDA_PATH = native(folder .. "/v13 é") },
    ["v12/bin"] = { CUDA_PATH = native(folder .. "/v12") },
    ["行 列"] = {
      PATH = ('C:\\none;;"%s"'):format(native(folder .. "/行 列")),
    },
  } do
    lu.assertEquals(
      found(place, variables),
      native(folder .. "/" .. place .. "/cublas64_11.dll")
    )
  end
  lu.assertEquals(found("bin", {}), "none")
end

function T.test_no_library_comes_from_the_current_folder_and_no_driver_from_path()
  shell.must(("cp %s/fake_cuda.so %s/nvcuda.dll"):format(shell.build, folder))
  local lua = shell.must("echo $PWD/" .. shell.build .. "/lua"):match("[^\n]*")
  local function problem(variables)
    return run(
      variables
        .. " "
        .. lua
        .. [[ -e 'print(require("cudagrid").info().driver.problem)']]
    )
  end
  lu.assertStrContains(
    problem("WINEPATH=Z:" .. folder),
    "nvcuda.dll is not in the system folder"
  )
  lu.assertStrContains(
    problem("CUDAGRID_DRIVER=nvcuda.dll"),
    "nvcuda.dll: it is missing"
  )
  lu.assertEquals(problem("CUDAGRID_DRIVER=./nvcuda.dll"), "nil\n")
end

function T.test_a_file_that_is_no_dll()
  local path = shell.write(folder .. "/a.dll", "text")
  local output =
    support.child("print(cg.info().driver.problem)", { CUDAGRID_DRIVER = path })
  lu.assertStrContains(output, path .. ": it is no DLL for x64")
end

function T.test_a_function_is_found_in_a_dll_that_the_library_uses()
  lu.assertStrMatches(
    windows.owner("libpng16.dll", "png_read_row"),
    ".*\\libpng16.dll"
  )
  lu.assertStrMatches(windows.owner("libpng16.dll", "inflate"), ".*\\zlib.dll")
end

-- The console

function T.test_colours_switch_the_console_to_escapes_and_utf8()
  local function seen(env)
    local code = [[
      local has_colours = cg.range(0, 1):heatmap():find("\27[38;2;", 1, true) ~= nil
      local page, takes_escapes = require("windows").console()
      print(("%s %d %s"):format(tostring(has_colours), page, tostring(takes_escapes)))]]
    return shell.in_terminal(code, env)
  end
  lu.assertEquals(seen { TERM = "" }, "true 65001 true\n")
  lu.assertEquals(seen { TERM = "dumb" }, "false 65001 false\n")
  lu.assertStrMatches(seen { NO_COLOR = 1 }, "false .*")
  local code = "io.stderr:write(require('cudagrid').range(0, 1):heatmap())"
  for _, output in ipairs { "/dev/null", folder .. "/file" } do
    lu.assertEquals(
      shell.must(shell.inline(code, { TERM = "xterm" }) .. " >" .. output),
      "..@@\n0 .:-=+*#%@ 1"
    )
  end
end

function T.test_the_prompt_reads_utf8_from_the_console()
  local code = [[
    require("windows").type('s = "é行🙂"\rf = io.open(path, "w") f:write(s) f:close()\r\26\r')
    path = %q
    cg.repl()
    print "ended"]]
  lu.assertStrContains(
    shell.in_terminal(code:format(folder .. "/typed")),
    "ended"
  )
  lu.assertEquals(shell.read(folder .. "/typed"), "é行🙂")
end

function T.test_progress_stays_on_one_line_of_the_console()
  local code = [[
    local a, clear = cg.zeros(4), cg.kernel "function(a) a[1] = 0 end"
    local function build() return clear:over(1) end
    cg.tune { space = { n = { 1, 2 } }, args = { a }, build = build }]]
  lu.assertStrMatches(
    shell.in_terminal(code),
    "[^\n]*setting 1 of 2[^\n]*setting 2 of 2[^\n]*"
  )
end

-- Wine's console loses one character after an interrupted read, which the space makes up for.
function T.test_ctrl_c_ends_a_read_or_an_entry_but_not_the_prompt()
  local code = [[
    require("windows").type "x = 1 +\r\a\3\a 6 * 7\rwhile true do end\r\a\3\a5 * 11\r\26\r"
    cg.repl()
    print(x, "ended")]]
  lu.assertStrMatches(
    shell.in_terminal(code),
    ".*>> .*42.*interrupted.*55.*nil.*ended.*"
  )
end

-- Arithmetic

function T.test_fma_is_exact_on_a_processor_without_it()
  local wrong = windows.wrong_fmas(300000)
  lu.skipIf(not wrong, "needs a processor with FMA, to compare with")
  lu.assertEquals(wrong, 0)
end

function T.test_integers_stay_exact_in_a_host_from_microsofts_compiler()
  lu.skipIf(not support.has_integers, "needs Lua's integers")
  local first = math.tointeger(2 ^ 62) + 1
  windows.narrow_long_doubles()
  lu.assertEquals(
    cg.range(first, first + 2):totable(),
    { first, first + 1, first + 2 }
  )
end

return T
