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
    local arg, width = v.args[n], v.widths and v.widths[n] or 32
    local operand = out:operand(arg, width)
    if not (v.parts and v.parts[1] and arg.op == "constant") then
      return operand
    end
    -- The JIT takes no literals in the vectors of mma.sync.
    local register = out:temporary(arg.type == "int" and width or arg.type)
    out:write(v, "mov.%s %s, %s;", Emitter.bits(arg, width), register, operand)
    return register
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
