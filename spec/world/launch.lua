-- Starting several ranks, with either MPI. On a GPU they share the one card, which NCCL
-- allows only if it takes them for different machines.
local shell = require "support.shell"

local launch = { MPIS = { "openmpi", "mpich" } }

launch.SETTINGS = table.concat({
  "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1",
  "OMPI_MCA_rmaps_base_oversubscribe=1 OMPI_MCA_hwloc_base_binding_policy=none",
  "PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe",
  "NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0",
  "LSAN_OPTIONS=detect_leaks=0", -- Both MPIs leak.
}, " ")

function launch.needs(mpi)
  shell.needs_unix "MPI"
  shell.needs("mpirun." .. mpi)
end

-- Runs a command as so many ranks. Gives the output and the status.
function launch.command(mpi, ranks, command)
  launch.needs(mpi)
  local apart = [[sh -c 'NCCL_HOSTID=rank$PMIX_RANK$PMI_RANK exec "$@"' sh]]
  local line = "%s timeout 600 mpirun.%s -n %s %s %s </dev/null"
  return shell.run(line:format(launch.SETTINGS, mpi, ranks, apart, command))
end

-- Does that for code, which has `cg` and the specs' helpers, and prints whole lines.
function launch.code(mpi, ranks, code, env)
  launch.needs(mpi)
  local prelude = "local cg = require 'cudagrid'; io.stdout:setvbuf 'line'; "
    .. "local function say(line) io.write(line .. '\\n') end; "
    .. ("package.path = %q; "):format(package.path)
  return shell.with_file(prelude .. code, function(path)
    return launch.command(mpi, ranks, shell.lua(env) .. " " .. path)
  end)
end

return launch
