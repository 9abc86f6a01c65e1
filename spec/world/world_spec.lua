-- The calls of a world: alone, and as 1, 2 and 3 ranks under each MPI.
local cg = require "cudagrid"
local checks = require "world.checks"
local launch = require "world.launch"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises, world = support.raises, cg.world()
local T = {}

for name, check in pairs(checks) do
  T["test_alone_" .. name] = check
end

local EVERY_CHECK = [[
  local checks, names = require "world.checks", {}
  for name in pairs(checks) do names[#names + 1] = name end
  table.sort(names)
  for _, name in ipairs(names) do checks[name]() end
  say(("%s passed %d"):format(tostring(cg.world()), #names))]]

for _, mpi in ipairs(launch.MPIS) do
  for size = 1, 3 do
    T[("test_%d_under_%s"):format(size, mpi)] = function()
      local output, status = launch.code(mpi, size, EVERY_CHECK)
      lu.assertEquals(status, 0, output)
      for rank = 0, size - 1 do
        local line = "rank %d of %d on %s:?%%d* passed [1-9]"
        lu.assertNotNil(
          output:find(line:format(rank, size, cg.device().kind)),
          output
        )
      end
    end
  end

  -- With 2 rows the third rank has none.
  T["test_the_example_gives_one_answer_under_" .. mpi] = function()
    for _, arguments in ipairs { "37 21", "2 3" } do
      local command = shell.lua() .. " examples/heat.lua " .. arguments
      local answer = shell.must(command):match "[^\n]*: verified\n"
      for size = 2, 3 do
        local output, status = launch.command(mpi, size, command)
        lu.assertEquals(status, 0, output)
        lu.assertStrContains(output, answer .. size .. " x ")
      end
    end
  end
end

function T.test_alone_a_script_is_a_world_of_one_and_opens_no_library()
  lu.assertEquals({ world.rank, world.size }, { 0, 1 })
  lu.assertIs(world.device, cg.device())
  lu.assertIs(cg.world(), world)
  lu.assertEquals(tostring(world), "rank 0 of 1 on " .. cg.device().id)
  local code = "cg.world():all_reduce(cg.ones(2)) print(%s)"
  -- A batch script of Slurm has the first two, and its interactive shell the last.
  local env = { SLURM_NTASKS = 4, SLURM_PROCID = 0, SLURM_STEP_NUM_TASKS = 1 }
  local libraries = support.child(code:format(shell.loaded_libraries), env)
  lu.assertNotStrContains(libraries, "libmpi")
  lu.assertNotStrContains(libraries, "libnccl")
end

function T.test_bad_arguments_are_refused()
  local a, gone = cg.ones { 3, 2 }, cg.ones(2)
  gone:free()
  for _, name in
    ipairs(require "support.words" [[all_reduce reduce_scatter broadcast
    all_gather all_to_all send receive exchange_halos]])
  do
    local wanted = ("argument #1 of '%s' must be a live array"):format(name)
    raises(wanted, world[name], world, gone)
    raises("upload it with cg.array", world[name], world, { 1 })
    raises("write ':' before it", world[name], a)
  end
  raises("{keepdims = true}", world.all_reduce, world, a:sum())
  raises("too many arguments", cg.world, 1)
  raises("too many arguments", world.all_gather, world, a, 1)
  raises("did you mean 'all_reduce'", support.get, world, "allreduce")
  raises("cannot assign", support.set, world, "rank", 1)
  raises("the count must be", world.share, world, -1)
  raises("the rank must be", world.share, world, 5, 1)
  raises("the root must be", world.broadcast, world, a)
  raises("the root must be", world.broadcast, world, a, 1)
  raises("the rank must be", world.receive, world, a, 1)
  raises("'send' needs another rank than this one, 0", world.send, world, a, 0)
  raises("option 'op' must be", world.all_reduce, world, a, { op = "mean" })
  raises("'axis'", world.all_reduce, world, a, { axis = 1 })
  raises(
    "not defined for complex",
    world.all_reduce,
    world,
    a:astype "c64",
    { op = "max" }
  )
  raises("read-only", world.all_reduce, world, a:broadcast_to { 2, 3, 2 })
  for _, name in ipairs { "reduce_scatter", "all_to_all", "exchange_halos" } do
    raises("has no axes", world[name], world, cg.ones {})
  end
  local function halos(words, options)
    raises(words, world.exchange_halos, world, a, options)
  end
  halos("two halos of width 2, but got shape 3x2", { width = 2 })
  halos("option 'width' must be", { width = -1 })
  halos("option 'periodic' must be true or false", { periodic = 1 })
  raises("cannot wait at a barrier inside cg.record", cg.record, function()
    world:barrier()
  end)
  lu.assertStrContains(
    support.child "try(cg.record, cg.world) cg.world()",
    "cannot be inside cg.record"
  )
end

function T.test_running_out_of_lua_memory_leaks_nothing()
  support.starve [[
    local cg = require "cudagrid"
    cg.use "cpu"
    return function() assert(#cg.world():all_gather(cg.ones(2)) == 2) end]]
end

-- The order is that of examples/heat.lua. The interior must not wait for the halos, even
-- once the arrays have more uses than their storage keeps apart.
function T.test_the_interior_overlaps_the_halos()
  local border, from, to = cg.stream(), cg.zeros { 12, 6 }, cg.zeros { 12, 6 }
  local band = cg.fuse(function(top, bottom)
    local function at(a, down, right)
      return a:slice(
        { top + 1 + down, bottom + 1 + down },
        { 2 + right, 5 + right }
      )
    end
    local around = at(from, -1, 0)
      + at(from, 1, 0)
      + at(from, 0, -1)
      + at(from, 0, 1)
    at(to, 0, 0):copy_from(at(from, 0, 0) + around)
  end)
  for last = 2, 9 do
    local hold, release = require("support.slow").gate()
    for step = 1, last do
      local main = cg.use(border)
      if step == last then hold() end
      world:exchange_halos(from, { periodic = true })
      band(1, 1)
      band(10, 10)
      cg.use(main)
      band(2, 9)
      from, to = to, from
    end
    cg.sync()
    release() -- This raises if the hold has had to give up.
    border:sync()
  end
end

return T
