-- Shows C the address that LuaJIT's cdata stands for. Storing it in a cell does what
-- ffi.cast would, but makes no garbage, and refuses what is const or is no address.

-- The keys are the types as LuaJIT spells them.
local DTYPES = {
  ["bool"] = "bool",
  ["char"] = "i8",
  ["unsigned char"] = "u8",
  ["short"] = "i16",
  ["unsigned short"] = "u16",
  ["int"] = "i32",
  ["unsigned int"] = "u32",
  ["int64_t"] = "i64",
  ["uint64_t"] = "u64",
  ["float"] = "f32",
  ["double"] = "f64",
  ["complex float"] = "c64",
  ["complex"] = "c128",
}

-- A cell is an array of one pointer. Only the second takes a pointer to const.
local writable, constant

---What a cdata's type tells. Finding that out makes garbage, so it is done once.
---@type table<any, { is_const: boolean, size: integer?, dtype: string? }>
local known = setmetatable({}, { __mode = "k" })

---@param cell any
---@param cdata any
local function store(cell, cdata)
  cell[0] = cdata
end

---@param cdata any
---@param ffi table
---@return table? facts They are missing unless it is a pointer, an array or a struct.
local function examine(cdata, ffi)
  if not writable then
    constant, writable = ffi.new "const void *[1]", ffi.new "void *[1]"
  end
  if not pcall(store, constant, cdata) then return nil end
  local name = tostring(ffi.typeof(cdata)):match("<(.*)>"):gsub("const ?", "")
  local is_pointer = name:find("%*$") or name:find("(*)", 1, true)
  -- The open array that ends a struct has no size, or one of 0.
  local has_size, size = pcall(ffi.sizeof, cdata)
  return {
    is_const = not pcall(store, writable, cdata),
    size = has_size and not is_pointer and size ~= 0 and size or nil,
    dtype = DTYPES[name:match("^(.-) ?[*(%[]")],
  }
end

---@param cdata any
---@param loaded table Lua's modules, which a script may be unable to reach by itself.
---@return any cell, boolean? is_const, integer? size, string? dtype
local function open(cdata, loaded)
  local facts = known[cdata] or loaded.ffi and examine(cdata, loaded.ffi)
  if not facts then return end
  known[cdata] = facts
  store(constant, cdata)
  return constant, facts.is_const, facts.size, facts.dtype
end

return open
