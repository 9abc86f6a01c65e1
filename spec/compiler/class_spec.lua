-- Metatables in kernels: each program gives what it gives in plain Lua.
local cg = require "cudagrid"
local class_programs = require "compiler.class_programs"
local harness = require "compiler.harness"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local gives, raises = harness.gives, support.raises

-- Runs f(out, 3) in Lua and as a kernel. Its PTX may differ between Luas, so it does not
-- go through harness.launcher, which saves PTX for CI to compare.
local function same_as_lua(f)
  local want = {}
  f(want, 3)
  local out = cg.zeros(#want, "f64")
  cg.kernel(f):over(1)(out, cg.i32(3))
  lu.assertEquals(out:totable(), want)
  return want
end

local Shape = { sides = 0 }
Shape.__index = Shape

function Shape.new(size)
  local self = setmetatable({}, Shape)
  self.size = size
  return self
end

function Shape:edge()
  return self.sides * self:unit()
end

function Shape:unit()
  return self.size
end

function Shape:grow(by)
  self.size = self.size + by
  return self
end

-- No kernel names these two, so they are neither compiled nor count as traits.
function Shape:__tostring()
  return string.format("shape of %g", self.size)
end

function Shape.wait()
  cg.barrier()
end

local Square = setmetatable({ sides = 4 }, Shape)
Square.__index = Square

function Square.new(size, border)
  local self = Shape.new(size)
  self.border = border
  return setmetatable(self, Square)
end

function Square:unit()
  return Shape.unit(self) + self.border
end

function T.test_methods_inheritance_and_captured_instances()
  local captured = Square.new(10, 1)
  local want = same_as_lua(function(out, n)
    local square = Square.new(n, 0.5)
    out[1], out[2], out[3] = Shape.new(2):edge(), square:edge(), captured:edge()
    for i = 1, n do
      square:grow(i):grow(1)
    end
    out[4] = square:edge()
    out[5] = getmetatable(captured) == getmetatable(square) and 1 or 0
    out[6] = (getmetatable(square) == Shape or getmetatable(n)) and 1 or 0
    out[7] = getmetatable(Square) == Shape and rawget(square, "sides") or 7
  end)
  lu.assertEquals(want, { 0, 14, 44, 50, 1, 0, 7 })
end

function T.test_other_ways_to_write_a_class()
  local Account = { balance = 0 }
  function Account:new(o)
    o = o or {}
    setmetatable(o, self)
    self.__index = self
    return o
  end
  function Account:deposit(v)
    self.balance = self.balance + v
  end
  local methods, Tag = { rate = 2 }, {}
  function methods:total()
    return self.rate * self[1]
  end
  local Callable = setmetatable({}, {
    __call = function(class, x)
      return setmetatable({ x = x }, class)
    end,
  })
  local want = same_as_lua(function(out, n)
    local empty, full = Account:new(), Account:new { balance = 5 }
    empty:deposit(n)
    for i = 1, n do
      full:deposit(i)
    end
    local t = setmetatable({ 0 }, { __index = methods })
    for _ = 1, n do
      t = setmetatable({ t:total() + 1 }, { __index = methods })
    end
    out[1], out[2], out[3], out[4] =
      empty.balance, full.balance, t[1], Callable(n).x
    out[5] = getmetatable(setmetatable({}, Tag)) == Tag and 1 or 0
  end)
  lu.assertEquals(want, { 3, 11, 7, 3, 1 })
end

function T.test_index_and_newindex_functions()
  local Ring = {}
  function Ring.__index(ring, i)
    return ring.items[(i - 1) % 3 + 1]
  end
  function Ring.__newindex(ring, i, value)
    ring.items[(i - 1) % 3 + 1] = value
  end
  local want = same_as_lua(function(out, n)
    local ring = setmetatable({ items = { 1, 2, 3 } }, Ring)
    for i = 4, 2 + n do
      ring[i] = ring[i + 1] * 10
    end
    out[1], out[2], out[3] = ring[1], ring[n + 2], ring[9]
  end)
  lu.assertEquals(want, { 20, 30, 3 })
end

function T.test_a_list_with_names_for_its_items()
  local Point, places = {}, { first = 1, second = 2 }
  function Point.__index(p, key)
    if key == "last" then return p[#p] end
    return type(key) == "string" and places[key] and p[places[key]]
      or Point[key]
  end
  function Point:sum()
    local sum = 0
    for _, x in ipairs(self) do
      sum = sum + x
    end
    return sum
  end
  local want = same_as_lua(function(out, n)
    local p = setmetatable({ n, 5, 7 }, Point)
    out[1], out[2], out[3] = p.second, p.last, p:sum()
  end)
  lu.assertEquals(want, { 5, 7, 15 })
  raises(
    "takes no table with __len or with items from __index",
    cg.kernel [[
    local C = { __index = function(_, i) return i end }
    return function() for _ in ipairs(setmetatable({ 1 }, C)) do end end]]:over(
      1
    )
  )
end

function T.test_each_operator_calls_its_metamethod()
  for operator, event in
    ([[+ add - sub * mul / div % mod ^ pow // idiv & band | bor ~ bxor << shl
    >> shr .. concat]]):gmatch("(%S+)%s+(%S+)")
  do
    local source = ([[
      local function value(v) return type(v) == "table" and v.x or v end
      local A = { __EVENT = function(p, q) return 100 + 10 * value(p) + value(q), 0 end }
      local B = { __EVENT = function(p, q) return 200 + 10 * value(p) + value(q) end }
      return function(out, n)
        local a, b, plain = setmetatable({ x = 1 }, A), setmetatable({ x = 2 }, B), { x = 4 }
        out[1], out[2], out[3], out[4], out[5] = a ? b, b ? a, n ? a, b ? n, plain ? b
      end]]):gsub("EVENT", event):gsub("?", { ["?"] = operator })
    local out = cg.zeros(5)
    harness.launcher(source, 1)(out, 3)
    lu.assertEquals(out:totable(), { 112, 221, 131, 223, 242 }, event)
  end
end

function T.test_unary_operators_and_comparisons()
  local out = cg.zeros(10)
  harness.launcher(
    [[
    local A = {}
    function A.__unm(p) return p.x + 10 end
    function A.__bnot(p, same) return p.x + same.x end
    function A.__len(p) return p.x / 2 end
    function A.__lt(p, q) return (type(p) == "table" and p.x or p) < q.x end
    function A.__le() return 0 end -- which is true
    function A.__eq(p, q) return p.x + 1 == q.x end
    local function bit(c) return c and 1 or 0 end
    return function(out, n)
      local a, b = setmetatable({ x = n }, A), setmetatable({ x = 4 }, A)
      out[1], out[2], out[3] = -a, ~a, #a
      out[4], out[5], out[6] = bit(a > b), bit(b > n), bit((a >= b) == true)
      out[7], out[8], out[9], out[10] = bit(a == b), bit(b ~= a), bit(a == a), bit(a == n)
    end]],
    1
  )(out, 3)
  lu.assertEquals(out:totable(), { 13, 6, 1.5, 0, 1, 1, 1, 1, 1, 0 })
end

function T.test_a_function_follows_the_running_lua_for_len_and_eq()
  local function yes()
    return true
  end
  local A = {
    __eq = yes,
    __len = function()
      return 7
    end,
  }
  same_as_lua(function(out, _)
    local a = setmetatable({ 1, 2 }, A)
    out[1], out[2] = #a, a == { 1 } and 1 or 0
    out[3] = a == setmetatable({}, { __eq = yes }) and 1 or 0
  end)
end

function T.test_a_new_table_takes_more_fields_and_items()
  gives(
    { 2, 5, 9, 8 },
    "f32",
    [[
    local t = {}
    t[1] = a
    t.x = t[1] > 1 and 5 or 6
    for i = 1, a do t[1] = t[1] + 2 end
    t[#t + 1], t.y = 9, t[1] + 2
    return #t, t.x, t[2], t.y]],
    2
  )
end

function T.test_a_launch_raises_once_a_class_has_changed()
  local function another()
    return 0
  end
  local cases = {
    { "'Base.gain' has changed from 2 to 3", "Base", "gain", 3 },
    { "'Base.get' has been replaced", "Base", "get", another },
    { "'Derived.__unm' has been replaced", "Derived", "__unm", another },
    { "'Derived.get' has changed from nil", "Derived", "get", another },
    { "'object.get' has changed from nil", "object", "get", another },
    { "'object.x' has changed from 5 to 6", "object", "x", 6 },
    { "'Derived.__index' has been replaced", "Derived", "__index", {} },
    { "'object' has been replaced", "object" },
    { "'Derived' has been replaced", "Derived" },
  }
  for _, case in ipairs(cases) do
    local Base = { gain = 2, unused = 1, __name = "Base" }
    local Derived = setmetatable({ __name = "Derived" }, Base)
    Base.__index, Derived.__index = Base, Derived
    function Base:get()
      return self.gain * self.x
    end
    function Derived:__unm()
      return -self:get()
    end
    local object, out = setmetatable({ x = 5 }, Derived), cg.zeros(1)
    local launch = cg.kernel(function(a)
      a[1] = -object
    end):over(1)
    Base.unused, Derived.more, object.note = 2, another, "free to change"
    launch(out)
    lu.assertEquals(out[1], -10)
    local owner = ({ Base = Base, Derived = Derived, object = object })[case[2]]
    if case[3] then
      rawset(owner, case[3], case[4])
    else
      setmetatable(owner, {})
    end
    raises(case[1], launch, out)
  end
end

function T.test_the_cache_tells_classes_apart()
  shell.with_folder(function(folder)
    local path = shell.write(
      folder .. "/script.lua",
      [[
      local cg = require "cudagrid"
      local Base = { chunk = tonumber(arg[1]) }
      Base.__index = Base
      function Base:plus() return self.x + self.chunk end
      function Base:times() return self.x * self.chunk end
      local Derived = setmetatable({ get = Base[ arg[2] ] }, Base)
      Derived.__index = Derived
      local object, a = setmetatable({ x = 5 }, Derived), cg.array { 0, 0 }
      local profile = cg.profile(function()
        cg.kernel(function(v) v[1] = object:get() end):over(1)(a)
        cg.kernel(function(v, o) v[2] = o:get() end):over(1)(a, object)
      end)
      io.write(("%d %d %d"):format(a[1], a[2], profile.compiled))]]
    )
    local command = shell.lua { CUDAGRID_CACHE = folder .. "/cache" }
      .. " "
      .. path
    for _, case in ipairs {
      { " 2 plus", "7 7 2" },
      { " 3 plus", "8 8 2" },
      { " 3 times", "15 15 2" },
      { " 2 plus", "7 7 0" },
    } do
      lu.assertEquals(shell.must(command .. case[1]), case[2])
    end
  end)
end

function T.test_operations_take_functions_that_use_classes()
  local edge = cg.elementwise(function(x, y)
    return Square.new(cg.vec(x, y):norm(), 1):edge()
  end)
  local fused = cg.fuse(function(x)
    return edge(x * 3, x * 4) + 1
  end)
  lu.assertEquals(fused(cg.array { 1, 2 }):totable(), { 25, 45 })
end

function T.test_refusals_name_the_class()
  local Loop, captured = {}, Shape.new(1)
  Loop.__index = setmetatable(Loop, Loop)
  local env =
    { Shape = Shape, Square = Square, Loop = Loop, captured = captured }
  for body, words in pairs {
    ["Shape.new(1):egde()"] = "of class 'Shape' has no method 'egde'; did you mean 'edge'?",
    ["captured:grow(1)"] = "'captured' is a copy of the script's table",
    ["Shape.sides = 3"] = "'Shape' is a copy of the script's table",
    ["Shape.new(1):__tostring()"] = "'string.format' is no Lua function",
    ["local t = { Shape.new(1), setmetatable({ size = 1 }, Square) }"] = "must keep to one kind",
    ["local x = setmetatable({}, Loop).x"] = "the chain of __index is a loop",
  } do
    raises(words, function()
      cg.kernel("function(a) " .. body .. " end", { env = env })
        :prepare(cg.zeros(1))
    end)
  end
end

-- PROGRAMS=n tries more of them.
function T.test_random_programs_give_what_lua_gives()
  for seed = 1, tonumber(os.getenv("PROGRAMS")) or 30 do
    local source = class_programs(seed)
    shell.with_file(source, function(path)
      local f = dofile(path)
      for _, kernel in ipairs { cg.kernel(source), cg.kernel(f) } do
        for n = 2, 4 do
          local x, want = { 3.25 - seed % 7, 1.5 - n, seed / 16 }, {}
          f(x, want, n)
          local out = cg.zeros(8, "f64")
          kernel:over(1)(cg.array(x, "f64"), out, n)
          lu.assertEquals(
            out:totable(),
            want,
            ("seed %d\n%s"):format(seed, source)
          )
        end
      end
    end)
  end
end

return T
