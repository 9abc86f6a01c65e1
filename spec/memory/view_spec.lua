-- Views, and transfers through them.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local raises, unpack = support.raises, support.unpack
local T = {}

function T.test_slices()
  local a = cg.range(1, 6)
  for _, case in ipairs {
    { { 2, 4 }, { 2, 3, 4 } },
    { { -2 }, { 5, 6 } },
    { { 1, -1, 4 }, { 1, 5 } },
    { { -1, 1, -2 }, { 6, 4, 2 } },
    { { nil, 4, -1 }, { 6, 5, 4 } },
    { { 3, 6, 2 ^ 53 }, { 3 } },
    { { 1, 0 }, {} },
    { { 7, 6 }, {} },
    { { 5, 2 }, {} },
    { -2, 5 },
  } do
    lu.assertEquals(a:slice(case[1]):totable(), case[2])
  end
  lu.assertEquals(cg.zeros(0):slice({ -1, 1, -1 }):slice({}).size, 0)
  for _, range in ipairs { { 0, 3 }, { 1, 7 }, { -7, 2 }, { 2, 0 }, { 8, 7 } } do
    raises("outside axis 1, which runs from 1 to 6", a.slice, a, range)
  end
  raises("cannot be 0", a.slice, a, { 1, 2, 0 })
  raises("got 1.5", a.slice, a, { 1.5 })
  raises("got 'step'", a.slice, a, { 1, 2, step = 2 })
  raises("count from 1", a.slice, a, 0)
  raises("got 7", a.slice, a, 7)
  raises("at most 1 slices", a.slice, a, 1, 1)
end

function T.test_permute_and_reshape()
  local a = cg.range(1, 24):reshape { 2, -1, 4 }
  lu.assertEquals(a:permute(3, 1, 2).strides, { 1, 12, 4 })
  lu.assertEquals(a:transpose().shape, { 4, 3, 2 })
  lu.assertEquals(a:slice(nil, nil, 1):reshape({ 3, 2 }).strides, { 8, 4 })
  raises("given twice", a.permute, a, 1, 1, 2)
  raises("each of the 3 axes", a.permute, a, 1, 2)
  raises("use permute", a.transpose, a, 2, 1, 3)
  raises("options must be a table", a.reshape, a, { 4, 6 }, "f32")
  raises("counts of elements differ", a.reshape, a, { 5, -1 })
  raises("only one", a.reshape, a, { -1, -1 })
  raises("reshape its copy()", a.reshape, a:transpose(), 24)
end

function T.test_copy_from_broadcasts()
  local a = cg.zeros { 2, 3 }
  lu.assertEquals(
    a:copy_from({ 1, 2, 3 }):totable(),
    { { 1, 2, 3 }, { 1, 2, 3 } }
  )
  lu.assertEquals(
    a:copy_from(cg.array { { 4 }, { 5 } }):totable(),
    { { 4, 4, 4 }, { 5, 5, 5 } }
  )
  raises("shape 2 into shape 2x3", a.copy_from, a, { 1, 2 })
  raises("shape 3x2 into shape 2x3", a.copy_from, a, a:transpose())
  raises(
    "f64 elements into an array of f32",
    a.copy_from,
    a,
    cg.zeros(3, "f64")
  )
  raises("item at [2][3]", a.copy_from, a, { { 1, 1, 1 }, { 1, 1, "x" } })
  lu.assertEquals(a:totable(), { { 4, 4, 4 }, { 5, 5, 5 } })
end

function T.test_overlapping_copies()
  local a = cg.range(1, 5)
  a:slice({ 2, 5 }):copy_from(a:slice { 1, 4 })
  lu.assertEquals(a:totable(), { 1, 1, 2, 3, 4 })
  lu.assertEquals(
    a:copy_from(a:slice { -1, 1, -1 }):totable(),
    { 4, 3, 2, 1, 1 }
  )
end

-- A model of a view: its shape, and the place in memory of each element.

local function flatten(nested, out)
  if type(nested) ~= "table" then out[#out + 1] = nested end
  for _, item in ipairs(type(nested) == "table" and nested or {}) do
    flatten(item, out)
  end
  return out
end

local function random_view(random, base)
  local shape, strides, order, ranges = base.shape, base.strides, {}, {}
  for axis = 1, #shape do
    table.insert(order, random(axis), axis)
  end
  for k, axis in ipairs(order) do
    local first, last = random(shape[axis]), random(shape[axis])
    if random(2) == 1 then
      first, last = 1, shape[axis]
    end
    ranges[k] = { first, last, (last < first and -1 or 1) * random(random(3)) }
  end
  local view = base:permute(unpack(order)):slice(unpack(ranges))
  local places = {}
  sample.each(view.shape, function(index)
    local place = 1
    for k, axis in ipairs(order) do
      place = place
        + (ranges[k][1] - 1 + (index[k] - 1) * ranges[k][3]) * strides[axis]
    end
    places[#places + 1] = place
  end)
  return view, places
end

function T.test_random_views_move_the_right_elements()
  local random, reshaped = support.generator(1), 0
  for _ = 1, 300 do
    local shape, size = {}, 1
    for axis = 1, random(4) do
      shape[axis] = random(axis == 4 and 2 or 5)
      size = size * shape[axis]
    end
    local dtype = ({ "u8", "f16", "i32", "f64" })[random(4)]
    local memory = cg.range(1, size, 1, dtype)
    local view, want = random_view(random, memory:reshape(shape))
    lu.assertEquals(flatten(view:totable(), {}), want)
    lu.assertEquals(view:copy():bytes(), cg.array(want, dtype):bytes())
    local ok, other = pcall(view.reshape, view, view:transpose().shape)
    if ok then
      reshaped = reshaped + 1
      lu.assertEquals(flatten(other:totable(), {}), want)
    end

    local written, filled = memory:totable(), memory:totable()
    for i, place in ipairs(want) do
      written[place], filled[place] = i, 0
    end
    view:copy_from(cg.range(1, #want, 1, dtype):reshape(view.shape):totable())
    lu.assertEquals(memory:totable(), written)
    view:fill(0)
    lu.assertEquals(memory:totable(), filled)
  end
  lu.assertTrue(reshaped > 100 and reshaped < 300)
end

function T.test_large_transfers()
  local unit = cg.range(1, 251, 1, "u8"):bytes()
  local data = unit:rep(2 * 75011) -- rows of 18 MiB, that end within a chunk
  local a = cg.from_bytes(data, { 2, #data / 2 }, "u8")
  lu.assertTrue(a:bytes() == data)
  lu.assertEquals(a:get(2, #data / 2), 251)
  local inner = a:slice({}, { 252, -1 })
  lu.assertTrue(inner:bytes() == unit:rep(2 * 75010))
  inner:fill(0)
  lu.assertTrue(a:bytes() == (unit .. ("\0"):rep(251 * 75010)):rep(2))
end

return T
