-- Helpers for the specs of Lua kernels. With PTX_FOLDER set, the PTX of each kernel that
-- they launch is saved there, for CI to assemble and to compare between Luas. The files
-- are numbered, so a spec must not launch in the order of `pairs`.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local harness = {}
local FOLDER, saved = os.getenv("PTX_FOLDER"), 0

function harness.one(value, dtype)
  return cg.full(1, value, dtype)
end

-- A number as an f32 holds it.
function harness.f32(x)
  return harness.one(x, "f32")[1]
end

-- Like kernel:over, and it takes a kernel's function or source too.
function harness.launcher(kernel, shape, options)
  if type(kernel) ~= "userdata" then kernel = cg.kernel(kernel) end
  local launch = kernel:over(shape, options)
  return function(...)
    launch(...)
    if not FOLDER then return end
    saved = saved + 1
    local name = ("%s-%04d.ptx"):format(shell.spec:gsub("/", "-"), saved)
    shell.write(FOLDER .. "/" .. name, kernel:ptx(...))
  end
end

-- Runs a body once, with the arguments as a, b, c and so on. It must return
-- these values, which go by way of an array of this dtype.
function harness.gives(want, dtype, body, ...)
  local names = ("a,b,c,d,e,f"):sub(1, math.max(0, 2 * select("#", ...) - 1))
  local out = cg.zeros(#want, dtype)
  local source = ([[
local function body(%s) %s
end
local function keep(out, i, value) out[i] = value end
return function(out, ...) local %s = body(...)
%s end]]):format(
    names,
    body,
    support.numbered(#want, "r#", ", "),
    support.numbered(#want, "keep(out, #, r#)", " ")
  )
  harness.launcher(source, 1)(out, ...)
  lu.assertEquals(out:totable(), want, body)
end

return harness
