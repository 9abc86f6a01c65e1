-- Lets a kernel of a graph start while those before it still run. It must wait for them
-- before it touches what they may write, so this puts in that wait, as late as it can.
--
-- Only the straight run of code at the kernel's start can go before the wait. From that
-- run come the loads of steady arrays, which nothing earlier in the graph writes, and the
-- arithmetic that depends on no other load. No jump may come before the wait. If every
-- thread left by one, the kernel could end before the earlier ones, and the next kernel
-- would stop waiting too soon.

local MOST_HELD = 200 -- The loads before the wait may fill so many of the 255 registers.

---@param load cudagrid.Value
---@return integer
local function registers(load)
  return (load.parts and #load.parts or 1) * (load.form:find("64") and 2 or 1)
end

---@param code cudagrid.Value[] As scheduled and widened.
---@param signature cudagrid.Signature
---@param findings cudagrid.Findings
---@return cudagrid.Value[]
local function overlap(code, signature, findings)
  local out, late, held, is_past = {}, {}, 0, false
  local rest = { { op = "wait", at = code[1].at, effect = true, args = {} } }
  for _, statement in ipairs(code) do
    is_past = is_past or statement.effect or statement.op == "label"
    local waits, position = is_past, statement.argument
    for _, arg in ipairs(statement.args) do
      waits = waits or late[arg]
    end
    if statement.op == "load" and not waits then
      if position then findings.early[position] = true end
      waits = not (position and signature[position].steady)
        or held + registers(statement) > MOST_HELD
      if not waits then held = held + registers(statement) end
    end
    late[statement] = waits
    table.insert(waits and rest or out, statement)
  end
  for _, statement in ipairs(rest) do
    out[#out + 1] = statement
  end
  return out
end

return overlap
