-- What must hold in a world of any size, on any device. Every rank runs each check. A rank
-- can compute the inputs of all the others, and so knows the right result by itself.
local cg = require "cudagrid"
local lu = require "luaunit"
local share = require "support.share"
local support = require "support.common"
local words = require "support.words"

local world = cg.world()
local rank, size = world.rank, world.size
local checks = {}

local function same(got, want, what)
  lu.assertEquals(
    { got.dtype, tostring(got.shape), got:totable() },
    { want.dtype, tostring(want.shape), want:totable() },
    what
  )
end

local function each_rank(f)
  return support.list(size, function(i)
    return f(i - 1)
  end)
end

-- Its elements are 1, 2 and 3, so that a sum or a product is exact in every dtype.
local function input(of_rank, shape, dtype)
  local count = 0
  return cg.from_function(shape, function()
    count = count + 1
    local n = (count * (of_rank + 2) + math.floor(count / 5) + of_rank) % 3 + 1
    if dtype == "bool" then return n > 1 end
    return dtype:find "^c" and cg.complex(n, count % 2) or n
  end, dtype)
end

-- These give the same elements in another layout.
local LAYOUTS = {
  function(a)
    return a
  end,
  function(a)
    return a:transpose():copy():transpose()
  end,
  function(a)
    return a:flip(1):copy():flip(1)
  end,
  function(a)
    local longer = cg.concat { cg.zeros(1, a.dtype), a:reshape(-1) }
    return longer:narrow(1, 2, #longer):reshape(a.shape)
  end,
  function(a)
    return cg.pinned(a.shape, a.dtype):copy_from(a)
  end,
}

local DTYPES = words "c64 c128"
for _, dtype in ipairs(support.dtypes) do
  DTYPES[#DTYPES + 1] = dtype
end

local turn = 0

-- Calls f(dtype, lay), where `lay` gives an array another layout. Ranks get different ones.
local function each_dtype(f)
  for i = share.first(#DTYPES), #DTYPES, share.step do
    f(DTYPES[i], function(a)
      turn = turn + 1
      return LAYOUTS[(turn + rank) % #LAYOUTS + 1](a)
    end)
  end
end

local function combined(op, shape, dtype)
  local of_numbers =
    { sum = cg.add, prod = cg.mul, min = cg.minimum, max = cg.maximum }
  local is_or = op == "sum" or op == "max"
  local f = dtype ~= "bool" and of_numbers[op]
    or is_or and cg.logical_or
    or cg.logical_and
  local total = input(0, shape, dtype)
  for other = 1, size - 1 do
    total = f(total, input(other, shape, dtype))
  end
  return total
end

local function ops_of(dtype)
  return words(dtype:find "^c" and "sum prod" or "sum prod min max")
end

function checks.shares_cover_the_count_in_order()
  for _, n in ipairs { 0, 1, 2, 7, 12, 2 ^ 52 + 1 } do
    local next_first = 1
    for other = 0, size - 1 do
      local first, last = world:share(n, other)
      lu.assertEquals(first, next_first)
      lu.assertEquals(last - first + 1, math.ceil((n - other) / size) + 0)
      next_first = last + 1
    end
    lu.assertEquals(next_first, n + 1)
    lu.assertEquals({ world:share(n) }, { world:share(n, rank) })
  end
end

function checks.all_reduce_takes_every_dtype_op_and_view()
  each_dtype(function(dtype, lay)
    for _, op in ipairs(ops_of(dtype)) do
      local a = lay(input(rank, { 5, 2 }, dtype))
      lu.assertIs(world:all_reduce(a, { op = op }), a)
      same(a, combined(op, { 5, 2 }, dtype), op)
    end
  end)
end

function checks.reduce_scatter_gives_uneven_and_empty_shares()
  each_dtype(function(dtype, lay)
    for i, op in ipairs(ops_of(dtype)) do
      local shape = { ({ 5, 6, 1, 7 })[i], 2 }
      local a = lay(input(rank, shape, dtype))
      local want = combined(op, shape, dtype):narrow(1, world:share(shape[1]))
      same(world:reduce_scatter(a, { op = op }), want, op)
      same(a, input(rank, shape, dtype))
    end
  end)
end

function checks.reductions_keep_the_rules_of_the_operations()
  local function reduced(of_last, of_others, dtype, op)
    local a = cg.full(40, rank == size - 1 and of_last or of_others, dtype)
    return world:all_reduce(a, { op = op })[33]
  end
  for _, op in ipairs { "min", "max" } do
    lu.assertIsNaN(reduced(0 / 0, 1, "f32", op))
  end
  lu.assertEquals(reduced(4e9, 1, "u32", "max"), 4e9)
  lu.assertEquals(reduced(200, 200, "u8", "sum"), 200 * size % 256)
  lu.assertEquals(reduced(4e9, 4e9, "u32", "sum"), 4e9 * size % 2 ^ 32)
  lu.assertEquals(reduced(-7, 2 ^ 30, "i32", "min"), -7)
  lu.assertEquals(
    reduced(3, 2 ^ 16, "i32", "prod"),
    ({ 3, 3 * 2 ^ 16 })[size] or 0
  )
  -- Adding 1 to 256 twice would give 256.
  local a = cg.array({ rank == 0 and 256 or 1, rank == 1 and 256 or 1 }, "bf16")
  lu.assertEquals(world:all_reduce(a)[1], cg.array({ 255 + size }, "bf16")[1])
end

function checks.scalars_and_empty_arrays_move_too()
  for _, dtype in ipairs { "f32", "u8" } do
    same(world:all_reduce(cg.ones({}, dtype)), cg.full({}, size, dtype))
    same(
      world:all_gather(cg.full({}, rank, dtype)),
      cg.range(0, size - 1):astype(dtype)
    )
    for _, shape in ipairs { { 0, 2 }, { size, 0 } } do
      local a = cg.empty(shape, dtype)
      same(world:all_reduce(world:broadcast(a, 0)), cg.empty(shape, dtype))
      same(world:reduce_scatter(a), a:narrow(1, world:share(#a)))
      same(world:all_gather(a), cg.empty({ #a * size, shape[2] }, dtype))
    end
  end
end

function checks.broadcast_comes_from_any_root()
  each_dtype(function(dtype, lay)
    for root = 0, size - 1 do
      local a = lay(input(rank, { 3, 2 }, dtype))
      lu.assertIs(world:broadcast(a, root), a)
      same(a, input(root, { 3, 2 }, dtype))
    end
  end)
  local a = rank == 0 and cg.ones(1):broadcast_to { 2, 3 } or cg.zeros { 2, 3 }
  same(world:broadcast(a, 0), cg.ones { 2, 3 })
end

local ROWS = { { 2, 2, 2 }, { 3, 0, 1 }, { 0, 1, 7 }, { 0, 0, 0 } }

function checks.all_gather_and_all_to_all_take_uneven_and_empty_shares()
  each_dtype(function(dtype, lay)
    for _, rows in ipairs(ROWS) do
      local function of(other)
        return input(other, { rows[other % 3 + 1], 2 }, dtype)
      end
      local dealt = each_rank(function(other)
        return of(other):narrow(1, world:share(#of(other)))
      end)
      same(world:all_gather(lay(of(rank))), cg.concat(each_rank(of)))
      same(world:all_to_all(lay(of(rank))), cg.concat(dealt))
    end
  end)
end

function checks.an_array_goes_round_a_ring()
  if size == 1 then return end
  local left, right = (rank - 1) % size, (rank + 1) % size
  each_dtype(function(dtype, lay)
    local mine = lay(input(rank, { 3, 2 }, dtype))
    local got = lay(cg.zeros({ 3, 2 }, dtype))
    if rank > 0 then world:send(mine, right) end
    lu.assertIs(world:receive(got, left), got)
    if rank == 0 then world:send(mine, right) end
    same(got, input(left, { 3, 2 }, dtype))
  end)
end

local function check_halos(n, width, periodic, dtype, lay)
  local whole = input(0, { n, 2 }, dtype):totable()
  local untouched = cg.zeros(2, dtype):totable()
  local first, last = world:share(n)
  local before, after = {}, {}
  for i = first - width, last + width do
    before[#before + 1] = i >= first and i <= last and whole[i] or untouched
    after[#after + 1] = whole[periodic and (i - 1) % n + 1 or i] or untouched
  end
  local a = lay(cg.array(before, dtype))
  lu.assertIs(
    world:exchange_halos(a, { width = width, periodic = periodic }),
    a
  )
  lu.assertEquals(a:totable(), after, ("%d rows, width %d"):format(n, width))
end

function checks.halos_come_from_the_nearest_rows_whoever_has_them()
  each_dtype(function(dtype, lay)
    check_halos(11, 1, false, dtype, lay)
    check_halos(17, 2, true, dtype, lay)
  end)
  for n = 1, 7 do
    for width = 1, 3 do
      check_halos(n, width, false, "i32", LAYOUTS[(n + rank) % 3 + 1])
      if n >= width then
        check_halos(n, width, true, "i32", LAYOUTS[n % 2 + 1])
      end
    end
  end
  local a = cg.full(3, rank)
  lu.assertEquals(world:exchange_halos(a)[3], math.min(rank + 1, size - 1))
  same(world:exchange_halos(a:copy(), { width = 0 }), a)
  support.raises(
    "only " .. size .. " inner row",
    world.exchange_halos,
    world,
    cg.zeros(2 * size + 3),
    { width = size + 1, periodic = true }
  )
end

-- The CPU device moves these in several chunks, and folds the second in parts.
function checks.long_arrays_arrive_whole()
  local n = 2 ^ 22 + 5
  local a = cg.full(n, rank + 1, "i32")
  a[n] = 10 * rank
  local all = world:all_gather(a:narrow(1, rank + 1, n))
  lu.assertEquals({ all[1], all[n - 1], all[#all] }, { 1, 1, 10 * (size - 1) })
  local total, others = size * (size + 1) / 2, 5 * size * (size - 1)
  local part = world:all_gather(world:reduce_scatter(a))
  for _, sum in ipairs { part, world:all_reduce(a) } do
    lu.assertEquals({ sum[1], sum[n - 1], sum[n] }, { total, total, others })
  end
  local b = cg.range(1, 70001):astype "f32" * (rank + 1)
  cg.verify(
    world:all_reduce(b, { op = "max" }),
    cg.range(1, 70001):astype "f32" * size,
    { rtol = 0, atol = 0 }
  )
end

function checks.calls_follow_the_work_of_other_streams()
  local a, side = cg.zeros(2 ^ 12), cg.stream()
  for step = 1, 3 do
    a:copy_from(a * 0 + step)
    support.using(side, world.all_reduce, world, a)
    local b = a + 1
    local all = support.using(side, world.all_gather, world, b)
    b:fill(0)
    same(all:min { keepdims = true }, cg.array { step * size + 1.0 })
  end
end

function checks.calls_are_steps_of_a_fused_function()
  local f = cg.fuse(function(x, y)
    local before = y + 0
    local total = world:all_reduce((x * x):sum { keepdims = true })
    local top = world:all_reduce((x + 1):astype "f16", { op = "max" })
    world:broadcast(y, size - 1)
    world:all_gather(x * 3) -- It is made on every rank, though only some use it.
    local all = world:all_gather(x * 2)
    return x / total, top, before, rank == 0 and all or nil
  end)
  for _ = 1, 2 do
    local y = cg.full(2, rank)
    local scaled, top, before, all = f(cg.full(4, 2), y)
    cg.verify(scaled, cg.full(4, 2 / (16 * size)))
    same(top, cg.full(4, 3, "f16"))
    same(before, cg.full(2, rank))
    same(y, cg.full(2, size - 1))
    if rank == 0 then same(all, cg.full(4 * size, 4)) end
  end
end

function checks.calls_are_steps_of_a_graph()
  local x, edges, token =
    cg.zeros(3), cg.zeros { 2, 3 }:transpose(), cg.zeros(1)
  local graph, all, top = cg.record(cg.fuse(function()
    x:copy_from(world:all_reduce(x + 1))
    edges[2] = x:narrow(1, 1, 2) + rank
    world:exchange_halos(edges, { periodic = true })
    if rank == 0 and size > 1 then world:send(x:narrow(1, 1, 1) * 2, 1) end
    if rank == 1 then world:receive(token, 0) end
    return world:all_gather(x:narrow(1, 1, rank) - 1),
      world:all_reduce(x + rank, { op = "max" })
  end))
  same(x, cg.zeros(3))
  local want = 0
  for _ = 1, 3 do
    graph()
    want = (want + 1) * size
    lu.assertEquals(world:all_reduce(cg.ones(1))[1], size)
    same(all, cg.full(size * (size - 1) / 2, want - 1))
    same(top, cg.full(3, want + size - 1))
    lu.assertEquals(edges[3][2], want + (rank + 1) % size)
    lu.assertEquals(token[1], rank == 1 and 2 * want or 0)
  end
end

function checks.a_profile_has_the_calls()
  for _, op in ipairs { "sum", "max" } do
    local a = cg.ones(4)
    local text = tostring(cg.profile(function()
      world:all_reduce(a, { op = op })
    end))
    lu.assertStrContains(text, "all_reduce")
    lu.assertNotStrContains(text, "all_gather")
  end
end

-- By its own clock, the last rank would choose fewer runs than the others.
function checks.timing_makes_the_same_calls_on_all_ranks()
  local a, runs = cg.zeros(1), 0
  cg.time(function()
    runs = runs + 1
    world:all_reduce(a)
    if runs == 2 and rank == size - 1 then
      os.execute "sleep 0.05"
      a:fill(0)
    end
  end)
  lu.assertEquals(world:all_reduce(cg.full(1, runs))[1], runs * size)
  if size > 1 then lu.assertEquals(runs, 2 + 11) end
end

-- Rank 1 makes the second call, and all others the first.
local function disagree(usual, odd, wording)
  local a = cg.full({ 4, 2 }, 7)
  local ok, message = pcall(rank == 1 and odd or usual, a)
  lu.assertFalse(ok, wording)
  lu.assertStrMatches(
    message,
    "spec/world/checks.lua:%d+: the ranks disagree.*"
  )
  if rank < 2 then lu.assertStrContains(message, wording) end
  same(a, cg.full({ 4, 2 }, 7))
  lu.assertEquals(world:all_reduce(cg.ones(1))[1], size)
end

local function call(name, change, ...)
  local more = { ... }
  return function(a)
    world[name](world, change and change(a) or a, support.unpack(more))
  end
end

function checks.ranks_that_disagree_get_an_error_and_go_on()
  if size == 1 then return end
  local sum, SUM =
    call "all_reduce", "rank 0 calls all_reduce (sum) with f32, shape 4x2"
  local function as(dtype)
    return function(a)
      return a:astype(dtype)
    end
  end
  for _ = 1, 3 do -- A call that has often gone well is checked all the same.
    sum(cg.zeros { 4, 2 })
  end
  for _, case in ipairs {
    {
      call("all_reduce", cg.transpose),
      "all_reduce (sum) with f32, shape 2x4",
    },
    { call("all_reduce", as "i32"), "all_reduce (sum) with i32, shape 4x2" },
    { call("all_reduce", as "f16"), "all_reduce (sum) with f16, shape 4x2" },
    { call("all_reduce", nil, { op = "max" }), "all_reduce (max) with f32" },
    { call "all_gather", "all_gather with f32, shape Nx2" },
    { call "reduce_scatter", "reduce_scatter (sum) with f32, shape 4x2" },
  } do
    disagree(sum, case[1], SUM .. ", but rank 1 calls " .. case[2])
  end
  disagree(sum, function()
    world:barrier()
  end, SUM .. ", but rank 1 calls barrier")
  disagree(sum, function(a)
    cg.record(function()
      sum(a)
    end)
  end, "shape 4x2 inside cg.record")
  disagree(
    call("broadcast", nil, 0),
    call("broadcast", nil, 1),
    "but rank 1 calls broadcast from rank 1 with"
  )
  disagree(
    call "all_to_all",
    call("all_to_all", cg.transpose),
    "shape Nx2, but rank 1 calls all_to_all with f32, shape Nx4"
  )
  disagree(
    call "exchange_halos",
    call("exchange_halos", nil, { periodic = true }),
    "(width 1, periodic)"
  )
end

-- Rank 1 has no memory for the rest of a call. Its next call is just like that rest.
function checks.a_call_that_one_rank_has_left_pairs_with_no_other()
  if size == 1 then return end
  local a, device = cg.full(2 ^ 20, rank), cg.device()
  local function give_up(name, options, next_name)
    if rank == 1 then
      device:trim()
      local memory = device:memory()
      device:memory_limit(memory.used + memory.cached + 1)
      local _, why = pcall(world[name], world, a, options)
      device:memory_limit(0)
      lu.assertStrContains(why, "out of memory")
      name, options = next_name, nil
    end
    local ok, message = pcall(world[name], world, a, options)
    lu.assertFalse(ok)
    lu.assertStrContains(
      message,
      "; rank 1 has left the earlier call after an error"
    )
    lu.assertEquals(a[#a], rank)
    return message
  end
  lu.assertStrContains(
    give_up("all_gather", nil, "all_gather"),
    "is midway through all_gather"
  )
  lu.assertStrContains(
    give_up("all_reduce", { op = "max" }, "all_to_all"),
    "is midway through all_reduce"
  )
  lu.assertEquals(world:all_reduce(a, { op = "max" })[#a], size - 1)
end

function checks.a_replay_that_one_rank_refuses_can_be_made_again()
  local first, unset = cg.record(function()
    return cg.ones(2) + 1
  end)
  local second, sum = cg.record(function()
    return world:all_reduce(unset * 1)
  end)
  if rank == size - 1 then support.raises("graph", second) end
  first()
  second()
  same(sum, cg.full(2, 2 * size))
end

function checks.tuning_refuses_work_with_other_ranks()
  if size == 1 then return end
  local a = cg.ones(2)
  support.raises("tune the kernels alone", cg.tune, {
    space = { k = { 1, 2 } },
    build = function()
      return function(x)
        world:all_reduce(x)
      end
    end,
    args = { a },
  })
  same(a, cg.ones(2))
end

function checks.a_pair_that_disagrees_gets_an_error_and_goes_on()
  if size == 1 or rank > 1 then return end
  local function pair(wording, name, shape)
    local own = rank == 0 and world.send or world[name]
    local a = cg.ones(rank == 0 and 4 or shape)
    support.raises(
      "rank 0 calls send to rank 1 with f32, shape 4, but rank 1 calls "
        .. wording,
      own,
      world,
      a,
      1 - rank
    )
  end
  pair("receive from rank 0 with f32, shape 5", "receive", 5)
  pair("send to rank 0 with f32, shape 4", "send", 4)
end

function checks.graphs_must_belong_together()
  if size == 1 then return end
  local a = cg.ones(2)
  local function graphs_of(f)
    return { cg.record(f), (cg.record(f)) }
  end
  local sums = graphs_of(function()
    world:all_reduce(a)
  end)
  local relays = graphs_of(function()
    if rank > 0 then world:receive(a, rank - 1) end
    if rank < size - 1 then world:send(a, rank + 1) end
  end)
  local function replay(graph)
    return function()
      graph()
    end
  end
  disagree(
    replay(sums[1]),
    replay(sums[2]),
    "rank 0 calls a graph, but rank 1 calls another graph"
  )
  disagree(
    replay(sums[1]),
    call "all_reduce",
    "rank 0 calls a graph, but rank 1 calls all_reduce"
  )
  disagree(replay(relays[1]), replay(relays[2]), "were not recorded together")
  a:fill(rank + 5)
  relays[2]()
  sums[1]()
  same(a, cg.full(2, 5 * size))
end

-- Each wait here is long enough for a census, which must find nothing wrong.
function checks.a_slow_rank_is_waited_for()
  local a = cg.full(1, rank)
  for slow = 0, size > 1 and size - 1 or -1 do
    local start = cg.clock()
    while rank == slow and cg.clock() - start < 0.3 do
      os.execute "sleep 0.1"
    end
    if rank > 0 then world:receive(a, rank - 1) end
    if rank < size - 1 then world:send(a + 1, rank + 1) end
    world:barrier()
    lu.assertTrue(cg.clock() - start > 0.2)
  end
  lu.assertEquals(a[1], rank)
end

function checks.the_cpu_devices_arrays_move_in_any_world()
  support.using("cpu", function()
    same(world:all_reduce(cg.ones(3)), cg.full(3, size))
  end)
end

return checks
