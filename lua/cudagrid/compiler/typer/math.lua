-- The builtins that compute: Lua's math library, casts and bit counts.
local errors = require "cudagrid.compiler.errors"
local number = require "cudagrid.compiler.number"
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

local Typer = require "cudagrid.compiler.typer.state"
local constant, refuse = Typer.constant, errors.refuse

-- tile.lua makes these builtins, once it has taught them to take tiles.
---@type table<string, cudagrid.Builtin>
local builtins = {}

-- These give floats, and take one number unless OPERANDS has another count.
local OF_FLOATS = set_of [[math.sqrt math.exp math.log10 math.sin math.cos
  math.tan math.asin math.acos math.sinh math.cosh math.tanh cg.rsqrt cg.fma
  cg.hypot cg.expm1 cg.log1p cg.erf cg.round cg.trunc]]
local OPERANDS = { fma = 3, hypot = 2 }

-- Only what every Lua's math library has is folded, so all give the same bits.
local FOLDED = set_of "sqrt exp log sin cos tan asin acos atan"

---@param call cudagrid.Call
---@param args cudagrid.Node[]
---@param fewest integer
---@param most? number
---@return cudagrid.Node[]
local function numbers(call, args, fewest, most)
  Typer.arity(call, args, fewest, most or fewest)
  for _, arg in ipairs(args) do
    Typer.number(arg, call.at, "an argument of " .. call.name)
  end
  return args
end

---@param typer cudagrid.Typer
---@param name string
---@param at cudagrid.Token
---@param args cudagrid.Node[]
---@return cudagrid.Node
local function of_floats(typer, name, at, args)
  if FOLDED[name] and args[1].value then
    return constant(types.float, math[name](args[1].value), at)
  end
  return typer:apply(name, at, args, true)
end

for path in pairs(OF_FLOATS) do
  local name = path:match("%w+$")
  builtins[path] = function(typer, call, args)
    numbers(call, args, OPERANDS[name] or 1)
    return of_floats(typer, name, call.at, args)
  end
end

-- These are single instructions on an f32, whose last bits differ between devices.
for name in pairs(set_of "rough_reciprocal rough_rsqrt") do
  builtins[name] = function(typer, call, args)
    if not call.at.chunk.built_in then
      refuse(call.at, "%s is only for cudagrid's own code", name)
    end
    return typer:apply(name, call.at, args, true)
  end
end

-- This one is public, so it takes any number, and rounds it to the f32 that the
-- instruction needs.
builtins["cg.rough_exp2"] = function(typer, call, args)
  local x = Typer.builtins["cg.f32"](typer, call, numbers(call, args, 1))
  return typer:apply("rough_exp2", call.at, { x }, true)
end

builtins["math.atan"] = function(typer, call, args)
  numbers(call, args, 1, 2)
  return of_floats(typer, args[2] and "atan2" or "atan", call.at, args)
end
builtins["math.atan2"] = builtins["math.atan"]

---Keeps an operation on short integers from being computed in f32 as well.
---@param node cudagrid.Node
---@return cudagrid.Node
local function only_in_f64(node)
  if node.type == types.of_short then node.type = types.of_long end
  return node
end

---The quotient of two logarithms may just miss a result that is exact. Where a float
---holds log_b x, b is some number to the power 2^n, and the result is a multiple of
---1 / 2^n. The range of floats allows no n above 10, so only those multiples are tried.
---@param x number
---@param base number
---@return number
local function constant_log(x, base)
  local ratio = math.log(x) / math.log(base)
  local round = math.floor(1024 * ratio + 0.5) / 1024
  local is_near = math.abs(round - ratio) < 2 ^ -50 * math.abs(ratio)
  return is_near and base ^ round == x and round or ratio
end

builtins["math.log"] = function(typer, call, args)
  local at, x, base = call.at, numbers(call, args, 1, 2)[1], args[2]
  if not base then return of_floats(typer, "log", at, args) end
  if base.value == 2 or base.value == 10 then
    return of_floats(typer, base.value == 2 and "log2" or "log10", at, { x })
  end
  if x.value and base.value then
    return constant(types.float, constant_log(x.value, base.value), at)
  end
  -- A constant that f32 would round makes the work f64. With a base near 1, that
  -- rounding would spoil most digits of the result.
  local given, type = x.value or base.value, types.join(x.type, base.type)
  if not given or number.is_single(given) then
    return typer:apply("log_base", at, args, true)
  elseif type ~= types.f32 then
    return only_in_f64(typer:apply("log_base", at, args, true))
  end
  local wide = { typer:convert(x, types.f64), typer:convert(base, types.f64) }
  return typer:convert(typer:apply("log_base", at, wide), type)
end

for name, operator in pairs { ["math.pow"] = "^", ["cg.idiv"] = "//" } do
  builtins[name] = function(typer, call, args)
    numbers(call, args, 2)
    return typer:arithmetic(operator, call.at, args[1], args[2])
  end
end

for name, factor in pairs { deg = 180 / math.pi, rad = math.pi / 180 } do
  builtins["math." .. name] = function(typer, call, args)
    local x = numbers(call, args, 1)[1]
    return typer:arithmetic(
      "*",
      call.at,
      x,
      constant(types.float, factor, call.at)
    )
  end
end

builtins["math.fmod"] = function(typer, call, args)
  return typer:apply("fmod", call.at, numbers(call, args, 2))
end

builtins["math.abs"] = function(typer, call, args)
  local x = numbers(call, args, 1)[1]
  if x.value then return constant(x.type, math.abs(x.value), call.at) end
  return typer:apply("abs", call.at, args)
end

for _, name in ipairs { "min", "max" } do
  builtins["math." .. name] = function(typer, call, args)
    local best = numbers(call, args, 1, math.huge)[1]
    for i = 2, #args do
      local a, b = best.value, args[i].value
      if a and b then
        local wins = name == "min" and b < a or name == "max" and a < b
        best = constant(
          types.join(best.type, args[i].type),
          wins and b or a,
          call.at
        )
      else
        best = typer:apply(name, call.at, { best, args[i] })
      end
    end
    return best
  end
end

---The result of rounding an integer: the same value, but with no `sources`,
---since rounding does not show that a plain argument behind it must be whole.
---@param typer cudagrid.Typer
---@param x cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node
local function as_it_is(typer, x, at)
  local same = typer:emit("convert", x.type, at, { x })
  same.size = x.size
  return same
end

---Types a whole float as an integer. It must fit 64 bits only if it is used as one.
---@param typer cudagrid.Typer
---@param x cudagrid.Node
---@param at cudagrid.Token
---@return cudagrid.Node
local function rounded(typer, x, at)
  return typer:emit(
    "rounded",
    at.chunk.floats and types.big or types.int,
    at,
    { x }
  )
end

for _, name in ipairs { "floor", "ceil" } do
  builtins["math." .. name] = function(typer, call, args)
    local x = numbers(call, args, 1)[1]
    if x.value and math.abs(x.value) < number.EXACT then
      return constant(types.int, math[name](x.value), call.at)
    elseif x.type.kind == "integer" then
      return as_it_is(typer, x, call.at)
    end
    return rounded(typer, typer:apply(name, call.at, args), call.at)
  end
end

builtins["math.modf"] = function(typer, call, args)
  local at, x = call.at, numbers(call, args, 1)[1]
  if x.type.kind == "integer" then
    return as_it_is(typer, x, at), constant(types.float, 0.0, at)
  end
  local whole = typer:apply("trunc", at, args)
  local fraction = typer:apply("fractional", at, { x, whole })
  return rounded(typer, whole, at), fraction
end

builtins["math.frexp"] = function(typer, call, args)
  local fraction =
    typer:apply("fraction", call.at, numbers(call, args, 1), true)
  local exponent = typer:emit("exponent", types.int, call.at, fraction.args)
  exponent.size = 2 ^ 11
  -- The exponent is always that of the f64, so the fraction must be too.
  return only_in_f64(fraction), exponent
end

builtins["math.ldexp"] = function(typer, call, args)
  local x = numbers(call, args, 2)[1]
  local exponent = typer:integer(args[2], call.at, "an exponent")
  local scaled = typer:apply("ldexp", call.at, { x }, true)
  scaled.exponent = exponent
  return scaled
end

builtins["math.tointeger"] = function(typer, call, args)
  return typer:integer(
    numbers(call, args, 1)[1],
    call.at,
    "the argument of math.tointeger"
  )
end

builtins["math.type"] = function(_, call, args)
  return constant(types.string, numbers(call, args, 1)[1].type.kind, call.at)
end

builtins["math.ult"] = function(typer, call, args)
  for i, arg in ipairs(numbers(call, args, 2)) do
    local integer = typer:integer(arg, call.at, "an argument of math.ult")
    args[i] = typer:convert(integer, types.u64)
  end
  return typer:compare("<", call.at, args[1], args[2])
end

for _, name in ipairs { "popcount", "leading_zeros" } do
  builtins["cg." .. name] = function(typer, call, args)
    local x = numbers(call, args, 1)[1]
    x = typer:integer(x, call.at, "the argument of " .. call.name)
    local count = typer:emit(name, types.int, call.at, { x })
    count.size = x.type.bits
    return count
  end
end

---@param typer cudagrid.Typer
---@param call cudagrid.Call
---@param x cudagrid.Node
---@param dtype string
---@return cudagrid.Node
local function cast(typer, call, x, dtype)
  if x.type ~= types.bool then Typer.number(x, call.at, "the value to cast") end
  if types.dtypes[dtype].type.kind == "float" then typer:to_be_rounded(x) end
  local node = typer:emit("cast", types.dtypes[dtype].type, call.at, { x })
  node.dtype = dtype
  return node
end

for dtype, info in pairs(types.dtypes) do
  if not info.part then -- complex.lua has the others.
    builtins["cg." .. dtype] = function(typer, call, args)
      Typer.arity(call, args, 1, 1)
      return cast(typer, call, args[1], dtype)
    end
  end
end

builtins["cg.bitcast"] = function(typer, call, args)
  Typer.arity(call, args, 2, 2)
  local x, dtype =
    Typer.number(args[1], call.at, "the value"), Typer.real_dtype(args[2], call)
  if x.type.weak and x.type.data and types.dtypes[dtype].size == 4 then
    x = typer:convert(x, types.f32) -- a float from integer data has either width
  end
  local size = x.type.weak and 8 or types.dtypes[x.type.name].size
  if types.dtypes[dtype].size ~= size then
    refuse(
      call.at,
      "%s has %d bytes, unlike %s; cast it first",
      types.describe(x.type),
      size,
      dtype
    )
  end
  return typer:emit("bitcast", types.dtypes[dtype].type, call.at, { x })
end

-- These are the names that arrays have for the functions, which suit tiles.
local SHARED_NAMES =
  "abs sqrt exp log log10 sin cos tan asin acos atan atan2 sinh cosh tanh pow"
for name in SHARED_NAMES:gmatch("%S+") do
  builtins["cg." .. name] = builtins["math." .. name]
end

builtins["cg.log2"] = function(typer, call, args)
  return of_floats(typer, "log2", call.at, numbers(call, args, 1))
end

-- Unlike Lua's own, these keep a float a float,
for _, name in ipairs { "floor", "ceil" } do
  builtins["cg." .. name] = function(typer, call, args)
    local x = numbers(call, args, 1)[1]
    if x.type.kind == "integer" then return as_it_is(typer, x, call.at) end
    return typer:apply(name, call.at, args)
  end
end

-- and these give NaN if either number is NaN.
for _, name in ipairs { "minimum", "maximum" } do
  builtins["cg." .. name] = function(typer, call, args)
    local x, y = numbers(call, args, 2)[1], args[2]
    if x.type.kind == "integer" and y.type.kind == "integer" then
      return typer:apply(name:sub(1, 3), call.at, args)
    end
    return typer:apply(name, call.at, args)
  end
end

return builtins
