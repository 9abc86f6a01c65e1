-- Two ranks beside the same calls of NCCL from C, and a step of examples/heat.lua.
local cg = require "cudagrid"
local measure = require "measure"

-- Each rank sees one GPU, since the C side uses the first. Two ranks can share a card
-- only if NCCL takes them for different machines, and they then talk through sockets.
local RANK = #cg.devices() > 2 and "CUDA_VISIBLE_DEVICES=$OMPI_COMM_WORLD_RANK"
  or "NCCL_HOSTID=$OMPI_COMM_WORLD_RANK NCCL_SOCKET_IFNAME=lo NCCL_IB_DISABLE=1 NCCL_RAS_ENABLE=0"
local MPIRUN = "OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1 "
  .. "mpirun --bind-to none -n 2 sh -c '%s exec %sbench/ranks.lua %s' </dev/null"

local figures = measure.once(function()
  local command = MPIRUN:format(RANK, measure.lua, measure.build)
  local text, found = measure.peer("mpi", measure.output, command), {}
  for name, value in (text or ""):gmatch "(%S+) (%S+)\n" do
    found[name] = tonumber(value)
  end
  return found
end)

for _, case in ipairs {
  { "all_reduce of 4 bytes, us", "small", 1e6, 1.1 },
  { "all_reduce of 64 MiB, ms", "large", 1e3, 1.1 },
  { "queueing that of 4 bytes, us", "queued", 1e6 },
  { "queueing exchange_halos, us", "halos", 1e6 },
  { "barrier, us", "barrier", 1e6 },
} do
  measure.row("2 ranks, " .. case[1], function()
    local ours, c = figures()[case[2] .. ".ours"], figures()[case[2] .. ".c"]
    return {
      scale = case[3],
      ours = ours,
      c = c,
      against = c,
      of = "C",
      most = case[4],
    }
  end)
end

-- The small plate shows what the CPU takes to queue a step.
for _, side in ipairs { 64, 16384 } do
  measure.row(("1 rank, a step of heat on %d^2, us"):format(side), function()
    local command = ("%sexamples/heat.lua %d 1000"):format(measure.lua, side)
    return { ours = tonumber(measure.output(command):match "(%S+) us a step") }
  end)
end
