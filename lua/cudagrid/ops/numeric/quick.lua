-- Division and the square root in f32, without a branch. The JIT's own code for each has
-- one, for operands near the ends of the range, and that keeps it from overlapping the
-- elements of a thread or sharing the reciprocal of one divisor. These functions instead
-- tell whether their result is sure. A fused kernel tests that for several elements at
-- once, and otherwise computes them again as usual. A sure result is correctly rounded.
local code = require "cudagrid.ops.recipe.code"

local quick = {}

-- One step of Newton's makes the reciprocal correctly rounded. One correction of the
-- quotient is then enough, if its remainder does not underflow. An overflow gives NaN.
quick.div = code.own [[function(a, b)
  local x, divisor = cg.f32(a), cg.f32(b)
  local rough = rough_reciprocal(divisor)
  local reciprocal = cg.fma(rough, cg.fma(-divisor, rough, 1), rough)
  local near = x * reciprocal
  local quotient = cg.fma(reciprocal, cg.fma(-divisor, near, x), near)
  return quotient, math.abs(x) > 2 ^ -100 and math.abs(quotient) > 2 ^ -100
end]]

quick.sqrt = code.own [[function(a)
  local x = cg.f32(a)
  local rough = rough_rsqrt(x)
  local near = x * rough
  local root = cg.fma(cg.fma(-near, near, x), rough * 0.5, near)
  return root, x > 2 ^ -100 and x < math.huge
end]]

return quick
