local cases = require "support.cases"

local T = {}

for group in ("systems spectra norms other_dtypes"):gmatch "%S+" do
  T["test_" .. group .. "_against_numpy"] = function()
    cases.check("ops/linalg_cases.py", group)
  end
end

return T
