-- Planning a launch for a kernel, and running it.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises, kernel = support.raises, support.kernel
local T = {}

-- Code that reads the thread's index along some axes.
local function reads(axes)
  return (
    axes:gsub(
      ".",
      "mov.u32 %%r1, %%tid.%0; mov.u32 %%r2, %%ctaid.%0; mov.u32 %%r3, %%ntid.%0;"
    )
  )
end

local function over(k, ...)
  return k:over(...).plan
end

function T.test_a_kernel_that_reads_only_x_is_flattened()
  local k = kernel("", reads("x"))
  local plan = over(k, { 2, 3, 4, 50 }, { block = 64 })
  lu.assertEquals({ plan.grid, plan.idle }, { { 19, 1, 1 }, 16 })
  lu.assertEquals({ plan:locate(1, 1, 2, 20) }, { { 1, 0, 0 }, { 5, 0, 0 } })
  lu.assertStrContains(tostring(plan), "flattened")
  raises("never reads %tid.y", over, k, { 64, 64 }, { block = { 16, 16 } })
  raises(
    "64 blocks along y, but 'k' never reads %ctaid.y",
    over,
    k,
    { 64, 64 },
    { axes = "yx" }
  )
  raises("never reads %ctaid.z", k.with, k, { grid = { 1, 1, 2 }, block = 1 })
  raises(
    "never reads %tid.x",
    over,
    kernel("", "mov.u32 %r1, %ctaid.x;"),
    1000,
    { block = 256 }
  )
  raises("never reads %ctaid.z", over, kernel("", reads("xy")), { 2, 2, 2 })
end

function T.test_recent_plans_are_not_confused()
  local k = kernel("", reads("xy"))
  for _ = 1, 2 do
    for n = 1, 20 do
      local function grid(block, axes)
        return over(k, { 2, n }, { block = block, axes = axes }).grid
      end
      lu.assertEquals(grid(1), { n, 2, 1 })
      lu.assertEquals(grid(1, "xy"), { 2, n, 1 })
      lu.assertEquals(grid(1, "yx"), { n, 2, 1 })
      lu.assertEquals(grid { 1, 2 }, { n, 1, 1 })
      lu.assertEquals(
        over(k, { 2, n }, { block = { 1, 2 }, shared = n }).shared,
        n
      )
      lu.assertEquals(
        k:with({ grid = { 1, n }, block = 1 }).plan.grid,
        { 1, n, 1 }
      )
    end
  end
end

function T.test_callees_count()
  local function caller(call)
    local before = (".func inner() { .reg .b32 %%r<4>; %s ret; }"):format(
      reads("y")
    ) .. ".func outer() { call inner; ret; }" .. ".global .u64 pointers[1] = { outer };"
    return cg.load_string(support.ptx(before, "", reads("x") .. call))
      :kernel("k")
  end
  local indirect =
    "ld.global.u64 %d1, [pointers]; t: .callprototype _ (); call %d1, t;"
  lu.assertEquals(over(caller(""), { 4, 4 }).axes, "xx")
  lu.assertEquals(over(caller("call outer;"), { 4, 4 }).axes, "yx")
  lu.assertEquals(over(caller(indirect), { 4, 4 }).axes, "yx")
end

function T.test_a_block_is_only_chosen_where_it_cannot_matter()
  for body, reason in pairs {
    ["mov.u32 %r1, %ctaid.x; mov.u32 %r2, %tid.x;"] = "does not read %tid, %ctaid and %ntid",
    [reads("x") .. "mov.u32 %r1, %tid.y;"] = "does not read",
    [reads("x") .. "bar.sync 0;"] = "barrier",
    [reads("x") .. "shfl.sync.idx.b32 %r1, %r2, 0, 31, -1;"] = "warp operation",
    [reads("x") .. "mov.u32 %r1, %laneid;"] = "warp operation",
    [reads("x") .. ".shared .u32 s; st.u32 [s], 1;"] = "shared memory",
  } do
    local k = kernel("", body)
    raises(reason, over, k, 100)
    lu.assertEquals(over(k, 100, { block = 32 }).grid, { 4, 1, 1 })
  end
end

function T.test_reqntid_and_maxntid()
  local fixed = kernel("", reads("xy"), ".reqntid 16, 4")
  lu.assertEquals(over(fixed, { 9, 9 }).block, { 16, 4, 1 })
  lu.assertEquals(fixed:with({ grid = 2 }).plan.threads, 128)
  raises(
    "requires block 16x4x1 (.reqntid), got 4x16x1",
    over,
    fixed,
    { 9, 9 },
    { block = { 4, 16 } }
  )
  local bounded = kernel("", reads("x"), ".maxntid 48, 2")
  raises("97 threads, but 'k' allows 96", over, bounded, 1000, { block = 97 })
  lu.assertEquals(over(bounded, 1000).block[1] <= 96, true)
end

function T.test_with()
  local k = kernel("", reads("xyz"))
  local plan =
    k:with({ grid = { 2, 3, 4 }, block = { 5, 6, 7 }, shared = 8 }).plan
  lu.assertEquals({ plan.threads, plan.idle, plan.shared }, { 5040, 0, 8 })
  raises("no elements", plan.locate, plan, 1)
  raises("needs {grid", k.with, k)
  for words, options in pairs {
    ["needs {grid"] = { block = 1 },
    ["needs a block"] = { grid = 1 },
    ["got 0"] = { grid = 0, block = 1 },
    ["65536 blocks along y"] = { grid = { 1, 65536 }, block = 1 },
    ["unknown option 'axes'"] = { grid = 1, block = 1, axes = "x" },
    ["shared must be"] = { grid = 1, block = 1, shared = -1 },
  } do
    raises(words, k.with, k, options)
  end
end

function T.test_workers_that_share_a_counter_need_no_index()
  local count = cg.zeros(1, "u32")
  local k =
    kernel(".param .u64 p", "ld.param.u64 %d1, [p]; red.add.u32 [%d1], 1;")
  k:with { grid = { 2, 3 }, block = 5 }(count)
  lu.assertEquals(count[1], 30)
end

local function sharing()
  local ptx = support.ptx(
    ".extern .shared .align 4 .b8 pool[];",
    ".param .u64 out, .param .u32 at",
    [[
      .shared .u32 fixed[4];
      ld.param.u64 %d1, [out]; ld.param.u32 %r1, [at];
      mov.u32 %r2, pool; add.u32 %r2, %r2, %r1;
      st.volatile.shared.u32 [fixed], %r1; ld.volatile.shared.u32 %r3, [fixed];
      st.volatile.shared.u32 [%r2], %r3; ld.volatile.shared.u32 %r4, [%r2];
      st.global.u32 [%d1], %r4;]]
  )
  return cg.load_string(ptx):kernel("k")
end

local function refuses_shared(words, bytes)
  local k = sharing()
  raises(words, k.with, k, { grid = 1, block = 1, shared = bytes })
end

function T.test_shared_memory_limits()
  local most = cg.device().limits.shared
  refuses_shared("give {shared = bytes}", nil)
  refuses_shared("allows " .. most, most + 1)
end

function T.test_static_shared_memory_counts_towards_the_limit()
  local id, most = cg.device().id, cg.device().limits.shared
  local words =
    "%d bytes of shared memory (16 static and %d dynamic); %s allows %d"
  refuses_shared(words:format(most + 1, most - 15, id, most), most - 15)
end

function T.test_shared_memory_is_opted_in()
  local k, out, launchers = sharing(), cg.zeros(1, "u32"), {}
  local sizes = { 49152, cg.device().limits.shared - 16, 49156 }
  for i, bytes in ipairs(sizes) do
    launchers[i] = k:with { grid = 1, block = 1, shared = bytes }
  end
  for i, bytes in ipairs(sizes) do
    launchers[i](out, bytes - 4)
    lu.assertEquals(out[1], bytes - 4)
  end
end

function T.test_a_kernel_with_many_registers()
  support.needs_gpu()
  local loads = support.numbered(150, "ld.volatile.global.u32 %v#, [%d1];")
  local stores = support.numbered(150, "st.volatile.global.u32 [%d1], %v#;")
  local k = kernel(
    ".param .u64 p",
    ".reg .b32 %v<151>; ld.param.u64 %d1, [p];"
      .. reads("xy")
      .. loads
      .. stores
  )
  local message = raises(
    "1024 threads, but 'k' allows",
    over,
    k,
    { 64, 64 },
    { block = { 32, 32 } }
  )
  lu.assertTrue(tonumber(message:match("(%d+) registers")) > 150)
  k:over { 64, 64 }(cg.zeros(1))
  cg.sync()
end

function T.test_blocks_keep_to_the_kernels_own_limit()
  local output = support.child_on_fake(
    [[
    local add = cg.load("ptx/matrix.ptx"):kernel("add_matrix")
    try(add.over, add, { 64, 64 }, { block = { 32, 32 } })
    for _, shape in ipairs { { 64, 64 }, { 4096, 4096 }, { 1e7, 1 } } do
      local block = add:over(shape).plan.block
      assert(block[1] * block[2] <= 384)
    end
    add:over({ 64, 64 }, { block = { 32, 12 } })
  ]],
    { FAKE_REGISTERS = 168 }
  )
  lu.assertStrContains(
    output,
    "1024 threads, but 'add_matrix' allows 384 (it has 168 registers a thread)"
  )
end

function T.test_blocks_grow_where_that_fills_a_multiprocessor()
  local code =
    "print(cg.load('ptx/vector.ptx'):kernel('axpy'):over(1e6).plan.block[1])"
  for blocks, threads in pairs { [32] = "256\n", [4] = "512\n" } do
    lu.assertEquals(
      support.child_on_fake(code, { FAKE_BLOCKS = blocks }),
      threads
    )
  end
end

function T.test_a_grid_past_a_limit_is_never_clamped()
  local k = kernel("", reads("xyz"))
  for axis, shape in pairs { y = { 1, 65536, 1 }, z = { 65536, 1, 1 } } do
    local words = "65536 blocks along " .. axis .. "; the limit is 65535"
    raises(words, over, k, shape, { block = 1 })
  end
  lu.assertEquals(
    over(k, { 65535, 65535, 1 }, { block = 1 }).grid,
    { 1, 65535, 65535 }
  )
end

function T.test_an_empty_shape_launches_nothing()
  local none = cg.zeros { 0, 1e6 }
  kernel(".param .u64 p", reads("xy") .. "trap;"):over(none)(none)
  cg.sync()
  raises("takes 0 arguments", kernel("", reads("x")):over(0), 1)
end

function T.test_printing_as_the_last_statement()
  local ptx = support.ptx(
    support.vprintf .. ".global .b8 text[4] = {104, 105, 10};",
    "",
    [[
    cvta.global.u64 %d1, text;
    { .param .b64 a; .param .b64 b; .param .b32 r;
      st.param.b64 [a], %d1; st.param.b64 [b], 0; call (r), vprintf, (a, b); }]]
  )
  lu.assertEquals(
    support.child(("cg.load_string(%q):kernel('k'):over(1)()"):format(ptx)),
    "hi\n"
  )
end

function T.test_a_wait_flushes_what_kernels_print()
  local output = support.child [[
    cg.kernel("function() print('first') end"):over(1)()
    cg.sync()
    io.stderr:write("second\n")
  ]]
  lu.assertEquals(output, "first\nsecond\n")
end

return T
