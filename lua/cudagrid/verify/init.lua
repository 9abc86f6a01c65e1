-- cg.compare and cg.verify, and the text of their reports. src/verify/ does the
-- comparing.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"
local option = require "cudagrid.base.option"

local UNWRITTEN = {
  zeros = "all of them are 0, so they may be unwritten",
  poison = "they hold the poison of checking mode, so they are unwritten",
}

---This holds the reports in which the first mismatch had another atol than the worst.
---@type table<cudagrid.Report, true?>
local uneven = setmetatable({}, { __mode = "k" })

local CANCELLING = "no error exceeds the rounding of the largest wanted value:"
  .. " if terms that large cancel, give an atol such as %.1g"

---This holds the rounding error of a report's largest wanted value, if no mismatch
---exceeds that error.
---@type table<cudagrid.Report, number?>
local roundings = setmetatable({}, { __mode = "k" })

---@param index integer[]
---@return string
local function place(index)
  return "[" .. display.join(index, ", ") .. "]"
end

---@param label string
---@param m cudagrid.Mismatch
---@return string
local function mismatch(label, m)
  local where = m.index[1] and ("%s at %s: "):format(label, place(m.index))
  return ("%sgot %s, want %s"):format(where or "", m.got, m.want)
end

---@param report cudagrid.Report
---@return string
local function headline(report)
  if report.wanted_shape then
    local shapes = "shapes differ: got %s, want %s"
    return shapes:format(tostring(report.shape), tostring(report.wanted_shape))
  end
  local exact = report.rtol == 0 and report.atol == 0
  return ("%s of %s elements differ (%s%s)"):format(
    display.count(report.count),
    display.count(report.size),
    exact and "exact"
      or ("rtol %.3g, atol %.3g"):format(report.rtol, report.atol),
    uneven[report] and " at the worst" or ""
  )
end

local Report = {}

---@param report cudagrid.Report
---@return string
function Report.__tostring(report)
  local lines = { headline(report) }
  if report.first then lines[2] = mismatch("first", report.first) end
  if report.first and report.count > 1 then
    lines[3] = mismatch("worst", report.worst)
    lines[4] = ("all lie within %s to %s"):format(
      place(report.box.first),
      place(report.box.last)
    )
  end
  lines[#lines + 1] = UNWRITTEN[report.unwritten]
  if roundings[report] then
    -- Double it, lest printing round it down: an atol by itself turns rtol off.
    lines[#lines + 1] = CANCELLING:format(2 * roundings[report])
  end
  if report.transposed then
    lines[#lines + 1] =
      "the result is transposed: are rows and columns swapped?"
  end
  return table.concat(lines, "\n  ")
end

---Tells whether to use screen.lua. That does not pay for one page, which the CPU reads
---sooner than a kernel compiles, nor for system memory, which C code scans many times
---faster than the CPU device does. Its kernels take no complex elements.
---@param got any
---@param want any
---@return boolean
local function is_worth_screening(got, want)
  return core.is_array(got)
    and core.is_array(want)
    and got.size > core.PAGE
    and not (got.dtype:find "^c" or want.dtype:find "^c")
    and (want.rank == 0 or want.shape == got.shape)
    and got.device == want.device
    and got.device == core.public.device()
    and not core.in_system_memory(got)
end

---@param got any
---@param want any
---@param rtol? number
---@param atol? number
---@param equal_nan boolean
---@return cudagrid.Report report, boolean is_uneven, number? rounding
local function judge(got, want, rtol, atol, equal_nan)
  local screening = is_worth_screening(got, want)
    and require "cudagrid.verify.screen"(got, want, rtol, atol, equal_nan)
  return core.compare(got, want, rtol, atol, equal_nan, screening)
end

---Tells whether `got`, read in row-major order, matches the transpose of `want`. This
---is only a hint, so the answer is no if there is no room for a copy.
---@param got cudagrid.Array
---@param want cudagrid.Array
---@return boolean
local function is_transposed(got, want, ...)
  local turned = want:transpose()
  local options = { copy = require("cudagrid.verify.pair").can_copy(got) }
  local ok, alike = pcall(got.reshape, got, turned.shape, options)
  return ok and judge(alike, turned, ...).count == 0
end

local verify = {}

---@param got cudagrid.Array|table|number|boolean
---@param want cudagrid.Array|table|number|boolean|function
---@param options? cudagrid.Tolerance
---@return boolean ok, cudagrid.Report report
function verify.compare(got, want, options, ...)
  options = option.read(options, "rtol atol equal_nan", ...)
  local rtol, atol =
    option.finite(options, "rtol", 0), option.finite(options, "atol", 0)
  local equal_nan = option.typed(options, "equal_nan", "boolean") or false
  local report, varies, rounding = judge(got, want, rtol, atol, equal_nan)
  if report.transposed and is_worth_screening(got, want) then
    ---@cast got cudagrid.Array
    ---@cast want cudagrid.Array
    report.transposed = is_transposed(got, want, rtol, atol, equal_nan)
  end
  uneven[report], roundings[report] = varies or nil, rounding
  local ok = report.count == 0 and not report.wanted_shape
  return ok, setmetatable(display.plain(report), Report)
end

---Takes what `compare` takes.
---@return true
function verify.verify(...)
  local ok, report = verify.compare(...)
  if not ok then core.raise("verification failed: " .. tostring(report)) end
  return true
end

return verify
