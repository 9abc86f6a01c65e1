-- What all the benchmarks share: picking and printing rows, timing, and peers.
-- A peer is another library or compiler whose speed a row is compared with.
local cg = require "cudagrid"

local unpack, now = table.unpack or unpack, cg.clock
local measure = { build = assert(arg[1], "usage: run.lua BUILD_FOLDER") }

measure.lua = measure.build .. "/lua "
measure.python = (os.getenv("PYTHON") or "python3") .. " -B bench/"

local COLUMNS = { "ours", "c", "cupy", "fuse", "torch", "jax" }
local LINE = "%-44s %9s %9s %9s %9s %9s %9s  %s"
local pattern, without = os.getenv("B") or "", os.getenv("WITHOUT") or ""
local printed, missed, uncompared, failed = 0, 0, 0, 0

local wanted = {
  cupy = true,
  torch = true,
  jax = true,
  nvcc = true,
  cublas = true,
  sanitizer = true,
  luajit = true,
  mpi = true,
}
for peer in without:gmatch("[^%s,]+") do
  assert(
    wanted[peer] ~= nil,
    "WITHOUT takes cupy, torch, jax, nvcc, cublas, sanitizer, luajit and mpi"
  )
  wanted[peer] = false
end

---@class Row A figure for each column that has one, and the row's target.
---@field ours? number
---@field c? number
---@field cupy? number
---@field fuse? number
---@field torch? number
---@field jax? number
---@field scale? number Multiplies the figures, to give the unit in the row's name.
---@field against? number The figure that `ours` is compared with.
---@field of? string What `against` is called.
---@field most? number A cost may be at most this many times `against`.
---@field least? number A rate must be at least this many times `against`.

---@param row Row
---@return string
local function verdict(row)
  local limit = row.most or row.least
  local ratio = row.ours and row.against and row.ours / row.against
  if not ratio and limit then uncompared = uncompared + 1 end
  if not ratio then return limit and "not compared" or "" end
  local text = ("%.3fx of %s"):format(ratio, row.of)
  if not limit then return text end
  local met = ratio <= (row.most or ratio) and ratio >= (row.least or ratio)
  if not met then missed = missed + 1 end
  local word, side = met and "met" or "MISSED", row.most and "most" or "least"
  return ("%s: %s, at %s %.2fx"):format(word, text, side, limit)
end

---@param name string
---@return boolean
function measure.is_picked(name)
  return name:find(pattern) ~= nil
end

---Measures and prints a row if B picks its name, and otherwise does nothing. So
---all the work of a row belongs inside `work`.
---@param name string
---@param work fun(): Row
---@param shown? string What to print, if that is not the whole name.
function measure.row(name, work, shown)
  if not measure.is_picked(name) then return end
  local row, cells = work(), {}
  for i, column in ipairs(COLUMNS) do
    local x = row[column] and row[column] * (row.scale or 1)
    cells[i] = x and (x < 10 and "%.3f" or "%.2f"):format(x) or "-"
  end
  cells[#cells + 1] = verdict(row)
  if printed == 0 then
    print(
      LINE:format(
        "",
        "cudagrid",
        "C",
        "CuPy",
        "fuse",
        "PyTorch",
        "JAX",
        "target"
      )
    )
  end
  printed = printed + 1
  print(LINE:format(shown or name, unpack(cells)))
end

---Wraps work that several rows share. It runs when the first of them asks for
---the result, and not at all if none of them is picked.
---@generic T
---@param work fun(...): T
---@return fun(): T
function measure.once(work, ...)
  local result, run = nil, { work, ... }
  return function()
    if run then result = run[1](unpack(run, 2)) end
    run = nil -- The work may refer to large arrays, which can now be collected.
    return result
  end
end

---Prints the outcome and exits, with 0 only if all went well.
function measure.finish()
  local text = "Rows: %d. Missed: %d. Not compared: %d. Failures of peers: %d."
  text = text:format(printed, missed, uncompared, failed)
  print(printed > 0 and text or "No row matches B=" .. pattern)
  local compared = uncompared == 0 or without ~= ""
  os.exit(printed > 0 and missed + failed == 0 and compared and 0 or 1)
end

---Runs the contestants in turn, so that drift affects them alike, and gives the
---median of what each returns. An extra first round warms them up.
---@param rounds integer
---@param contestants table<any, fun(): number>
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

---A contestant that gives the device's seconds for a call of `f`.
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

---A contestant that gives the wall time from calling `work`, once or `times`
---times, until the device has finished.
---@param work function
---@param times? integer
---@return fun(): number
function measure.until_done(work, times)
  return function()
    local start = now()
    for _ = 1, times or 1 do
      work()
    end
    cg.sync()
    return now() - start
  end
end

---A contestant that gives the wall time of `work` alone. It waits for the device
---after it has stopped the clock.
---@param work function
---@return fun(): number
function measure.until_queued(work)
  return function()
    local start = now()
    work()
    local seconds = now() - start
    cg.sync()
    return seconds
  end
end

---Gives what a command prints, and raises an error if the command fails.
---@param command string
---@return string
function measure.output(command)
  -- Lua 5.1 does not report the exit status of a pipe.
  local pipe = assert(io.popen(command .. " 2>&1 && echo succeeded"))
  local text = pipe:read("*a")
  pipe:close()
  return text:match("^(.*)succeeded\n$") or error(command .. "\n" .. text, 0)
end

---Runs a Lua script of this folder in a new process.
---@param script string
---@param cached boolean Whether cudagrid and the driver may use the code that they have saved.
---@return number[] # The numbers that the script prints.
function measure.fresh(script, cached)
  local caches = cached and "CUDA_CACHE_DISABLE=0"
    or "CUDA_CACHE_DISABLE=1 CUDAGRID_CACHE=0"
  local command = ("%s %sbench/%s"):format(caches, measure.lua, script)
  local numbers = {}
  for word in measure.output(command):gmatch("%S+") do
    numbers[#numbers + 1] = assert(tonumber(word), word)
  end
  return numbers
end

---Gives the result of work that needs a peer, or nil if WITHOUT names the peer
---or the work fails. A failure lets the other rows run, and then fails the run.
---@param peer string
---@param work function
---@return any
function measure.peer(peer, work, ...)
  if not wanted[peer] then return nil end
  local ok, result = pcall(work, ...)
  if ok then return result end
  failed = failed + 1
  local message = "FAILED: %s, which WITHOUT=%s would leave out: %s"
  print(message:format(peer, peer, result))
end

---Runs a peer's Python script, which prints a name and seconds on each line.
---@param peer string
---@param command string A script in this folder, and its arguments.
---@return table<string, number>
function measure.figures(peer, command)
  local text = measure.peer(peer, measure.output, measure.python .. command)
  local figures = {}
  for name, value in (text or ""):gmatch("(%S+) (%S+)\n") do
    figures[name] = tonumber(value)
  end
  return figures
end

---Prints a row for each case, whose target is 1.05 times the time of the better of CuPy and
---PyTorch. A peer takes seconds to start, so each times all the picked cases in one process.
---@param script string The peers' side, in this folder.
---@param others table<string, function> The operations that are not functions of cg.
---@param cases table[] Each has a key that begins with its operation's name, a function that makes the arguments, and perhaps another target.
function measure.beside_peers(script, others, cases)
  local keys, peers = {}, {}
  for _, case in ipairs(cases) do
    case.name = case[1]:gsub("%.(.*)", function(rest)
      return ", " .. rest:gsub("_", " ") .. ", ms"
    end)
    if measure.is_picked(case.name) then keys[#keys + 1] = case[1] end
  end
  for _, peer in ipairs(#keys > 0 and { "cupy", "torch" } or {}) do
    local command = ("%s %s %s"):format(script, peer, table.concat(keys, " "))
    peers[peer] = measure.figures(peer, command)
  end
  for _, case in ipairs(cases) do
    measure.row(case.name, function()
      local key, name = case[1], case[1]:match("[^.]+")
      local row =
        { scale = 1e3, most = case[3] or 1.05, of = "the better peer" }
      for peer, figures in pairs(peers) do
        row[peer] = figures[key]
        if row[peer] then
          row.against = math.min(row[peer], row.against or math.huge)
        end
      end
      local timer = measure.timer(others[name] or cg[name], { case[2]() })
      row.ours = measure.in_turn(3, { timer })[1]
      return row
    end)
  end
end

---Compiles a .cu file of this folder with nvcc, and loads it.
---@param name string
---@return cudagrid.Module?
function measure.compile_c(name)
  return measure.peer("nvcc", function()
    local cubin = ("%s/%s.cubin"):format(measure.build, name)
    local arch = table.concat(cg.device().limits.capability)
    local command = "nvcc -O3 -arch=sm_%s -cubin bench/%s.cu -o %s"
    measure.output(command:format(arch, name, cubin))
    return cg.load(cubin)
  end)
end

return measure
