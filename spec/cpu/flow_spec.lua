-- Whole kernels that any device must run alike: their control flow, memory and
-- cooperation. Each also runs on the CPU device in checking mode, which must
-- find nothing wrong.
local cg = require "cudagrid"
local lu = require "luaunit"
local lane = require "support.lane"
local support = require "support.common"

local T = support.suite(nil, false)

-- `want` is a number, or a function of the thread's index from 0.
local function gives(want, body, options)
  for _, device in ipairs { cg.device(), "cpu" } do
    local got, list = support.using(device, lane.run, body, options), {}
    for i = 1, #got do
      list[i] = type(want) == "number" and want or want(i - 1)
    end
    lu.assertEquals(got, list)
    cg.checking(true)
  end
  cg.checking(false)
end

function T.test_constants()
  for text, want in pairs {
    ["(1 << 4) + 3 * -2 - 010"] = 2,
    ["-7 / 2 + (0b11 | 0x10 ^ 1)"] = 16,
    ["(-1 < 0) + 2 * (-1 < 0U) + 4 * (1.5 >= 1e0) + 8 * !5"] = 5,
    ["WARP_SZ > 31 && 1 != 2 ? ~0 >> 60 : 1"] = 15,
    ["(.s64)~0 >> 60"] = -1,
  } do
    gives(want, "mov.b32 %v, " .. text .. ";")
  end
  for text, want in pairs {
    ["1.5e+1"] = 15,
    ["-.25E2 / 2.0"] = -12,
    ["0f41200000"] = 10,
    ["0d4059000000000000"] = 100,
  } do
    gives(want, "mov.f32 %r1, " .. text .. "; cvt.rzi.s32.f32 %v, %r1;")
  end
end

function T.test_scopes()
  gives(
    111,
    [[mov.u32 %r1, 100;
    { .reg .b32 %r<2>; mov.u32 %r1, 1; mov.u32 %r2, 10;
      bra on; mov.u32 %r1, 5; on: add.u32 %v, %v, %r1; }
    { bra on; trap; on: add.u32 %v, %v, %r2; }
    add.u32 %v, %v, %r1;]]
  )
end

function T.test_initial_values()
  gives(
    7 + 30 + 2 + 3 + 0 + 30,
    [[ld.global.u64 %d1, [pointers]; ld.u32 %r1, [%d1]; add.u32 %v, %v, %r1;
    ld.global.u64 %d1, [pointers + 8]; ld.u16 %r1, [%d1]; add.u32 %v, %v, %r1;
    ld.global.f32 %r1, [real]; cvt.rni.s32.f32 %r1, %r1; add.u32 %v, %v, %r1;
    ld.global.u32 %r1, [rows + 8]; add.u32 %v, %v, %r1;
    ld.u32 %r1, [rows + 12]; add.u32 %v, %v, %r1;
    ld.global.u64 %d1, [packed]; ld.u16 %r1, [%d1 + 4]; add.u32 %v, %v, %r1;]],
    {
      before = [[.global .u32 seven = 7; .const .u16 steps[] = {10, 20, 30};
      .global .f32 real = 2.25; .global .u32 rows[][2] = {{1, 2}, {3}};
      .global .u64 pointers[2] = {generic(seven), generic(steps) + 4};
      .global .align 8 .u8 packed[8] = {0xFF(generic(steps)), 0xFF00(generic(steps)),
        0xFF0000(generic(steps)), 0xFF000000(generic(steps)), 0xFF00000000(generic(steps)),
        0xFF0000000000(generic(steps)), 0xFF000000000000(generic(steps)), 0};]],
    }
  )
end

function T.test_elements_by_index()
  gives(
    function(i)
      return 20 + 10 * (i % 2) + 7 + 3
    end,
    [[.local .u32 own[4]; and.b32 %r1, %t, 1; st.local.u32 own[%r1], 7;
    mov.u64 %d1, own[%r1]; ld.local.u32 %r2, [%d1]; ld.const.u32 %v, steps[%r1 + 1];
    add.u32 %v, %v, %r2 + 3;]],
    { before = ".const .u32 steps[] = {10, 20, 30};" }
  )
end

function T.test_generic_addresses()
  gives(
    function(i)
      return ({ 311, 122, 233, 444 })[i % 4 + 1]
    end,
    [[.shared .u32 near; .local .u32 own;
    st.shared.u32 [near], 22; st.local.u32 [own], 33; bar.sync 0;
    and.b32 %r1, %t, 3; cvta.global.u64 %d1, far;
    setp.eq.u32 %q1, %r1, 1; @%q1 cvta.shared.u64 %d1, near;
    setp.eq.u32 %q1, %r1, 2; @%q1 cvta.local.u64 %d1, own;
    setp.eq.u32 %q1, %r1, 3; @%q1 cvta.const.u64 %d1, fixed;
    ld.u32 %v, [%d1];
    isspacep.shared %q1, %d1; @%q1 add.u32 %v, %v, 100;
    isspacep.local %q1, %d1; @%q1 add.u32 %v, %v, 200;
    isspacep.global %q1, %d1; @%q1 add.u32 %v, %v, 300;
    isspacep.const %q1, %d1; @%q1 add.u32 %v, %v, 400;]],
    { before = ".global .u32 far = 11; .const .u32 fixed = 44;" }
  )
end

function T.test_divergent_loops()
  gives(
    function(i)
      local n, steps = i + 1, 0
      while n > 1 do
        n, steps = n % 2 == 0 and n / 2 or 3 * n + 1, steps + 1
      end
      return steps
    end,
    [[add.u32 %r1, %i, 1;
    top: setp.eq.u32 %q1, %r1, 1; @%q1 bra done; add.u32 %v, %v, 1;
    and.b32 %r2, %r1, 1; setp.eq.u32 %q1, %r2, 1; @%q1 bra odd; shr.u32 %r1, %r1, 1; bra top;
    odd: mad.lo.u32 %r1, %r1, 3, 1; bra top;
    done:]],
    { grid = 2, block = 45 }
  )
end

function T.test_lanes_meet_again_wherever_their_paths_lie()
  gives(
    -1,
    [[and.b32 %r1, %t, 3; setp.eq.u32 %q1, %r1, 0; @%q1 bra cold;
    back: activemask.b32 %v; bra done;
    cold: atom.add.u32 %r2, [%p], 1; bra back;
    done:]]
  )
end

function T.test_indirect_branches()
  gives(
    function(i)
      return ({ 111, 110, 100, 111 })[i % 4 + 1]
    end,
    [[and.b32 %r1, %t, 3; list: .branchtargets a, b, c, a; brx.idx %r1, list;
    a: add.u32 %v, %v, 1; b: add.u32 %v, %v, 10; c: add.u32 %v, %v, 100;]]
  )
end

function T.test_recursion_with_locals()
  local function fibonacci(n)
    return n < 2 and n or fibonacci(n - 1) + fibonacci(n - 2)
  end
  gives(
    function(i)
      return fibonacci(i % 9)
    end,
    "rem.u32 %r1, %t, 9; call (%v), fib, (%r1);",
    {
      before = [[.func (.reg .b32 f) fib(.reg .b32 n) {
      .reg .pred small; .reg .b32 x; .local .u32 kept;
      mov.u32 f, n; setp.lt.u32 small, n, 2; @small ret;
      sub.u32 x, n, 1; call (x), fib, (x); st.local.u32 [kept], x;
      sub.u32 x, n, 2; call (f), fib, (x); ld.local.u32 x, [kept]; add.u32 f, f, x; }]],
    }
  )
end

function T.test_calls_through_pointers()
  local function define(name, step)
    return ([[.func (.param .b32 r) %s(.param .b64 a) { .reg .b64 p; .reg .b32 x;
      ld.param.b64 p, [a]; ld.u32 x, [p]; %s; st.param.b32 [r], x; ret; }]]):format(
      name,
      step
    )
  end
  gives(
    function(i)
      return ({ i + 5, 2 * i, 0 })[i % 3 + 1]
    end,
    [[.local .u32 cell; st.local.u32 [cell], %i; cvta.local.u64 %d2, cell;
    rem.u32 %r1, %t, 3; mov.u64 %d1, table; mad.wide.u32 %d1, %r1, 8, %d1; ld.global.u64 %d1, [%d1];
    { .param .b64 a; .param .b32 r; type: .callprototype (.param .b32 _) _ (.param .b64 _);
      st.param.b64 [a], %d2; call (r), %d1, (a), type; ld.param.b32 %v, [r]; }]],
    {
      before = define("plus", "add.u32 x, x, 5")
        .. define("twice", "add.u32 x, x, x")
        .. define("leave", "exit")
        .. ".global .u64 table[3] = {plus, twice, leave};",
    }
  )
end

function T.test_alloca()
  gives(
    function(i)
      return 2 * i + 1
    end,
    [[alloca.u64 %d1, 4; st.local.u32 [%d1], %i; stacksave.u64 %d3;
    alloca.u64 %d2, 32, 16; st.local.v2.u32 [%d2 + 24], {1, %i};
    ld.local.v2.u32 {%r1, %r2}, [%d2 + 24];
    stackrestore.u64 %d3; ld.local.u32 %v, [%d1]; add.u32 %v, %v, %r1; add.u32 %v, %v, %r2;]]
  )
end

local SWAP =
  [[mov.u32 %r1, pool; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %i;
  SYNC; xor.b32 %r2, %t, OTHER; mad.lo.u32 %r2, %r2, 4, %r1; ld.shared.u32 %v, [%r2];]]
local POOL = {
  before = ".extern .shared .align 16 .b8 pool[];",
  shared = 512,
  grid = 2,
  block = 128,
}

local function swap(sync, other)
  return (SWAP:gsub("%u%u+", { SYNC = sync, OTHER = other }))
end

local function across(distance)
  return function(i)
    return math.floor(i / distance) % 2 == 0 and i + distance or i - distance
  end
end

function T.test_barriers()
  gives(across(64), swap("bar.sync 0", 64), POOL)
  gives(across(32), swap("shr.u32 %r3, %t, 6; barrier.sync %r3, 64", 32), POOL)
  gives(across(16), swap("bar.warp.sync -1", 16), POOL)
  local halves =
    "and.b32 %r3, %t, 16; shl.b32 %r3, 0xFFFF, %r3; bar.warp.sync %r3"
  gives(across(8), swap(halves, 8), POOL)
  local apart = "and.b32 %r3, %t, 1; setp.eq.u32 %q1, %r3, 0; @%q1 bra even; "
    .. "barrier.sync 3; bra met; even: barrier.sync 3; met: mov.u32 %r3, 0"
  gives(across(1), swap(apart, 1), POOL)
end

function T.test_a_barrier_does_not_wait_for_threads_that_ended()
  gives(function(i)
    return i % 128 < 40 and across(1)(i) or 0
  end, "setp.ge.u32 %q1, %t, 40; @%q1 exit;" .. swap("bar.sync 0", 1), POOL)
end

function T.test_a_producer_need_not_wait()
  gives(
    function(i)
      return i < 32 and 7 or 0
    end,
    [[.shared .u32 box; setp.lt.u32 %q1, %t, 32; @%q1 bra take;
    st.shared.u32 [box], 7; bar.arrive 1, 64; exit;
    take: bar.sync 1, 64; ld.shared.u32 %v, [box];]],
    { block = 64 }
  )
end

function T.test_barriers_in_memory_and_asynchronous_copies()
  local meet =
    [[.shared .b64 gate; setp.eq.u32 %q1, %t, 0; @%q1 mbarrier.init.shared.b64 [gate], 128;
    bar.sync 0;]]
  local wait = [[mbarrier.arrive.shared.b64 %d1, [gate];
    spin: mbarrier.test_wait.shared.b64 %q1, [gate], %d1; @!%q1 bra spin]]
  gives(across(64), meet .. swap(wait, 64), POOL)
  gives(
    function(i)
      return ({ 0, 0x04, 0x0304, 0x020304 })[i % 4 + 1]
    end,
    [[mov.u32 %r1, pool; mad.lo.u32 %r1, %t, 4, %r1; and.b32 %r2, %t, 3; mov.u64 %d1, word;
    cp.async.ca.shared.global [%r1], [%d1], 4, %r2; cp.async.commit_group; cp.async.wait_group 0;
    ld.shared.u32 %v, [%r1];]],
    { before = POOL.before .. ".global .u32 word = 0x01020304;", shared = 128 }
  )
end

function T.test_a_shuffle_joins_lanes_from_two_places()
  gives(
    across(1),
    [[and.b32 %r1, %t, 1; setp.eq.u32 %q1, %r1, 0; @%q1 bra even;
    shfl.sync.bfly.b32 %v, %t, 1, 31, -1; bra done;
    even: shfl.sync.bfly.b32 %r2, %i, 1, 31, -1; mov.u32 %v, %r2; done:]]
  )
end

-- Counts the grid's threads, and lets all go on once that is done.
local GRID_BARRIER = [[fence.acq_rel.gpu; red.add.u32 [%p + 8], 1;
  wait: ld.acquire.gpu.u32 %r1, [%p + 8]; setp.lt.u32 %q1, %r1, 240; @%q1 bra wait;]]

function T.test_a_lock_and_a_barrier_across_blocks()
  gives(
    240,
    [[lock: atom.acquire.gpu.cas.b32 %r1, [%p], 0, 1; setp.ne.u32 %q1, %r1, 0; @%q1 bra lock;
    ld.u32 %r2, [%p + 4]; add.u32 %r2, %r2, 1; st.u32 [%p + 4], %r2; st.release.gpu.u32 [%p], 0;]]
      .. GRID_BARRIER
      .. "ld.u32 %v, [%p + 4];",
    { grid = 6, block = 40 }
  )
end

function T.test_every_kind_of_spin_gives_way()
  local wait = "setp.ge.u32 %q1, %i, 32; @%q1 bra set;"
  local set = "exit; set: atom.exch.b32 %r1, [%p], 1;"
  for _, spin in ipairs {
    "top: ld.volatile.u32 %r1, [%p]; setp.eq.u32 %q1, %r1, 0; vote.sync.any.pred %q1, %q1, -1;",
    "top: call (%r1), peek, (%p); setp.eq.u32 %q1, %r1, 0;",
    "bra test; top: nanosleep.u32 9; test: ld.volatile.u32 %r1, [%p]; setp.eq.u32 %q1, %r1, 0;",
    "top: ld.volatile.u32 %r1, [%p]; setp.eq.u32 %q1, %r1, 0; bar.red.or.pred %q1, 1, 32, %q1;",
    "top: atom.add.u32 %r1, [%p + 4], 1; atom.or.b32 %r1, [%p], 0; setp.eq.u32 %q1, %r1, 0;",
  } do
    for blocks = 1, 2 do
      gives(0, wait .. spin .. "@%q1 bra top;" .. set, {
        before = ".func (.reg .b32 x) peek(.reg .b64 p) { ld.volatile.u32 x, [p]; }",
        grid = blocks,
        block = 64 / blocks,
      })
    end
  end
end

function T.test_the_shared_memory_that_cooperative_groups_use()
  gives(
    5,
    [[mov.u32 %r1, %reserved_smem_offset_1; st.shared.u32 [%r1], 5; bar.sync 0;
    ld.shared.u32 %v, [%r1];]]
  )
end

function T.test_idioms_that_are_no_races()
  gives(0, "st.u32 [%p], 1;", { grid = 3 })
  gives(
    0,
    "cvt.u64.u32 %d1, %i; add.u64 %d1, %d1, %p; st.u8 [%d1], %i;",
    { grid = 2 }
  )
  gives(
    0,
    [[ld.u32 %r1, [%p]; again: mov.u32 %r2, %r1; add.u32 %r3, %r2, 1;
    atom.cas.b32 %r1, [%p], %r2, %r3; setp.ne.u32 %q1, %r1, %r2; @%q1 bra again;]],
    { grid = 2 }
  )
end

function T.test_malloc()
  gives(
    function(i)
      return i
    end,
    [[{ .param .b64 n, a; st.param.b64 [n], 8; call (a), malloc, (n); ld.param.b64 %d1, [a]; }
    st.u32 [%d1 + 4], %i; ld.u32 %v, [%d1 + 4];
    { .param .b64 a; st.param.b64 [a], %d1; call free, (a); }
    { .param .b64 n, a; st.param.b64 [n], 1 << 30; call (a), malloc, (n); ld.param.b32 %r1, [a]; }
    add.u32 %v, %v, %r1;]],
    {
      before = lane.heap,
    }
  )
end

local function bytes(text)
  return "{" .. table.concat({ text:byte(1, -1) }, ", ") .. ", 0}"
end

function T.test_printf()
  local format = "%d|%5u|%-4x|%+lld|%hd|%c|%.2s|%8.3f|%g|%*d|%p|100%%\n"
  local before = support.vprintf
    .. (".global .b8 format[] = %s;"):format(bytes(format))
    .. (".const .b8 word[] = %s;"):format(bytes("abc"))
  local body = [[.local .align 8 .b8 list[72];
    st.local.v2.u32 [list], {-1, 42}; st.local.u32 [list + 8], 255;
    st.local.u64 [list + 16], 1 << 40;
    st.local.v2.u32 [list + 24], {-2, 65}; cvta.const.u64 %d1, word; st.local.u64 [list + 32], %d1;
    st.local.f64 [list + 40], 3.14159; st.local.f64 [list + 48], 1e-7;
    st.local.v2.u32 [list + 56], {3, 7}; st.local.u64 [list + 64], 4096;
    cvta.global.u64 %d1, format; cvta.local.u64 %d2, list;
    { .param .b64 f, v; .param .b32 r; st.param.b64 [f], %d1; st.param.b64 [v], %d2;
      call (r), vprintf, (f, v); }]]
  local code = "require('support.lane').run(%q, { before = %q, block = 2 })"
  lu.assertEquals(
    support.child(code:format(body, before)),
    ("-1|   42|ff  |+1099511627776|-2|A|ab|   3.142|1e-07|  7|0x1000|100%\n"):rep(
      2
    )
  )
end

return T
