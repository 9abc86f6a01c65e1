-- A kernel's `print`, which adds a line to its device's ring in page-locked
-- memory. The driver's printf would drop lines in silence. See src/runtime/printer.h.
local abi = require "cudagrid.abi"

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

-- A line takes its place only once it is admitted, so a lost one leaves no gap.
-- The code is inline because in a function the JIT would not join a warp's
-- atomics into one, and each crosses the bus. A GPU ignores the pmevent, at
-- which the CPU device has the line printed. src/kernel/module.c looks for the
-- label $line_lost.
local LINE = [[
{
  .reg .pred %full;
  .reg .b32 %tag, %half<2>;
  .reg .b64 %slot, %ring, %at, %word;
  ld.param.u64 %slot, [$place+<slot>];
  ld.global.u64 %ring, [%slot+<ring>];
  ld.global.cv.u64 %word, [%ring+<limit>];
  atom.global.add.u64 %at, [%ring+<admitted>], <count>;
  add.u64 %at, %at, <count>;
  setp.gt.u64 %full, %at, %word;
  @%full bra $line_lost;
  atom.global.add.u64 %at, [%ring+<reserved>], <count>;
  cvt.u32.u64 %tag, %at;
  ld.global.u64 %word, [%ring+<mask>];
  and.b64 %at, %at, %word;
  mad.lo.u64 %at, %at, 8, %ring;
  <stores>
  pmevent 0;
  bra $line_done;
  $line_lost:
  red.global.add.u64 [%ring+<admitted>], -<count>;
  red.global.add.u64 [%slot+<lost>], 1;
  $line_done:
  }]]

function Emitter.effects.print(out, call)
  local stores, count = {}, 0
  local function write(format, ...)
    stores[#stores + 1] = format:format(...)
  end
  local function add_cell(half)
    write("mov.b64 %%word, {%s, %%tag};", half)
    write(
      "st.volatile.global.b64 [%%at+%d], %%word;",
      abi.ring.cells + 8 * count
    )
    count = count + 1
  end
  local function add_word(...)
    write(...)
    write("mov.b64 {%%half0, %%half1}, %%word;")
    add_cell("%half0")
    add_cell("%half1")
  end

  write(
    "mov.u32 %%half0, %d;",
    out:number_of(call.format) * abi.LINE_RADIX + #call.args
  )
  add_cell("%half0")
  add_word("ld.param.u64 %%word, [$place];")
  for _, arg in ipairs(call.args) do
    add_word(
      arg.type == "bool" and "selp.b64 %%word, 1, 0, %s;"
        or "mov.b64 %%word, %s;",
      out:operand(arg, 64)
    )
  end
  local holes = setmetatable({
    slot = abi.place.slot,
    ring = abi.slot.ring,
    lost = abi.slot.lost,
    count = count,
    stores = table.concat(stores, "\n  "),
  }, { __index = abi.ring })
  out:write(call, "%s", (LINE:gsub("<(%a+)>", holes)))
end
