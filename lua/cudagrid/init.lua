-- Completes the table `cg`: adds the parts of cudagrid that are written in Lua, the
-- "Lua half", to what the C binding has defined. The larger parts load at their first
-- use.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local verify = require "cudagrid.verify.init"

local cg = core.public
cg.compare = verify.compare
cg.verify = verify.verify
cg.info = require "cudagrid.device.info"
cg.await = require "cudagrid.device.await"
cg.time = require("cudagrid.device.time").median
cg.kernel = require "cudagrid.kernel.init"
cg.sources = require("cudagrid.kernel.sources").add
require "cudagrid.ops.init"

function cg.compile(...)
  return require("cudagrid.kernel.cuda_c").compile(...)
end

function core.load_cuda_c(...)
  return require("cudagrid.kernel.cuda_c").load(...)
end

function cg.profile(...)
  return require "cudagrid.device.profile"(...)
end

function cg.tune(...)
  return require "cudagrid.tune.init"(...)
end

function cg.world(...)
  return require "cudagrid.world"(...)
end

function cg.help(...)
  return require "cudagrid.help.init"(...)
end

function cg.repl(...)
  return require "cudagrid.host.repl"(...)
end

function core.open_cdata(...)
  return require "cudagrid.host.cdata"(...)
end

function core.array.members.heatmap(...)
  return require "cudagrid.picture.heatmap"(...)
end

function core.array.members.save_png(...)
  return require "cudagrid.picture.png"(...)
end

core.plan = require "cudagrid.kernel.plan"
core.array.__tostring = display.array
core.kernel.__tostring = display.kernel

core.plain = display.Plain
core.shape = { __tostring = display.shape }

---@param a cudagrid.Shape
---@param b cudagrid.Shape
---@return boolean
function core.shape.__eq(a, b)
  -- Lua 5.1 calls __eq only if both are shapes, so give the same answer on every Lua.
  return getmetatable(a) == getmetatable(b) and tostring(a) == tostring(b)
end

---Iterates over a[1], a[2] and so on. `ipairs` cannot, since an index past the end
---raises.
---@param array cudagrid.Array
---@return fun(): cudagrid.Array|number|boolean|nil
function core.array.members.rows(array, ...)
  core.is_live(array) -- This raises for anything but an array.
  core.nothing_more(...)
  local i, count = 0, #array
  return function()
    if i == count then return nil end
    i = i + 1
    return array[i]
  end
end

---Suggests a name for a mistyped one. A method of arrays is easily taken for a function
---of `cg`, and the other way round, so each is also looked for among the others.
function core.hint(typed, names)
  local members, elsewhere = core.array.members, {}
  local others = names == cg and members or names == members and cg or {}
  for name, value in next, others do
    local prefix = others == cg and "cg."
      or type(value) == "function" and "a:"
      or "a."
    if type(name) == "string" then elsewhere[prefix .. name] = true end
  end
  return require "cudagrid.base.hint"(typed, names, elsewhere)
end

---Makes an __index for a table with these names. A missing name gives nil, so that a
---script can test for it. At an interactive prompt, the lookup also logs a hint.
---@param names cudagrid.Names
---@param more? table Its functions count as the table's own.
---@return function
local function hinting(names, more)
  return function(_, name)
    if more and type(more[name]) == "function" then return more[name] end
    local advice = core.at_prompt() and core.hint(name, names) or ""
    if advice ~= "" then
      core.log(("there is no '%s'%s"):format(name, advice))
    end
  end
end

local PLAN = "grid block threads idle shared shape axes locate order"
setmetatable(core.plan.__index, { __index = hinting(PLAN) })
for name, class in pairs { fft = "Fft", linalg = "Linalg" } do
  setmetatable(cg[name], {
    __index = hinting(cg[name]),
    __tostring = function()
      return ("cg.%s; try cg.help(%q)"):format(name, class)
    end,
  })
end

return setmetatable(cg, {
  -- Each method of arrays is a function of cg too, as in cg.sum(a).
  __index = hinting(cg, core.array.members),
  __tostring = function()
    return ("cudagrid %s; try cg.help() or cg.info()"):format(core.version)
  end,
})
