-- Reading and writing the elements or rows that a mask chooses.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, gives, holds = sample.at, sample.gives, sample.holds
local raises, set, unpack = support.raises, support.set, support.unpack
local T = {}

-- Gives an array, a mask over some of its leading axes, the shape of what the mask
-- chooses, and the positions of the chosen elements.
local function masked_sample(r)
  local shape = r:shape(1, 6000)
  local leading = r.draw(2) == 1 and #shape or r.draw(#shape)
  local s = r:array(shape, r:dtype())
  local mask = r:array({ unpack(shape, 1, leading) }, "bool")
  local row, positions, count = { unpack(shape, leading + 1) }, {}, 0
  for i, x in ipairs(mask.values) do
    for k = 1, x * sample.size(row) do
      positions[#positions + 1] = (i - 1) * sample.size(row) + k
    end
    count = count + x
  end
  return s, mask.array, { count, unpack(row) }, positions
end

T.test_reading = sample.property(20, function(r)
  local s, mask, shape, positions = masked_sample(r)
  local want = { shape = shape, values = {} }
  for j, i in ipairs(positions) do
    want.values[j] = s.values[i]
  end
  holds(s.array[mask], shape, s.dtype, want)
end)

T.test_writing = sample.property(24, function(r)
  local s, mask, shape, positions = masked_sample(r)
  local dtype = r.draw(4) == 1 and "bool" or s.dtype
  local x = r.draw(6) > 1
    and r:array(r.draw(2) == 1 and shape or r:part_of(shape), dtype)
  local j = 0
  sample.each(shape, function(index)
    j = j + 1
    s.values[positions[j]] = at(x or 1, index)
  end)
  s.array[mask] = x and x.array or s.dtype == "bool" or 1
  holds(s.array, s.shape, s.dtype, s)
end)

-- Whole tiles of marks are empty, full or nearly so.
function T.test_masks_of_every_density()
  local a = cg.range(1, 5000, 1, "i32")
  for _, range in ipairs { { 1, 0 }, { 1, 5000 }, { 1024, 3073 }, { 5000, 5000 } } do
    local first, last = unpack(range)
    local mask =
      cg.logical_and(cg.greater_equal(a, first), cg.less_equal(a, last))
    local want = a:slice(range):totable()
    gives("i32", want, a[mask])
    gives("i64", want, mask:nonzero())
  end
end

function T.test_values_may_overlap_the_array()
  local a = cg.range(1, 3000, 1, "i32")
  a[cg.greater(a, 1)] = a:slice { 1, -2 }
  lu.assertEquals({ a[1], a[2], a[3], a[3000] }, { 1, 1, 2, 2999 })
  local m = cg.array { { 1, 2 }, { 3, 4 }, { 5, 6 } }
  m[cg.array({ true, false, true }, "bool")] = m[1]:slice { 2, 1, -1 }
  gives("f32", { { 2, 1 }, { 3, 4 }, { 2, 1 } }, m)
  local flags = cg.array({ { true, true }, { false, true } }, "bool")
  flags[flags:slice({}, 1)] = false
  gives("bool", { { false, false }, { false, true } }, flags)
end

function T.test_lists_and_masks_without_an_axis()
  local a = cg.array({ 1, 2, 3 }, "u8")
  a[cg.not_equal(a, 2)] = { 7, 9 }
  gives("u8", { 7, 2, 9 }, a)
  gives("u8", { { 7, 2, 9 } }, a[cg.array(true, "bool")])
  lu.assertEquals(tostring(a[cg.array(false, "bool")].shape), "0x3")
  local one = cg.array(5)
  gives("f32", { 5 }, one[cg.greater(one, 0)])
end

function T.test_masks_may_fill_an_unset_array()
  local was, mask = cg.checking(true), cg.array({ true, false }, "bool")
  local a = cg.empty(2)
  a[mask], a[cg.logical_not(mask)] = 1, 2
  cg.checking(was)
  gives("f32", { 1, 2 }, a)
end

function T.test_fused_and_recorded()
  local function clamp(a)
    local twice = a * 2
    twice[cg.less(twice, 0)] = 0
    return twice + 1
  end
  local function swap(a)
    local twice, mask = a * 2, cg.less(a, 0)
    twice[mask] = -twice[mask]
    return twice + 1
  end
  local a, result = cg.array { 1, -2, 3 }, nil
  gives("f32", { 3, 1, 7 }, cg.fuse(clamp)(a))
  gives("f32", { 3, 5, 7 }, cg.fuse(swap)(a))
  local graph = cg.record(function()
    result = clamp(a)
  end)
  local mask, words = cg.less(a, 0), "the data decides a size"
  raises(words, cg.record, function()
    return a[mask]
  end)
  raises(words, cg.record, function()
    a[mask] = a
  end)
  for _, name in ipairs { "nonzero", "unique" } do
    raises(("'%s' cannot be recorded"):format(name), cg.record, function()
      a[name](a)
    end)
  end
  a:copy_from { -1, 2, -3 }
  graph()
  gives("f32", { 1, 5, 1 }, result)
end

function T.test_a_row_may_be_a_list_in_a_recording()
  local a, mask = cg.zeros { 2, 3 }, cg.array({ false, true }, "bool")
  cg.record(function()
    a[mask] = { 7, 8, 9 }
  end)()
  gives("f32", { { 0, 0, 0 }, { 7, 8, 9 } }, a)
end

function T.test_refusals_change_nothing()
  local a = cg.ones({ 2, 3 }, "i16")
  local all, rows = cg.ones({ 2, 3 }, "bool"), cg.ones(2, "bool")
  local words = "a mask of shape 3 does not match the leading axes of shape 2x3"
  raises(words, support.get, a, all[1])
  raises(words, set, a, all[1], 0)
  raises("a mask of shape 2x3 does not match", support.get, rows, all)
  raises("shape 5 for places of shape 6", set, a, all, cg.zeros(5, "i16"))
  raises("shape 2 for rows of shape 3", set, a, rows, cg.zeros(2, "i16"))
  raises("cannot store f32 in an array of i16", set, a, all, cg.zeros(6))
  raises("0.5", set, a, all, 0.5)
  raises("40000", set, a, all, 40000)
  raises("an array or a number", set, a, all, "x")
  lu.assertEquals(a:sum(), 6)
end

return T
