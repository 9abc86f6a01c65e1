-- Transfers between Lua strings and the device, beside CuPy's with NumPy arrays.
local cg = require "cudagrid"
local measure = require "measure"

---The result of one run is collected before the clock starts for the next.
---@param contestant fun(): number
---@return number seconds
local function median(contestant)
  return measure.in_turn(7, {
    function()
      collectgarbage()
      return contestant()
    end,
  })[1]
end

---@param size integer
---@return string
local function bytes(size)
  return cg.range(1, 128, 1, "u8"):bytes():rep(math.floor(size / 128))
end

---@param size integer
---@return number seconds
local function upload(size)
  local data = bytes(size)
  return median(measure.until_done(function()
    cg.from_bytes(data, size, "u8")
  end))
end

---@param size integer
---@return number seconds
local function download(size)
  local array = cg.from_bytes(bytes(size), size, "u8")
  -- No such string is kept, or a Lua that interns it would only look it up.
  assert(array:bytes() == bytes(size))
  return median(measure.until_queued(function()
    array:bytes()
  end))
end

for _, mebibytes in ipairs { 16, 64, 1024 } do
  local size = mebibytes * 1048576
  local down = measure.once(download, size)
  for _, case in ipairs {
    { "from_bytes", measure.once(upload, size), "asarray" },
    { "bytes", down, "get" },
    { "bytes", down, "tobytes" },
  } do
    measure.row(("%s, %d MiB, ms"):format(case[1], mebibytes), function()
      local row = { scale = 1e3, ours = case[2](), most = 1, of = case[3] }
      local command = ("peer.py transfer %s %d"):format(row.of, size)
      row.cupy = measure.figures("cupy", command)[row.of]
      row.against = row.cupy
      return row
    end)
  end
end

-- Lua makes every string by copying, so `bytes` cannot take less time than this.
measure.row("Lua's own copy of 16 MiB of bytes, ms", function()
  local data = bytes(16 * 1048576)
  local copy = measure.until_queued(function()
    return data:sub(2)
  end)
  return { scale = 1e3, ours = median(copy) }
end)
