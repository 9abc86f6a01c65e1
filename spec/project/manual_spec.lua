-- Runs every fenced block of README.md and docs/, and follows every link.
--
-- Each block runs by itself, in a child and a scratch folder that has ptx/:
--   lua   as script.lua, with `cg` required for it if it does not do that
--   c     as host.c; without a main, or Lua's library, it is only compiled
--   sh    beside the files of the page's earlier blocks; but a line that starts
--         with `make` must be one that CI runs
--   prompt  has lines to type after "> " or ">> ", and what cg.repl then prints
--   text  is what the block before it, under the same heading, prints. If that
--         ends in an error, it has the message without the traceback.
-- Words after the kind, as in "lua nvrtc", name what it needs; see NEEDS. A block for
-- one of the HOSTS is left to spec/host/recipes_spec.lua.
local launch = require "world.launch"
local lu = require "luaunit"
local markdown = require "support.markdown"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local FILES = { lua = "script.lua", c = "host.c" }
local HOSTS = {
  love = true,
  nginx = true,
  tarantool = true,
  neovim = true,
  cqueues = true,
  luv = true,
}
local REQUIRE = 'local cg = require "cudagrid"'
local ROOT = shell.run("pwd"):match("[^\n]*")
local BUILD = ROOT .. "/" .. shell.build

local function run_in(folder, command)
  local script = "cd %s || exit; export CUDAGRID_DEVICE=%s CUDAGRID_CHECK=0 "
    .. "PATH=$PWD/bin:$PATH PKG_CONFIG_PATH=$PWD/lib/pkgconfig:$PKG_CONFIG_PATH\n%s\n"
  return shell.run(script:format(shell.quote(folder), shell.device, command))
end

local function needs_lua(version)
  return function()
    lu.skipIf(_VERSION < version, "needs " .. version)
  end
end

-- Each skips the test, or makes the scratch folder ready for it.
local NEEDS = {
  ["5.3"] = needs_lua("Lua 5.3"),
  ["5.4"] = needs_lua("Lua 5.4"),
  jit = function()
    lu.skipIf(not rawget(_G, "jit"), "needs LuaJIT")
  end,
  gpu = support.needs_gpu,
  nvrtc = support.needs_nvrtc,
}

function NEEDS.installed(folder)
  support.needs_plain_5_4()
  shell.needs("pkg-config's lua5.4", "pkg-config lua5.4")
  shell.must(
    "MAKEFLAGS= make install LUA=lua5.4 PREFIX=" .. shell.quote(folder)
  )
end

-- The ranks use the CPU device, since they could not all have a GPU.
function NEEDS.mpi(folder)
  launch.needs "openmpi"
  shell.must("mkdir -p " .. shell.quote(folder .. "/bin"))
  for name, command in pairs {
    lua = "CUDAGRID_DEVICE=cpu " .. shell.quote(BUILD .. "/lua"),
    mpirun = launch.SETTINGS .. " mpirun.openmpi </dev/null",
  } do
    local path = shell.write(
      folder .. "/bin/" .. name,
      ('#!/bin/sh\n%s "$@"\n'):format(command)
    )
    shell.must("chmod +x " .. shell.quote(path))
  end
end

-- Each gives what a block printed, and whether it ended as a block may.
local runners = {}

function runners.lua(block, folder, has_output)
  if not block.text:find(REQUIRE, 1, true) then
    shell.write(folder .. "/script.lua", REQUIRE .. " " .. block.text)
  end
  local lua = shell.quote(BUILD .. "/lua")
  local output, status =
    run_in(folder, lua .. [[ -e 'io.stdout:setvbuf "no"' script.lua]])
  local shown, errors = output:gsub("\nstack traceback:\n.*\t[^\n]*", "")
  -- The interpreter puts its own name before the message.
  shown = shown:gsub("%a?:?[^\n:]*: (script%.lua:%d+:)", "%1", errors)
  return shown, status == 0 or has_output and status == 1 and errors == 1
end

function runners.c(block, folder)
  local config = shell.read(BUILD .. "/config.mk")
  local libraries = config:match("LUA_LIBS %?= ([^\n]*)")
  local compile = ("cc -std=c11 -Wall -Wextra -Werror -I%s %s host.c"):format(
    shell.quote(ROOT .. "/src"),
    config:match("LUA_CFLAGS := ([^\n]*)")
  )
  local output, status = run_in(folder, compile .. " -c")
  lu.assertEquals(status, 0, output)
  if not block.text:find("int main(", 1, true) then return "", true end
  lu.skipIf(not libraries:find("%S"), "needs Lua's library")
  shell.needs_unix "use for this line of cc; examples_spec.lua runs a host"
  lu.skipIf(shell.build:find("sanitized"), "is for builds with no sanitizer")
  output, status = run_in(
    folder,
    ("cc host.o %s %s -ldl -lm -pthread -o host && ./host"):format(
      shell.quote(BUILD .. "/libcudagrid.a"),
      libraries
    )
  )
  return output, status == 0
end

function runners.prompt(block, folder)
  local typed = {}
  local shown = ("\n" .. block.text):gsub("\n>>? ([^\n]*)", function(line)
    typed[#typed + 1] = line
    return ""
  end)
  shell.write(folder .. "/typed", table.concat(typed, "\n"))
  local lua = shell.quote(BUILD .. "/lua")
  local output =
    run_in(folder, lua .. [[ -e 'require("cudagrid").repl()' <typed]])
  return output, "\n" .. output == shown:gsub("gpu:0", shell.device)
end

local function ci_runs(command)
  local ci = shell.read(".ci/run") .. shell.read(".ci/installs")
  local code = ci:gsub("\n *#[^\n]*", ""):gsub("%s", " ")
  return code:find(" " .. command .. " ", 1, true) ~= nil
end

function runners.sh(block, folder)
  local script = ("\n" .. block.text):gsub("\n(make[^\n]*)", function(line)
    local command = line:gsub(" +#.*", "")
    lu.assertTrue(ci_runs(command), "CI does not run: " .. command)
    return ""
  end)
  local output, status = run_in(folder, "set -e\n" .. script)
  return output, status == 0
end

local function output_of(blocks, i)
  local block, after = blocks[i], blocks[i + 1]
  return block.kind ~= "text"
    and after
    and after.kind == "text"
    and after.section == block.section
    and after.text
end

local function run_block(blocks, i, folder)
  local block, wanted = blocks[i], output_of(blocks, i)
  local runner = runners[block.kind]
  lu.assertNotNil(runner, ("nothing tests this '%s' block"):format(block.kind))
  for _, mark in ipairs(block.marks) do
    lu.assertNotNil(NEEDS[mark], "unknown mark: " .. mark)
    NEEDS[mark](folder)
  end
  shell.must(
    ("ln -s %s %s"):format(shell.quote(ROOT .. "/ptx"), shell.quote(folder))
  )
  for k = 1, i do
    local name = FILES[blocks[k].kind]
    if name then shell.write(folder .. "/" .. name, blocks[k].text) end
  end
  local output, ended_well = runner(block, folder, wanted)
  lu.assertTrue(ended_well, output)
  if wanted then
    lu.assertEquals(output, (wanted:gsub("gpu:0", shell.device)))
  end
end

-- By line, for each block that is not another's output.
local function tests_of(blocks)
  local tests = {}
  for i, block in ipairs(blocks) do
    local is_output = i > 1 and output_of(blocks, i - 1)
    if not is_output and not HOSTS[block.marks[1] or block.kind] then
      tests[block.line] = function()
        shell.with_folder(function(folder)
          run_block(blocks, i, folder)
        end)
      end
    end
  end
  return tests
end

local function is_broken(link, path)
  if link:find("^%a+:") then return false end
  local file, anchor = link:match("^([^#]*)#?(.*)")
  local target = file == "" and path or path:gsub("[^/]*$", "") .. file
  if select(2, shell.run("test -e " .. shell.quote(target))) ~= 0 then
    return true
  end
  return anchor ~= "" and not markdown.parse(shell.read(target)).anchors[anchor]
end

local pages = {}
for path in shell.run("ls README.md CHANGELOG.md docs/*.md"):gmatch("[^\n]+") do
  local page, name = markdown.parse(shell.read(path)), path:match("([^/]*)%.md")
  pages[path] = page
  for line, test in pairs(tests_of(page.blocks)) do
    T[("test_%s_line_%d"):format(name, line)] = test
  end
end

function T.test_every_link_leads_somewhere()
  local broken = {}
  for path, page in pairs(pages) do
    for _, link in ipairs(page.links) do
      if is_broken(link, path) then
        broken[#broken + 1] = path .. ": " .. link
      end
    end
  end
  table.sort(broken)
  lu.assertEquals(broken, {})
end

function T.test_the_readme_lists_every_page_and_example()
  local links = table.concat(pages["README.md"].links, "\n") .. "\n"
  for path in shell.must("ls docs/*.md examples/*.lua"):gmatch("[^\n]+\n") do
    lu.assertStrContains(links, path)
  end
end

function T.test_a_wrong_page_fails()
  for words, text in pairs {
    ["this 'python' block"] = "```python\npass\n```",
    ["this '' block"] = "- Item\n  ~~~\n  x\n  ~~~",
    ["this 'text' block"] = "```lua\nprint(1)\n```\n# Next\n```text\n1\n```",
    ["unknown mark: skip"] = "```lua skip\n```",
    ["stale"] = "```lua\nprint 'new'\n```\n```text\nstale\n```",
    ["oops"] = "```lua\nerror 'oops'\n```",
    ["undeclared"] = "```c\nint x = undeclared;\n```",
    ["CI does not run: make tea"] = "```sh\nmake tea # for two\n```",
    ["spilt"] = "```sh\necho spilt\nfalse\ntrue\n```",
  } do
    local blocks = markdown.parse(text).blocks
    lu.assertErrorMsgContains(words, function()
      for _, test in pairs(tests_of(blocks)) do
        test()
      end
    end)
  end
  lu.assertTrue(is_broken("nowhere.md", "docs/cpu.md"))
  lu.assertTrue(is_broken("cpu.md#nowhere", "docs/cpu.md"))
end

return T
