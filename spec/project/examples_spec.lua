-- The programs in examples/, each of which verifies its own results.
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local function example(command)
  return shell.lua() .. " examples/" .. command
end

-- For each example, arguments and what it then prints.
local COURSE = {
  vector_add = {
    [""] = "is out of range for 'x', whose shape is 100003",
    ["512"] = "no thread is spare",
    ["1"] = "cg.index(): verified",
  },
  matrix_add = {
    [""] = { "64x64", "15144 of 777000 elements differ", "unwritten" },
    ["16 32"] = "as the block divides the shape",
  },
  thread_ids = {
    [""] = "5040 ids, of which 1008 have thread x = 0",
    ["2 3"] = "{{0, 1, 2},\n {3, 4, 5}}",
  },
  subdomain = {
    [""] = { "rows and columns swapped", "t, y, x of 3x20x128: verified" },
    ["1"] = "3x20x1: verified",
  },
  thread_order = {
    [""] = { "41 42 43 44 57 58 59 60", "column-wise  verified" },
    ["33"] = "row-wise     verified",
  },
  matmul = { [""] = "bf16 tiles  verified", ["1"] = "shared      verified" },
  attention = { [""] = "x64: verified", ["1"] = "2x1x64: verified" },
  coulomb = {
    [""] = { "potential: 100%", "@", ": verified" },
    ["5 3"] = "3 atoms on 5x5x5: verified",
  },
  particles = {
    [""] = { "step 60: the temperature is", "particles: verified" },
    ["257"] = "257 particles: verified",
    ["1"] = "1 particles: verified",
  },
  subdivide = {
    [""] = "the input is untouched",
    ["2"] = "1536 points, 4608 edges, 3072 faces",
    ["0"] = "96 points, 288 edges, 192 faces",
  },
  kmeans = {
    [""] = { "unfused: verified", "fused sub mul sum argmin" },
    ["1"] = "\nfused: verified",
  },
  heat = { [""] = ": verified", ["1 2"] = "1x1 after 2 steps peaks at 0.04" },
  poisson = { [""] = { "@", ": verified" }, ["37"] = "37x37: verified" },
  conjugate_gradient = { [""] = ": verified", ["1"] = "1x1 in 25 iterations" },
}

for name, cases in pairs(COURSE) do
  T["test_" .. name] = function()
    for arguments, wanted in pairs(cases) do
      local output = shell.must(example(name .. ".lua " .. arguments))
      for _, words in ipairs(type(wanted) == "table" and wanted or { wanted }) do
        lu.assertStrContains(output, words)
      end
    end
    for _, bad in ipairs { "many", "-1" } do
      lu.assertStrContains(
        shell.run(example(name .. ".lua " .. bad)),
        "usage: " .. name
      )
    end
  end
end

function T.test_coulomb_and_poisson_save_their_pictures()
  shell.with_file("", function(path)
    shell.must(example("coulomb.lua 6 2 " .. path))
    lu.assertEquals(shell.read(path):sub(17, 24), "\0\0\0\6\0\0\0\6")
    shell.must(example("poisson.lua 32 " .. path))
    lu.assertEquals(shell.read(path):sub(17, 24), "\0\0\0\32\0\0\0\32")
  end)
end

local function particles(arguments)
  local program = shell.program "particles"
  shell.needs("Lua's library", "test -x " .. program:gsub("^wine ", ""))
  local sanitizer = "ASAN_OPTIONS=protect_shadow_gap=0:intercept_tls_get_addr=0"
  local command = "%s CUDAGRID_DEVICE=%s %s %s"
  return shell.must(command:format(sanitizer, shell.device, program, arguments))
end

function T.test_particles_fall_and_bounce()
  local y, speed = 1, 0
  for _ = 1, 120 do
    speed = speed - 9.8 / 120
    y = y + speed / 120
    if y < 0 then
      y, speed = -y, -0.9 * speed
    end
  end
  local output = particles("examples/host/bounce.lua")
  lu.assertStrContains(
    output,
    support.on_gpu() and "on the gpu" or "on the cpu"
  )
  lu.assertAlmostEquals(
    tonumber(output:match("frame 120: the mean height is (%S+)")),
    y,
    2e-4
  )
end

-- Each version of the script writes the next.
function T.test_the_host_reloads_and_survives()
  local script = [==[
    local cg = require "cudagrid"
    local function become(text) local f = io.open(arg_path, "w"); f:write(text); f:close() end
    local stray = cg.kernel(function(p) p[0][1] = 1 end)
    return function(particles, frame)
      if frame == 1 then Kept = particles; error("oops", 0) end
      if frame == 2 then Kept:fill(9) end
      if frame == 3 then stray:over(1)(particles) end
      if frame == 4 then cg.empty(2 ^ 30) end
      if frame == 5 then cg.load "ptx/vector.ptx" end
      if frame == 6 then become "this is no Lua" end
      if frame == 7 then
        become [[local raise = require("cudagrid").kernel(function(p) p[1][2] = p[1][2] + 1 end)
          return function(p) raise:over(1)(p) end]]
      end
    end]==]
  local output = shell.with_file("", function(path)
    shell.write(path, (script:gsub("arg_path", ("%q"):format(path))))
    return particles(path .. " 9 2")
  end)
  lu.assertStrMatches(
    output,
    table.concat({
      "running on the .pu\nframe 1: loaded",
      "\nframe 1: oops",
      "\nframe 2: script:6: the array was revoked by the host",
      "\nframe 3: script:3: index 0 is out of range",
      "\nframe 4: script:8: out of memory",
      "\nframe 5: script:9: cg.load is not allowed",
      "\nframe 7: script:1: ",
      "\nframe 8: loaded",
      "\nframe 9: the mean height is 2.0000\n",
    }, ".*")
  )
end

function T.test_pytorch()
  support.needs_gpu()
  local python = shell.python
  support.needs_plain_5_4()
  shell.needs("PyTorch", python .. " -c 'import torch'")
  local command = "%s examples/host/torch_host.py %s/cudagrid.so"
  lu.assertEquals(
    { shell.run(command:format(python, shell.build)) },
    { "verified\n", 0 }
  )
end

return T
