-- Moves checks above the loads that they do not depend on, and joins them.
--
-- A check is a branch, and the JIT moves no load across one. Left between the
-- loads of a[i] + b[i] + c[i], checks would make a thread wait for memory
-- several times over. Checks keep their own order, and never move past a side effect.

---@param code cudagrid.Value[]
---@param flat cudagrid.Value[]
---@return cudagrid.Value[]
local function flatten(code, flat)
  for _, statement in ipairs(code) do
    if statement.op == "group" then
      flatten(statement.code, flat)
    else
      flat[#flat + 1] = statement
    end
  end
  return flat
end

local WAITS = { load = true, part = true, call = true }

---@param code cudagrid.Value[]
---@return cudagrid.Value[] code With each run of checks as one "checks".
local function schedule(code)
  local out, pending, checks, late = {}, {}, {}, {}

  local function flush()
    for _, statement in ipairs(checks[1] and pending or {}) do
      if not late[statement] then out[#out + 1] = statement end
    end
    if checks[1] then
      out[#out + 1] = {
        op = "checks",
        at = checks[1].at,
        checks = checks,
        effect = true,
        args = {},
      }
    end
    for _, statement in ipairs(pending) do
      if late[statement] or not checks[1] then out[#out + 1] = statement end
    end
    pending, checks, late = {}, {}, {}
  end

  for _, statement in ipairs(flatten(code, {})) do
    local waits = WAITS[statement.op]
    for _, arg in ipairs(statement.args) do
      waits = waits or late[arg]
    end
    if statement.op == "check" then
      if waits then flush() end
      checks[#checks + 1] = statement
    elseif statement.pure or WAITS[statement.op] then
      pending[#pending + 1], late[statement] = statement, waits
    else
      flush()
      out[#out + 1] = statement
    end
  end
  flush()
  return out
end

return schedule
