-- Views, and the operations that make, repeat, move and cut arrays.
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"

local at, holds, with, raises, unpack =
  sample.at, sample.holds, sample.with, support.raises, support.unpack
local T = {}

local function inserted(list, place, item)
  local other = { unpack(list) }
  table.insert(other, place, item)
  return other
end

local function wrapped(i, n)
  return (i - 1) % n + 1
end

-- Where each mode of `pad` finds the element for an index that may lie outside.
local INSIDE = {
  constant = function(i, n)
    return i >= 1 and i <= n and i
  end,
  edge = function(i, n)
    return math.max(1, math.min(i, n))
  end,
  wrap = wrapped,
  reflect = function(i, n)
    local turn = wrapped(i, math.max(2 * n - 2, 1))
    return turn <= n and turn or 2 * n - turn
  end,
}

-- Each takes a shape and an axis of it. It gives an operation, the result's shape, and the
-- index of the element that goes to each index of the result, or nothing for a 0.
local MOVES = {}

function MOVES.flip(_, shape, axis)
  return function(a)
    return a:flip(axis - #shape - 1)
  end,
    shape,
    function(i)
      return with(i, axis, shape[axis] + 1 - i[axis])
    end
end

function MOVES.narrow(r, shape, axis)
  local first = r.draw(shape[axis] + 1)
  local count = r.draw(shape[axis] + 2 - first) - 1
  return function(a)
    return a:narrow(axis, first, first + count - 1)
  end,
    with(shape, axis, count),
    function(i)
      return with(i, axis, i[axis] + first - 1)
    end
end

function MOVES.swap_axes(r, shape, axis)
  local other, name = r.draw(#shape), r:choose { "swap_axes", "transpose" }
  local function swapped(i)
    return with(with(i, axis, i[other]), other, i[axis])
  end
  return function(a)
    return a[name](a, axis, other)
  end,
    swapped(shape),
    swapped
end

function MOVES.moveaxis(r, shape, axis)
  local to = r.draw(#shape)
  return function(a)
    return a:moveaxis(axis, to)
  end,
    inserted(with(shape, axis), to, shape[axis]),
    function(i)
      return inserted(with(i, to), axis, i[to])
    end
end

function MOVES.broadcast_to(r, shape, axis)
  local wide = inserted(shape, axis, r.draw(4))
  return function(a)
    return a:unsqueeze(axis):broadcast_to(wide):unsqueeze(-1):squeeze(-1)
  end,
    wide,
    function(i)
      return with(i, axis)
    end
end

function MOVES.windows(r, shape, axis)
  local size = r.draw(math.min(shape[axis], 5))
  local windows =
    inserted(with(shape, axis, shape[axis] + 1 - size), #shape + 1, size)
  return function(a)
    return a:windows(size, axis)
  end,
    windows,
    function(i)
      return with(with(i, #i), axis, i[axis] + i[#i] - 1)
    end
end

function MOVES.diagonal(r, shape)
  local k, rank = r.draw(7) - 4, #shape
  local down, right = math.max(-k, 0), math.max(k, 0)
  local count =
    math.max(math.min(shape[rank - 1] - down, shape[rank] - right), 0)
  return function(a)
    return a:diagonal(k)
  end,
    with(with(shape, rank), rank - 1, count),
    function(i)
      return inserted(with(i, #i, i[#i] + down), rank, i[#i] + right)
    end
end

function MOVES.triangle(r, shape)
  local k, name = r.draw(9) - 5, r:choose { "tril", "triu" }
  return function(a)
    return a[name](a, k)
  end,
    shape,
    function(i)
      local above = i[#i] - i[#i - 1] - k
      return (name == "tril" and above <= 0 or name == "triu" and above >= 0)
        and i
    end
end

function MOVES.tile(r, shape)
  local counts, tiled = {}, {}
  for axis, n in ipairs(shape) do
    counts[axis] = r:choose { 1, 1, 2, 3 }
    tiled[axis] = n * counts[axis]
  end
  return function(a)
    return a:tile(counts)
  end,
    tiled,
    function(i)
      local from = {}
      for axis, n in ipairs(shape) do
        from[axis] = wrapped(i[axis], n)
      end
      return from
    end
end

function MOVES.repeated(r, shape, axis)
  local count = r.draw(4) - 1
  return function(a)
    return a:repeated(count, axis)
  end,
    with(shape, axis, shape[axis] * count),
    function(i)
      return with(i, axis, math.ceil(i[axis] / count))
    end
end

function MOVES.roll(r, shape, axis)
  local shift = r.draw(41) - 21
  return function(a)
    return a:roll(shift, axis)
  end,
    shape,
    function(i)
      return with(i, axis, wrapped(i[axis] - shift, shape[axis]))
    end
end

local function padding(mode)
  return function(r, shape)
    local widths, padded = {}, {}
    for axis, n in ipairs(shape) do
      widths[axis] = { r:choose { 0, 1, 2, 7 }, r:choose { 0, 1, 3 } }
      padded[axis] = n + widths[axis][1] + widths[axis][2]
    end
    return function(a)
      return a:pad(widths, mode)
    end,
      padded,
      function(i)
        local from = {}
        for axis, n in ipairs(shape) do
          from[axis] = INSIDE[mode](i[axis] - widths[axis][1], n)
          if not from[axis] then return nil end
        end
        return from
      end
  end
end

for mode in pairs(INSIDE) do
  MOVES["pad_" .. mode] = padding(mode)
end

local function filled_shape(r, least, most)
  local shape = {}
  for axis = 1, least + r.draw(4 - least) - 1 do
    shape[axis] = r:choose(axis == 1 and most or { 1, 2, 3, 4, 8, 17 })
  end
  table.insert(shape, r.draw(#shape), table.remove(shape, 1))
  return shape
end

for name, move in pairs(MOVES) do
  T["test_" .. name] = sample.property(6, function(r)
    local shape = filled_shape(
      r,
      (name == "diagonal" or name == "triangle") and 2 or 1,
      { 1, 5, 33, 70 }
    )
    local s = r:array(shape, r:dtype())
    local f, moved, from = move(r, shape, r.draw(#shape))
    holds(r:somehow(f, s.array), moved, s.dtype, function(index)
      local source = from(index)
      return source and at(s, source) or 0
    end)
  end)
end

T.test_stack_split_and_unstack = sample.property(12, function(r)
  local shape, dtype, parts, arrays =
    filled_shape(r, 1, { 0, 5, 33 }), r:dtype(), {}, {}
  local axis, count = r.draw(#shape + 1), r:choose { 1, 2, 3, 10 }
  for i = 1, count do
    parts[i] = r:array(shape, dtype)
    arrays[i] = parts[i].array
  end
  local stacked = r:somehow(function(...)
    return cg.stack({ ... }, axis)
  end, unpack(arrays))
  holds(stacked, inserted(shape, axis, count), dtype, function(index)
    return at(parts[index[axis]], with(index, axis))
  end)
  local k = r.draw(count)
  holds(stacked:unstack(axis)[k], shape, dtype, parts[k])
  holds(stacked:split(count, axis)[k]:squeeze(axis), shape, dtype, parts[k])
  holds(
    stacked:split({ k - 1, 1, count - k }, { axis = axis })[2]:squeeze(axis),
    shape,
    dtype,
    parts[k]
  )
end)

T.test_repeated_by_counts = sample.property(6, function(r)
  local shape = filled_shape(r, 1, { 1, 5, 33 })
  local s, axis, sources = r:array(shape, r:dtype()), r.draw(#shape), {}
  local counts = r:array({ shape[axis] }, r:choose { "i64", "u8" }, 0, 3)
  for i, count in ipairs(counts.values) do
    for _ = 1, count do
      sources[#sources + 1] = i
    end
  end
  holds(
    s.array:repeated(counts.array, axis),
    with(shape, axis, #sources),
    s.dtype,
    function(index)
      return at(s, with(index, axis, sources[index[axis]]))
    end
  )
end)

function T.test_eight_axes_repeat_too()
  local a = cg.range(1, 256):reshape(2, 2, 2, 2, 2, 2, 2, 2)
  cg.verify(a:tile(2), cg.concat({ a, a }, -1))
  cg.verify(a:repeated(2, 1), a:take({ 1, 1, 2, 2 }, 1))
  raises("at most 8 axes", a.unsqueeze, a, 1)
  raises("at most 8 axes", a.windows, a, 1)
end

function T.test_natural_spellings()
  local a = cg.range(1, 24):reshape(2, 3, 4)
  lu.assertEquals(a:reshape(4, -1).shape, { 4, 6 })
  lu.assertEquals(a:transpose(2, 3).strides, { 12, 1, 4 })
  lu.assertEquals(a:permute(-1, 1, -2).shape, { 4, 2, 3 })
  lu.assertEquals(a:permute({ 3, 1, 2 }).shape, { 4, 2, 3 })
  lu.assertEquals(a:mean(-1, { keepdims = true }).shape, { 2, 3, 1 })
  lu.assertEquals(a:sum({ 1, 3 }):totable(), { 68, 100, 132 })
  lu.assertEquals(
    { cg.sum(a), cg.max(a), cg.flip(a):get(1, 1, 1) },
    { 300, 24, 24 }
  )
  lu.assertEquals(a:sum({ keepdims = false }).rank, 0)
  raises("the axis is given twice", a.sum, a, 1, { axis = 2 })
  raises("use take or put", a.narrow, a, 1, cg.ones(1, "i64"), 2)
  raises("use take or put", a.slice, a, cg.ones(1, "i64"))
end

function T.test_spellings_of_other_libraries()
  local a = cg.range(1, 4):reshape(2, 2)
  cg.verify(a:tile(2, 3), a:tile { 2, 3 })
  cg.verify(a:flip(1, 2), a:flip())
  cg.verify(cg.eye(2, 2, 1), { { 0, 1 }, { 0, 0 } })
  cg.verify((cg.meshgrid(a[1], a[2], "ij")), { { 1, 1 }, { 2, 2 } })
  cg.verify(a[{ { 1, 2 }, cg.array({ 2, 1 }, "u8") }], { 2, 3 })
  cg.verify(a:take(cg.i64(3)), 3)
  sample.gives("f32", { 0.5, 1 }, a[1]:diff { prepend = 0.5 })
  cg.verify(a:diff { n = 0, prepend = 0 }, a)
  raises("and not a length", a.narrow, cg.zeros(9), 1, 5, 3)
  raises("'diff' cannot join", a.diff, a, { prepend = a[1] })
  raises("did you mean 'ddof'", a.std, a, { correction = 1 })
  raises("did you mean 'take_along'", support.get, a, "gather")
  for _, name in ipairs { "sum", "flip", "roll" } do
    raises("upload it with cg.array", cg[name], { 1, 2 })
  end
end

function T.test_huge_counts_and_empty_extents()
  lu.assertEquals(cg.range(1, 3):roll(1 - 2 ^ 53):totable(), { 2, 3, 1 })
  local wide = cg.zeros { 0, 2 ^ 40 }
  lu.assertEquals(wide:tril().shape, { 0, 2 ^ 40 })
  lu.assertEquals(wide:repeated({ 2 }, 2).shape, { 0, 2 ^ 41 })
  lu.assertEquals(#wide:split(2), 2)
end

function T.test_reshape_copies_only_if_it_must()
  local a = cg.range(1, 6):reshape(2, 3)
  a:reshape(3, 2, { copy = true }):set(1, 1, 9)
  local copy = a:transpose():reshape({ 6 }, { copy = true })
  copy[2] = 0
  lu.assertEquals({ copy:totable(), a[2][1] }, { { 9, 0, 2, 5, 3, 6 }, 4 })
  raises("{copy = true}", a.reshape, a:transpose(), 6)
end

function T.test_freeing_a_result_frees_its_memory()
  local a, device = cg.ones { 30, 40 }, cg.device()
  for _, make in ipairs {
    function()
      return a:transpose():reshape(-1, { copy = true })
    end,
    function()
      return a:tile { 2, 2 }
    end,
    function()
      return cg.tensordot(a, a, { 1, 1 })
    end,
  } do
    device:trim()
    local before = device:memory().used
    make():free()
    lu.assertEquals(device:memory().used, before)
  end
end

function T.test_views_that_repeat_are_read_only()
  local a = cg.range(1, 4, 1, "f32")
  local store = cg.kernel "function(x) x[1] = 0 end"
  local axpy = cg.load("ptx/vector.ptx")
    :kernel("axpy", "f32, const f32*, f32*, u64")
  for _, source in ipairs { a, cg.pinned(4):copy_from(a) } do
    for _, view in ipairs {
      source:broadcast_to(2, 4)[1],
      source:windows(2)[2]:flip():flip(),
    } do
      lu.assertTrue(view.read_only)
      for _, write in ipairs {
        function()
          view:fill(0)
        end,
        function()
          view[1] = 0
        end,
        function()
          view:copy_from(view:totable())
        end,
        function()
          view:copy_from(view:copy())
        end,
        function()
          view:put(1, 0)
        end,
        function()
          view[cg.greater(view, 0)] = 0
        end,
        function()
          cg.neg(view, { out = view })
        end,
        function()
          store:over(1)(view)
        end,
        function()
          axpy:over(1)(1, a, view, 1)
        end,
      } do
        raises("read-only", write)
        raises("read-only", cg.fuse(write))
      end
    end
    lu.assertEquals(source:totable(), { 1, 2, 3, 4 })
    lu.assertFalse(source:windows(2):copy().read_only)
  end
end

function T.test_views_that_repeat_are_read_like_others()
  local a = cg.range(1, 4)
  lu.assertEquals(a:windows(3):totable(), { { 1, 2, 3 }, { 2, 3, 4 } })
  lu.assertEquals(a:broadcast_to(2, 4):bytes(), a:bytes():rep(2))
  local x, y = cg.broadcast_arrays(a, a:unsqueeze(2))
  cg.verify(x, y:transpose())
  cg.verify(cg.matmul(x, a:windows(1)), 30)
  cg.verify(x:sort(1), x)
end

function T.test_reinterpret_shares_the_bytes()
  local a = cg.array { { 1, -2 }, { 0, 0 } }
  lu.assertEquals(a:reinterpret("u16")[1]:totable(), { 0, 0x3F80, 0, 0xC000 })
  a:reinterpret("i64")[2]:fill(0x40000000)
  lu.assertEquals(a:transpose():reinterpret("u32"):get(1, 2), 0x40000000)
  local mixed = cg.fuse(function()
    local doubled = a * 2
    return doubled:reinterpret "i32" - a:reinterpret "i32" + a:astype "i32"
  end)
  lu.assertEquals(
    mixed():totable(),
    { { 2 ^ 23 + 1, 2 ^ 23 - 2 }, { 2 ^ 23 + 2, 0 } }
  )
  local words = cg.range(1, 3000, 1, "i32")
  local want = words:reinterpret("u8"):narrow(1, 1, 3000):astype "i32" + 1
  cg.fuse(function()
    words:copy_from(words:reinterpret("u8"):narrow(1, 1, 3000):astype "i32" + 1)
  end)()
  cg.verify(words, want)
  raises("not neighbours", a.reinterpret, a:transpose(), "u8")
  raises("no whole count", a.reinterpret, cg.zeros(3), "f64")
  raises("not aligned", a.reinterpret, cg.zeros(3):slice { 2, 3 }, "f64")
  raises("no axis", a.reinterpret, cg.zeros {}, "u8")
end

function T.test_constructors()
  local a = cg.ones({ 2, 3 }, "i16"):transpose()
  holds(cg.zeros_like(a), { 3, 2 }, "i16", 0)
  holds(cg.ones_like(a, "f64"), { 3, 2 }, "f64", 1)
  holds(cg.full_like(a, 7, { dtype = "u8" }), { 3, 2 }, "u8", 7)
  lu.assertEquals(cg.empty_like(a).strides, { 2, 1 })
  sample.gives(
    "i8",
    { { 0, 1, 0 }, { 0, 0, 1 } },
    cg.eye(2, 3, { k = 1, dtype = "i8" })
  )
  sample.gives("f64", { { 1 } }, cg.eye(1, "f64"))
  local x, y = cg.meshgrid(cg.range(1, 2), cg.range(1, 3), { indexing = "ij" })
  holds(10 * x + y, { 2, 3 }, "i64", function(i)
    return 10 * i[1] + i[2]
  end)
  sample.gives("i16", { 7, 1, 1, 7 }, a[1]:pad(1, { value = 7 }))
end

function T.test_refusals()
  local a = cg.zeros { 2, 3 }
  for _, case in ipairs {
    { "its extent is not 1", a.squeeze, a, 1 },
    { "from -3 to 3, got 4", a.unsqueeze, a, 4 },
    { "axes count from 1", a.flip, a, 0 },
    { "given twice", a.moveaxis, a, { 1, 1 }, { 1, 2 } },
    { "as many new places", a.moveaxis, a, 1, { 1, 2 } },
    { "cannot broadcast shape 2x3 to 3x3", a.broadcast_to, a, { 3, 3 } },
    { "from 1 to 3, got 4", a.windows, a, 4 },
    { "outside axis 2", a.narrow, a, 2, 1, 4 },
    { "needs two axes", a.diagonal, a[1] },
    { "needs two axes", a.tril, a[1] },
    { "into 2 equal parts", a.split, a, 2, 2 },
    { "add up to 3", a.split, a, { 1, 2 } },
    { "needs equal shapes", cg.stack, { a, a[1] } },
    { "for each axis of shape 2x3", a.pad, a, { 1 } },
    { "from 0 to 2^53, got -1", a.pad, a, -1 },
    { "did you mean 'reflect'", a.pad, a, 1, "reflct" },
    { "only in the mode", a.pad, a, 1, { mode = "edge", value = 1 } },
    { "no elements to repeat", a.pad, cg.zeros(0), 1, "wrap" },
    { "past the limit", a.pad, a, 2 ^ 50, "wrap" },
    { "past the limit", a.tile, a, { 2 ^ 40, 2 ^ 11 } },
    { "2 shifts for 1 axes", a.roll, a, { 1, 2 } },
    { "one for each of 2 elements", a.repeated, a, { 1, 2, 3 }, 1 },
    { "the negative count -1", a.repeated, a, { 1, -1 }, 1 },
    { "an integer dtype, got f32", a.repeated, a, cg.ones(2), 1 },
    { "takes vectors", cg.meshgrid, a },
    { "write ':' before a method", a.roll, 1 },
    { "argument #1 of 'zeros_like'", cg.zeros_like, { 2, 3 } },
  } do
    raises(unpack(case))
  end
end

return T
