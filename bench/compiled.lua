-- Lua kernels beside the same ones in CUDA C, and the time to a first result.
local cg = require "cudagrid"
local kernels = require "kernels"
local measure = require "measure"

local unpack = table.unpack or unpack
local module = measure.once(measure.compile_c, "kernels")

---Makes a random array quickly at any size, by repeating a piece of prime length.
---@param shape integer[]
---@param scale? number
---@return any
local function noise(shape, scale)
  local piece = cg.from_function(100003, function()
    return (scale or 1) * math.random()
  end)
  local array = cg.empty(shape)
  local fill = cg.kernel(function(from, to)
    local i = cg.index()
    to[i] = from[i % #from + 1]
  end)
  fill:over(array.size)(piece, array:reshape(-1))
  return array
end

---Times the checked and unchecked Lua kernels and the C kernel of one name, once
---they have given the same result.
---@param name string
---@param out cudagrid.Array The argument that the kernels write.
---@param args any[]
---@param sizes integer[] What the C kernel takes after those arguments.
---@param block? integer[]
---@return table<string, number>
local function contest(name, out, args, sizes, block)
  local contestants, first = {}, nil
  for _, side in ipairs { "checked", "unchecked", module() and "c" } do
    local launch
    if side == "c" then
      local types = {}
      for i, value in ipairs(args) do
        types[i] = type(value) == "number" and "f32" or "f32*"
      end
      local signature = table.concat(types, ", ") .. (", i32"):rep(#sizes)
      launch =
        module():kernel(name, signature):over(out, { block = first.block })
    else
      local options = { unchecked = side == "unchecked", block = block }
      launch = cg.kernel(kernels[name], options):over(out)
    end
    local all = { unpack(args) }
    for _, size in ipairs(side == "c" and sizes or {}) do
      all[#all + 1] = size
    end
    out:fill(0)
    launch(unpack(all))
    local sample = out:slice { 1, -1, math.ceil(#out / 37) }
    first = first or { sample = sample:copy(), block = launch.plan.block }
    cg.verify(sample, first.sample)
    contestants[side] = measure.timer(launch, all)
  end
  return measure.in_turn(5, contestants)
end

---@param name string
---@param shape integer[] The shape of the result.
---@param arguments fun(out: cudagrid.Array): any[], integer[], integer[]? Gives the last three arguments of `contest`.
local function against_nvcc(name, shape, arguments)
  local times = measure.once(function()
    local out = cg.empty(shape)
    return contest(name, out, arguments(out))
  end)
  for _, case in ipairs { { "unchecked", 1.05 }, { "checked", 1.25 } } do
    local size = table.concat(shape, "x")
    measure.row(("Lua %s %s, %s, us"):format(name, size, case[1]), function()
      local row = { scale = 1e6, ours = times()[case[1]], c = times().c }
      row.against, row.most, row.of = row.c, case[2], "nvcc"
      return row
    end)
  end
end

local LARGE, N = { 10007, 8200 }, 2040
against_nvcc("add", LARGE, function(out)
  return { noise(LARGE), noise(LARGE), out }, LARGE
end)
against_nvcc("stencil", LARGE, function(out)
  return { noise(LARGE), out }, LARGE
end)
against_nvcc("matmul", { N, N }, function(out)
  return { noise { N, N }, noise { N, N }, out }, { N, N, N }, { 16, 16 }
end)
against_nvcc("coulomb", { 128, 128, 128 }, function(out)
  return { noise({ 2001, 4 }, 32), out, 0.25 }, { 2001, 128, 128, 128 }
end)

for _, case in ipairs {
  { "move", 16777216, { 16777216, 3 } },
  { "gravity", 65536, { 65536 } },
} do
  local name, n = case[1], case[2]
  measure.row(("Lua %s with cg.vec, %d, us"):format(name, n), function()
    local pos, other, contestants, results =
      noise { n, 3 }, noise(case[3]), {}, {}
    local args = { cg.empty { n, 3 }, pos, other, 0.01 }
    for _, side in ipairs { name, name .. "_spelled" } do
      local launch = cg.kernel(kernels[side]):over(n)
      launch(args[1]:fill(0), unpack(args, 2))
      results[#results + 1], contestants[side] =
        args[1]:copy(), measure.timer(launch, args)
    end
    cg.verify(results[1], results[2])
    local times = measure.in_turn(5, contestants)
    local row =
      { scale = 1e6, ours = times[name], most = 1.02, of = "x, y and z" }
    row.against = times[name .. "_spelled"]
    return row
  end)
end

local first_results = measure.once(function()
  local times = { {}, {}, {} }
  for run = 1, 7 do
    for i, seconds in ipairs(measure.fresh("first_kernel.lua", false)) do
      times[i][run] = seconds
    end
  end
  return times
end)

for i, case in ipairs {
  { "first Lua kernel", 1 },
  { "second Lua kernel", 1 },
  { "kernel with a sine" },
} do
  measure.row(("source to result, %s, ms"):format(case[1]), function()
    local list = first_results()[i]
    table.sort(list)
    local median = list[math.ceil(#list / 2)]
    return { ours = 1e3 * median, against = 25, most = case[2], of = "25 ms" }
  end)
end
