-- Instructions that are given as PTX text, for tiles and for the math library. In the
-- text, $1 and so on are the arguments, and #1 and so on the results. Integers have 32
-- bits, unless `widths` gives an argument 64.

---@class cudagrid.Emitter
local Emitter = require "cudagrid.compiler.emit.state"

---@param out cudagrid.Emitter
---@param v cudagrid.Value
---@param results string[]
local function write(out, v, results)
  local text = v.detail:gsub("([$#])(%d+)", function(sigil, digits)
    local n = tonumber(digits)
    if sigil == "#" then return results[n] end
    return out:operand(v.args[n], v.widths and v.widths[n] or 32)
  end)
  out.target = math.max(out.target, v.target)
  for line in text:gmatch("[^\n]+") do
    out:write(v, "%s", line)
  end
end

-- A pure instruction is its own result.
function Emitter.values.ptx(out, v, to)
  write(out, v, { to })
end

-- Any other has its results as `parts`.
function Emitter.effects.ptx(out, statement)
  if out.lines[statement] then return end
  local results = {}
  for i, part in ipairs(statement.parts) do
    results[i] = out:operand(part)
  end
  write(out, statement, results)
end

function Emitter.values.output(out, v)
  Emitter.effects.ptx(out, v.args[1])
end
