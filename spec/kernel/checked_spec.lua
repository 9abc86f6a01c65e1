-- Kernels of modules fail their checks alike on every device, which then goes on.
local cg = require "cudagrid"
local lane = require "support.lane"
local lu = require "luaunit"
local padded = require "support.padded"
local shell = require "support.shell"
local support = require "support.common"

local raises, late, once = support.raises, support.raises_late, support.once
local T = support.suite(nil, false)

local function compile(source, options)
  support.needs_nvrtc()
  return cg.compile(source, options)
end

local function i32(list)
  return cg.array(list, "i32")
end

function T.test_an_overrun_is_reported_and_writes_nothing()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector")
  local pads = padded.new()
  local a, c = cg.ones(2000), pads.place(cg.zeros(1000))
  lu.assertEquals(add.checks, "all")
  late(
    "'add_vector' wrote outside argument #3: past the end",
    add:over(a),
    a,
    a,
    c,
    2000
  )
  pads.verify()
  cg.verify(c, 2)
  local message =
    late("'add_vector'", add:over(1001, { block = 64 }), a, a, c, 1001)
  lu.assertStrContains(
    message,
    [[at element 1001 of 1000 (by 4 bytes, with 4 at offset 4000 of 4000)
  at ptx/vector.ptx:44, block (15, 0, 0), thread (40, 0, 0)
   44 | st.global.f32 [%c], %x;]]
  )
end

function T.test_a_pointer_reaches_all_its_storage()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(100)
  local a, whole = cg.ones(100), cg.zeros(110)
  local part = whole:slice { 11, 20 }
  late("at element 11 of 10", add, a, a, part, 11)
  add(a, a, part:pointer(), 100)
  lu.assertEquals(whole:sum(), 200)
  late(
    "at element 111 of 110",
    add,
    a,
    a,
    whole:slice({ 12, 20 }):pointer(),
    100
  )
end

function T.test_each_kind_of_fault()
  local before =
    [[.global .u32 far[2]; .const .u32 fixed[2]; .extern .shared .b8 pool[];]]
  for _, case in ipairs {
    {
      "ld.u32 %v, [%p + -8];",
      "read outside argument #2: before the start, at element -1 of 16",
    },
    {
      "mov.u64 %d1, 1; shl.b64 %d1, %d1, 29; mad.lo.s64 %d1, %d1, 0x40000000, %p; st.u32 [%d1], 1;",
      "argument #2: past the end, at element 144115188075855873 of 16",
    },
    {
      "mul.wide.s32 %d1, -1000000, 4; add.s64 %d1, %d1, %p; atom.add.u32 %v, [%d1], 1;",
      "before the start",
    },
    {
      "ld.u32 %v, [%p]; ld.u32 %v, [%p + 64]; ld.u32 %v, [%p + 60];",
      "at element 17 of 16",
    },
    {
      "st.v4.u32 [%p + 8], {%t, %t, %t, %t};",
      "offset 8 is no multiple of the 16 bytes",
    },
    {
      "ld.u32 %v, [%p + 4]; ld.v2.u32 {%v, %r1}, [%p + 12];",
      "offset 12 is no multiple of the 8 bytes",
    },
    { "ld.global.u32 %v, [far + 8];", "outside global 'far'" },
    { "ld.const.u32 %v, [fixed + 8];", "outside constant 'fixed'" },
    {
      "cvta.const.u64 %d1, fixed; st.u32 [%d1], 1;",
      "wrote to constant 'fixed'",
    },
    {
      [[.shared .u32 a[31], b[9]; mov.u32 %r1, a; mad.lo.u32 %r1, %t, 4, %r1;
        st.shared.u32 [%r1], 1; st.shared.u32 [b], 1;]],
      "outside shared variable 'a': past the end, at element 32 of 31",
    },
    {
      ".shared .u32 a[8]; cvta.shared.u64 %d1, a; ld.u32 %v, [%d1 + 32];",
      "outside shared variable 'a'",
    },
    {
      [[.shared .u32 a[8]; mov.u32 %r1, a; add.u32 %r1, %r1, %t; and.b32 %r2, %t, 28;
        setp.eq.u32 %q1, %r2, 0; @%q1 ld.shared.u32 %v, [%r1];]],
      "shared variable 'a' at a misaligned address",
    },
    {
      [[.shared .u32 a[8], b[40]; mov.u32 %r1, a; mov.u32 %r2, b; setp.eq.u32 %q1, %t, 9;
        selp.b32 %r1, %r1, %r2, %q1; mad.lo.u32 %r1, %t, 4, %r1; st.shared.u32 [%r1], 1;]],
      "outside shared variable 'a': past the end, at element 10 of 8",
    },
    {
      "st.shared.u8 [pool + 24], 1;",
      "outside dynamic shared memory: past the end, at element 25 of 24",
    },
    {
      ".local .u32 a[2]; mov.u64 %d1, a; mad.wide.u32 %d1, %t, 4, %d1; st.local.u32 [%d1], 1;",
      "outside local variable 'a'",
    },
    {
      "mov.u64 %d1, 0; ld.u32 %v, [%d1 + 16];",
      "at address 0x10, through a null pointer",
    },
    {
      "setp.eq.u32 %q1, %t, 5; selp.b64 %d1, 0, %p, %q1; ld.u32 %v, [%d1 + 8];",
      "through a null pointer",
    },
    {
      "cp.async.cg.shared.global [pool + 16], [%p], 16;",
      "outside dynamic shared memory",
    },
    {
      "cp.async.ca.shared.global [pool], [%p + 64], 16, 4;",
      "read outside argument #2",
    },
    {
      "ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%v, %r1, %r2, %r3}, [pool + 16];",
      "outside dynamic shared memory",
    },
    {
      "setp.eq.u32 %q1, %t, 7; @%q1 trap;",
      "'k' reached a trap\n  at [string]:9, block (0, 0, 0), thread (7, 0, 0)",
    },
  } do
    local message =
      lane.raises(case[2], case[1], { before = before, shared = 24 })
    lu.assertNotStrContains(message, "the device found")
  end
end

function T.test_accesses_that_do_not_happen_pass()
  local options =
    { before = ".extern .shared .align 16 .b8 pool[];", shared = 128 }
  for _, body in ipairs {
    "setp.lt.u32 %q1, %t, 16; mad.wide.u32 %d1, %t, 4, %p; @%q1 ld.u32 %v, [%d1];",
    "mov.u32 %r1, 0; cp.async.ca.shared.global [pool], [%p + 6400], 16, %r1; cp.async.wait_all;",
    [[setp.ne.u32 %q1, %t, 99; cp.async.ca.shared.global [pool], [%p + 6400], 16, %q1;
      cp.async.wait_all;]],
    [[mov.u32 %r1, pool; mad.lo.u32 %r1, %t, 16, %r1;
      ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r2}, [%r1];]],
  } do
    lu.assertEquals(lane.run(body, options)[32], 0)
  end
end

function T.test_null_empty_and_misaligned_pointers()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(100000)
  local a, bytes = cg.ones(100000), cg.zeros(64, "u8")
  late(
    "through a null pointer or an empty array, which is argument #2",
    add,
    a,
    cg.null,
    a,
    #a
  )
  late("argument #3", add, a, a, cg.empty(0), 1)
  add(a, cg.null, cg.null, 0)
  late(
    "argument #3 at a misaligned address",
    add,
    a,
    a,
    bytes:slice({ 3, 60 }):pointer(),
    4
  )
  lu.assertEquals(bytes:sum(), 0)
end

function T.test_pointers_in_structs_have_their_own_bounds()
  local copy = compile([[
    struct Job { int n; const float *from; struct { double unused; float *to; } inner; };
    __global__ void copy(Job job) {
      if (threadIdx.x < job.n) job.inner.to[threadIdx.x] = job.from[threadIdx.x];
    }
  ]])
    :kernel("copy")
    :with { grid = 1, block = 32 }
  local function job(n, from, to)
    return cg.struct { cg.i32(n), from, cg.struct { cg.f64(0), to } }
  end
  local whole = cg.zeros(20)
  local part = whole:slice { 1, 9 }
  late(
    "wrote outside argument #1: past the end, at element 10 of 9",
    copy,
    job(10, whole, part)
  )
  late(
    "read outside argument #1: past the end, at element 10 of 9",
    copy,
    job(10, part, whole)
  )
  copy(job(20, cg.ones(20), part:pointer()))
  cg.verify(whole, 1)
end

local CALLS = [[
  __device__ __noinline__ int *at(int *a, int i) { return a + i; }
  __device__ __noinline__ int total(const int *a, int n) {
    int s = 0; while (n--) s = s * 3 + a[n]; return s;
  }
  __device__ __noinline__ int outer(const int *a, int n) { return total(a, n) + 1; }
  __global__ void k(int *a, int *b, int n, int i) {
    __shared__ int tile[4];
    int own[3] = {1, 2, 3};
    tile[threadIdx.x] = 5;
    *at(b, i) = outer(n < 0 ? tile : n > 100 ? own : a, abs(n) % 100);
  }]]

function T.test_bounds_follow_calls()
  for _, flags in ipairs { {}, { "-G" } } do
    local k = compile(CALLS, { flags = flags }):kernel("k")
    lu.assertEquals(k.checks, "all", tostring(k))
    local launch, a, b =
      k:with { grid = 1, block = 1 }, i32 { 1, 1 }, i32 { 0, 0, 0 }
    launch(a, b, 2, 0)
    launch(a, b, -1, 1)
    launch(a, b, 103, 2)
    lu.assertEquals(b:totable(), { 5, 6, 35 })
    local message = late(
      "read outside argument #1: past the end, at element 3 of 2",
      launch,
      a,
      b,
      3,
      0
    )
    lu.assertStrMatches(message, ".*called at .*called at .*")
    late("wrote outside argument #2", launch, a, b, 2, 3)
    late("outside shared variable", launch, a, b, -5, 0)
    late("outside local variable", launch, a, b, 160, 0)
  end
end

-- The compiler or the author hides where each of these addresses comes from.
function T.test_pointers_that_are_hard_to_trace_raise_no_false_alarm()
  local source = [[
    __device__ __noinline__ void set(int *p) { *p = 1; }
    __device__ __noinline__ void before(int **end, int *p) { end[-1] = p; }
    __global__ void k(int *a, int *b, int n) { int i = threadIdx.x; %s }]]
  for _, body in ipairs {
    "long long d = b - a; a[d + i] = 1;",
    "(a + (n & 1) * (b - a))[i] = 1;",
    "(a - (n & 1) * (a - b))[i] = 1;",
    "size_t m = 4 * n; set((int *)(((size_t)b + m - 1) / m * m) + i);",
    "size_t x = (size_t)b; int *p = (int *)(x >> 4 * n << 4); (n ? p : a)[i] = 1;",
    [[unsigned half[] = {(unsigned)(size_t)b, (unsigned)((size_t)b >> 32)};
      set((int *)((size_t)half[n] << 32 | half[n - 1]) + i);]],
    "int *s[2] = {a, a}; before(s + 1, b); s[0][i] = 1;",
  } do
    for _, flags in ipairs { {}, { "-G" } } do
      local b, k =
        cg.zeros(8, "i32"),
        compile(source:format(body), { flags = flags }):kernel("k")
      k:with { grid = 1, block = 8 }(i32 { 0 }, b, 1)
      lu.assertEquals(b:sum(), 8, body)
      lu.assertNotEquals(k.checks, "none", body)
    end
  end
end

function T.test_assert()
  local source =
    "#include <assert.h>\n__global__ void k(int *a) {\n  assert(a[threadIdx.x] < 3);\n}"
  for _, flags in ipairs { {}, { "-G" } } do
    local k = compile(source, { flags = flags, name = "a.cu" })
      :kernel("k")
      :with { grid = 1, block = 2 }
    k(i32 { 1, 2 })
    local message = late(
      "failed the assertion 'a[threadIdx.x] < 3' (a.cu:3, in void k(int *))",
      k,
      i32 { 1, 3 }
    )
    lu.assertStrContains(message, "thread (1, 0, 0)")
  end
end

-- In each kernel, the threads from 32 on fail before others come to wait for them.
local WAITS = {
  barrier = [[for (int i = 0; i < 9; i++)
    { s[t] = a[t]; __syncthreads(); flag[0] = s[63 - t]; __syncthreads(); }]],
  shuffle = "flag[0] = __shfl_xor_sync(~0u, a[2 * t], 31);",
  spin = [[if (t == 32) { *(volatile int *)flag = 1 + a[t]; }
    else if (t == 0) while (!*(volatile int *)flag) {}]],
  cached = [[if (t == 32) { *(volatile int *)flag = 1 + a[t]; } else if (t == 0)
    for (int seen = 0; !seen;)
      asm volatile("ld.global.cg.u32 %0, [%1];" : "=r"(seen) : "l"(flag));]],
  lock = [[if (t % 32 == 0) { while (atomicCAS(flag, 0, 1)) {} a[32] = 1; __threadfence();
    atomicExch(flag, 0); }]],
  vote = [[do { if (t == 32) *(volatile int *)flag = 1 + a[t]; }
    while (!__syncthreads_or(*(volatile int *)flag));]],
  counted = [[s[t] = a[t]; asm volatile("bar.sync 1, 64;" ::: "memory"); flag[0] = s[63 - t];]],
  handover = [[if (t < 32) { asm volatile("bar.sync 2, 64;" ::: "memory"); flag[0] = s[t + 32]; }
    else { assert(t < 32); s[t] = a[t]; asm volatile("bar.arrive 2, 64;" ::: "memory"); }]],
}

function T.test_a_failed_thread_leaves_none_waiting()
  support.needs_nvrtc()
  for name, body in pairs(WAITS) do
    local source = ([[#include <assert.h>
      __global__ void k(int *a, int *flag) { __shared__ int s[64]; int t = threadIdx.x; %s }
    ]]):format(body)
    lu.assertEquals(cg.compile(source):kernel("k").checks, "all", name)
    local output = support.child(
      ([[
      local k = cg.compile(%q):kernel("k"):with { grid = 1, block = 64 }
      k(cg.zeros(32, "i32"), cg.zeros(1, "i32"))
      print(select(2, pcall(cg.sync)))
      print("goes on", cg.ones(3):sum() == 3)]]):format(source),
      nil,
      20
    )
    lu.assertStrContains(
      output,
      name == "handover" and "failed the assertion" or "outside argument #1",
      false,
      name
    )
    lu.assertNotStrContains(output, "the device found", false, name)
    lu.assertStrContains(output, "goes on\ttrue")
  end
end

function T.test_what_runs_unchecked_says_so()
  local module = compile([[
    __device__ __noinline__ int twice(int *a) { return 2 * *a; }
    __device__ __noinline__ int thrice(int *a) { return 3 * *a; }
    __device__ int (*table[])(int *) = {twice, thrice};
    __global__ void chase(int **rows, int *out) { out[0] = rows[0][0]; }
    __global__ void keep(int **rows, int *row) { rows[0] = row; }
    __global__ void pick(int *a, int i) { a[1] = table[i](a); }]])
  local chase, pick = module:kernel("chase"), module:kernel("pick")
  lu.assertEquals(
    { chase.checks, pick.checks, module:kernel("keep").checks },
    { "some", "some", "all" }
  )
  lu.assertStrMatches(
    tostring(chase),
    "kernel chase.*\nThese run unchecked:\n  an address that .*\n *%d+ | ld%..*"
  )
  local rows, a, out = cg.zeros(1, "u64"), i32 { 7, 0 }, i32 { 0 }
  once(module:kernel("keep"))(rows, a)
  once(chase)(rows, out)
  once(pick)(a, 1)
  lu.assertEquals({ out[1], a[2] }, { 7, 21 })
  late("wrote outside argument #1", once(pick), i32 { 7 }, 0)
end

-- Checks would make its frames larger, and a GPU has 1 KiB of stack for them all.
function T.test_recursion_goes_as_deep_as_without_checks()
  local k = compile([[
    __device__ int total(const int *a, int n) {
      return n ? total(a + 1, n - 1) * n % 1001 + *a : 0;
    }
    __global__ void k(int *a, int n) { a[0] = total(a, n); }]]):kernel("k")
  local a, want = cg.ones(25, "i32"), 0
  for n = 1, #a do
    want = want * n % 1001 + 1
  end
  once(k)(a, #a)
  lu.assertEquals(a[1], want)
  lu.assertStrContains(
    tostring(k),
    "a function that recursion or a pointer may reach"
  )
end

function T.test_the_option_unchecked()
  local text, off = shell.read("ptx/vector.ptx"), { unchecked = true }
  for _, module in ipairs {
    cg.load("ptx/vector.ptx", off),
    cg.load_string(text, off),
    cg.link({ "ptx/vector.ptx" }, off),
  } do
    local add, whole = module:kernel("add_vector"), cg.ones(8)
    lu.assertEquals(add.checks, "none")
    add:over(8)(whole, whole, whole:slice { 1, 2 }, 8)
    cg.verify(whole, 2)
  end
  lu.assertEquals(
    cg.load_string(text, { unchecked = false }):kernel("axpy").checks,
    "all"
  )
  lu.assertEquals(cg.link({ "ptx/vector.ptx" }):kernel("axpy").checks, "all")
  raises("unchecked", cg.load_string, text, { unchecked = 1 })
  raises("unchecked", cg.load_string, text, { uncheked = true })
  lu.assertEquals(
    compile("__global__ void k() {}", off):kernel("k").checks,
    "none"
  )
end

function T.test_kernels_share_their_modules_variables()
  local module = compile(
    [[
    __device__ int counts[4];
    __constant__ int step;
    __global__ void bump(int i) { counts[i] += step; }
    __global__ void fetch(int *out) { out[threadIdx.x] = counts[threadIdx.x]; }]]
  )
  local out = cg.zeros(4, "i32")
  module:global("step", "i32"):fill(3)
  once(module:kernel("bump"))(2)
  late("'bump' read outside global 'counts'", once(module:kernel("bump")), 4)
  late(
    "'fetch' read outside global 'counts'",
    module:kernel("fetch"):with { grid = 1, block = 5 },
    cg.zeros(5, "i32")
  )
  module:kernel("fetch"):with { grid = 1, block = 4 }(out)
  lu.assertEquals(out:totable(), { 0, 0, 3, 0 })
  lu.assertEquals(module:global("counts", "i32"):totable(), { 0, 0, 3, 0 })
end

function T.test_parameters_that_leave_no_room()
  local body =
    [[ld.param.u64 %d1, [a]; ld.param.u64 %d2, [b]; ld.param.u8 %r1, [big + 9];
    st.u32 [%d1], %r1; st.u32 [%d2], %r1;]]
  for size, checks in pairs {
    [4016] = "all",
    [4032] = "some",
    [4048] = "some",
    [4080] = "none",
  } do
    local k = support.kernel(
      ".param .u64 a, .param .u64 b, .param .align 8 .b8 big[" .. size .. "]",
      body
    )
    local a, b = i32 { 0 }, i32 { 0 }
    lu.assertEquals(k.checks, checks)
    lu.assertEquals(tostring(k):find("room") == nil, checks == "all")
    once(k)(a, b, ("\5"):rep(size))
    lu.assertEquals({ a[1], b[1] }, { 5, 5 })
  end
end

-- Each of these sizes keeps a different number of registers busy.
function T.test_checks_cost_no_block_its_registers()
  support.needs_gpu()
  local source = [=[
    __device__ int calls;
    __global__ void k(const float *a, const int *at, float *b) {
      float x[N];
      for (int i = 0; i < N; i++) x[i] = a[at[i * 1024 + threadIdx.x]];
      for (int round = 0; round < at[0] + 2; round++)
        for (int i = 0; i < N; i++) x[i] += x[(i + 1) % N] * a[at[i + round]];
      for (int i = 0; i < N; i++) b[at[i * 1024 + threadIdx.x]] = x[i];
      if (SHARES) calls = 1;
    }]=]
  local function largest_block(k)
    local threads = 1024
    while not pcall(k.with, k, { grid = 1, block = threads }) do
      threads = threads - 32
    end
    return threads
  end
  for n = 16, 56, 8 do
    local defines = { N = n, SHARES = n % 16 == 0 }
    local plain =
      compile(source, { defines = defines, unchecked = true }):kernel("k")
    local checked = compile(source, { defines = defines }):kernel("k")
    local grid, results = { grid = 1, block = largest_block(plain) }, {}
    lu.assertEquals(checked.checks, "all")
    for i, k in ipairs { plain, checked } do
      results[i] = cg.zeros(n * 1024)
      k:with(grid)(
        cg.full(n * 1024, 0.5),
        cg.range(0, n * 1024 - 1, 1, "i32"),
        results[i]
      )
    end
    cg.verify(results[2], results[1])
  end
end

function T.test_surfaces_have_bounds()
  support.needs_gpu()
  local module = compile([[
    __global__ void line(cudaSurfaceObject_t s, int x) { surf1Dwrite(1.f, s, x); }
    __global__ void cube(cudaSurfaceObject_t s, int x, int y, int z) {
      surf3Dwrite(surf3Dread<float>(s, x, y, z) + 1, s, x, y, z);
    }]])
  local line, cube = once(module:kernel("line")), once(module:kernel("cube"))
  local a, b = cg.zeros(5), cg.zeros { 2, 3, 4 }
  local s, t = cg.surface(a), cg.surface(b)
  lu.assertEquals(module:kernel("cube").checks, "all")
  late(
    "wrote outside the surface of argument #1: 4 bytes at x = 20, y = 0",
    line,
    s,
    20
  )
  late("at a misaligned place", line, s, 2)
  for _, at in ipairs {
    { -4, 0, 0 },
    { 16, 0, 0 },
    { 0, 3, 0 },
    { 0, -1, 0 },
    { 0, 0, 2 },
  } do
    late("read outside the surface", cube, t, at[1], at[2], at[3])
  end
  line(s, 16)
  cube(t, 12, 2, 1)
  lu.assertEquals({ a[5], a:sum(), b:get(2, 3, 4), b:sum() }, { 1, 1, 1, 1 })
end

function T.test_a_failure_in_a_graph_and_on_another_stream()
  local add = cg.load("ptx/vector.ptx"):kernel("add_vector"):over(9)
  local a, short = cg.ones(9), cg.zeros(8)
  local graph = cg.record(function()
    add(a, a, short, 9)
  end)
  for _ = 1, 2 do
    late("outside argument #3", graph)
  end
  local stream = cg.stream()
  support.using(stream, add, short, a, cg.zeros(9), 9)
  raises("outside argument #1", stream.sync, stream)
end

function T.test_a_failure_outlives_its_module()
  local a = cg.ones(9)
  cg.load("ptx/vector.ptx"):kernel("add_vector"):over(10)(a, a, a, 10)
  collectgarbage()
  collectgarbage()
  raises("'add_vector' read outside", cg.device().trim, cg.device())
end

return T
