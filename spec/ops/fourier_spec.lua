local cases = require "support.cases"

local T = {}

for group in ("lines grids views"):gmatch "%S+" do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/fourier_cases.py", group)
  end
end

return T
