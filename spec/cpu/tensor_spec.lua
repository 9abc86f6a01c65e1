-- Whole products on tensor cores, compared with plain Lua, and what the CPU
-- device finds wrong in them. isa_spec.lua has their rounding.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local T = support.suite(nil, true)
local floor, numbered = math.floor, support.numbered

local KERNEL = [[
.version 8.0
.target sm_90a
.address_size 64
.extern .shared .align 1024 .b8 pool[];
.visible .entry k(.param .u64 from, .param .u64 to)
{
  .reg .pred %%q; .reg .b32 %%t, %%s, %%r<9>; .reg .f32 %%f<129>; .reg .b64 %%from, %%to, %%a, %%b;
  ld.param.u64 %%from, [from]; ld.param.u64 %%to, [to]; mov.u32 %%t, %%tid.x;
  %s
}]]

local function kernel(body, block, shared, options)
  if support.on_gpu() then
    lu.skipIf(cg.device().limits.capability[1] ~= 9, "needs sm_90")
  end
  local k = cg.load_string(KERNEL:format(body), options):kernel("k")
  return k:with { grid = 1, block = block, shared = shared }, k.checks
end

-- Rows, columns and places count from 0 here, as they do in PTX.
local function a_at(row, k)
  return (row * 7 + k * k * 3 + row * k) % 11 - 5
end

local function b_at(column, k)
  return (column * column + k * 5 + column * k * 2) % 13 - 6
end

local function store_sums(count)
  return ("mad.wide.u32 %%to, %%t, %d, %%to;"):format(4 * count)
    .. numbered(count, "st.global.f32 [%to + 4 * # - 4], %f#;")
end

-- Each thread's sums in turn, when a warp has 16 rows.
local function expected(threads, columns, depth)
  return support.list(threads * columns / 2, function(n)
    local t, i = floor((n - 1) / (columns / 2)), (n - 1) % (columns / 2)
    local row = floor(t / 32) * 16 + floor(t % 32 / 4) + floor(i % 4 / 2) * 8
    local column, sum = floor(i / 4) * 8 + t % 4 * 2 + i % 2, 0
    for k = 0, depth - 1 do
      sum = sum + a_at(row, k) * b_at(column, k)
    end
    return sum
  end)
end

function T.test_a_warp_multiplies_what_ldmatrix_loads()
  local rows = support.list(24 * 16, function(n)
    local row, k = floor((n - 1) / 16), (n - 1) % 16
    return row < 16 and a_at(row, k) or b_at(row - 16, k)
  end)
  local body =
    [[mov.u32 %s, pool; mad.lo.u32 %r1, %t, 24, %s; mad.wide.u32 %from, %t, 24, %from;
    cp.async.ca.shared.global [%r1], [%from], 8;
    cp.async.ca.shared.global [%r1 + 8], [%from + 8], 8;
    cp.async.ca.shared.global [%r1 + 16], [%from + 16], 8;
    cp.async.wait_all; bar.sync 0;
    and.b32 %r1, %t, 15; mad.lo.u32 %r1, %r1, 32, %s; and.b32 %r2, %t, 16; add.u32 %r1, %r1, %r2;
    and.b32 %r5, %t, 7; mad.lo.u32 %r5, %r5, 32, %s; and.b32 %r2, %t, 8;
    mad.lo.u32 %r5, %r2, 2, %r5;
    ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%r1, %r2, %r3, %r4}, [%r1];
    ldmatrix.sync.aligned.m8n8.x2.shared.b16 {%r5, %r6}, [%r5 + 512]; mov.f32 %f1, 0.0;
    mma.sync.aligned.m16n8k16.row.col.f32.TYPE.TYPE.f32 {%f1, %f2, %f3, %f4},
      {%r1, %r2, %r3, %r4}, {%r5, %r6}, {%f1, %f1, %f1, %f1};]]
  body = body .. store_sums(4)
  for _, dtype in ipairs { "f16", "bf16" } do
    local k, out = kernel(body:gsub("TYPE", dtype), 32, 768), cg.zeros(128)
    k(cg.array(rows, dtype), out)
    lu.assertEquals(out:totable(), expected(32, 8, 16))
  end
end

-- Warpgroups

local DEPTH, HALF = 64, 16384 -- A and B each have HALF bytes.
local MODES = { [16] = "0", [32] = "c", [64] = "8", [128] = "4" }

-- A matrix is cut into panels that are `width` bytes wide. In every 128 bytes,
-- the numbers of the 16-byte units are xored with the number of those 128.
local function lay_out(image, start, at, lines, width, transposed)
  local height = transposed and DEPTH or lines
  for line = 0, lines - 1 do
    for k = 0, DEPTH - 1 do
      local row, byte = transposed and k or line, 2 * (transposed and line or k)
      local place = (floor(byte / width) * height + row) * width + byte % width
      for bit = 4, 6 do
        if 2 ^ bit < width and floor(place / 2 ^ (bit + 3)) % 2 == 1 then
          place = place + 2 ^ bit * (1 - floor(place / 2 ^ bit) % 2 * 2)
        end
      end
      image[(start + place) / 2 + 1] = at(line, k)
    end
  end
end

-- The PTX that sets a register to the descriptor of depths from k.
local function describe(name, start, lines, width, transposed, k)
  local panel = (transposed and DEPTH or lines) * width
  local leading, stride = panel, 8 * width
  if transposed and width == 16 then
    leading, stride = stride, leading
  end
  start = start
    + (transposed and k * width or floor(2 * k / width) * panel + 2 * k % width)
  local text =
    "bfe.u32 %%r1, %%s, 4, 14; cvt.u64.u32 @, %%r1; add.u64 @, @, 0x%s000%04x%04x%04x;"
  return (
    text
      :format(MODES[width], stride / 16, leading / 16, start / 16)
      :gsub("@", "%%" .. name)
  )
end

local function copy_in(array)
  return ("mov.u32 %%s, %s;"):format(array)
    .. "mad.lo.u32 %r2, %t, 16, %s; mad.wide.u32 %from, %t, 16, %from;"
    .. numbered(
      2 * HALF / 2048,
      "cp.async.cg.shared.global [%r2 + 2048 * # - 2048], [%from + 2048 * # - 2048], 16;"
    )
    .. "cp.async.wait_all; fence.proxy.async.shared::cta; bar.sync 0;"
end

local function step(columns, adds, transposed)
  local text =
    "wgmma.mma_async.sync.aligned.m64n%dk16.f32.f16.f16 {%s}, %%a, %%b, %d, 1, 1, %s;"
  return text:format(
    columns,
    numbered(columns / 2, "%f#", ", "),
    adds,
    transposed and "1, 1" or "0, 0"
  )
end

local FENCE, COMMIT =
  "wgmma.fence.sync.aligned;", "wgmma.commit_group.sync.aligned;"
local WAIT = "wgmma.wait_group.sync.aligned 0;"

local function multiplies(start, columns, width, transposed, shared)
  local image = support.list(HALF, function()
    return 99
  end)
  lay_out(image, 0, a_at, 64, width, transposed)
  lay_out(image, HALF, b_at, columns, width, transposed)
  local body = start .. FENCE
  for k = 0, DEPTH - 1, 16 do
    body = body
      .. describe("a", 0, 64, width, transposed, k)
      .. describe("b", HALF, columns, width, transposed, k)
      .. step(columns, k == 0 and 0 or 1, transposed)
  end
  local out = cg.zeros(64 * columns)
  kernel(body .. COMMIT .. WAIT .. store_sums(columns / 2), 128, shared)(
    cg.array(image, "f16"),
    out
  )
  lu.assertEquals(out:totable(), expected(128, columns, DEPTH))
end

function T.test_a_warpgroup_multiplies_in_each_layout()
  for width in pairs(MODES) do
    multiplies(copy_in("pool"), 40, width, false, 2 * HALF)
    multiplies(copy_in("pool"), 128, width, true, 2 * HALF)
  end
end

function T.test_a_descriptor_finds_a_static_variable_among_others()
  local start = [[.shared .b8 before[100]; .shared .align 1024 .b8 tiles[32768];
    .shared .b8 after[9];
    st.shared.u8 [before], 1; st.shared.u8 [after], 1;]] .. copy_in("tiles")
  multiplies(start, 8, 128, false, 4096)
end

local PRODUCT = describe("a", 0, 64, 128, false, 0)
  .. describe("b", HALF, 8, 128, false, 0)
  .. FENCE
  .. "\n"
  .. step(8, 0)
  .. "\n"
  .. COMMIT

-- A thread that ended at its failure would leave the product without a lane.
function T.test_a_failed_check_is_reported_from_before_a_product()
  local stray = "setp.eq.u32 %q, %t, 5; @%q ld.global.u32 %r3, [%to + 4096];"
  local mma =
    "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r1, %r2}, {%r3}, {%t}, {%t, %t};"
  for product, wanted in pairs { [PRODUCT .. WAIT] = "some", [mma] = "all" } do
    local k, checks = kernel(copy_in("pool") .. stray .. product, 128, 2 * HALF)
    local image, out = cg.ones(HALF, "f16"), cg.zeros(512)
    lu.assertEquals(checks, wanted)
    support.raises_late("read outside argument #2", k, image, out)
  end
end

-- What the CPU device finds

local OVERWRITE =
  "setp.eq.u32 %q, %t, WHO; @%q st.shared.u16 [pool + 16386], 7;"

local function run(body, block, shared)
  support.using("cpu", function()
    local k =
      kernel(body, block or 128, shared or 2 * HALF, { unchecked = true })
    k(cg.ones(HALF, "f16"), cg.zeros(512))
    cg.sync()
  end)
end

local function finds(words, ...)
  return support.raises(words, run, ...)
end

function T.test_a_write_before_the_wait_is_a_race()
  local start = copy_in("pool") .. PRODUCT
  for _, thread in ipairs { 0, 127 } do
    local write = "bar.sync 0;"
      .. OVERWRITE:gsub("WHO", thread)
      .. "bar.sync 0;"
    local message =
      finds("race on dynamic shared memory", start .. write .. WAIT)
    lu.assertStrContains(message, "before the wait for the product that reads")
    finds("before the wait", start .. write)
    finds(
      "before the wait",
      start .. "wgmma.wait_group.sync.aligned 1;" .. write
    )
    run(start .. COMMIT .. "wgmma.wait_group.sync.aligned 1;" .. write)
    run(start .. WAIT .. write)
  end
end

function T.test_a_warp_waits_only_for_its_own_part()
  for _, thread in ipairs { 0, 127 } do
    local write = OVERWRITE:gsub("WHO", thread)
    finds(
      "has a race",
      copy_in("pool") .. PRODUCT .. "bar.sync 0;" .. WAIT .. write
    )
  end
end

function T.test_a_product_needs_its_matrices_written()
  local product = PRODUCT .. WAIT
  finds("has a race", copy_in("pool"):gsub("bar.sync 0;", "") .. product)
  finds("nothing wrote", "mov.u32 %s, pool;" .. product)
end

function T.test_an_undefined_factor_is_used()
  finds(
    "used an undefined value",
    [[setp.lt.u32 %q, %t, 16; @%q shfl.sync.idx.b32 %r1, %t, 20, 31, 0xFFFF;
    mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%r2, %r3}, {%r1}, {%t}, {0, 0};]],
    32
  )
end

function T.test_a_copy_of_no_bytes_gives_zeros_and_reads_nothing()
  local body = [[st.shared.v4.b32 [pool], {9, 9, 9, 9}; mov.u64 %a, 2;
    cp.async.cg.shared.global [pool], [%a], 16, %t; cp.async.wait_all;
    ld.shared.v4.f32 {%f1, %f2, %f3, %f4}, [pool];]] .. store_sums(4)
  local out = cg.ones(4)
  kernel(body, 1, 16, { unchecked = true })(cg.null, out)
  lu.assertEquals(out:totable(), { 0, 0, 0, 0 })
end

function T.test_faults()
  local start = "mov.u32 %s, pool;"
  local mma = "mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 "
  cg.checking(false)
  finds("read outside dynamic shared memory", start .. PRODUCT, 128, HALF + 512)
  finds("last warpgroup has fewer than 128", start .. PRODUCT, 160)
  finds(
    "cannot follow",
    ".shared .b8 s[32000]; .shared .b8 unused[230000]; st.shared.u8 [s], 0; mov.u32 %s, s;"
      .. PRODUCT
  )
  finds("differs between lanes", "mul.lo.u32 %s, %t, 16;" .. PRODUCT)
  finds("a flag of transposition", start .. PRODUCT:gsub("0, 0;", "0;"))
  finds("multiple of 8 columns", step(12, 0))
  finds("multiple of 8 columns", step(264, 0))
  finds("a list of 2 in braces", mma .. "{%r1}, {%t}, {%t}, {0, 0};")
  finds(
    "multiplied matrices with lanes 0x0000ffff, and not a whole warp",
    mma .. "{%r1, %r2}, {%t}, {%t}, {0, 0};",
    16
  )
end

return T
