-- cg.compile, and cg.load of a .cu file. This module turns their options into NVRTC's
-- flags, and has cuda_c/ take the host code out of a source that NVRTC refuses.
local Extractor = require "cudagrid.kernel.cuda_c.extract"
local Unit = require "cudagrid.kernel.cuda_c.unit"
local core = require "cudagrid.core"
local option = require "cudagrid.base.option"

---Reads an option that is a line of text or a list of lines, and gives a list.
---@param options table
---@param key string
---@return string[]
local function strings(options, key)
  local given = options[key]
  local list, count = type(given) == "table" and given or { given }, 0
  for _ in next, list do
    count = count + 1
    local item = rawget(list, count)
    if type(item) ~= "string" or not item:find("^[^\r\n]+$") then
      core.refuse(item, key, "a line of text or a list of such")
    end
  end
  return list
end

-- The suffixes of C's literals. Other integers are written as int, which C promotes
-- them to.
local SUFFIXES = { u32 = "u", i64 = "ll", u64 = "ull" }

-- The least integers need their own spelling. C would read the digits first, find them
-- too large for the type, and so widen the literal.
local LEAST = {
  i32 = { "-2147483648", "(-2147483647 - 1)" },
  i64 = { "-9223372036854775808", "(-9223372036854775807ll - 1)" },
}

---@param text string The digits of a float, in any locale.
---@return string
local function as_float(text)
  -- A locale's decimal comma would silently compile, as C's comma operator.
  text = text:gsub("[^0-9e+-]+", ".")
  return text:find("[.e]") and text or text .. ".0"
end

---Writes a typed scalar as a C literal of its type. An f16 or a bf16 becomes a float.
---@param scalar userdata
---@param dtype string
---@return string? literal It is nil unless the scalar is real and finite.
local function spell_typed(scalar, dtype)
  if dtype:find("^c") then return nil end
  local is_float = dtype:find("f")
  local text = tostring(is_float and core.public.f64(scalar) or scalar)
  text = text:match("%((.*)%)")
  if dtype == "bool" then return text == "true" and "1" or "0" end
  if not text:find("%d") then return nil end
  if is_float then return as_float(text) .. (dtype == "f64" and "" or "f") end
  if LEAST[dtype] and text == LEAST[dtype][1] then return LEAST[dtype][2] end
  return text .. (SUFFIXES[dtype] or "")
end

---Writes a define's value in C. Only a number's value decides whether it is an integer,
---so that every Lua gives the same code.
---@param name string
---@param value any
---@return string
local function spell(name, value)
  if type(value) == "boolean" then return value and "1" or "0" end
  if type(value) == "string" and not value:find("[\r\n]") then return value end
  local dtype = core.scalar(value)
  local literal = dtype and spell_typed(value, dtype)
  if literal then return literal end
  if type(value) ~= "number" or value - value ~= 0 then
    core.refuse(
      value,
      "the define " .. name,
      "a finite number, plain or typed, a boolean or a line of text"
    )
  end
  if value == -2 ^ 63 then return LEAST.i64[2] end
  if value % 1 ~= 0 or value >= 2 ^ 63 or value < -2 ^ 63 then
    return as_float(core.describe(value))
  end
  return (math.type and "%d" or "%.0f"):format(value + 0)
end

---@param defines any
---@return string[]
local function define_flags(defines)
  if defines ~= nil and type(defines) ~= "table" then
    core.refuse(defines, "defines", "a table such as {N = 4}")
  end
  local flags = {}
  for name, value in next, defines or {} do
    if type(name) ~= "string" or not name:find("^[A-Za-z_][A-Za-z0-9_]*$") then
      core.refuse(name, "the keys of defines", "names, as in {N = 4}")
    end
    flags[#flags + 1] = ("-D%s="):format(name) .. spell(name, value)
  end
  table.sort(flags)
  return flags
end

-- Each round after the first leaves out the guesses that failed; see cuda_c/extract.lua.
local MOST_ROUNDS = 4

---@param flags string[]
---@return boolean
local function has_default_device(flags)
  for _, flag in ipairs(flags) do
    if
      flag:find("^%s*%-default%-device")
      or flag:find("^%s*%-%-device%-as%-default")
    then
      return true
    end
  end
  return false
end

---Compiles a source without its host code.
---@param source string
---@param name string
---@param flags string[]
---@param templates string[]
---@param loading cudagrid.LoadOptions
---@return cudagrid.Module
local function compile_extract(source, name, flags, templates, loading)
  local all_on_device, roots = has_default_device(flags), {}
  local extractor = Extractor.new(Unit.read(source, name, flags), all_on_device)
  for word in table.concat(templates, " "):gmatch("[%w_]+") do
    roots[#roots + 1] = word
  end
  -- Constants and constexpr functions have no specifier, and so need this flag.
  flags[#flags + 1] = not all_on_device and "-default-device" or nil
  table.insert(flags, 1, "--pre-include=" .. Extractor.PRELUDE)
  local module, log
  for round = 1, MOST_ROUNDS do
    if round == MOST_ROUNDS then extractor.launches = {} end
    local text, names, texts = extractor:extract(roots)
    module, log =
      core.compile(text, name, flags, templates, names, texts, loading)
    if module or not extractor:reject(log) then break end
  end
  return module or core.raise_log(log .. extractor:explain(log))
end

---On Windows, NVRTC passes over a folder whose name is not ASCII, and might then take
---a header of the same name from a later one.
---@param source any
---@param flags string[]
---@return boolean
local function must_hand_over_headers(source, flags)
  return core.on_windows
    and type(source) == "string"
    and source:find("#%s*include") ~= nil
    and table.concat(flags):find("[\128-\255]") ~= nil
end

---A source that NVRTC takes as it is gets no help, so its meaning is NVRTC's alone.
---@param source any
---@param name any
---@param options cudagrid.CompileOptions
---@param folder? string One more to search, after those of the options.
---@return cudagrid.Module
local function build(source, name, options, folder)
  local flags, templates =
    define_flags(options.defines), strings(options, "templates")
  for _, each in ipairs(strings(options, "include")) do
    flags[#flags + 1] = "--include-path=" .. each
  end
  for _, flag in ipairs(strings(options, "flags")) do
    flags[#flags + 1] = flag
  end
  flags[#flags + 1] = folder and "--include-path=" .. folder
  if options.name ~= nil then name = options.name end
  local loading = { unchecked = options.unchecked }
  return not must_hand_over_headers(source, flags)
      and core.compile(source, name, flags, templates, {}, {}, loading)
    or compile_extract(source, name, flags, templates, loading)
end

local OPTIONS = "name defines include templates flags unchecked"
local cuda_c = {}

---@param source string
---@param options? cudagrid.CompileOptions
---@return cudagrid.Module
function cuda_c.compile(source, options, ...)
  options = option.read(options, OPTIONS, ...)
  if type(source) == "string" then
    if source:find("^[^\n;{}#]+%.[cC][uU][hH]?$") then
      core.raise("cg.compile takes the source's text, not a path; use cg.load")
    end
    source = Unit.tidy(source, "the source")
  end
  return build(source, "source.cu", options)
end

---@param path string
---@param options? cudagrid.CompileOptions
---@return cudagrid.Module
function cuda_c.load(path, options)
  options = option.read(options, OPTIONS)
  local source = Unit.tidy(core.read_source(path) or "", path)
  return build(source, path, options, Unit.folder_of(path))
end

return cuda_c
