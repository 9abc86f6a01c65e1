-- Element-wise operations give the exact result, rounded once, or an error.
local Big = require "ops.big"
local cg = require "cudagrid"
local lu = require "luaunit"
local sample = require "ops.sample"
local support = require "support.common"
local words = require "support.words"

local A, raises, unpack = cg.array, support.raises, support.unpack
local gives, overflows = sample.gives, support.raises_late
local T = {}

local INTEGERS = { "i8", "u8", "i16", "u16", "i32", "u32", "i64", "u64" }
local LONG = { "i32", "u32", "i64", "u64", "i64", "u64" }
local COUNT = 37 -- elements, which makes whole vectors and a tail

local function value_of(bytes, dtype)
  return Big.from_bytes(bytes, dtype:find("^i"))
end

local function fits(x, dtype)
  return (value_of(x:bytes(support.sizes[dtype]), dtype) - x):sign() == 0
end

-- Most lie at or beside a power of two, or a tie between floats.
local function draw_integer(r, dtype, least_bits)
  local size = support.sizes[dtype]
  local bits = least_bits or r.draw(3) == 1 and 8 * size or r.draw(8 * size)
  local x, kind = Big.new(2 ^ (bits - r.draw(2) + 1)), r.draw(3)
  if kind == 1 then
    x = x + 2 ^ math.max(bits - r:choose { 8, 24, 25, 53, 54 }, 0)
  elseif kind == 2 then
    for low = 0, bits - 2, 8 do
      x = x + (r.draw(2 ^ math.min(8, bits - 1 - low)) - 1) * 2 ^ low
    end
  end
  x = (x + (r.draw(5) - 3)) * (dtype:find("^i") and r:choose { 1, -1 } or 1)
  return value_of(x:bytes(size), dtype)
end

local function draw_float(r, dtype)
  local bits, least, most = unpack(Big.FORMATS[dtype])
  local fraction =
    r:choose { 1, 1.5, 2 - 2 ^ (1 - bits), 1 + r.draw(2 ^ 20) / 1048583 }
  local e = r:choose {
    least + r.draw(bits + 3) - 1,
    most - r.draw(3),
    r.draw(9) - 5,
    r.draw(9) - 5,
    math.min(r.draw(66), most - 1),
    r:choose { math.min(24, most - 1), math.min(53, most - 1) },
  }
  local x = r.draw(20) == 1 and 0 or fraction * 2 ^ e * r:choose { 1, -1 }
  return A(x, dtype):get()
end

local function array_of(values, dtype)
  local list = {}
  for i, x in ipairs(values) do
    list[i] = sample.is_float(dtype) and x:near()
      or x:bytes(support.sizes[dtype])
  end
  if sample.is_float(dtype) then return A(list, dtype) end
  return cg.from_bytes(table.concat(list), nil, dtype)
end

local function draw_column(r, dtype)
  local values = {}
  for i = 1, COUNT do
    values[i] = sample.is_float(dtype) and Big.new(draw_float(r, dtype))
      or draw_integer(r, dtype)
  end
  return { dtype = dtype, values = values }
end

-- The nearest that this Lua has, which from 5.3 is any i64.
local function plain(x)
  if support.has_integers and fits(x, "i64") then
    return (string.unpack("<i8", x:bytes(8)))
  end
  return x:near()
end

local function row_of(operands, i)
  local row = {}
  for k, operand in ipairs(operands) do
    row[k] = type(operand) == "number" and Big.new(operand) or operand.values[i]
  end
  return unpack(row)
end

-- Calls an operation on those rows of its operands.
local function call(name, operands, rows, out)
  local args = {}
  for k, operand in ipairs(operands) do
    local values = {}
    for i, row in ipairs(type(operand) == "table" and rows or {}) do
      values[i] = operand.values[row]
    end
    args[k] = type(operand) == "number" and operand
      or array_of(values, operand.dtype)
  end
  args[#args + 1] = out and { out = cg.empty(#rows, out) }
  local result = cg[name](unpack(args))
  cg.sync()
  return result
end

local function least(a, b)
  return (a - b):sign() < 0 and a or b
end

local function greatest(a, b)
  return (a - b):sign() > 0 and a or b
end

local function power(a, n)
  local result = Big.new(1)
  for _ = 1, n:near() do
    result = result * a
  end
  return result
end

-- Each gives the exact result, or a function that compares it with a number, or
-- nothing for operands that it has no result for.
-- stylua: ignore
local EXACT = {
  add = function(a, b) return a + b end,
  sub = function(a, b) return a - b end,
  mul = function(a, b) return a * b end,
  fma = function(a, b, c) return a * b + c end,
  neg = function(a) return 0 - a end,
  abs = function(a) return a * a:sign() end,
  minimum = least,
  maximum = greatest,
  clip = function(x, low, high) return least(greatest(x, low), high) end,
  where = function(c, a, b) return c:sign() ~= 0 and a or b end,
  idiv = function(a, b) return b:sign() ~= 0 and (a:divide(b)) end,
  mod = function(a, b) return b:sign() ~= 0 and select(2, a:divide(b)) end,
  pow = function(a, b) return b:sign() >= 0 and b:near() < 70 and power(a, b) end,
  div = function(a, b)
    return b:sign() ~= 0 and function(x) return (a - x * b):sign() * b:sign() end
  end,
  sqrt = function(a)
    return a:sign() >= 0 and function(x)
      return x:sign() < 0 and 1 or (a - x * x):sign()
    end
  end,
}
local OPERANDS = { fma = 3, clip = 3, where = 3, sqrt = 1, neg = 1, abs = 1 }

local function check_element(got, i, want, what)
  local dtype, size = got.dtype, got.itemsize
  local function compare(x)
    return type(want) == "function" and want(x) or (want - x):sign()
  end
  local is_right = sample.is_float(dtype)
      and Big.is_rounded(got[i], dtype, compare)
    or not sample.is_float(dtype)
      and got:slice({ i, i }):bytes() == want:bytes(size)
  if not is_right then
    error(("%s gave %s"):format(what(), tostring(got:slice { i, i })))
  end
end

-- Checks an operation on all the rows for which `takes` holds.
local function check(name, operands, out, takes)
  local rows, wants = {}, {}
  for i = 1, COUNT do
    local want = EXACT[name](row_of(operands, i))
    if want and (not takes or takes(want)) then
      rows[#rows + 1], wants[#rows + 1] = i, want
    end
  end
  local got = call(name, operands, rows, out)
  for i, want in ipairs(wants) do
    check_element(got, i, want, function()
      local shown = {}
      for k, x in ipairs { row_of(operands, rows[i]) } do
        local kind = type(operands[k]) == "table" and operands[k].dtype
        shown[k] = ("%s %.17g"):format(kind or "plain", x:near())
      end
      return ("%s(%s)"):format(name, table.concat(shown, ", "))
    end)
  end
end

local OF_INTEGERS = words "add sub mul fma idiv mod pow minimum maximum clip"
local OF_FLOATS =
  words "add sub mul div fma mod sqrt minimum maximum clip where"
local WIDER = {
  i8 = words "i16 i32 i64 f16 f32 f64",
  u8 = words "i16 u16 u32 i64 u64 f16 f32",
  i16 = words "i32 i64 f32 f64",
  u16 = words "i32 u32 u64 f32 f64",
  i32 = words "i64 f32 f64",
  u32 = words "i64 u64 f32 f64",
  i64 = words "f32 f64",
  u64 = words "f32 f64",
}

local function draw_operands(r, name, dtype)
  local operands = {}
  for k = 1, OPERANDS[name] or 2 do
    operands[k] = draw_column(r, dtype)
  end
  for i = 1, name == "pow" and COUNT or 0 do
    operands[1].values[i] = draw_integer(r, dtype, r.draw(7))
    operands[2].values[i] = Big.new(r.draw(r:choose { 4, 12, 66 }) - 1)
  end
  return operands
end

T.test_a_plain_number_never_wraps = sample.property(80, function(r, seed)
  local name, dtype = OF_INTEGERS[seed % 7 + 1], INTEGERS[seed % 8 + 1]
  local operands = draw_operands(r, name, dtype)
  local side, out = r.draw(#operands), r.draw(3) == 1 and WIDER[dtype][1]
  local number = plain(operands[side].values[1])
  if number == 0 or not fits(Big.new(number), dtype) then number = 3 end
  operands[side], out = number, out and not sample.is_float(out) and out or nil
  local function is_held(want)
    return fits(want, out or dtype)
  end
  check(name, operands, out, is_held)
  for i = 1, COUNT do
    local want = EXACT[name](row_of(operands, i))
    if want and not is_held(want) then
      raises("overflows " .. (out or dtype), call, name, operands, { i }, out)
    end
  end
end)

T.test_arrays_wrap_only_at_their_result = sample.property(60, function(r)
  local name = r.draw(8) == 1 and r:choose { "neg", "abs" }
    or r:choose(OF_INTEGERS)
  local dtype = r:choose(INTEGERS)
  local out = r.draw(4) > 1 and r:choose(WIDER[dtype]) or nil
  check(name, draw_operands(r, name, dtype), out)
end)

T.test_floats_are_rounded_once = sample.property(110, function(r, seed)
  local name, operands = OF_FLOATS[seed % #OF_FLOATS + 1], {}
  local count, out = OPERANDS[name] or 2, r.draw(3) == 1 and "f64" or nil
  for k = 1, count do
    local floats = out and { "f16", "bf16", "f32", "f64" } or { "f32", "f64" }
    operands[k] = draw_column(r, r:choose(r.draw(3) == 1 and LONG or floats))
  end
  local side = name == "where" and 1 + r.draw(2) or r.draw(count)
  local other = name == "where" and 5 - side or side % count + 1
  operands[side] = draw_column(r, r:choose(out and INTEGERS or LONG))
  local kind = r.draw(3)
  if count > 1 and kind == 1 then
    operands[other] = r:choose { 0.1, -1 / 3, 2.5, 1e-40, 1e30, 1700000000.5 }
  elseif count > 1 then
    operands[other] = draw_column(r, r:choose { "f32", "f64" })
  end
  check(name, operands, out)
end)

T.test_whole_numbers_count_exactly = sample.property(40, function(r)
  local name, dtype = r:choose { "add", "sub", "mul", "div", "mod" }, "f32"
  local number = plain(draw_integer(r, "i64", 26 + r.draw(36)))
  if name == "div" then dtype = r:choose(INTEGERS) end
  if r.draw(3) == 1 then dtype = "f64" end
  -- Those with few digits, and floats past 2^53, are rounded as 1e12 is.
  if math.abs(number) >= 2 ^ 53 and number == number + 0.0 then number = 3 end
  if number % 10 == 0 and math.abs(number) < 2 ^ 53 then number = number + 1 end
  local operands = { draw_column(r, dtype) }
  table.insert(operands, r.draw(2), number)
  check(name, operands)
end)

T.test_signed_and_unsigned_meet_exactly = sample.property(21, function(r, seed)
  local name = words("add sub mul div idiv mod maximum")[seed % 7 + 1]
  local operands = { draw_column(r, r:choose { "i8", "i64", "i64" }) }
  table.insert(operands, r.draw(2), draw_column(r, "u64"))
  check(name, operands)
end)

T.test_comparisons_are_exact = sample.property(40, function(r, seed)
  local name = words("less less_equal equal greater")[seed % 4 + 1]
  local a, dtype =
    draw_column(r, r:choose(LONG)), r:choose { "f32", "f64", "bf16" }
  local rounded, rows = { dtype = dtype, values = {} }, {}
  for i, x in ipairs(array_of(a.values, a.dtype):astype(dtype):totable()) do
    rows[i], rounded.values[i] = i, Big.new(x)
  end
  local operands = r:choose {
    { a, rounded },
    { rounded, a },
    { a, plain(rounded.values[1]) },
    { rounded, 2 ^ 24 + 1 },
  }
  for i, got in ipairs(call(name, operands, rows):totable()) do
    local x, y = row_of(operands, i)
    local sign = (x - y):sign()
    local holds = sign == 0 and "equal" or sign < 0 and "less" or "greater"
    lu.assertEquals(got, name:find(holds) ~= nil, "row " .. i)
  end
end)

T.test_casts_round_once = sample.property(32, function(r, seed)
  local to = words("f16 bf16 f32 f64")[seed % 4 + 1]
  local from = draw_column(r, r.draw(4) == 1 and "f64" or r:choose(LONG))
  local cast = array_of(from.values, from.dtype):astype(to)
  for i, x in ipairs(from.values) do
    local function what()
      return ("%s %.17g"):format(from.dtype, x:near())
    end
    check_element(cast, i, x, what)
    if to ~= "f16" and from.dtype ~= "f64" then
      local digits = { x:bytes(8):reverse():byte(1, 8) }
      local typed = x:sign() < 0 and plain(x)
        or cg.u64(("0x" .. ("%02x"):rep(8)):format(unpack(digits)))
      local want = type(typed) == "number" and Big.new(typed) or x
      check_element(A({ typed }, to), 1, want, what)
    end
  end
end)

local function into(dtype, size)
  return { out = cg.empty(size or 1, dtype) }
end

function T.test_overflow_depends_on_the_data()
  local bytes = A({ 200 }, "u8")
  gives("f32", { 300 }, bytes * 1.5)
  gives("f32", { 500 }, bytes * 2.5)
  gives("u8", { 200 }, A({ 100 }, "u8") * 2)
  gives("u8", { 144 }, bytes * cg.u8(2))
  gives("u8", { 144 }, bytes + bytes)
  gives("i16", { 400 }, cg.mul(bytes, 2, into "i16"))
  gives("i16", { -100 }, cg.add(bytes, -300, into "i16"))
  overflows("'mul' with the number 2 overflows u8; widen", cg.mul, bytes, 2.0)
  overflows("'sub' with the number 1 overflows u8", cg.sub, 1, bytes)
  overflows("'fma' with the number 2 overflows u8", cg.fma, bytes, 2, bytes)
  overflows("overflows i16", cg.mul, bytes, 200, into "i16")
  overflows("the number -1 overflows i8", cg.idiv, A({ -128 }, "i8"), -1)
  overflows("overflows i64", cg.idiv, -2 ^ 63, A({ -1 }, "i64"))
  overflows("overflows i32", cg.pow, 2, A({ 31 }, "i32"))
  overflows("overflows u64", cg.pow, A({ 2 }, "u64"), 64)
  overflows("overflows i64", cg.pow, A({ 2 }, "i64"), 2 ^ 40)
  gives("i32", { -2 ^ 31 }, cg.pow(-2, A({ 31 }, "i32")))
  gives("i64", { -1, 0, 1 }, A({ -1, 0, 1 }, "i64") ^ (2 ^ 40 + 1))
end

function T.test_a_late_failure_cites_the_operation()
  local a, zero = A({ 200 }, "u8"), cg.zeros(1, "u8")
  local here = debug.getinfo(1, "l").currentline
  for offset, f in pairs {
    [3] = function()
      local _ = a * 2
    end,
    [6] = function()
      cg.mul(a, 2)
    end,
    [9] = function()
      local _ = a % zero
    end,
  } do
    local cited = "exact_spec.lua:%d: in an array operation"
    overflows(cited:format(here + offset), function()
      f()
      for _ = 1, 100 do
        cg.mul(a, 1)
      end
    end)
  end
  local graph = cg.record(function()
    cg.add(a, 100)
  end)
  local line = debug.getinfo(1, "l").currentline - 2
  overflows(("exact_spec.lua:%d: in an array"):format(line), graph)
end

function T.test_an_overflow_leaves_the_operands_alone()
  local m = cg.range(1, 1600, 1, "i16"):reshape { 40, 40 }
  local before, other = m:bytes(), cg.ones({ 40, 40 }, "i16"):transpose()
  local flat = m:reshape(-1)
  overflows("overflows i16", cg.mul, m, 21, { out = m })
  overflows("overflows i16", cg.fma, m, 21, other, { out = m })
  overflows("overflows i16", cg.mul, flat:slice { 2, -1 }, 21, {
    out = flat:slice { 1, -2 },
  })
  lu.assertEquals(m:bytes(), before)
  cg.fma(m, 20, other, { out = m })
  cg.verify(cg.sub(flat, 1, { out = flat }), cg.range(20, 32000, 20, "i16"))
end

function T.test_operands_are_not_rounded_first()
  local time = A({ 1700000005 }, "i64")
  gives(
    "f64",
    { 1000000001 / 3 },
    cg.div(A({ 1000000001 }, "i64"), 3, into "f64")
  )
  gives("f32", { 5 }, time - A { 1700000000 })
  gives("f32", { 4.5 }, time:astype("i32") - 1700000000.5)
  gives("f32", { -5 }, A { 1700000000 } - 1700000005)
  gives("f32", { 5 }, time % A { 10 })
  gives("f64", { 170000000 }, cg.idiv(time + 4, A { 10 }, into "f64"))
  gives("f64", { math.sqrt(1700000005) }, cg.sqrt(time, into "f64"))
  gives("f32", { 16777218 }, A({ 16777217 }, "i32") + A { 1e-30 })
  gives("f32", { 2 ^ -60 }, A { 2 ^ 100 } * 2 ^ -160)
  cg.verify(cg.sin(time), math.sin(1700000005), { rtol = 1e-7, atol = 0 })
  cg.verify(cg.log(time, into "f64"), math.log(1700000005), { rtol = 1e-15 })
end

function T.test_a_long_fraction_counts_exactly()
  local time = A { 1700000000 }
  gives("f32", { -50.25 }, time - 1700000050.25)
  gives("f32", { 0.5 }, 1700000000.5 - time)
  gives("f32", { -0.25 }, cg.fma(time, 1, -1700000000.25))
  gives("f32", { 1.5 }, 16777217.5 - A { 2 ^ 24 })
  gives("bf16", { -0.5 }, A({ 2 ^ 30 }, "bf16") - (2 ^ 30 + 0.5))
  gives("bool", { true }, cg.less(time, 1700000001.5))
  gives("bool", { true }, cg.greater(-1699999999.5, -time))
  gives("bool", { false }, cg.equal(time, 1700000000.5))
  gives("bool", { true }, cg.less(A({ 2048 }, "f16"), 1700000000.5))
end

T.test_long_fractions_round_once = sample.property(20, function(r, seed)
  local name = words("add sub mul div mod")[seed % 5 + 1]
  local operands = { draw_column(r, "f32") }
  local size = (1 + r.draw(2 ^ 20) / 2 ^ 20) * 2 ^ (23 + r.draw(24))
  local number = (size + r.draw(7) / 8) * r:choose { 1, -1 }
  operands[1].values[1] = Big.new(A(number, "f32"):get())
  table.insert(operands, r.draw(2), number)
  check(name, operands)
end)

function T.test_a_floored_quotient_is_not_rounded_up()
  gives("f32", { -10421576 }, cg.idiv(A { -31264726 }, 3))
  gives("f32", { -10421576 }, cg.idiv(A { 31264726 }, A { -3 }))
  gives("f32", { -10421576 }, cg.idiv(A { -15632363 }, 1.5))
  gives("f32", { -1 }, cg.idiv(A { -1e-30 }, 1e30))
  gives("f32", { 10 }, cg.idiv(A { 1 }, 0.1))
  gives("f32", { 10 }, cg.idiv(1, A { 0.1 }))
  gives("f32", { math.huge, 0 }, cg.idiv(1, A { 0, math.huge }))
end

T.test_floored_quotients_are_lua_s = sample.property(6, function(r)
  local a, b, want = {}, {}, {}
  for i = 1, 200 do
    b[i] = r:choose { 1, -1 } * r.draw(2 ^ r.draw(16)) / r:choose { 1, 2, 256 }
    local quotient = r:choose { 1, -1 } * r.draw(2 ^ 12) * r.draw(2 ^ 13)
    a[i] = A(quotient * b[i], "f32"):get()
    want[i] = math.floor(a[i] / b[i])
  end
  gives("f32", A(want, "f32"):totable(), cg.idiv(A(a, "f32"), A(b)))
end)

function T.test_integers_past_2_to_the_53()
  local odd = A({ 2 ^ 60 }, "i64") + 1
  gives("f64", { 1 }, odd - A({ 2 ^ 60 }, "f64"))
  gives("f32", { -1, 1, -math.huge }, A { -1, 1, -2 } ^ odd)
  gives("f64", { 3 }, cg.idiv(odd:astype("u64") * 3, odd))
  gives("f64", { 2 }, cg.idiv(odd:astype("u64") * 3 - 1, odd))
  gives("f64", { 2 ^ 63 }, cg.idiv(A({ -2 ^ 63 }, "i64"), -1, into "f64"))
  local s, c = math.sin(2 ^ 60), math.cos(2 ^ 60)
  local sine = s * math.cos(1) + c * math.sin(1)
  local cosine = c * math.cos(1) - s * math.sin(1)
  for name, want in pairs { sin = sine, cos = cosine, tan = sine / cosine } do
    cg.verify(cg[name](odd, into "f64"), want, { rtol = 1e-14, atol = 0 })
  end
  local wild = A({ 1 / 0, -1 / 0, 0 / 0, 0 }, "f64")
  for _, name in ipairs(words "add sub mul div idiv mod pow") do
    local near = odd:astype("f64")
    for _, pair in ipairs {
      { cg[name](odd, wild), cg[name](near, wild) },
      { cg[name](wild, odd - 1), cg[name](wild, near) },
    } do
      lu.assertEquals(tostring(pair[1]), tostring(pair[2]), name)
    end
  end
end

function T.test_a_wider_out_gets_the_unrounded_result()
  local halves, bytes = A({ 2047 }, "f16"), A({ 200 }, "u8")
  gives("f32", { 2047 ^ 2 }, cg.mul(halves, halves, into "f32"))
  gives("f64", { 0.1 * 3 }, cg.mul(A { 3 }, 0.1, into "f64"))
  gives("f64", { 0.1 }, cg.where(false, bytes, 0.1, into "f64"))
  gives("i32", { 400 }, cg.add(bytes, bytes, into "i32"))
  gives("i32", { 2 }, cg.add(A({ true }, "bool"), true, into "i32"))
  gives("i32", { 55 }, cg.bnot(bytes, into "i32"))
  gives("f64", { 3 ^ 33 }, cg.pow(A({ 3 }, "u8"), 33, into "f64"))
  lu.assertEquals(1 / cg.mul(cg.zeros(1, "i8"), -1, into "f32")[1], math.huge)
  overflows("division by zero", cg.idiv, bytes, bytes - 200, into "f32")
  overflows("negative power -1", cg.pow, 2, A({ -1 }, "i8"), into "f32")
end

function T.test_numbers_beside_short_floats()
  local halves = A({ 2048, 0 }, "f16")
  gives("f16", { -1, -2048 }, halves - 2049)
  gives("f16", { 2 ^ -19, 0 }, halves * 2 ^ -30)
  gives("bool", { true, true }, cg.less(halves, 2049))
  gives("bool", { true, true }, cg.less(halves, 1e6))
  gives("bool", { false, true }, cg.less(halves, 1e-8))
  gives("bool", { true }, cg.less(cg.zeros(1), 1e-50))
  gives("bool", { true }, cg.logical_and(cg.ones(1), 1e-50))
  for _, case in ipairs { { 0.1, "f16" }, { 0.1 }, { 1e12 }, { 1e-40 } } do
    gives("bool", { true }, cg.equal(A({ case[1] }, case[2]), case[1]))
  end
  raises("must be f16", cg.add, halves, 1e6)
  raises("must be f32", cg.mul, A({ 1 }, "i32"), 1e300)
end

function T.test_open_bounds_keep_integers()
  local a, huge = A({ -123456789, 123456789 }, "i32"), math.huge
  gives("i32", { 0, 123456789 }, cg.clip(a, 0, huge))
  gives("i32", { 0, 123456789 }, cg.clip(a, 0))
  gives("i32", { -123456789, 5 }, cg.clip(a, nil, 5))
  gives("i64", a:totable(), cg.clip(a, nil, nil, into("i64", 2)))
  gives("i32", a:totable(), cg.clip(a, -1e30, 1e12))
  gives("i32", a:totable(), cg.minimum(huge, cg.maximum(a, -huge)))
  gives("u8", { 7 }, cg.clip(A({ 7 }, "u8"), -5, 300))
  gives("bool", { true, false }, cg.clip(A({ true, false }, "bool")))
  gives("f16", { 0, huge }, cg.clip(A({ -1, huge }, "f16"), 0, 1e6))
  local top = cg.bnot(cg.zeros(1, "u64"))
  lu.assertEquals(cg.clip(top, 1):bytes(), top:bytes())
  gives("f32", { huge, huge }, cg.maximum(a, huge))
  gives("f32", { -huge, -huge }, cg.clip(a, nil, -huge))
  gives("u32", { 123456789 }, cg.maximum(A({ 123456789 }, "u32"), -1))
  gives("f32", { 7 }, cg.maximum(A({ 7 }, "u32"), -0.5))
  raises("must be u8", cg.clip, A({ 7 }, "u8"), 300)
end

return T
