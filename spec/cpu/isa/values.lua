-- Random values that favour the edges of their type. Each is a string of binary
-- digits at first, as older Luas have no 64-bit integers.
local values = {}

local function digits(n, width)
  local list = {}
  n = n % 2 ^ width
  for i = width, 1, -1 do
    list[i], n = n % 2 == 1 and "1" or "0", math.floor(n / 2)
  end
  return table.concat(list)
end

local function noise(random, width)
  local text = ""
  while #text < width do
    text = text .. digits(random(65536) - 1, 16)
  end
  return text:sub(1, width)
end

local function pick(random, list)
  return list[random(#list)]
end

local function run(random, width)
  return pick(random, { "0", "1" }):rep(width)
end

-- Runs of equal digits make limits, carries and ties.
local function pattern(random, width)
  local cut, kind = random(width), random(8)
  if kind == 1 then return run(random, width) end
  if kind == 2 then return run(random, 1) .. run(random, width - 1) end
  if kind == 3 then return run(random, width - 2) .. noise(random, 2) end
  if kind == 4 then return run(random, cut) .. run(random, width - cut) end
  if kind == 5 then return run(random, cut) .. noise(random, width - cut) end
  if kind == 6 then return noise(random, cut) .. run(random, width - cut) end
  return noise(random, width)
end

-- Exponents at which some integer or narrower float begins or ends.
local EDGES =
  { 7, 15, 23, 31, 52, 63, 127, -7, -10, -15, -25, -127, -134, -150 }

local function float(exponent, fraction)
  local bias = 2 ^ (exponent - 1) - 1
  return function(random)
    local field = pick(random, {
      random(3) - 1,
      2 * bias + random(3) - 2,
      bias + random(3) - 2,
      bias + random(25) - 13,
      bias + random(25) - 13,
      bias + pick(random, EDGES) + random(3) - 2,
      random(2 * bias),
      pick(random, { 0, 2 * bias + 1 }),
    })
    local rest = random(5) == 1 and ("0"):rep(fraction)
      or pattern(random, fraction)
    return run(random, 1) .. digits(field, exponent) .. rest
  end
end

-- In a long sum of floats like the above, some term is nearly always a NaN, or
-- hides the others. These have exponents near one field, and few edges.
local function clustered(exponent, fraction, field)
  local edge = float(exponent, fraction)
  return function(random)
    if random(128) == 1 then return edge(random) end
    local size = digits(math.max(field + random(9) - 5, 0), exponent)
      .. pattern(random, fraction)
    return run(random, 1) .. (random(8) == 1 and size:gsub("1", "0") or size)
  end
end

local function integer(width)
  return function(random)
    return pattern(random, width)
  end
end

local function twice(make)
  return function(random)
    return make(random) .. make(random)
  end
end

local function between(least, most)
  return function(random)
    return digits(least + random(most - least + 1) - 1, 32)
  end
end

-- A type has the bits of its register, and `float` if it is an array's dtype.
local types = {
  pred = { bits = 1, make = between(0, 1) },
  f16 = { bits = 16, make = float(5, 10), float = "f16" },
  bf16 = { bits = 16, make = float(8, 7), float = "bf16" },
  f32 = { bits = 32, make = float(8, 23), float = "f32" },
  f64 = { bits = 64, make = float(11, 52), float = "f64" },
  f16x2 = { bits = 32, make = twice(float(5, 10)), float = "f16" },
  bf16x2 = { bits = 32, make = twice(float(8, 7)), float = "bf16" },
  u16x2 = { bits = 32, make = twice(integer(16)) },
  lane = { bits = 32, make = between(0, 31) },
  step = { bits = 32, make = between(-9, 9) },
  rare = { bits = 1 }, -- true for a few lanes of a warp, or for none
  count = { bits = 32 }, -- about a register's width, or anything
  byte = { bits = 32 }, -- likewise, but below 256
  angle = { bits = 32 }, -- an f32 between -4 and 4
}

for _, bits in ipairs { 8, 16, 32, 64 } do
  for kind in ("bus"):gmatch(".") do
    types[kind .. bits] = { bits = math.max(bits, 16), make = integer(bits) }
  end
end

-- These fill a register with clustered floats, as in "mildf16". A product of
-- two mild ones is near 1, and of two small ones near the subnormals. A tiny one
-- is itself near the subnormals.
for name, fields in pairs {
  f16 = { 5, 10 },
  bf16 = { 8, 7 },
  f32 = { 8, 23 },
  f64 = { 11, 52 },
} do
  local bits, bias = 1 + fields[1] + fields[2], 2 ^ (fields[1] - 1) - 1
  local sizes = { mild = bias, small = math.floor(bias / 2) - 3, tiny = 1 }
  for size, field in pairs(sizes) do
    local make = clustered(fields[1], fields[2], field)
    types[size .. name] =
      { bits = math.max(bits, 32), make = bits == 16 and twice(make) or make }
  end
end

function types.rare.make(random)
  return random(48) == 1 and "1" or "0"
end

function types.count.make(random)
  return random(4) == 1 and pattern(random, 32) or digits(random(68) - 1, 32)
end

function types.byte.make(random)
  return types.count.make(random):sub(-8)
end

function types.angle.make(random)
  local exponent = random(8) == 1 and random(129) - 1 or 129 - random(6)
  return run(random, 1) .. digits(exponent, 8) .. pattern(random, 23)
end

values.types = types

-- Eight little-endian bytes, from binary digits or from hexadecimal ones.
function values.bytes(text, base)
  local step, list = base == 16 and 2 or 8, {}
  text = ("0"):rep(8 * step - #text) .. text
  for i = 1, 8 do
    list[9 - i] =
      string.char(tonumber(text:sub((i - 1) * step + 1, i * step), base))
  end
  return table.concat(list)
end

function values.hex(bytes)
  local text = bytes:reverse():gsub(".", function(c)
    return ("%02X"):format(c:byte())
  end)
  return (text:gsub("^0+(.)", "%1"))
end

function values.list(type, count, random)
  local list = {}
  for i = 1, count do
    list[i] = values.bytes(types[type].make(random), 2)
  end
  return table.concat(list)
end

return values
