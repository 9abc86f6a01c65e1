-- Twins: weak floats that come from integers of 8 or 16 bits. Each is computed
-- twice: in f64 as Lua would, and in f32 for when it meets an f32, since most
-- GPUs are slow in f64. Only the one that is used reaches the PTX.
--
-- The f32 is `rough` if it may have rounded away a whole number's last digits, as
-- of a large sum or a timestamp. A product of such a value is still close, but a
-- difference may not be, and so is taken from the f64.
local set_of = require "cudagrid.compiler.set"
local types = require "cudagrid.compiler.types"

---@class cudagrid.Lowering
local Lowering = require "cudagrid.compiler.lower.state"

local EXACT_IN_F32 = 2 ^ 24

local KEEPS_RELATIVE_ERROR = set_of "* / negate abs min max sqrt rsqrt hypot"
-- The least error in an operand can change these by a whole step.
local STEPS = set_of "// % floored fmod floor ceil round trunc fractional"

---@param double cudagrid.Value
---@param single cudagrid.Value
---@param rough? boolean
---@return cudagrid.Held
function Lowering.new_twin(double, single, rough)
  return { kind = "twin", double = double, single = single, rough = rough }
end

---@param node cudagrid.Node A number.
---@return cudagrid.Held
function Lowering:twin(node)
  local held = self.held[node]
  if held and held.kind == "twin" then return held end
  local double, size = self:as(node, types.f64), math.abs(node.value or 0)
  if types.is_integer_data(node.type) then
    size = math.max(-held.lo, held.hi)
  end
  if node.op == "argument" and node.type.weak then
    self.program.sizes[node.position] = true
  end
  local single = node.type == types.of_short and self:to_float(double, "f32")
    or self:as(node, types.f32)
  local rough = node.large or size > EXACT_IN_F32 and size < math.huge
  return Lowering.new_twin(double, single, rough)
end

---@param node cudagrid.Node An operation.
---@return cudagrid.Held
function Lowering:compute_twin(node)
  local double, rough = self:compute(node, types.f64), false
  for _, arg in ipairs(node.args) do
    rough = rough or self:twin(arg).rough
  end
  local from_double = STEPS[node.operator]
    or rough and not KEEPS_RELATIVE_ERROR[node.operator]
  local single = from_double and self:to_float(double, "f32")
    or self:compute(node, types.f32)
  return Lowering.new_twin(double, single, rough)
end
