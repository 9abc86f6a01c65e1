-- What to say of a name that `cg` or an object lacks.
local core = require "cudagrid.core"
local hint = require "cudagrid.base.hint"

local missing = {}

-- Chunks that were typed at a prompt, and whose text is gone.
local TYPED = { ["=stdin"] = true, ["=(command line)"] = true }

-- Lua may count the end of one line to the next, if that begins with these.
local CONTINUING = { ["and"] = 1, ["or"] = 1, ["then"] = 1, ["do"] = 1 }

-- Probes must stay cheap, so only so many names are looked into, once each.
local probes_left, probed = 64, {}

---@param text? string
---@param number integer
---@return string
local function line_of(text, number)
  text = (text or ""):gsub("\r\n", "\n"):gsub("\n\r", "\n")
  for line in text:gmatch("([^\r\n]*).?") do
    number = number - 1
    if number == 0 then return line end
  end
  return ""
end

---Whether a line can only have looked a name up to call or index the value.
---@param line string
---@param name string
---@return boolean
local function needs(line, name)
  local first = line:match("^%s*([%w_]+)")
  if not first or CONTINUING[first] then return false end
  -- Brackets and dots that are no key, or only a number, get out of the way.
  line = line:gsub("%.%.", "+"):gsub("::", ";"):gsub("%[%d+%]", ".0")
  line = line:gsub("%[=*%[", '"'):gsub("%]=*%]", '"')
  if line:find("[][]") then return false end -- a key that may be any name
  local word = name .. "%f[^%w_]%s*"
  local rest, uses = line:gsub("[.:]" .. word .. "[({'\".:]", " ")
  rest = rest:gsub("%f[%w_.]" .. word .. "=[^=]", " ") -- local sum = cg.sum(a)
  return uses > 0 and not rest:find("%f[%w_]" .. word)
end

---What is a method of arrays is easily taken for a function of `cg`, and back.
---@param names cudagrid.Names
---@return cudagrid.Names?
local function elsewhere(names)
  local cg, members, paths = core.public, core.array.members, {}
  if names ~= cg and names ~= members then return nil end
  for name, value in next, names == cg and members or cg do
    local prefix = names == members and "cg."
      or type(value) == "function" and "a:"
      or "a."
    if type(name) == "string" then paths[prefix .. name] = true end
  end
  return paths
end

---@param typed any
---@param names cudagrid.Names
---@return string
function missing.hint(typed, names)
  return hint(typed, names, elsewhere(names))
end

---A script may probe a plain table for a name, and go on with nil. So this only
---raises where Lua is about to; at a prompt, it logs the hint instead.
---@param owner string
---@param names cudagrid.Names
---@param name any
---@param chunk string
---@param line integer
function missing.index(owner, names, name, chunk, line)
  if probes_left == 0 or probed[name] then return end
  if type(name) ~= "string" or not name:find("^[%a_][%w_]*$") then return end
  local advice = missing.hint(name, names)
  if advice ~= "" and TYPED[chunk] then
    core.log(("there is no '%s'%s"):format(name, advice))
  elseif advice ~= "" and needs(line_of(core.source(chunk), line), name) then
    core.raise(("%s has no '%s'%s"):format(owner, name, advice))
  end
  probes_left, probed[name] = probes_left - 1, true
end

return missing
