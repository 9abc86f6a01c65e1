-- How a job starts and ends: under the wrong launcher, inside a host's MPI, and when a rank
-- fails, dies, or waits for one that never comes.
local launch = require "world.launch"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}

local JOIN = "local world = cg.world(); local rank, a = world.rank, cg.ones(2) "
local SIGNAL = [[
  local function signal(name, delay)
    os.execute(("(sleep %s; kill -%s $PPID) &"):format(delay, name))
  end ]]

-- The job must fail with these words, and no rank may get past the code. A rank that
-- sleeps would keep the job for a minute if nothing ended it.
local function fails(mpi, ranks, code, words, env)
  local sleep = "local function sleep() for _ = 1, 600 do os.execute 'sleep 0.1' end "
    .. "say 'survived' end "
  local output, status = launch.code(mpi, ranks, sleep .. SIGNAL .. code, env)
  lu.assertTrue(status ~= 0 and status ~= 124, output)
  lu.assertStrContains(output, words)
  lu.assertNotStrContains(output, "survived")
  return output
end

local tests = {}

function tests.an_error_ends_ranks_that_wait_and_ranks_that_work(mpi)
  for _, ending in ipairs { "error 'my mistake'", "os.exit(3)" } do
    local code = JOIN
      .. "world:barrier() if rank == 1 then %s elseif rank == 2 then sleep() end "
      .. "world:all_reduce(a) say 'survived'"
    local output = fails(mpi, 3, code:format(ending), "rank 1 ends the job")
    lu.assertNotStrContains(output, "has died")
    if ending:find "error" then lu.assertStrContains(output, "my mistake") end
  end
end

function tests.a_killed_rank_is_named(mpi)
  local code = JOIN
    .. "world:all_reduce(a) if rank == 1 then signal('KILL', 0) end "
    .. "if rank > 0 then sleep() end world:all_reduce(a) say 'survived'"
  local output = fails(mpi, 3, code, "rank 1 ")
  lu.assertNil(output:find "rank [02] ", output)
end

function tests.a_rank_that_has_ended_is_named(mpi)
  local code = JOIN .. "if rank == 0 then %s say 'survived' end"
  local words = " with f32, shape 2, but rank 1 has ended"
  fails(
    mpi,
    2,
    code:format "world:all_reduce(a)",
    "rank 0 calls all_reduce (sum)" .. words
  )
  fails(
    mpi,
    2,
    code:format "world:receive(a, 1)",
    "rank 0 calls receive from rank 1" .. words
  )
end

function tests.ranks_that_wait_for_each_other_get_an_error(mpi)
  local ring = "world:send(a, (rank + 1) % 3) say 'survived'"
  fails(
    mpi,
    3,
    JOIN .. ring,
    "rank 0 calls send to rank 1 with f32, shape 2, but "
      .. "rank 1 calls send to rank 2 with f32, shape 2, and so on in a ring"
  )
  local chain = [[
    if rank == 2 then world:barrier() else world:send(a, rank + 1) end
    say 'survived']]
  fails(
    mpi,
    3,
    JOIN .. chain,
    "rank 1 calls send to rank 2 with f32, shape 2, but rank 2 calls barrier"
  )
end

function tests.ctrl_c_ends_a_wait(mpi)
  local code = JOIN
    .. [[
    if rank == 1 then sleep() end
    signal("INT", 0.5)
    say(select(2, pcall(world.all_reduce, world, a)))
    say(select(2, pcall(world.barrier, world)))]]
  local words = "rank 0 was interrupted while it waited for other ranks"
  local output = fails(mpi, 2, code, "rank 0 ends the job: " .. words)
  lu.assertStrContains(output, "the world cannot be used any more: " .. words)
end

function tests.joining_ends_at_ctrl_c_and_at_its_time_limit(mpi)
  local code = [[
    if (os.getenv "PMIX_RANK" or os.getenv "PMI_RANK") == "1" then sleep() end
    %s cg.world()]]
  local limit = { CUDAGRID_JOIN_TIME_LIMIT = 2 }
  fails(mpi, 2, code:format "", "not every rank has joined within 2 s", limit)
  fails(mpi, 2, code:format "signal('INT', 2)", "interrupted while joining")
end

function tests.a_script_may_end_by_os_exit_with_work_queued(mpi)
  local code = JOIN
    .. [[
    local graph = cg.record(function() world:all_reduce(a) end)
    graph()
    if rank == 0 then world:send(a, 1) os.exit(0) end
    say(("got %d"):format(world:receive(a * 0, 0)[2]))]]
  local output, status = launch.code(mpi, 2, code)
  lu.assertEquals({ output, status }, { "got 2\n", 0 })
end

function tests.another_mpi_never_makes_worlds_of_one(mpi)
  local other = mpi == "mpich" and "libmpi.so.40" or "libmpich.so.12"
  shell.needs(
    "both MPIs",
    "command -v mpirun.mpich && command -v mpirun.openmpi"
  )
  local code = JOIN .. "say 'survived'"
  fails(
    mpi,
    2,
    code,
    "the launcher started 2 processes or more, but",
    { CUDAGRID_MPI = other }
  )
end

function tests.a_host_keeps_its_mpi(mpi)
  support.needs_plain_5_4()
  shell.needs(
    "mpi.h",
    ("mpicc.%s -x c -include mpi.h -E /dev/null && pkg-config lua5.4"):format(
      mpi
    )
  )
  local source = [[
    #include <lauxlib.h>
    #include <lualib.h>
    #include <mpi.h>
    static lua_State *run(const char *code) {
      lua_State *L = luaL_newstate();
      luaL_openlibs(L);
      if (luaL_dostring(L, code)) printf("%s\n", lua_tostring(L, -1));
      return L;
    }
    int main(int argc, char **argv) {
      int rank, one = 1, size = 0;
      MPI_Request request;
      MPI_Init(&argc, &argv);
      MPI_Comm_rank(MPI_COMM_WORLD, &rank);
      MPI_Irecv(&size, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &request);
      lua_State *first = run(argv[1]);
      lua_close(run(argv[1]));
      lua_close(first);
      lua_close(run(argv[1]));
      MPI_Send(&one, 1, MPI_INT, 1 - rank, 1, MPI_COMM_WORLD);
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      MPI_Finalize();
      lua_close(run(argv[1]));
      return size != 1;
    }]]
  local script = [[
    local cg = require "cudagrid"
    local world, a = cg.world(), cg.ones(1)
    world[world.rank == 0 and "send" or "receive"](world, a, 1 - world.rank)
    print("sum " .. world:all_reduce(a)[1])]]
  local output = shell.with_folder(function(folder)
    local build = "mpicc.%s %s $(pkg-config --cflags --libs lua5.4) -o %s/host"
    shell.must(
      build:format(mpi, shell.write(folder .. "/host.c", source), folder)
    )
    local run = "env CUDAGRID_DEVICE=%s LUA_CPATH='%s/?.so' %s/host %s"
    local printed, status = launch.command(
      mpi,
      2,
      run:format(shell.device, shell.build, folder, shell.quote(script))
    )
    lu.assertEquals(status, 0, printed)
    return printed
  end)
  for words, count in pairs {
    ["sum 2"] = 4,
    ["another Lua state of this process is using the world"] = 2,
    ["MPI has been finalized"] = 2,
  } do
    lu.assertEquals(select(2, output:gsub(words, "")), count, output)
  end
end

for name, test in pairs(tests) do
  for _, mpi in ipairs(launch.MPIS) do
    T[("test_%s_under_%s"):format(name, mpi)] = function()
      test(mpi)
    end
  end
end

function T.test_a_launcher_without_its_library_is_an_error()
  for name, value in pairs {
    OMPI_COMM_WORLD_SIZE = 2,
    PMI_SIZE = 1,
    PMIX_RANK = 0,
    SLURM_STEP_NUM_TASKS = 2,
  } do
    local env = { [name] = value, CUDAGRID_MPI = "absent.so" }
    local output = support.child("try(cg.world) try(cg.world)", env)
    lu.assertStrContains(output, "MPI is needed: cannot load CUDAGRID_MPI")
    lu.assertStrContains(output, name .. " shows a launcher")
  end
end

-- With this option, MPICH's launcher does not tell the count of all the ranks.
function T.test_a_launcher_that_tells_less_never_makes_worlds_of_one()
  launch.needs "openmpi"
  local env = { CUDAGRID_MPI = "libmpi.so.40" }
  fails(
    "mpich",
    "2 -pmi-port",
    JOIN .. "say 'survived'",
    "started 2 processes or more",
    env
  )
end

-- Stopping the launcher makes it find the error's text and the abort at once. It would
-- then drop the text in about one run of ten.
function T.test_a_slow_launcher_still_shows_the_error()
  support.needs_plain_5_4()
  local code = JOIN
    .. [[
    world:barrier()
    if rank == 1 then sleep() end
    local parent = io.open("/proc/self/status"):read("*a"):match "PPid:%s*(%d+)"
    os.execute(("kill -STOP %s; (sleep 0.2; kill -CONT %s) &"):format(parent, parent))
    error "my mistake"]]
  for _ = 1, 20 do
    fails("mpich", 2, code, "my mistake")
  end
end

function T.test_a_bad_time_limit_is_refused()
  local env = { PMI_SIZE = 2, CUDAGRID_JOIN_TIME_LIMIT = "soon" }
  lu.assertStrContains(support.child("try(cg.world)", env), "must be seconds")
end

-- The rest have the stand-in driver, with its two GPUs, and a stand-in for NCCL.
local function on_fakes(env)
  env.CUDAGRID_NCCL = env.CUDAGRID_NCCL or shell.build .. "/fake_nccl.so"
  return shell.fake(env)
end

local function printed_on_fakes(ranks, code, env)
  local output, status =
    launch.code("openmpi", ranks, code, on_fakes(env or {}))
  lu.assertEquals(status, 0, output)
  return output
end

function T.test_each_rank_gets_a_gpu_unless_one_was_chosen()
  local code = "say(tostring(cg.world()) .. ', using ' .. cg.device().id)"
  local detour = "cg.use(cg.use 'cpu') cg.use(cg.stream()) "
  local output = printed_on_fakes(3, detour .. code)
  for rank, gpu in pairs { [0] = 0, 1, 0 } do
    lu.assertStrContains(
      output,
      ("rank %d of 3 on gpu:%d, using gpu:%d"):format(rank, gpu, gpu)
    )
  end
  output = printed_on_fakes(2, code, { CUDAGRID_DEVICE = "gpu:1" })
  lu.assertStrContains(output, "rank 0 of 2 on gpu:1")
  output = printed_on_fakes(
    2,
    "cg.use 'gpu:0'"
      .. code
      .. "cg.use 'gpu:1' say(select(2, pcall(cg.world().all_reduce, cg.world(), cg.ones(1))))"
  )
  lu.assertStrContains(output, "rank 1 of 2 on gpu:0")
  lu.assertStrContains(
    output,
    "the arrays of gpu:1 cannot reach the other ranks"
  )
end

function T.test_a_rank_that_has_lost_its_gpu_ends_the_job()
  local code = JOIN
    .. [[
    local fault = cg.load_string(%q):kernel("fault"):over(1)
    if rank == 0 then sleep() end
    fault()
    assert(not pcall(cg.sync))]]
  code = code:format(support.header .. support.entry("fault", "", ""))
  fails("openmpi", 2, code, "rank 1 ends the job: gpu:1 was lost", on_fakes {})
end

function T.test_even_shares_take_one_call_of_nccl()
  local code = JOIN
    .. [[
    world:all_gather(a)
    world:reduce_scatter(a)
    world:all_gather(cg.ones(rank + 1))
    world:reduce_scatter(cg.ones(3, "f64"), { op = "prod" })
    world:all_reduce(cg.ones(3, "c64"))
    world:exchange_halos(cg.ones { 3, 5 })]]
  lu.assertEquals(
    printed_on_fakes(2, code):gsub("fake_cuda: [^\n]*\n", ""),
    "AllGather 8 1\nReduceScatter 1 7\n(Broadcast 4 1\nBroadcast 8 1\n)"
      .. "(Reduce 2 8\nReduce 1 8\n)(AllReduce 6 7\n)(Send 20 1\nRecv 20 1\n)"
  )
end

function T.test_gpus_that_cannot_be_linked_end_the_job()
  local function fails_on_fakes(code, words, env)
    fails("openmpi", 2, code .. " say 'survived'", words, on_fakes(env))
  end
  fails_on_fakes(
    JOIN,
    "NCCL is needed: cannot load",
    { CUDAGRID_NCCL = "absent.so" }
  )
  fails_on_fakes(
    JOIN,
    "each rank needs a GPU of its own",
    { FAKE_NCCL = "init" }
  )
  fails_on_fakes(
    JOIN .. "sleep()",
    "linked: NCCL says 'code 6': a stand-in",
    { FAKE_NCCL = "link" }
  )
  fails_on_fakes(
    "if os.getenv 'PMIX_RANK' == '1' then cg.use 'cpu' end " .. JOIN,
    "rank 0 calls cg.world on a GPU, but rank 1 calls cg.world on the CPU device",
    {}
  )
end

return T
