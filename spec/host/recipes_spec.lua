-- Runs each recipe of docs/hosts.md in its host, and the example for LÖVE.
local cg = require "cudagrid"
local lu = require "luaunit"
local markdown = require "support.markdown"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local ROOT = shell.run("pwd"):match("[^\n]*")
local BUILD = ROOT .. "/" .. shell.build
local SUM = "338350"

local RECIPES = {}
for _, block in ipairs(markdown.parse(shell.read("docs/hosts.md")).blocks) do
  local is_job = block.text:find("return function(wait)", 1, true)
  RECIPES[is_job and "job" or block.marks[1] or block.kind] = block.text
end

-- This goes before the manual's job.lua. It makes the work take a while on a GPU too, and
-- has the job fail unless the host's timer, which calls `tick`, fired during the wait.
local WATCH = [[
  local cg, ticks = require "cudagrid", 0
  local event, verify = cg.event, cg.verify
  local spin = cg.kernel "function(a, n) for _ = 1, n do a[1] = a[1] * 0.5 + 1 end end"
  rawset(_G, "tick", function() ticks = ticks + 1 end)
  function cg.event()
    spin:over(1)(cg.zeros(1), %d)
    ticks = 0
    return event()
  end
  function cg.verify(...)
    assert(ticks >= %d, "the timer stood still")
    return verify(...)
  end ]]

-- Each host runs twice: on the CPU device, and on a GPU or else a driver that is as late.
local function each_device(test)
  lu.skipIf(shell.build:find("sanitized"), "needs a build with no sanitizer")
  local late = support.on_gpu() and ""
    or "CUDAGRID_DRIVER=" .. shell.quote(BUILD .. "/late_cuda.so")
  for device, driver in pairs { cpu = "", gpu = late } do
    shell.with_folder(function(folder)
      local turns = device == "gpu" and support.on_gpu() and 4e7 or 1
      local watch = WATCH:format(turns, device == "gpu" and 3 or 0)
      shell.write(folder .. "/job.lua", watch:gsub("\n", " ") .. RECIPES.job)
      local start = ("cd %s && export HOME=$PWD CUDAGRID_DEVICE=%s %s LUA_CPATH=%s && "):format(
        shell.quote(folder),
        device,
        driver,
        shell.quote(BUILD .. "/?.so;" .. (os.getenv("LUA_CPATH") or ";"))
      )
      test(folder, start)
    end)
  end
end

local function needs_embedded(program, command)
  shell.needs_unix("use for Linux's " .. program)
  lu.skipIf(not rawget(_G, "jit"), "needs the build for LuaJIT")
  shell.needs(program, command)
end

local function needs_module(name)
  shell.needs(name, shell.inline(("require %q"):format(name)))
end

-- Runs a recipe between two pieces of code, and wants the job's sum so many times.
local function check(recipe, command, before, after, times)
  each_device(function(folder, start)
    local code = "require 'job'; " .. before .. "\n" .. recipe .. after
    shell.write(folder .. "/script.lua", code)
    local output =
      shell.must(start .. "timeout 120 " .. command .. " </dev/null")
    lu.assertEquals((output:gsub("%s", "")), SUM:rep(times or 1))
  end)
end

local LUA = shell.quote(BUILD .. "/lua") .. " script.lua"

function T.test_cqueues()
  needs_module "cqueues"
  local timer = [[
    local new, sleep = require("cqueues").new, require("cqueues").sleep
    require("cqueues").new = function()
      local queue = new()
      return queue:wrap(function()
        repeat sleep(0.005) tick() until queue:count() == 1
      end)
    end]]
  check(RECIPES.cqueues, LUA, timer, "", 2)
end

local LUV_TIMER = [[
  local timer = require("luv").new_timer()
  timer:start(5, 5, tick)
  timer:unref()]]

function T.test_luv()
  needs_module "luv"
  check(RECIPES.luv, LUA, LUV_TIMER, "", 2)
end

function T.test_tarantool()
  needs_embedded "tarantool"
  local timer = [[
    local fiber = require "fiber"
    fiber.create(function() while true do fiber.sleep(0.005) tick() end end)]]
  check(RECIPES.tarantool, "tarantool script.lua", timer, "os.exit(0)")
end

function T.test_neovim()
  needs_embedded "nvim"
  local command = "nvim --headless --clean -c 'luafile script.lua' -c 'quit!'"
  local before = [[
    package.loaded.luv = vim.loop
    local printed = 0
    local function print(sum) io.write(sum) printed = printed + 1 end
  ]] .. LUV_TIMER
  local after = "vim.wait(100000, function() return printed == %d end)"
  check(RECIPES.neovim, command, before, after:format(1))
  check(
    RECIPES.luv:gsub("uv%.run%(%)", ""),
    command,
    before,
    after:format(2),
    2
  )
end

-- Debian's module for nginx needs a LuaJIT that cannot be installed beside the usual one.
-- So NGINX_ROOT may name a folder into which those packages have been unpacked.
local NGINX = [[
  root=${NGINX_ROOT:-}; libraries=$(echo "$root"/usr/lib/*-linux-*)
  modules="$root/usr/lib/nginx/modules"
  LUA_PATH="$root/usr/share/lua/5.1/?.lua;;" LD_LIBRARY_PATH="$libraries:$LD_LIBRARY_PATH" \
    timeout 120 "$root/usr/sbin/nginx" -p "$PWD" -c nginx.conf -e errors -g "daemon off; pid pid;
      user $(id -un) $(id -gn); env CUDAGRID_DRIVER; env LD_LIBRARY_PATH;
      load_module $modules/ndk_http_module.so; load_module $modules/ngx_http_lua_module.so;" &
  master=$! workers=0
  while [ $workers != 2 ] && kill -0 $master; do
    curl -s --noproxy '*' -D headers http://127.0.0.1:PORT/ || { sleep 0.1; continue; }
    grep Worker headers >>workers && workers=$(sort -u workers | wc -l)
  done
  kill $master; wait $master; grep -v '\[warn\]' errors
  [ $workers = 2 ]
]]

local NGINX_HTTP = [[http {
  access_log off;
  client_body_temp_path temp; proxy_temp_path temp; fastcgi_temp_path temp;
  uwsgi_temp_path temp; scgi_temp_path temp;
  add_header Worker $pid always;
  init_worker_by_lua_block { ngx.timer.every(0.005, tick) }]]

function T.test_nginx_with_two_workers()
  needs_embedded(
    "nginx's module for Lua",
    'ls "$NGINX_ROOT"/usr/lib/nginx/modules/ngx_http_lua_module.so'
  )
  shell.needs "curl"
  each_device(function(folder, start)
    -- These ports lie below those that the system hands out by itself.
    local port =
      tostring(20000 + tonumber(shell.must("echo $$")) % 10000):match("%d+")
    local conf = RECIPES.nginx:gsub("8080", port):gsub("http {", NGINX_HTTP)
    shell.write(folder .. "/nginx.conf", conf)
    local output = shell.must(start .. "true\n" .. NGINX:gsub("PORT", port))
    lu.assertEquals((output:gsub(SUM .. "\n", "")), "")
    lu.assertStrContains(output, SUM .. "\n" .. SUM)
  end)
end

-- Zips a game and removes its source, so that only LÖVE can find the text of its kernels.
-- After an error LÖVE would show it and wait, so the game is made to end instead.
local function play(folder, main, arguments)
  needs_embedded "love"
  lu.skipIf(shell.build:find("sanitized"), "needs a build with no sanitizer")
  shell.needs "xvfb-run"
  shell.needs "zip"
  shell.write(folder .. "/main.lua", main)
  shell.write(
    folder .. "/conf.lua",
    [[
    function love.conf(t) t.modules.audio = false end
    function love.errorhandler(why) print(why) os.exit(1) end]]
  )
  local command = "cd %s && zip -qm game.love main.lua conf.lua && HOME=$PWD XDG_RUNTIME_DIR=$PWD "
    .. "CUDAGRID_DEVICE=%s LUA_CPATH=%s timeout 200 xvfb-run -a love game.love %s"
  return shell.must(
    command:format(
      shell.quote(folder),
      shell.device,
      shell.quote(BUILD .. "/?.so"),
      arguments
    )
  )
end

function T.test_love_shows_what_a_kernel_paints()
  local ending = [[
    function love.update()
      if frame ~= 2 then return end
      love.graphics.captureScreenshot(function(window)
        local shown = cg.from_bytes(window:getString(), { 600, 800, 4 }, "u8")
        local corner = shown:slice({ 1, 64 }, { 1, 128 })
        cg.verify(corner, cg.from_function({ 64, 128, 4 }, function(i, j, k)
          return ({ 4 * i - 1, 2 * j - 1, 3, 255 })[k]
        end, "u8"))
        print "verified"
        love.event.quit()
      end)
    end]]
  lu.assertStrContains(
    shell.with_folder(function(folder)
      return play(folder, RECIPES.love .. ending, "")
    end),
    "verified\n"
  )
end

function T.test_the_example_for_love_makes_waves()
  shell.with_folder(function(folder)
    local output =
      play(folder, shell.read("examples/host/love/main.lua"), "12 rain.png")
    lu.assertStrContains(output, ": verified\n")
    local green = cg.load_image(folder .. "/rain.png"):slice({}, {}, 2)
    lu.assertEquals(tostring(green.shape), "540x960")
    -- The one drop fell in the middle, and the corners still show only two kinds of tile.
    local middle, corner =
      green:slice({ 200, 340 }, { 410, 550 }),
      green:slice({ 1, 100 }, { 1, 200 })
    lu.assertTrue(middle:max() - middle:min() > 100)
    lu.assertEquals({ corner:min(), corner:max() }, { 102, 122 })
  end)
end

return T
