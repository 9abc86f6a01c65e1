-- The CPU device: its speed beside plain Lua, and how loading scales.
local cg = require "cudagrid"
local measure = require "measure"

---@param work function
---@return fun(): number
local function timed(work)
  return function()
    local start = measure.now()
    work()
    cg.sync()
    return measure.now() - start
  end
end

---@param n integer
---@param checking boolean
local function axpy(n, checking)
  local previous = cg.checking(checking)
  local x, y = cg.linspace(0, 1, n), cg.linspace(1, 2, n)
  local xs, ys = x:totable(), y:totable()
  local launch = cg.load("ptx/vector.ptx"):kernel("axpy"):over(y)
  local t = measure.in_turn(9, {
    ours = timed(function()
      launch(0.5, x, y, n)
    end),
    lua = timed(function()
      local alpha, from, to = 0.5, xs, ys
      for i = 1, n do
        to[i] = alpha * from[i] + to[i]
      end
    end),
  })
  cg.verify(y, ys)
  cg.checking(previous)
  measure.report {
    name = ("cpu: axpy, %d%s, ms"):format(n, checking and ", checking" or ""),
    scale = 1e3,
    ours = t.ours,
    against = t.lua,
    limit = _VERSION == "Lua 5.4" and not checking and 10 or nil,
    of = ("plain Lua, %.1f"):format(t.lua * 1e3),
  }
end

---One kernel, with a new label, register and constant in every few lines.
---@param bytes number
---@return fun(): number
local function loading(bytes)
  local lines, size = {}, 0
  while size < bytes do
    local i = #lines + 1
    lines[i] = ("L%d: add.u32 r%d, r%d, %d;\nsetp.eq.u32 p, r%d, 0;\n@p bra L%d;\n"):format(
      i,
      i,
      i - 1,
      i,
      i,
      math.ceil(i / 2)
    )
    size = size + #lines[i]
  end
  local text = ([[.version 7.0 .target sm_60 .address_size 64
    .entry k() { .reg .pred p; .reg .b32 r<%d>; %s }]]):format(
    #lines + 1,
    table.concat(lines)
  )
  local load = timed(function()
    cg.load_string(text):kernel("k")
  end)
  return function()
    cg.device():trim()
    return load()
  end
end

return function()
  local previous = cg.use("cpu")
  axpy(2000000, false)
  axpy(2000000, true)
  local t = measure.in_turn(5, { small = loading(1e6), large = loading(1e7) })
  measure.report {
    name = "cpu: load 10 MB of PTX, ms",
    scale = 1e3,
    ours = t.large,
    against = 10 * t.small,
    limit = 2,
    of = "ten of 1 MB",
  }
  cg.use(previous)
end
