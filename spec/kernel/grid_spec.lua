-- cg.grid: the plan for a shape, with no kernel.
local cg = require "cudagrid"
local lu = require "luaunit"
local support = require "support.common"

local raises, unpack = support.raises, support.unpack
local T = {}

function T.test_counts_round_up()
  local plan = cg.grid({ 1000, 777 }, { block = { 16, 16 } })
  lu.assertEquals({ plan.grid, plan.block }, { { 49, 63, 1 }, { 16, 16, 1 } })
  lu.assertEquals({ plan.threads, plan.idle }, { 790272, 13272 })
  lu.assertEquals(
    tostring(plan),
    "1000x777 along y, x in 49x63x1 blocks of 16x16x1 threads: "
      .. "790272 threads, 13272 idle (1.7%)"
  )
  lu.assertEquals(
    cg.grid({ 1000, 1000 }, { block = { 32, 32 } }).grid,
    { 32, 32, 1 }
  )
  lu.assertEquals(cg.grid(2 ^ 40 + 1, { block = 1024 }).grid[1], 2 ^ 30 + 1)
  lu.assertEquals(cg.grid({ 5, 0 }).threads, 0)
  lu.assertEquals(cg.grid({}).threads, 1)
end

function T.test_axes()
  lu.assertEquals(cg.grid({ 2, 3, 4 }, { block = 1 }).grid, { 4, 3, 2 })
  lu.assertEquals(
    cg.grid({ 2, 3, 4 }, { block = 1, axes = "xzy" }).grid,
    { 2, 4, 3 }
  )
  for _, axes in ipairs { "x", "xx", "xw", "xyz" } do
    raises("axes must have", cg.grid, { 2, 3 }, { axes = axes })
  end
  raises("has 4 axes", cg.grid, { 2, 2, 2, 2 })
end

function T.test_the_advice_at_a_limit_can_be_followed()
  local words = "Use a block of at least 1x2x1, or run that axis along x"
  raises(words, cg.grid, { 65536, 1 }, { block = 32 })
  lu.assertEquals(cg.grid({ 65536, 1 }, { block = { 1, 2 } }).grid[2], 32768)
  raises("large enough; run that axis along x", cg.grid, { 2 ^ 27, 1 })
  lu.assertEquals(cg.grid({ 2 ^ 27, 1 }, { axes = "xy" }).idle, 0)
  for _, shape in ipairs { 2 ^ 42, { 2 ^ 26, 2 ^ 26 } } do
    raises("large enough; launch the work in parts", cg.grid, shape)
  end
end

function T.test_limits()
  raises(
    "65536 blocks along y; the limit is 65535",
    cg.grid,
    { 65536, 1 },
    { block = 32 }
  )
  raises("along z; the limit is 65535", cg.grid, { 2 ^ 23, 1, 1 })
  raises("along x; the limit is 2147483647", cg.grid, 2 ^ 42)
  raises("2048 threads; the limit is 1024", cg.grid, 1, { block = { 64, 32 } })
  raises("along z; the limit is 64", cg.grid, 1, { block = { 1, 1, 65 } })
  for _, block in ipairs {
    0,
    -1,
    1.5,
    {},
    { 1, 1, 1, 1 },
    { x = 1 },
    "16",
    2 ^ 53,
  } do
    raises("block", cg.grid, 1, { block = block })
  end
  raises("unknown option 'blocks'", cg.grid, 1, { blocks = 1 })
  raises("options must be a table", cg.grid, 1, 256)
end

function T.test_chosen_blocks()
  for _, case in ipairs {
    { 1e6 + 3, { 256, 1, 1 } },
    { { 4096, 4096 }, { 256, 1, 1 } },
    { { 1000, 777 }, { 32, 8, 1 } },
    { { 1e5, 1024 }, { 128, 2, 1 } },
    { { 1e6, 3 }, { 4, 64, 1 } },
    { { 6e7, 1 }, { 1, 1024, 1 } },
  } do
    lu.assertEquals(cg.grid(case[1]).block, case[2])
  end
end

function T.test_locate()
  local plan = cg.grid({ 100, 50 }, { block = { 16, 8 } })
  lu.assertEquals({ plan:locate(1, 1) }, { { 0, 0, 0 }, { 0, 0, 0 } })
  lu.assertEquals({ plan:locate(100, 17) }, { { 1, 12, 0 }, { 0, 3, 0 } })
  raises(
    "index 2 must be a whole number from 1 to 50",
    plan.locate,
    plan,
    1,
    51
  )
  raises("takes 2 indices, got 1", plan.locate, plan, 1)
  raises("write ':'", plan.locate, 1, 1)
  raises("got 'hilbert'", plan.order, plan, "hilbert", 1, 1)
end

-- Each order, as a key to sort the elements by.
local keys = {}

function keys.linear(_, index)
  return (index[1] * 99 + index[2]) * 99 + index[3]
end

function keys.blocked(plan, index)
  local key = 0
  for _, triple in ipairs { plan:locate(unpack(index)) } do
    key = ((key * 16 + triple[3]) * 16 + triple[2]) * 16 + triple[1]
  end
  return key
end

function keys.morton(_, index)
  local key = 0
  for bit = 3, 0, -1 do
    for axis = 1, 3 do
      key = 2 * key + math.floor((index[axis] - 1) / 2 ^ bit) % 2
    end
  end
  return key
end

function T.test_orders_match_a_sort()
  local random = support.generator(2)
  for _ = 1, 20 do
    local shape, cells = { random(5), random(9), random(9) }, {}
    local plan = cg.grid(shape, {
      block = { random(4), random(4), random(3) },
      axes = ({ "zyx", "xyz", "yzx" })[random(3)],
    })
    cg.from_function(shape, function(...)
      cells[#cells + 1] = { ... }
      return 0
    end)
    for kind, key in pairs(keys) do
      table.sort(cells, function(a, b)
        return key(plan, a) < key(plan, b)
      end)
      for place, index in ipairs(cells) do
        lu.assertEquals(plan:order(kind, unpack(index)), place, kind)
      end
    end
  end
end

return T
