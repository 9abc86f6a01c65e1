-- Writes random kernels with tiles, each with a twin in plain Lua. A statement is a line of
-- the kernel together with a function that does the same to a table of variables. Every
-- element stays small and whole, so all dtypes and all orders of adding give one result.
local cg = require "cudagrid"
local sample = require "ops.sample"
local support = require "support.common"

local Program = {}
Program.__index = Program

local NUMBERS = { support.unpack(support.dtypes, 2) }

-- Each has the dtypes of the two factors and of the sum.
-- stylua: ignore
local PRODUCTS = {
  { "f16", "f16", "f32" }, { "bf16", "bf16", "f32" }, { "f32", "f32", "f32", tf32 = true },
  { "f64", "f64", "f64" }, { "i8", "i8", "i32" }, { "u8", "i8", "i32" },
  { "f32", "f32", "f32" }, { "i16", "i32", "i64" }, { "bf16", "f32", "f64" },
}

local function matrix(rows, columns, element)
  local m = {}
  for i = 1, rows do
    m[i] = {}
    for j = 1, columns do
      m[i][j] = element(i, j)
    end
  end
  return m
end

-- The element of a matrix, as broadcasting has it.
local function at(m, i, j)
  local row = m[i] or m[1]
  return row[j] or row[1]
end

function Program:line(text, run)
  table.insert(self.lines, text)
  table.insert(self.scope, run)
end

function Program:name(prefix)
  self.count = self.count + 1
  return prefix .. self.count
end

-- Declares a tile, whose twin has the elements element(variables, i, j).
function Program:declare(rows, columns, dtype, text, element)
  local name = self:name "t"
  self:line(("local %s = %s"):format(name, text), function(v)
    v[name] = matrix(rows, columns, function(i, j)
      return element(v, i, j)
    end)
  end)
  return { name = name, rows = rows, columns = columns, dtype = dtype }
end

-- Brings a tile's elements back to the range from 0 to 3, which every dtype holds.
function Program:tamed(t, dtype)
  local text = ("(%s:astype 'i32' & 3):astype '%s'"):format(t.name, dtype)
  return self:declare(t.rows, t.columns, dtype, text, function(v, i, j)
    return v[t.name][i][j] % 4
  end)
end

function Program:argument(value)
  local name = self:name "a"
  table.insert(self.params, name)
  table.insert(self.args, value)
  return name
end

-- Half of the arrays are aligned for vectors, though their rows may end within one.
function Program:array(shape, dtype)
  local r = self.r
  local s, rank = r:array(shape, dtype, -3, 3), #shape
  if r.draw(2) == 1 and sample.size(shape) > 0 then
    local axis = rank > 1 and r.draw(3) == 1 and rank - 1 or rank
    local own = s.array:swap_axes(axis, rank)
    local wide = sample.with(own.shape, rank, math.ceil(shape[axis] / 16) * 16)
    local room = cg.ones(wide, dtype):narrow(rank, 1, shape[axis])
    s.array = room:copy_from(own):swap_axes(axis, rank)
  end
  s.name = self:argument(s.array)
  return s
end

-- An index for an axis of a tile: its text, its twin, and a fitting extent of an array.
-- `moving` is a loop's variable, which the index must follow.
function Program:index(extent, moving)
  local r = self.r
  local way = r.draw(6)
  local shift = math.floor(extent * r:choose { 0, 0, 0, 0, 0.5, -0.25 })
    + r:choose { 0, 0, 0, 0, 0, 0, 1, -1 }
  local length = extent * r.draw(2)
    + r:choose { 0, 0, 0, -1, 3, 8, -extent / 2 }
  local text, variable, factor = tostring(shift + 1), "block", 0
  if moving then
    text, variable, factor =
      ("%s + %d"):format(moving.name, shift), moving.name, 1
    shift, length = shift - 1, moving.last + r:choose { 0, 0, 5, -1, extent }
    if way == 1 then -- A place that is read from memory keeps its load from starting early.
      text = ("%s + %s[1]"):format(text, self:argument(cg.zeros(1, "i32")))
    end
  elseif way == 1 then
    text = self:argument(shift + 1)
  elseif way <= 3 then
    text, factor =
      ("%d * cg.block_idx.x + %d"):format(extent, shift + 1), extent
  end
  return text,
    function(v)
      return factor * v[variable] + shift
    end,
    math.max(math.floor(length), r.draw(30) == 1 and 0 or 1)
end

function Program:load(rows, columns, dtype, along, moving)
  local r = self.r
  local down, top, height = self:index(rows, along == 1 and moving)
  local across, left, width = self:index(columns, along == 2 and moving)
  local shape, place, way = { height, width }, down .. ", " .. across, r.draw(5)
  if way == 1 then
    shape, place = { 2, height, width }, "cg.block_idx.x + 1, " .. place
  elseif way == 2 and not moving and (rows == 1 or columns == 1) then
    shape, place =
      { rows == 1 and width or height }, rows == 1 and across or down
  end
  local s = self:array(shape, dtype)
  local text = ("cg.load_tile(%s, {%s}, {%d, %d})"):format(
    s.name,
    place,
    rows,
    columns
  )
  return self:declare(rows, columns, dtype, text, function(v, i, j)
    local index = { v.block + 1, top(v) + i, left(v) + j }
    if #shape == 1 and rows > 1 then index[3] = index[2] end
    for axis, n in ipairs(shape) do
      local k = index[axis + 3 - #shape]
      if k < 1 or k > n then return 0 end
    end
    return sample.at(s, index)
  end)
end

function Program:extent()
  return self.r:choose(self.extents)
end

-- A factor that a loop could load ahead of time, since its place follows the loop's variable.
function Program:factor(rows, columns, dtype, along, moving)
  local way = self.r.draw(8)
  if not moving or way == 1 then return self:tile(rows, columns, dtype) end
  if way > 3 then return self:load(rows, columns, dtype, along, moving) end
  return self:transposed(self:load(columns, rows, dtype, 3 - along, moving))
end

-- Counts a tile towards an upper bound on the shared memory that the kernel needs.
function Program:may_share(t)
  self.bytes = self.bytes
    + math.max(1024, t.rows * t.columns * support.sizes[t.dtype])
end

function Program:transposed(t)
  self:may_share(t)
  return self:declare(
    t.columns,
    t.rows,
    t.dtype,
    t.name .. ":transpose()",
    function(v, i, j)
      return v[t.name][j][i]
    end
  )
end

function Program:product(rows, columns, kind, sum, moving, s)
  local depth = s and s.columns or moving and moving.step or self:extent()
  s = s or self:factor(rows, depth, kind[1], 2, moving)
  local t = self:factor(depth, columns, kind[2], 1, moving)
  self:may_share(s)
  self:may_share(t)
  local options = kind.tf32 and ", {tf32 = true}" or ""
  local text = ("cg.matmul(%s, %s, %s%s)"):format(
    s.name,
    t.name,
    sum and sum.name or "nil",
    options
  )
  return self:declare(rows, columns, kind[3], text, function(v, i, j)
    local total, left, right =
      sum and v[sum.name][i][j] or 0, v[s.name][i], v[t.name]
    for k = 1, depth do
      total = total + left[k] * right[k][j]
    end
    return total
  end)
end

-- Writes a loop or a branch. `control(variables, trip)` runs its twin.
function Program:nest(head, write, control)
  local outer, known, body = self.scope, #self.tiles, {}
  self:line(head, function(v)
    control(v, function()
      for _, run in ipairs(body) do
        run(v)
      end
    end)
  end)
  self.scope = body
  write()
  self.scope, self.tiles = outer, { support.unpack(self.tiles, 1, known) }
  table.insert(self.lines, "end")
end

function Program:assign(variable, t)
  self:line(variable.name .. " = " .. t.name, function(v)
    v[variable.name] = v[t.name]
  end)
end

function Program:copy(t)
  return self:declare(t.rows, t.columns, t.dtype, t.name, function(v, i, j)
    return v[t.name][i][j]
  end)
end

local ARITHMETIC = {
  {
    "%s + %s",
    function(x, y)
      return x + y
    end,
  },
  {
    "%s - 2 * %s",
    function(x, y)
      return x - 2 * y
    end,
  },
  {
    "%s * %s + 1",
    function(x, y)
      return x * y + 1
    end,
  },
  { "cg.maximum(%s, %s)", math.max },
  { "math.min(%s, %s)", math.min },
  {
    "%s:map(function(x, y, i, j) return x > y and i + x or 3 * j + (i >> 2) end, %s)",
    function(x, y, i, j)
      return x > y and i + x or 3 * j + math.floor(i / 4)
    end,
    takes_place = true,
  },
}

function Program:combined(s, t)
  local how = self.r:choose(ARITHMETIC)
  local rows, columns = math.max(s.rows, t.rows), math.max(s.columns, t.columns)
  return self:declare(
    rows,
    columns,
    nil,
    how[1]:format(s.name, t.name),
    function(v, i, j)
      local x, y = at(v[s.name], i, j), at(v[t.name], i, j)
      return how.takes_place and how[2](x, y, i, j) or how[2](x, y)
    end
  )
end

-- Each of these makes a tile of this shape. Only those in IS_TAME heed the dtype, and keep
-- their elements from -3 to 3.
local ways = {}

function ways.arithmetic(self, rows, columns)
  local r, dtype = self.r, self.r:choose(NUMBERS)
  local s = self:tile(rows, columns, dtype)
  local t = self:tile(
    r:choose { rows, rows, 1 },
    r:choose { columns, columns, 1 },
    dtype
  )
  return r.draw(2) == 1 and self:combined(s, t) or self:combined(t, s)
end

local FOLDS = {
  sum = function(x, y)
    return x + y
  end,
  max = math.max,
  min = math.min,
}

function ways.fold(self, rows, columns)
  local r = self.r
  local name, axis, dtype =
    r:choose { "sum", "sum", "max", "min" }, r.draw(3), r:choose(NUMBERS)
  local t = self:tile(
    axis == 2 and rows or self:extent(),
    axis == 1 and columns or self:extent(),
    dtype
  )
  local text = axis == 3 and "cg.tile({1, 1}, %s:%s(), 'f64')"
    or "%s:%s(%d):astype 'f64'"
  local height, width = axis == 2 and rows or 1, axis == 1 and columns or 1
  local folded = self:declare(
    height,
    width,
    "f64",
    text:format(t.name, name, axis),
    function(v, row, column)
      local total
      for i = axis == 2 and row or 1, axis == 2 and row or t.rows do
        for j = axis == 1 and column or 1, axis == 1 and column or t.columns do
          total = total and FOLDS[name](total, v[t.name][i][j])
            or v[t.name][i][j]
        end
      end
      return total
    end
  )
  if height == rows and width == columns then return folded end
  return self:combined(self:tile(rows, columns, "i32"), folded)
end

function ways.product(self, rows, columns)
  local kind = self:kind()
  local sum = self.r.draw(2) == 1 and self:tile(rows, columns, kind[3]) or nil
  return self:product(rows, columns, kind, sum)
end

function ways.loop(self, rows, columns)
  local r, kind, step = self.r, self:kind(), self:extent()
  local sum = self:copy(self:tile(rows, columns, kind[3]))
  local trips, is_down = r:choose { 0, 1, 2, 3, 5, 6 }, r.draw(6) == 1
  local moving = {
    name = self:name "k",
    step = step,
    last = trips * step - r.draw(step) + 1,
  }
  local first, last = 1, moving.last
  if is_down then
    first, last, step = (trips - 1) * step + 1, 1, -step
  end
  local bound = r.draw(4) == 1 and trips <= 2 and last or self:argument(last)
  self:nest(
    ("for %s = %d, %s, %d do"):format(moving.name, first, bound, step),
    function()
      for _ = 1, r:choose { 1, 1, 1, 2 } do
        local way = r.draw(6)
        local t =
          self:product(rows, columns, kind, way > 1 and sum or nil, moving)
        if way <= 2 then
          t = self:tamed(self:combined(self:tamed(sum, "i32"), t), kind[3])
        end
        self:assign(sum, t)
      end
    end,
    function(v, trip)
      for k = first, last, step do
        v[moving.name] = k
        trip()
      end
    end
  )
  return sum
end

function ways.branch(self, rows, columns, dtype)
  local block = self.r.draw(3) - 2 -- The compiler can tell that no block has the number -1.
  local t = self:copy(self:tile(rows, columns, dtype))
  self:nest(("if cg.block_idx.x ~= %d then"):format(block), function()
    self:assign(t, self:tile(rows, columns, dtype))
  end, function(v, body)
    if v.block ~= block then body() end
  end)
  return t
end

-- A variable is a factor in each trip of a loop, and is then given another tile.
function ways.carried(self, rows, columns, dtype)
  local r, kind, counter = self.r, self:kind(), self:name "n"
  local t = self:copy(self:tile(rows, columns, kind[1]))
  local result, trips = self:copy(self:tile(rows, columns, dtype)), r.draw(3)
  local bound = r.draw(2) == 1 and trips or self:argument(trips)
  local head = r:choose {
    "for N = 1, %s do",
    "for N = 1, 9 do if N > %s then break end",
    "local N = 0 while N < %s do N = N + 1",
  }
  self:nest(head:gsub("N", counter):format(bound), function()
    self:assign(
      result,
      self:tamed(
        self:combined(
          self:tamed(result, "i32"),
          self:product(rows, columns, kind, nil, nil, t)
        ),
        dtype
      )
    )
    local following = self:tile(rows, columns, kind[1])
    self:product(rows, columns, kind, nil, nil, following)
    self:assign(t, following)
  end, function(_, trip)
    for _ = 1, trips do
      trip()
    end
  end)
  return result
end

-- The tile goes to a shared array or to an argument, and comes back from another place.
function ways.stored(self, rows, columns, dtype)
  local r, name = self.r, self:name "m"
  local t = self:tile(rows, columns, dtype)
  self:may_share(t)
  local down, across = r.draw(3) - 2, r:choose { 0, -1, 4 }
  local array = r.draw(2) == 1
      and ("cg.shared({%d, %d}, '%s')"):format(rows, columns, t.dtype)
    or self:argument(cg.zeros({ 2, rows, columns }, t.dtype))
      .. "[cg.block_idx.x + 1]"
  table.insert(self.lines, ("local %s = %s"):format(name, array))
  table.insert(
    self.lines,
    ("cg.store_tile(%s, {1, 1}, %s)"):format(name, t.name)
  )
  local text = ("cg.load_tile(%s, {%d, %d}, %s.shape)"):format(
    name,
    1 + down,
    1 + across,
    t.name
  )
  return self:declare(rows, columns, t.dtype, text, function(v, i, j)
    return (v[t.name][i + down] or {})[j + across] or 0
  end)
end

local WAYS =
  { "arithmetic", "fold", "product", "loop", "branch", "carried", "stored" }
local IS_TAME = { branch = true, carried = true, stored = true }

-- Most products of a program are of one kind, so that they suit its pattern of threads.
function Program:kind()
  return self.r.draw(4) == 1 and self.r:choose(PRODUCTS) or self.usual
end

-- Makes a tile whose elements are from -3 to 3, or takes an earlier one again.
function Program:tile(rows, columns, dtype)
  local r = self.r
  for _, known in ipairs(self.tiles) do
    local fits = known.rows == rows
      and known.columns == columns
      and known.dtype == dtype
    if fits and r.draw(2) == 1 then return known end
  end
  local way = r.draw(12)
  local t
  if way <= 5 and self.fuel > 0 then
    local name = r:choose(WAYS)
    self.fuel = self.fuel - 1
    t = ways[name](self, rows, columns, dtype)
    t = IS_TAME[name] and t or self:tamed(t, dtype)
  elseif way == 6 or way == 7 then
    t = self:transposed(self:tile(columns, rows, dtype))
  elseif way == 8 then
    local value = r.draw(4) - 1
    local text = ("cg.tile({%d, %d}, %d, '%s')"):format(
      rows,
      columns,
      value,
      dtype
    )
    t = self:declare(rows, columns, dtype, text, function()
      return value
    end)
  else
    t = self:load(rows, columns, dtype)
  end
  table.insert(self.tiles, t)
  return t
end

-- Gives a kernel for two blocks: its source, block and arguments, the array that it stores
-- its result in, and a function for the elements which that must then have.
return function(r, suits_wgmma)
  local block = r:choose(
    suits_wgmma and { 128, 128, 256, 256, 512 }
      or { 32, 64, 128, 128, 256, 1024 }
  )
  local extents = block < 128 and { 8, 16, 16, 32 } or { 16, 32, 64, 64 }
  -- stylua: ignore
  local self = setmetatable({
    r = r, lines = {}, scope = {}, tiles = {}, params = {}, args = {}, count = 0, bytes = 8192,
    fuel = r.draw(5) - 1, usual = PRODUCTS[r.draw(suits_wgmma and 2 or #PRODUCTS)],
    extents = not suits_wgmma and r.draw(3) == 1 and { 1, 2, 4, 8, 16, 32 } or extents,
  }, Program)
  local rows, columns = suits_wgmma and 64 or self:extent(), self:extent()
  local way = r:choose {
    "loop",
    "loop",
    "product",
    suits_wgmma and "loop" or r:choose(WAYS),
    r:choose(WAYS),
  }
  if block >= 256 and r.draw(2) == 1 then
    rows, columns =
      support.unpack(r:choose { { 128, 64 }, { 64, 128 }, { 256, 16 } })
  end
  local t = ways[way](self, rows, columns, r:choose(NUMBERS))
  if r.draw(2) == 1 or t.dtype == nil then
    t = self:tamed(t, r:choose(NUMBERS))
  end
  local down, top, height = self:index(rows)
  local across, left, width = self:index(columns)
  local out =
    self:array({ 2, height, width }, r.draw(3) == 1 and "f64" or t.dtype)
  local store = "cg.store_tile(%s, {cg.block_idx.x + 1, %s, %s}, %s)"
  table.insert(self.lines, store:format(out.name, down, across, t.name))
  local variables = { { block = 0 }, { block = 1 } }
  for _, v in ipairs(variables) do
    for _, run in ipairs(self.scope) do
      run(v)
    end
  end
  return {
    source = ("function(%s)\n%s\nend"):format(
      table.concat(self.params, ", "),
      table.concat(self.lines, "\n")
    ),
    block = block,
    shared = self.bytes,
    args = self.args,
    out = out.array,
    want = function(n, i, j)
      local v = variables[n]
      return (v[t.name][i - top(v)] or {})[j - left(v)]
        or sample.at(out, { n, i, j })
    end,
  }
end
