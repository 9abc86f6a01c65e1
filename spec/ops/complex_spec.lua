-- Complex arrays: the operations against NumPy, and then what NumPy cannot tell.
local cases = require "support.cases"

local T = {}

for group in ("functions special arithmetic reductions products moves"):gmatch "%S+" do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/complex_cases.py", group)
  end
end

return T
