-- Lua kernels beside the same ones in CUDA C, and the time to a first result.
local cg = require "cudagrid"
local kernels = require "kernels"
local measure = require "measure"

local report, unpack = measure.report, table.unpack or unpack
local TILE = { block = { 16, 16 } }

---Repeats a prime number of random elements, which is quick at any size.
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

---@class Workload
---@field name string
---@field args any[]
---@field out integer Which of those.
---@field sizes integer[] What C takes after them.
---@field signature string
---@field options? table

---All three must give the same result before they are timed.
---@param module any?
---@param work Workload
local function contest(module, work)
  local out, contestants, first = work.args[work.out], {}, nil
  local block
  for _, name in ipairs { "checked", "unchecked", module and "c" } do
    local args = { unpack(work.args) }
    local launch
    if name == "c" then
      launch =
        module:kernel(work.name, work.signature):over(out, { block = block })
      for _, size in ipairs(work.sizes) do
        args[#args + 1] = size
      end
    else
      local options =
        { unchecked = name == "unchecked", block = (work.options or {}).block }
      launch = cg.kernel(kernels[work.name], options):over(out)
      block = launch.plan.block
    end
    out:fill(0)
    launch(unpack(args))
    local sample = out:slice { 1, -1, math.ceil(#out / 37) }
    first = first or sample:copy()
    cg.verify(sample, first)
    contestants[name] = measure.timer(launch, args)
  end
  local t = measure.in_turn(5, contestants)
  for _, row in ipairs { { "unchecked", 1.05 }, { "checked", 1.25 } } do
    report {
      name = ("Lua %s %s, %s, us"):format(
        work.name,
        tostring(out.shape),
        row[1]
      ),
      scale = 1e6,
      ours = t[row[1]],
      c = t.c,
      against = t.c,
      limit = row[2],
      of = "nvcc",
    }
  end
end

---@param build string
local function against_nvcc(build)
  local module, m, n = measure.compile_c(build, "kernels"), 10007, 8200
  local a, b, c = noise { m, n }, noise { m, n }, cg.empty { m, n }
  contest(module, {
    name = "add",
    args = { a, b, c },
    out = 3,
    sizes = { m, n },
    signature = "f32*, f32*, f32*, i32, i32",
  })
  contest(module, {
    name = "stencil",
    args = { a, c },
    out = 2,
    sizes = { m, n },
    signature = "f32*, f32*, i32, i32",
  })
  n = 2040
  contest(module, {
    name = "matmul",
    args = { noise { n, n }, noise { n, n }, cg.empty { n, n } },
    out = 3,
    sizes = { n, n, n },
    signature = "f32*, f32*, f32*, i32, i32, i32",
    options = TILE,
  })
  contest(module, {
    name = "coulomb",
    args = { noise({ 2001, 4 }, 32), cg.empty { 128, 128, 128 }, 0.25 },
    out = 2,
    sizes = { 2001, 128, 128, 128 },
    signature = "f32*, f32*, f32, i32, i32, i32, i32",
  })
end

---@param build string
local function first_results(build)
  local RUNS, first, second, sine = 7, {}, {}, {}
  local command = "CUDA_CACHE_DISABLE=1 %s/lua bench/first_kernel.lua"
  for run = 1, RUNS do
    local pipe = assert(io.popen(command:format(build)))
    first[run], second[run], sine[run] = pipe:read("*n", "*n", "*n")
    pipe:close()
  end
  for _, row in ipairs {
    { "first Lua kernel", first, 1 },
    { "second Lua kernel", second, 1 },
    { "kernel with a sine", sine },
  } do
    table.sort(row[2])
    local name = ("source to result, %s, ms"):format(row[1])
    local seconds = assert(row[2][math.ceil(RUNS / 2)])
    report {
      name = name,
      scale = 1e3,
      ours = seconds,
      against = 0.025,
      limit = row[3],
      of = "25 ms",
    }
  end
end

---@param build string
return function(build)
  against_nvcc(build)
  first_results(build)
end
