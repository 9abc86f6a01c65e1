-- cg.info, which reports the versions, the driver, the libraries and the devices.
local core = require "cudagrid.core"
local display = require "cudagrid.base.display"

local Info = {}

---@param info cudagrid.Info
---@return string
function Info.__tostring(info)
  local driver = info.driver
  local lines = { ("cudagrid %s on %s"):format(info.version, info.lua) }
  if driver.cuda then
    lines[2] = ("driver: CUDA %s, %s"):format(driver.cuda, driver.path)
  end
  lines[#lines + 1] = driver.problem
  for title in
    ("NVRTC cuBLAS cuFFT cuSOLVER FFTW LAPACK zlib libpng libjpeg libedit"):gmatch(
      "%S+"
    )
  do
    local library = info.libraries[title:lower()]
    lines[#lines + 1] = library
      and ("%s: %s"):format(title, library.path or "not found")
  end
  for _, device in ipairs(info.devices) do
    lines[#lines + 1] = tostring(device)
  end
  if info.checking then lines[#lines + 1] = "checking mode is on" end
  return table.concat(lines, "\n")
end

---This must work even with a missing or broken driver, when users need it most.
---@return cudagrid.Info
local function info(...)
  core.nothing_more(...)
  local driver, luajit = core.driver(), rawget(_G, "jit")
  local devices = driver.problem and { (core.public.device("cpu")) }
    or core.public.devices()
  local found = display.plain {
    version = core.version,
    lua = luajit and luajit.version or _VERSION,
    driver = driver,
    libraries = devices[1] and core.libraries(devices[1]) or {},
    devices = devices,
    checking = core.public.checking(),
  }
  return setmetatable(found, Info)
end

return info
