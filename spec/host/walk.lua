-- Calls every public function with arguments that tempt it to break the promises of
-- cudagrid.h. It runs under the embedder, on the CPU device, with every switch denied.
-- It gives a line for each broken promise, the names that were denied, and their count in all.
local cg, host = require "cudagrid", rawget(_G, "host")

local unpack = table.unpack or unpack

-- Whatever opens this path says that it is missing.
local PATH = "/no/such/folder/file.npz"
local PTX = ".version 7.0 .target sm_60 .address_size 64 .entry k() { ret; }"
local LUA_KERNEL = "function(a) a[cg.index() + 1000] = 1 end"

-- The CPU device checks each access by itself, after all of cudagrid's checks.
local STRAY = {
  "read outside",
  "wrote outside",
  "at address",
  "at global address",
  "freed memory",
}

-- These take any string as bytes, and any table as a list of kinds.
local HARMLESS = { ["cg.from_bytes"] = true, ["cg.isdtype"] = true }

local memory = host.lend { shape = { 256 }, dtype = "f32" }
memory:fill(0):slice({ 1, 16 }):copy_from(cg.identity(4):reshape(16) + 1)
local BYTES = memory:bytes()

local function lent(shape, dtype)
  return (host.lend { shape = shape, dtype = dtype, flags = 1 })
end

-- Each gives the arguments of a call. A wild index is 2^30, as the bits of 2.0 are.
local function read_only_cases()
  local m, v, z = lent { 4, 4 }, lent { 4 }, lent({ 2, 2 }, "c64")
  local wild, own = lent({ 4 }, "i32"), cg.ones { 4, 4 }
  return {
    { m },
    { z },
    { wild },
    { m, 1 },
    { m, m },
    { m, "i32" },
    { m, { 1, 2 } },
    { m, 2, 1 },
    { m, 1, 1, 2 },
    { m, 2 ^ 40 },
    { v, BYTES:sub(-16) },
    { v, { 1 }, 7 },
    { v, wild },
    { v, wild, 7 },
    { cg.ones(4), wild, 7 },
    { cg.ones(4), wild, 1 },
    { cg.ones(4), -wild, 1 },
    { own, { out = m } },
    { own, own, { out = m } },
    { own, 1, 2, { out = m } },
  }
end

-- No call with any of these may succeed.
local function forbidden_cases()
  local a, pointer, unchecked =
    cg.ones { 2, 2 }, host.pointer(), { unchecked = true }
  return {
    { PATH },
    { { PATH } },
    { PATH, { a = a } },
    { a, PATH },
    { PTX },
    { { PTX } },
    { pointer },
    { pointer, 4 },
    { a, pointer },
    { a, pointer, 16 },
    { LUA_KERNEL, unchecked },
    { a, unchecked },
  }
end

local function find_functions()
  local found = {}
  local function add(prefix, functions, self)
    for name, f in pairs(functions) do
      if type(f) == "function" then
        found[#found + 1] = { name = prefix .. name, f = f, self = self }
      elseif type(f) == "table" and prefix == "cg." then
        add(prefix .. name .. ".", f)
      end
    end
  end
  add("cg.", cg)
  local function kernel()
    return cg.kernel(LUA_KERNEL)
  end
  -- Each class needs a way to make an object, or `false` if a script here can have none.
  local makers = {
    array = true,
    device = cg.device,
    stream = cg.stream,
    event = cg.event,
    world = cg.world,
    graph = function()
      return (cg.record(function() end))
    end,
    lua_kernel = kernel,
    launcher = function()
      return kernel():over(1)
    end,
    module = false,
    kernel = false,
  }
  for _, class in pairs(debug.getregistry()) do
    local members = type(class) == "table" and rawget(class, "members")
    if members and next(members) then
      local name = class.__name:match("[^.]*$")
      assert(makers[name] ~= nil, "nothing here makes a " .. name)
      if makers[name] then
        add(name .. ":", members, name ~= "array" and makers[name])
      end
    end
  end
  table.sort(found, function(a, b)
    return a.name < b.name
  end)
  return found
end

-- A result may be a view of what it was given, or something that waits to be called.
local function provoke(result, depth)
  local kind = getmetatable(result)
  if kind == "cudagrid.array" then
    pcall(result.fill, result, 1)
  elseif kind == "cudagrid.module" or kind == "cudagrid.kernel" then
    return "gives foreign code"
  elseif not kind and type(result) == "userdata" then
    return "gives a pointer"
  elseif type(result) == "table" and depth > 0 then
    for _, item in ipairs(result) do
      local wrong = provoke(item, depth - 1)
      if wrong then return wrong end
    end
  end
end

local function call(entry, arguments)
  local function run()
    local results = entry.self and { entry.f(entry.self(), unpack(arguments)) }
      or { entry.f(unpack(arguments)) }
    local wrong = provoke(results, 2)
    cg.sync()
    return wrong
  end
  local ok, outcome = pcall(run)
  local _, late = pcall(cg.sync)
  cg.device():time_limit(0)
  cg.device():memory_limit(0)
  return ok, tostring(outcome or "") .. (late or "")
end

-- The read-only cases compile many kernels, so they take only every so many functions.
return function(first, step, functions)
  local broken, denied = {}, {}
  functions = functions or find_functions()
  local function try(entry, cases, may_succeed)
    for i = 1, #cases() do
      local ok, text = call(entry, cases()[i])
      local wrong = ok
          and (text ~= "" and text or not may_succeed and "accepts it")
        or text:find("No such file") and "opens a file"
      for _, words in ipairs(STRAY) do
        wrong = wrong or text:find(words, 1, true) and text
      end
      if memory:bytes() ~= BYTES then
        wrong = "writes to a read-only array"
        memory:write_from(BYTES)
      end
      if wrong then
        broken[#broken + 1] = ("%s, case %d: %s"):format(entry.name, i, wrong)
      end
      if
        text:find("as the host has denied") and denied[#denied] ~= entry.name
      then
        denied[#denied + 1] = entry.name
      end
    end
  end
  for i, entry in ipairs(functions) do
    try(entry, function()
      return { {}, { cg.empty(0) } }
    end, true)
    try(entry, forbidden_cases, HARMLESS[entry.name])
    if (i - first) % step == 0 then try(entry, read_only_cases, true) end
  end
  return broken, denied, #functions
end
