-- Measuring and reporting, for each of the benchmarks.
local cg = require "cudagrid"

local unpack = table.unpack or unpack
local measure = { now = require("baseline").now, missed = 0 }

measure.python = (os.getenv("PYTHON") or "python3") .. " bench/"

---Runs the contestants in turn, so that drift hits them alike, and gives the
---median of what each returns. The first round is a warm-up.
---@param rounds integer
---@param contestants table<any, fun(): number?>
---@return table<any, number>
function measure.in_turn(rounds, contestants)
  local samples, medians = {}, {}
  for round = 0, rounds do
    for name, contestant in pairs(contestants) do
      samples[name] = samples[name] or {}
      samples[name][round] = contestant()
    end
  end
  for name, list in pairs(samples) do
    table.sort(list)
    medians[name] = list[math.ceil(#list / 2)]
  end
  return medians
end

---A contestant that gives the device's seconds for a call.
---@param f function
---@param args any[]
---@return fun(): number
function measure.timer(f, args)
  return function()
    return cg.time(function()
      f(unpack(args))
    end)
  end
end

---A peer's figures by name; none where it is not installed.
---@param command string A script in this folder, and its arguments.
---@return table<string, number>
function measure.figures(command)
  local pipe = assert(io.popen(measure.python .. command .. " 2>/dev/null"))
  local figures = {}
  for name, value in pipe:read("*a"):gmatch("(%S+) (%S+)\n") do
    figures[name] = tonumber(value)
  end
  pipe:close()
  return figures
end

---A file of this folder, as nvcc compiles it; nothing where that is not installed.
---@param build string
---@param name string
---@return any? module
function measure.compile_c(build, name)
  local cubin = ("%s/%s.cubin"):format(build, name)
  local arch = table.concat(cg.device().limits.capability)
  os.remove(cubin)
  os.execute(
    ("nvcc -O3 -arch=sm_%s -cubin bench/%s.cu -o %s"):format(arch, name, cubin)
  )
  local ok, module = pcall(cg.load, cubin)
  return ok and module or nil
end

local ROW = "%-44s %10s %10s %10s  %s"

function measure.heading()
  print(ROW:format("", "cudagrid", "C", "CuPy", "target"))
end

---Every figure is a cost, and `ours` may be at most `limit` times `against`.
---@param row { name: string, scale: number, ours: number, c?: number, cupy?: number, against?: number, limit?: number, of?: string }
function measure.report(row)
  local function cell(x)
    return x and ("%.2f"):format(x * row.scale) or "-"
  end
  local verdict = row.limit and "not compared" or ""
  if row.against and not row.limit then
    verdict = ("%.3fx of %s"):format(row.ours / row.against, row.of)
  elseif row.against then
    local met = row.ours <= row.limit * row.against
    if not met then measure.missed = measure.missed + 1 end
    verdict = ("%s: %s%s"):format(
      met and "met" or "MISSED",
      row.against > 0 and ("%.3fx of "):format(row.ours / row.against) or "",
      row.of
        .. (row.against > 0 and (", at most %.2fx"):format(row.limit) or "")
    )
  end
  print(
    ROW:format(row.name, cell(row.ours), cell(row.c), cell(row.cupy), verdict)
  )
end

return measure
