-- Single instructions on the CPU device, compared with a GPU and with a GPU's saved
-- results. SEEDS=n compares the two devices on more values.
local cg = require "cudagrid"
local lu = require "luaunit"
local digest = require "cpu.isa.digest"
local program = require "cpu.isa.program"
local shell = require "support.shell"
local support = require "support.common"
local values = require "cpu.isa.values"

local T = support.suite(nil, false)
local SEEDS, COUNT = tonumber(os.getenv("SEEDS") or 2), 1024
local saved = shell.read("spec/cpu/isa/saved.txt")

-- In these families, no thread may stay away.
local COLLECTIVE = { warp = true, tensor = true, warpgroup = true }

local inputs = {}
for seed = 1, SEEDS do
  inputs[seed] = program.inputs(1 + seed, COUNT)
end

local function compare(form, some, complaints)
  local list = program.all(form, some)
  local module = cg.load_string(program.module(list), { unchecked = true })
  for i, p in ipairs(list) do
    for seed = some and 2 or 1, SEEDS, some == nil and 1 or 2 do
      local input = inputs[seed](p)
      local want = program.run(module, i, p, input, COUNT)
      local got = support.using("cpu", program.run, module, i, p, input, COUNT)
      local thread = program.differences(form, p, got, want, COUNT)[1]
      if thread then
        complaints[#complaints + 1] = ("%s: %s gives %s, not %s"):format(
          p.text,
          program.row(input, thread, COUNT),
          program.row(got, thread, COUNT),
          program.row(want, thread, COUNT)
        )
        break
      end
    end
  end
end

for _, family in ipairs(require "cpu.isa.forms") do
  T["test_" .. family.name .. "_as_saved"] = function()
    for _, form in ipairs(family) do
      local line = not form.relative and support.using("cpu", digest, form)
      lu.assertTrue(not line or saved:find(line, 1, true) ~= nil, line)
    end
  end

  T["test_" .. family.name .. "_against_the_gpu"] = function()
    support.needs_gpu()
    lu.skipIf(cg.device().limits.capability[1] ~= 9, "needs sm_90")
    local complaints = {}
    for _, form in ipairs(family) do
      if COLLECTIVE[family.name] then
        compare(form, nil, complaints)
      else
        compare(form, false, complaints)
        compare(form, true, complaints)
      end
    end
    lu.assertEquals(table.concat(complaints, "\n"), "")
  end
end

-- Runs lines of "instruction : sources = results", in hexadecimal.
local function check(lines, form)
  for text, sources, results in lines:gmatch("(%S[^\n]-) : ([^\n]-) = ([^\n]*)") do
    local function cells(words)
      return (
        words:gsub("(%x+) ?", function(word)
          return values.bytes(word, 16):rep(program.BLOCK)
        end)
      )
    end
    local p = program.new(text)
    local module = cg.load_string(program.module { p })
    local got = program.run(module, 1, p, cells(sources), program.BLOCK)
    lu.assertEquals(
      program.differences(form, p, got, cells(results), program.BLOCK),
      {},
      text .. " gave " .. program.row(got, 1, program.BLOCK)
    )
  end
end

-- Where a GPU does what the ISA leaves open, or other than it says.
function T.test_values_that_the_comparison_found()
  support.using(
    "cpu",
    check,
    [[
    bfe.u64 >u64, <u64, <u32, <u32 : DF820DC93B8DDE14 3D 80000000 = 6
    bfe.s64 >u64, <u64, <u32, <u32 : 56C346471076C5A0 F6718537 12 = 0
    bfi.b64 >b64, <b64, <b64, <u32, <u32 : 0 FFFFFFFFFFFFFFFF 15 1A9431F = 1FFFFF
    cvt.f32.f32 >f32, <f32 : 7F80003F = 7F80003F
    cvt.rni.f64.f64 >b64, <f64 : FFF0000000000002 = FFF8000000000002
    cvt.rn.f32.f64 >f32, <f64 : FFF0000000FDBBDF = FFC00000
    cvt.rz.f16.f64 >f16, <f64 : 7FF8000000000000 = 7E00
    cvt.rn.bf16.f64 >bf16, <f64 : FFFFFFFFFFFFFFFE = FFFF
    cvt.rm.ftz.f16.f32 >f16, <f32 : 80400000 = 8001
    cvt.ftz.f64.f32 >b64, <f32 : 7F80003F = 7FFFFFFFE0000000
    cvt.rna.tf32.f32 >b32, <f32 : 7F80003F = 7F800000
    cvt.rna.satfinite.tf32.f32 >b32, <f32 : 7FFFFFFE = 7FFFC000
    abs.f64 >b64, <f64 : FFF0000000001EAA = FFF8000000001EAA
    neg.f64 >b64, <f64 : 7FF8000000000000 = 7FF8000000000000
    vadd.u32.u32.u32.sat >u32, <u32, <u32 : FFFFFFFF 36A5FFE = 36A5FFD
    vadd.u32.u32.s32.min >u32, <u32, <u32.h1, <u32 : 0 FFFFFFFF AE9514D = AE9514D
    vadd.u32.s32.u32 >u32.h1, <u32.h0, <u32.b1, <u32 : 0 FFFFFFFF AE9514D = 514D
    vadd.u32.s32.u32.sat >u32.b1, <u32.h0, <u32.b1, <u32 : FFFFFFFE 80000000 7064D92D = 7064FF2D
    vshl.u32.u32.u32.sat.clamp >u32, <u32, <u32 : FFFFFFFE 4 = 0
    vshl.u32.u32.u32.clamp.max >u32, <u32, <u32, <u32 : 80000000 3B FFFFFFFF = 0
    vshr.u32.s32.u32.sat.wrap >u32.b2, <u32, <u32, <u32 : 4B1AB671 27 77800000 = 776C0000
    vset.s32.u32.lt.min >u32, <u32, <u32, <u32 : 0 FF000000 FFFFC000 = FFFFC000
    vmad.s32.u32.u32.shr7 >u32, <u32, <u32, <u32 : FFFFFFFF 36A5FFE 0 = FFF92B40
    vmad.s32.u32.u32.sat.shr7 >u32, <u32, <u32, <u32 : 0 FF000000 FFFFC000 = FFFFFFFF
  ]],
    {}
  )
end

-- Four products sum to the least subnormal. Four more, of -2^-158, take it to 0,
-- but four of -2^-159 are too small for a tensor core to see.
function T.test_the_least_term_of_a_tensor_core()
  lu.skipIf(cg.device().limits.capability[1] ~= 9, "needs sm_90")
  local mma = "mma.sync.aligned.m16n8k8.row.col.f32.tf32.tf32.f32 "
    .. "{>f32*4}, {<b32*4}, {<b32*2}, {<f32*4} : 19800000 19800000 "
  check(mma .. "96000000 95800000 1A000000 1A000000 0 0 0 0 = 0 0 1 1", {})
end

-- These have no checksum, as no two devices need give the same bits.
function T.test_approximations()
  support.using(
    "cpu",
    check,
    [[
    div.approx.f32 >f32, <f32, <f32 : 3F800000 40400000 = 3EAAAAAB
    div.approx.ftz.f32 >f32, <f32, <f32 : 7F000000 7F000000 = 0
    div.full.f32 >f32, <f32, <f32 : 7F000000 7F000000 = 3F800000
    rcp.approx.f32 >f32, <f32 : 00400000 = 7F000000
    rcp.approx.ftz.f32 >f32, <f32 : 00400000 = 7F800000
    sqrt.approx.f32 >f32, <f32 : 40000000 = 3FB504F3
    rsqrt.approx.f32 >f32, <f32 : 40000000 = 3F3504F3
    ex2.approx.f32 >f32, <f32 : 3F000000 = 3FB504F3
    lg2.approx.f32 >f32, <f32 : 41200000 = 40549A78
    sin.approx.f32 >f32, <f32 : 3F800000 = 3F576AA4
    cos.approx.f32 >f32, <f32 : 3F800000 = 3F0A5140
    tanh.approx.f32 >f32, <f32 : 3F800000 = 3F42F7D6
    ex2.approx.f16x2 >f16x2, <f16x2 : 3800BC00 = 3DA83800
    tanh.approx.bf16 >bf16, <bf16 : 3F80 = 3F43
    rcp.approx.ftz.f64 >f64, <f64 : 4008000000000000 = 3FD5555500000000
    rsqrt.approx.ftz.f64 >f64, <f64 : 4000000000000000 = 3FE6A09E00000000
    rsqrt.approx.f64 >f64, <f64 : 4000000000000000 = 3FE6A09E667F3BCD
  ]],
    { relative = 3e-7, absolute = 0 }
  )
end

return T
