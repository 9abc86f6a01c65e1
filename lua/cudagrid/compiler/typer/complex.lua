-- Complex values. Each is a table of two floats with the class of
-- kernel/library/complex.lua, so its arithmetic is typed as any class's is. This file
-- makes such tables from elements and arguments, and takes them apart for stores.
local errors = require "cudagrid.compiler.errors"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Typer
local Typer = require "cudagrid.compiler.typer.state"
local builtins, constant, refuse = Typer.builtins, Typer.constant, errors.refuse

---@param node cudagrid.Node
---@return boolean
function Typer.is_complex(node)
  local meta = types.find(node.type).meta
  return meta ~= nil and meta.is_complex == true
end

---@param at cudagrid.Token
---@return cudagrid.Node
function Typer:complex_class(at)
  local class = self:class(self.library("class").class, at)
  class.is_complex = true
  return class
end

-- The metatable of a captured value or an argument is this builtin; see classes.lua.
builtins["complex class"] = {
  value = function(typer, syntax)
    return typer:complex_class(syntax.at)
  end,
}

---@param at cudagrid.Token
---@param re cudagrid.Node
---@param im cudagrid.Node
---@param level? any Tells apart the values that are made at one token.
---@return cudagrid.Node
function Typer:complex(at, re, im, level)
  local syntax = self:memo(at, "complex", { at = at })
  local fields = { re = re, im = im }
  return self:table(syntax, {}, fields, level, self:complex_class(at))
end

---Gives the parts of a complex value or of a number.
---@param value cudagrid.Node
---@param at cudagrid.Token
---@param what string
---@return cudagrid.Node re, cudagrid.Node im
function Typer:parts(value, at, what)
  if not Typer.is_complex(value) then
    return Typer.number(value, at, what), constant(types.float, 0.0, at)
  end
  local function part(name)
    local key = constant(types.string, name, at)
    local syntax = { op = "index", at = at }
    return Typer.number(self:raw_index(syntax, value, key), at, what)
  end
  return part "re", part "im"
end

---Gives the elements that a load has fetched, each from one of its parts or from two.
---@param load cudagrid.Node
---@param dtype string
---@return cudagrid.Node[]
function Typer:loaded(load, dtype)
  local info, items = types.dtypes[dtype], {}
  local function part(position)
    local node = self:emit("part", info.type, load.at, { load })
    node.position = position
    return node
  end
  for i = 1, load.count or 1 do
    items[i] = info.part
        and self:complex(load.at, part(2 * i - 1), part(2 * i), dtype)
      or part(i)
    items[i].is_element = info.part ~= nil
  end
  return items
end

---@type cudagrid.Builtin
builtins["cg.complex"] = function(typer, call, args)
  Typer.arity(call, args, 1, 2)
  local re = Typer.number(args[1], call.at, "the real part")
  local im = args[2] and Typer.number(args[2], call.at, "the imaginary part")
    or constant(types.float, 0.0, call.at)
  local type = types.join(types.join(re.type, im.type), types.float)
  return typer:complex(
    call.at,
    typer:convert(re, type),
    typer:convert(im, type)
  )
end

---Has a builtin follow another rule if any of its arguments is complex.
---@param name string
---@param rule cudagrid.Builtin
local function extend(name, rule)
  local usual = builtins[name]
  builtins[name] = function(typer, call, args)
    for _, arg in ipairs(args) do
      if Typer.is_complex(arg) then return rule(typer, call, args) end
    end
    return usual(typer, call, args)
  end
end

---Gives a rule that applies a builtin to each part.
---@param f cudagrid.Builtin
---@return cudagrid.Builtin
local function by_parts(f)
  return function(typer, call, args)
    local function apply(x)
      return assert(f(typer, call, { x, args[2] }))
    end
    local re, im = typer:parts(args[1], call.at, "the value")
    return typer:complex(call.at, apply(re), apply(im))
  end
end

for _, suffix in ipairs { "", "_up", "_down", "_xor" } do
  local shuffle = builtins["cg.shuffle" .. suffix]
  extend("cg.shuffle" .. suffix, by_parts(shuffle))
end

for dtype, info in pairs(types.dtypes) do
  local cast = info.part and builtins["cg." .. info.part]
  if cast then
    builtins["cg." .. dtype] = function(typer, call, args)
      Typer.arity(call, args, 1, 1)
      local is_truth = args[1].type == types.bool
      return by_parts(cast)(
        typer,
        call,
        { is_truth and cast(typer, call, args) or args[1] }
      )
    end
  end
end

---@type cudagrid.Builtin
builtins["cg.cast"] = function(typer, call, args)
  Typer.arity(call, args, 2, 2)
  return builtins["cg." .. Typer.dtype(args[2], call)](typer, call, { args[1] })
end

---Gives a rule that calls a method of the class, or else a function of analytic.lua.
---@param name string
---@param count? integer How many arguments it takes, by default 1.
---@return cudagrid.Builtin
local function calling(name, count)
  return function(typer, call, args)
    Typer.arity(call, args, count or 1, count or 1)
    local f = typer:metamethod(args[1], name, call.syntax)
      or typer:value(typer.library(name))
    return typer:handle(call.syntax, f, args)
  end
end

local FUNCTIONS =
  [[abs sqrt rsqrt exp expm1 log log2 log10 log1p sin cos tan asin
  acos atan sinh cosh tanh round]]
for name in FUNCTIONS:gmatch("%S+") do
  extend("cg." .. name, calling(name))
end
extend("cg.pow", calling("pow", 2))
extend("cg.fma", calling("fma", 3))

extend("cg.bool", function(typer, call, args)
  Typer.arity(call, args, 1, 1)
  local re, im = typer:parts(args[1], call.at, "the value")
  local sizes = {
    typer:apply("abs", call.at, { re }),
    typer:apply("abs", call.at, { im }),
  }
  return builtins["cg.bool"](typer, call, { typer:apply("+", call.at, sizes) })
end)

-- These take a real number too, so that one kernel can serve both kinds of array.
for name, of_parts in pairs {
  conj = function(_, _, re)
    return re
  end,
  real = function(_, _, re)
    return re
  end,
  imag = function(_, _, _, im)
    return im
  end,
  angle = function(typer, call, re, im)
    return typer:apply("atan2", call.at, { im, re }, true)
  end,
} do
  builtins["cg." .. name] = function(typer, call, args)
    Typer.arity(call, args, 1, 1)
    local what = "the argument of " .. call.name
    return of_parts(typer, call, typer:parts(args[1], call.at, what))
  end
end
extend("cg.conj", calling "conj")

---Refuses to compare a complex value with a number, which Lua finds unequal to any table.
---@param a cudagrid.Node
---@param b cudagrid.Node
---@param at cudagrid.Token
function Typer.check_equality(a, b, at)
  if
    Typer.is_complex(a) and types.is_number(b.type)
    or Typer.is_complex(b) and types.is_number(a.type)
  then
    refuse(at, "a complex value never equals a number; write cg.complex(x, 0)")
  end
end
