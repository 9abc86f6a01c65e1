-- Has the compiler write its code for other GPUs than the one that runs it.
local support = require "support.common"

local gpus = {
  { sm = 61, most_shared = 48 * 1024 },
  { sm = 75, most_shared = 64 * 1024 },
  { sm = 80, most_shared = 163 * 1024 },
  { sm = 90, most_shared = 227 * 1024 }, -- Its driver is too old for wgmma.
  { sm = 90, most_shared = 227 * 1024, warpgroups = true },
}

-- Calls f, in which kernels are compiled for this GPU, or for the device if that is older.
function gpus.as(gpu, f, ...)
  local compile = support.private "cudagrid.kernel.compile"
  local ask = compile.ask
  function compile.ask(job, subject, signature)
    if job == "compile" then
      signature.sm = math.min(signature.sm, gpu.sm)
      signature.most_shared = math.min(signature.most_shared, gpu.most_shared)
      signature.warpgroups = signature.warpgroups and gpu.warpgroups
    end
    return ask(job, subject, signature)
  end
  local ok, result = pcall(f, ...)
  compile.ask = ask
  if not ok then error(result, 0) end
  return result
end

return gpus
