-- The interpreter's results for the kernels of programs.lua. They need Lua 5.4, so older
-- Luas run `lua5.4 reference.lua FIRST LAST`, which prints them as a chunk.
package.path = "spec/?.lua;" .. package.path
local generator = require "support.generator"
local programs = require "compiler.programs"

local ROWS, DATA, SMALL, PLAIN = 40, 23, 9, 2.5
local EPOCH = math.tointeger(1.7e18)

local function to_i32(n)
  return (n + 0x80000000) % 0x100000000 - 0x80000000
end

local function hex(format, rows)
  local parts = {}
  for i, row in ipairs(rows) do
    row = type(row) == "table" and row or { row }
    parts[i] = string.pack(format:rep(#row), table.unpack(row))
  end
  return (
    table.concat(parts):gsub(".", function(c)
      return ("%02x"):format(c:byte())
    end)
  )
end

local function inputs(seed)
  local random = generator(seed + 5)
  -- stylua: ignore
  local edges = {
    0, 1, -1, 2 ^ 24, 2 ^ 31, -2 ^ 31, 2 ^ 32, 2 ^ 53, EPOCH, math.maxinteger,
    math.mininteger,
  }
  local function integer()
    local kind = random(4)
    if kind == 1 then
      return math.tointeger(edges[random(#edges)]) + random(3) - 2
    end
    if kind == 2 then return random(200) - 100 end
    return random(16777216)
        * 1099511627791
        * (kind == 3 and random(16777216) or 1)
      + random(16777216)
  end
  local function float()
    local special =
      { 0.0, -0.0, 1 / 0, -1 / 0, 0 / 0, 5e-324, 1.7e308, integer() + 0.0 }
    return special[random(20)] or (random(20001) - 10001) / 64
  end
  local ints, floats, narrow, bytes, data = {}, {}, {}, {}, {}
  for i = 1, ROWS do
    ints[i], floats[i] =
      { integer(), integer(), integer() }, { float(), float(), 1.0 }
    narrow[i], bytes[i] = to_i32(integer()), integer() % 256
  end
  for i = 1, DATA do
    data[i] = integer()
  end
  return ints, floats, narrow, bytes, data
end

-- ipairs must end at an array's end, where any other index is an error.
local function each(list)
  return next, table.move(list, 1, #list, 1, {})
end

local function case(seed)
  local ints, floats, narrow, bytes, data = inputs(seed)
  local row, out, fout, low = 0, {}, {}, {}
  local cg = { i32 = to_i32 }
  function cg.index()
    return row
  end
  local f = assert(
    load(
      "return " .. programs(seed),
      "=program",
      "t",
      { cg = cg, math = math, ipairs = each }
    )
  )()
  local checked = setmetatable(table.move(data, 1, DATA, 1, {}), {
    __index = function()
      error("out of range")
    end,
  })
  local ok, problem = true, nil
  while ok and row < ROWS do
    row = row + 1
    out[row], fout[row] = {}, {}
    ok, problem = pcall(
      f,
      ints,
      floats,
      narrow,
      bytes,
      checked,
      out,
      fout,
      low,
      SMALL,
      PLAIN,
      EPOCH
    )
    low[row] = ok and to_i32(low[row])
  end
  assert(
    ok
      or problem:find("out of range")
      or problem:find("by zero")
      or problem:find("n//0"),
    problem
  )
  return {
    small = SMALL,
    plain = PLAIN,
    epoch = EPOCH,
    bytes = hex("B", bytes),
    low = ok and hex("<i4", low),
    ints = hex("<i8", ints),
    floats = hex("<d", floats),
    narrow = hex("<i4", narrow),
    data = hex("<i8", data),
    out = ok and hex("<i8", out),
    fout = ok and hex("<d", fout),
  }
end

if not tonumber((...)) then return case end
print("return {")
for seed = tonumber(arg[1]), tonumber(arg[2]) do
  print(("[%d] = {"):format(seed))
  for key, value in pairs(case(seed)) do
    print(
      (type(value) == "string" and "%s = %q," or "%s = %s,"):format(key, value)
    )
  end
  print("},")
end
print("}")
