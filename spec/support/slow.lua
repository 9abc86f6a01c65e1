-- Makes work run late, so that a missing wait shows. A test that asserts that work is
-- still pending uses slow.gate, which depends on no timing. A test that itself waits
-- could not open a gate, so it uses slow.fill or slow.stall. Those keep a GPU busy for
-- some milliseconds, and the CPU device runs nothing until it is waited for anyway.
local cg = require "cudagrid"

local spin = cg.kernel [[function(a, x, turns)
  local waste = cg.f32(x)
  for _ = 1, turns do waste = waste * 0.999 + 1 end
  a[cg.index()] = waste >= 0 and x or 0
end]]

local slow = {}

-- Sets a vector to x, which must not be negative.
function slow.fill(a, x, milliseconds)
  local on_gpu = a.device.kind == "gpu"
  spin:over(a)(a, x, on_gpu and 400000 * (milliseconds or 5) or 1)
end

local scratch = {}

-- Delays the current stream alone.
function slow.stall(milliseconds)
  local stream = cg.use(cg.device())
  cg.use(stream)
  scratch[stream] = scratch[stream] or cg.empty(1)
  slow.fill(scratch[stream], 0, milliseconds)
end

-- The flag is reached through an address in memory, which cudagrid does not follow.
-- Otherwise setting the flag would first wait for the kernel that reads it.
local GATE = [[
.version 7.0
.target sm_60
.address_size 64
.visible .entry link(.param .u64 cell, .param .u64 flag) {
  .reg .b64 %cell, %flag;
  ld.param.u64 %cell, [cell]; ld.param.u64 %flag, [flag]; st.u64 [%cell], %flag;
}
.visible .entry wait(.param .u64 cell, .param .u32 turns) {
  .reg .pred %p; .reg .b32 %open, %turns; .reg .b64 %flag;
  ld.param.u64 %flag, [cell]; ld.u64 %flag, [%flag]; ld.param.u32 %turns, [turns];
again:
  ld.volatile.u32 %open, [%flag]; setp.ne.u32 %p, %open, 0; @%p ret;
  sub.u32 %turns, %turns, 1; setp.ne.u32 %p, %turns, 0; @%p bra again;
  st.volatile.u32 [%flag], 2;
}]]

local flags = {} -- These are kept, since nothing else ties a flag to its kernel.

-- Gives two functions for one use: `hold` stops the current stream until `release`.
-- Making them may wait for the device. A hold gives up after some seconds, so that a
-- wrong wait cannot hang the suite, and then `release` raises.
function slow.gate()
  local module, once = cg.load_string(GATE), { grid = 1, block = 1 }
  local cell, flag = cg.empty(1, "u64"), cg.pinned(1, "u32"):fill(0)
  local wait = module:kernel("wait"):with(once)
  module:kernel("link"):with(once)(cell, flag)
  flags[#flags + 1] = flag
  slow.stall(0) -- Loading a kernel waits for a GPU, so it must not happen in a hold.
  cg.sync()
  local function hold()
    wait(cell, cell.device.kind == "gpu" and 5000000 or 1)
  end
  local function release()
    assert(flag[1] == 0, "something waited for a stream that was held")
    flag[1] = 1
  end
  return hold, release
end

-- Calls f with a full collection before each of its lines.
function slow.collecting(f)
  local hook, mask, count = debug.gethook()
  debug.sethook(function()
    if debug.getinfo(2, "S").source:find("^@") then collectgarbage() end
  end, "l")
  local ok, why = pcall(f)
  debug.sethook(hook, mask, count)
  if not ok then error(why, 0) end
end

setmetatable(scratch, { __mode = "k" })
return slow
