-- Builds the intermediate form: straight code with jumps, in which every value
-- is assigned once.
--
-- A value is an integer of 64 bits with a known range, an f32, an f64 or a
-- boolean. Equal pure values are shared, and hoisted out of loops that do not
-- change them. A region is a stretch of code that is entered only at its start.
-- What was computed or learned in one holds in its descendants, which it dominates.
local number = require "cudagrid.compiler.number"

---A statement, which may also be a value.
---@class cudagrid.Value
---@field op string
---@field type string "int", "f32", "f64" or "bool"; none for a statement.
---@field args cudagrid.Value[]
---@field id integer
---@field at cudagrid.Token
---@field value? any A constant's value.
---@field lo number The least that an integer can be.
---@field hi number The most that it can be; 2^63 stands for no limit.
---@field multiple number A power of two that divides it.
---@field depth integer How many loops are around it.
---@field region cudagrid.Region
---@field pure? boolean
---@field effect? boolean It is kept even if nothing uses it.
---@field [string] any

---@class cudagrid.Region
---@field parent cudagrid.Region Nil at the root.
---@field skip cudagrid.Region An ancestor, often a distant one.
---@field level integer

---@class cudagrid.Builder
---@field code cudagrid.Value[]
---@field region cudagrid.Region The present region; nil in unreachable code.
---@field root cudagrid.Region
---@field loops cudagrid.Loop[]
---@field shared table<string, cudagrid.Value> Constants and pure values, by what they compute.
---@field count integer
---@field at cudagrid.Token
---@field facts table<any, { region: cudagrid.Region, value: any }[]> See logic.lua. Each list has its oldest first.
---@field variables cudagrid.Variables What each mutable variable holds now.
---@field declared integer How many variables there are.
---@field merge cudagrid.Merge
local Builder = { END = 2 ^ 63, MOST_MULTIPLE = 2 ^ 30 }
Builder.__index = Builder

---@param merge cudagrid.Merge
---@return cudagrid.Builder
function Builder.new(merge)
  local root = { level = 0 }
  root.skip = root
  return setmetatable({
    code = {},
    region = root,
    root = root,
    loops = {},
    shared = {},
    count = 0,
    facts = {},
    variables = {},
    declared = 0,
    merge = merge,
  }, Builder)
end

---Makes a region below `parent`. Two skips of one length make a longer one, so
---that any ancestor is only a logarithmic number of steps away.
---@param parent cudagrid.Region
---@return cudagrid.Region
function Builder.child(parent)
  local far = parent.skip
  local doubles = parent.level - far.level == far.level - far.skip.level
  local skip = doubles and far.skip or parent
  return { parent = parent, skip = skip, level = parent.level + 1 }
end

---@param region cudagrid.Region
---@param level integer
---@return cudagrid.Region
function Builder.ancestor(region, level)
  while region.level > level do
    region = region.skip.level >= level and region.skip or region.parent
  end
  return region
end

---Whether every path to the present code has been through a region.
---@param region cudagrid.Region
---@return boolean
function Builder:is_within(region)
  return Builder.ancestor(self.region, region.level) == region
end

---@param op string
---@param type? string
---@param args? cudagrid.Value[]
---@param lo? number
---@param hi? number
---@return cudagrid.Value
function Builder:make(op, type, args, lo, hi)
  self.count = self.count + 1
  return {
    op = op,
    type = type,
    args = args or {},
    id = self.count,
    at = self.at,
    lo = lo or -Builder.END,
    hi = hi or Builder.END,
    multiple = 1,
    depth = #self.loops,
    region = self.region,
  }
end

---A statement that stays where it is put, unless nothing uses it.
---@param op string
---@param type? string
---@param args? cudagrid.Value[]
---@param lo? number
---@param hi? number
---@return cudagrid.Value
function Builder:pin(op, type, args, lo, hi)
  local value = self:make(op, type, args, lo, hi)
  self.code[#self.code + 1] = value
  return value
end

---@param op string
---@param type? string
---@param args? cudagrid.Value[]
---@return cudagrid.Value
function Builder:effect(op, type, args)
  local value = self:pin(op, type, args)
  value.effect = true
  return value
end

---@param op string
---@param type string
---@param args cudagrid.Value[]
---@param lo? number
---@param hi? number
---@param detail? string Text that tells it from others of the same op and args.
---@return cudagrid.Value
function Builder:pure(op, type, args, lo, hi, detail)
  if lo and lo == hi and math.abs(lo) < number.EXACT then
    return self:int(lo)
  end
  local key, depth = op .. type .. (detail or ""), 0
  for _, arg in ipairs(args) do
    key, depth = key .. " " .. arg.id, math.max(depth, arg.depth)
  end
  local old = self.shared[key]
  if old and self:is_within(old.region) then return old end
  local value, loop = self:make(op, type, args, lo, hi), self.loops[depth + 1]
  value.pure, value.detail, self.shared[key] = true, detail, value
  if loop then
    value.depth, value.region = depth, loop.region
  end
  table.insert(loop and loop.before.code or self.code, value)
  return value
end

---A pure value from an instruction that is given as text; see emit/inline.lua.
---@param target number The architecture that it needs.
---@param text string
---@param type string
---@param args cudagrid.Value[]
---@param lo? number
---@param hi? number
---@return cudagrid.Value
function Builder:instruction(target, text, type, args, lo, hi)
  local value = self:pure("ptx", type, args, lo, hi, text)
  value.target = target
  return value
end

---@param type string
---@param key string
---@param value any
---@return cudagrid.Value
function Builder:constant(type, key, value)
  local constant = self.shared[key]
  if not constant then
    constant = self:make("constant", type)
    constant.value, constant.depth, constant.region = value, 0, self.root
    self.shared[key] = constant
  end
  return constant
end

---@param n number Below 2^53.
---@return cudagrid.Value
function Builder:int(n)
  local constant = self:constant("int", number.text(n), n + 0.0)
  if constant.lo ~= n then
    constant.lo, constant.hi = constant.value, constant.value
    while
      constant.multiple < Builder.MOST_MULTIPLE
      and n % (2 * constant.multiple) == 0
    do
      constant.multiple = 2.0 * constant.multiple
    end
  end
  return constant
end

---A float constant. Even an f32 keeps x unrounded, until it is written as PTX.
---@param type string
---@param x number
---@return cudagrid.Value
function Builder:float(type, x)
  return self:constant(type, type .. ("%.17g"):format(x), x * 1.0)
end

---@param truth boolean
---@return cudagrid.Value
function Builder:bool(truth)
  return self:constant("bool", tostring(truth), truth)
end

return Builder
