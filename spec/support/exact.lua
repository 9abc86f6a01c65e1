-- Exact arithmetic in plain Lua, on any integer or finite float. A number is a
-- sparse table from a place p to a digit, which counts 2^(16 p) times. Digits may
-- be negative, and the highest one gives the sign.
local exact = {}

-- The traces of LuaJIT 2.1 of March 2022 now and then get these loops wrong.
if jit then jit.off(true, true) end

local BASE, floor = 65536, math.floor

-- x * 2^n, for an n that is past the range of one float.
function exact.ldexp(x, n)
  local half = floor(n / 2)
  return x * 2 ^ half * 2 ^ (n - half)
end

-- Adds a whole number below 2^52 at a place.
local function carry(sum, place, n)
  while n ~= 0 do
    local total = (sum[place] or 0) + n
    n = floor(total / BASE + 0.5)
    local digit = total - n * BASE
    sum[place], place = digit ~= 0 and digit or nil, place + 1
  end
  return sum
end

function exact.of(x)
  if type(x) == "table" then return x end
  assert(x - x == 0, "not finite")
  local sum = {}
  while x ~= 0 do
    local place = floor(math.log(math.abs(x)) / math.log(BASE)) - 1
    local scaled = exact.ldexp(x, -16 * place)
    local digit = scaled < 0 and math.ceil(scaled) or floor(scaled)
    carry(sum, place, digit + 0.0)
    x = exact.ldexp(scaled - digit, 16 * place)
  end
  return sum
end

-- Adds a * b to `sum` itself, and gives it.
function exact.add_product(sum, a, b)
  b = exact.of(b)
  for p, x in pairs(exact.of(a)) do
    for q, y in pairs(b) do
      carry(sum, p + q, x * y)
    end
  end
  return sum
end

function exact.mul(a, b)
  return exact.add_product({}, a, b)
end

local function add(a, b, sign)
  local sum = {}
  for place, digit in pairs(exact.of(a)) do
    sum[place] = digit
  end
  for place, digit in pairs(exact.of(b)) do
    carry(sum, place, sign * digit)
  end
  return sum
end

function exact.add(a, b)
  return add(a, b, 1)
end

function exact.sub(a, b)
  return add(a, b, -1)
end

-- A float m and an even n, so that the number is about m * 2^n.
function exact.split(x)
  local top, m = -math.huge, 0.0
  for place in pairs(x) do
    top = math.max(top, place)
  end
  if top == -math.huge then return 0, 0 end
  for place = top - 5, top do
    m = m / BASE + (x[place] or 0)
  end
  return m, 16 * top
end

function exact.float(x)
  return exact.ldexp(exact.split(x))
end

-- Negative, zero or positive, as a - b is.
function exact.compare(a, b)
  return (exact.split(exact.sub(a, b)))
end

function exact.abs(x)
  return exact.mul(x, exact.compare(x, 0) < 0 and -1 or 1)
end

-- The integer that has these little-endian bytes.
function exact.from_bytes(bytes, signed)
  local sum = {}
  for i = 1, #bytes do
    local byte = bytes:byte(i)
    local is_sign = signed and i == #bytes and byte > 127
    byte = is_sign and byte - 256 or byte
    carry(sum, floor((i - 1) / 2), byte * 256 ^ ((i - 1) % 2))
  end
  return sum
end

-- The elements of an integer array, which may be past any number of this Lua.
function exact.integers(array)
  local list, bytes, size = {}, array:bytes(), array.itemsize
  for i = 1, array.size do
    local own = bytes:sub((i - 1) * size + 1, i * size)
    list[i] = exact.from_bytes(own, array.dtype:find("^i"))
  end
  return list
end

return exact
