-- What the CPU device refuses to load or to look up, and its limits.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises, header, entry = support.raises, support.header, support.entry
local numbered = support.numbered
local T = support.suite("cpu", false)

local function refused(words, body, before)
  return raises(words, cg.load_string, support.ptx(before or "", "", body))
end

function T.test_an_error_quotes_its_line()
  local message =
    refused("[string]:7: the PTX does not compile", "frob.u32 %r1;")
  lu.assertStrContains(message, "7 | frob.u32 %r1;")
  lu.assertStrContains(message, "'frob.u32' is no instruction")
  raises(
    "the newest version is '9.9'",
    cg.load_string,
    header:gsub("7%.0", "99.0")
  )
end

function T.test_bad_instructions()
  for body, words in pairs {
    ["add.f33 %r1, %r1, 1;"] = "do not go together",
    ["mul.u32 %r1, %r1, 1;"] = "do not go together",
    ["add.u32 %r1, %r1;"] = "too few operands",
    ["add.u32 %r1, %r1, 1, 1;"] = "too many operands",
    ["add.u32 %r9, %r1, 1;"] = "'%r9' is not declared",
    ["{ .reg .b32 x; } mov.u32 %r1, x;"] = "'x' is not declared",
    ["add.u32 %r1, %d1, 1;"] = "'%d1' is not a register of 32 bits",
    ["@%r1 ret;"] = "'%r1' is no predicate",
    ["add.u32 1, %r1, 1;"] = "a result needs a register",
    ["mov.u32 %tid.x, 1;"] = "not declared",
    ["add.f32 %r1, %r1, 1;"] = "a float is wanted",
    ["add.u32 %r1, %r1, 1.0;"] = "an integer is wanted",
    ["mov.u32 %r1, 1 / 0;"] = "not a register or a constant",
    ["mov.u32 %r1, %r2.x;"] = "no such part",
    ["ld.u32 %r1, %d1;"] = "an address is wanted",
    ["ld.v2.u32 {%r1}, [%d1];"] = "a list of 2",
    ["mov.b32 %r1, {%h1, %h1, %h1};"] = "does not divide",
    [".shared .u32 s; ld.global.u32 %r1, [s];"] = "another state space",
    [".shared .u32 s = 1;"] = "cannot have an initial value",
    ["bra nowhere;"] = "'nowhere' is no label",
    ["a: a:"] = "declared twice",
    ["call absent;"] = "'absent' is not defined",
    ["call malloc;"] = "takes 1 parameters",
  } do
    refused(words, body)
  end
  refused("too many initial values", "", ".global .u8 x[1] = {1, 2};")
  refused("a declared name, found 'y'", "", ".global .u64 x = y;")
  refused(
    "'y' is no function, global or constant",
    "",
    ".shared .b8 y; .global .u64 x = y;"
  )
end

function T.test_what_is_left_out_costs_only_the_kernels_that_reach_it()
  for text, kind in pairs {
    ["mma.sync.aligned.m8n8k32.row.col.s32.s4.s4.s32 {x, y}, {a}, {b}, {x, y}"] = "tensor-core",
    ["wmma.load.c.sync.aligned.row.m8n8k4.f64 {%d1, %d2}, [%d3]"] = "tensor-core",
    ["wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {x}, a, b, 1"] = "tensor-core",
    ["tex.1d.v4.u32.s32 {%r1, %r2, %r3, %r4}, [%d1, {%r5}]"] = "texture",
    ["suld.b.1d.b32.trap {%r1}, [%d1, {%r5}]"] = "texture",
    ["cp.async.bulk.commit_group"] = "bulk-copy",
    ["barrier.cluster.arrive"] = "cluster",
    ["cvt.rn.satfinite.e2m1x2.f32 %h1, %r1, %r2"] = "post-sm_90",
  } do
    local module = cg.load_string(
      ".version 8.7\n.target sm_100a\n.address_size 64\n"
        .. entry("inner", "", text .. ";"):gsub(".visible .entry", ".func")
        .. entry("calls", "", "call inner;")
        .. entry("plain", "", "")
    )
    local message = raises(
      ("the %s instruction '%s', at [string]:7"):format(kind, text:match("%S+")),
      module.kernel,
      module,
      "calls"
    )
    lu.assertStrContains(message, "7 | " .. text)
    support.once(module:kernel("plain"))()
  end
  raises(
    "does not run clusters",
    support.kernel,
    "",
    "",
    ".reqnctapercluster 2"
  )
end

function T.test_limits()
  refused("limit of 1048576 registers", ".reg .b32 %x<4000000000>;")
  refused(
    "limit of 1048576 registers",
    ".reg .b32 %x<600000>; .reg .b32 %y<600000>;"
  )
  refused("nest more than 256 deep", ("{"):rep(1e5) .. "ret;" .. ("}"):rep(1e5))
  refused("nest more than 64 deep", "mov.u32 %r1, " .. ("-("):rep(1e5))
  refused("limit of 524288 bytes of local memory", ".local .b8 x[524289];")
  refused("limit of 4095 shared variables", numbered(5000, ".shared .b8 s#;"))
  for words, before in pairs {
    ["nest more than 64 deep"] = ".global .u8 x[1] = " .. ("{"):rep(1e5) .. ";",
    ["limit of 65536 bytes of constants"] = ".const .b8 x[40000], y[40000];",
    ["no room for the 1125899906842624 bytes"] = ".global .b8 x[1 << 50];",
  } do
    refused(words, "", before)
  end
  raises(
    "past the limit of 49152",
    support.kernel,
    "",
    ".shared .b8 s[49153]; st.shared.u8 [s], 1;"
  )
end

function T.test_a_large_module_runs()
  local count, out = 20000, cg.zeros(1, "u32")
  local step =
    "{ .reg .b32 t; a#: add.u32 t, %r1, #; setp.eq.u32 %p1, t, 0; @%p1 bra a#; mov.u32 %r1, t; }\n"
  local body = "mov.u32 %r1, 0;"
    .. numbered(count, step)
    .. "ld.param.u64 %d1, [p]; st.u32 [%d1], %r1;"
  support.once(support.kernel(".param .u64 p", body))(out)
  lu.assertEquals(out[1], count * (count + 1) / 2)
end

return T
