-- cg.kernel, and what the kernel language's own names do outside a kernel.
local compile = require "cudagrid.kernel.compile"
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local option = require "cudagrid.base.option"
local slices = require "cudagrid.kernel.slices"

local cg = core.public

local TILE_BLOCK = 128 -- A kernel with tiles has this block, unless it is given another.

---@param f function|string
---@param options? table
---@return userdata
local function kernel(f, options, ...)
  if type(f) ~= "function" and type(f) ~= "string" then
    core.refuse(f, "a kernel", "a function or its source")
  end
  options = option.read(options, "env block unchecked registers stages", ...)
  local registers = options.registers ~= nil
    and core.integer(options.registers, "registers", 24, 255)
  local stages = options.stages ~= nil
    and core.integer(options.stages, "stages", 1, 8)
  local settings = {
    stages = stages or nil,
    env = option.typed(options, "env", "table"),
    unchecked = option.typed(options, "unchecked", "boolean"),
    registers = registers or nil,
  }
  if settings.unchecked then core.permit_unchecked() end
  local definition = compile.define(f, settings)

  definition.check = definition.find_change
    and function()
      compile.check(definition)
    end

  function definition.slicer(launch_options)
    return slices(definition, launch_options)
  end

  definition.layouts = {}

  function definition.spread(...)
    return require "cudagrid.kernel.tables"(definition, ...)
  end

  function definition.place(layout, position)
    return definition.layouts[layout].places[position]
  end

  function definition.params()
    local params = {}
    for i, decl in ipairs(definition.syntax.params) do
      params[i] = { name = decl.name }
    end
    return display.plain(params)
  end

  function definition.text()
    local names = {}
    for i, decl in ipairs(definition.syntax.params) do
      names[i] = decl.name
    end
    names[#names + 1] = definition.syntax.vararg and "..." or nil
    return ("kernel %s(%s)"):format(definition.name, table.concat(names, ", "))
  end

  local block = options.block
  if block == nil and definition.tiles then block = TILE_BLOCK end
  return compile.kernel(
    compile.subject_of(definition),
    definition,
    { block = block }
  )
end

---@param name string
---@return function
local function only_in_kernels(name)
  return function()
    core.raise(("cg.%s only has a meaning inside cg.kernel"):format(name))
  end
end

for name in
  ([[index inside shared table barrier fence shuffle shuffle_up shuffle_down
  shuffle_xor ballot atomic_add atomic_min atomic_max atomic_exchange atomic_cas
  atomic_load atomic_store load_vector store_vector cast bitcast popcount
  leading_zeros rough_exp2 load_tile store_tile]]):gmatch("%S+")
do
  cg[name] = only_in_kernels(name)
end

for name in ("thread_idx block_idx block_dim grid_dim"):gmatch("%S+") do
  cg[name] = setmetatable({}, {
    __index = only_in_kernels(name),
    __tostring = function()
      return ("cg.%s, which has x, y and z inside cg.kernel"):format(name)
    end,
  })
end

-- These members are written in the kernel language, in the files of kernel/library.
for file, names in pairs {
  vector = "vec",
  rng = "rng",
  block = "warp_sum block_sum block_min block_max block_scan",
} do
  for name in names:gmatch("%S+") do
    cg[name] = compile.member("cudagrid.kernel.library." .. file, name)
  end
end

-- cg.idiv and cg.rsqrt also work in plain Lua, so that a function which a kernel calls
-- can be run in Lua to check the kernel's results.

---@param name string
local function check_numbers(name, ...)
  for i = 1, select("#", ...) do
    local x = select(i, ...)
    if type(x) ~= "number" then
      core.refuse(x, "an argument of " .. name, "a number")
    end
  end
end

local floor_divide = core.load("local a, b = ...; return a // b")

---@param a number
---@param b number
---@return number
function cg.idiv(a, b, ...)
  check_numbers("cg.idiv", a, b)
  core.nothing_more(...)
  if
    b == 0
    and (not math.type or math.type(a + b) == "integer")
    and a % 1 == 0
  then
    core.raise("integer division by zero")
  end
  return floor_divide and floor_divide(a, b) or math.floor(a / b)
end

---@param x number
---@return number
function cg.rsqrt(x, ...)
  check_numbers("cg.rsqrt", x)
  core.nothing_more(...)
  return 1 / math.sqrt(x)
end

return kernel
