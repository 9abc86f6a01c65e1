-- Joins the Lua half to what the binding has defined.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local verify = require "cudagrid.verify.init"

local cg = core.public
cg.compare = verify.compare
cg.verify = verify.verify
cg.info = require "cudagrid.device.info"
cg.await = require "cudagrid.device.await"
cg.time = require "cudagrid.device.time"
cg.kernel = require "cudagrid.kernel.init"
require "cudagrid.ops.init"

function cg.compile(...)
  return require "cudagrid.kernel.cuda_c"(...)
end

function cg.help(...)
  return require "cudagrid.help.init"(...)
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
  -- Lua 5.1 would not even ask if only one of them were a shape.
  return getmetatable(a) == getmetatable(b) and tostring(a) == tostring(b)
end

---Iterates over a[1], a[2] and so on, which `ipairs` cannot.
---@param array cudagrid.Array
---@return fun(): cudagrid.Array|number|boolean|nil
function core.array.members.rows(array, ...)
  core.is_live(array) -- raises for anything but an array
  core.nothing_more(...)
  local i, count = 0, #array
  return function()
    if i == count then return nil end
    i = i + 1
    return array[i]
  end
end

function core.hint(...)
  return require("cudagrid.base.missing").hint(...)
end

---An __index that only ever gives nil, for a table with these names.
---@param owner string
---@param names cudagrid.Names
---@return function
local function hinting(owner, names)
  return function(_, name)
    local chunk, line = core.indexer()
    if not (chunk and line) then return end
    require("cudagrid.base.missing").index(owner, names, name, chunk, line)
  end
end

local PLAN = "grid block threads idle shared shape axes locate order"
setmetatable(core.plan.__index, { __index = hinting("a plan", PLAN) })

return setmetatable(cg, {
  __index = hinting("cudagrid", cg),
  __tostring = function()
    return ("cudagrid %s; try cg.help() or cg.info()"):format(core.version)
  end,
})
