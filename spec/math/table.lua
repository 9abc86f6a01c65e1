-- table.lua SAMPLES: prints the manual's table of errors. Run it on a GPU, where it
-- tries every f32.
package.path = "spec/?.lua;" .. package.path
local cg = require "cudagrid"
local errors = require "math.errors"

local cases = errors.cases(tonumber(arg[1]))
local stride = cg.device().kind == "gpu" and 1 or 4099
print("| Function | `f32` | `f64` |\n|---|---|---|")
for _, f in ipairs(errors.FUNCTIONS) do
  local name, expression = f[1], f[2]
  local single = f.binary and errors.against(cases.f32[name], expression, "f32")
    or errors.sweep(expression, stride)
  local double = errors.against(cases.f64[name], expression, "f64")
  local row = "| `%s` | %.2f | %.2f |"
  print(
    row:format(
      f.label or expression,
      math.ceil(100 * single) / 100,
      math.ceil(100 * double) / 100
    )
  )
end
