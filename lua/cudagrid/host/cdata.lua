-- Shows C the address that LuaJIT's cdata stands for. Storing it in a cell does what
-- ffi.cast would, but makes no garbage, and refuses what is const or is no address.

local writable, constant -- The two cells.

---@param cell any
---@param cdata any
local function store(cell, cdata)
  cell[0] = cdata
end

---Gives nothing unless the cdata is a pointer, an array or a struct.
---@param cdata any
---@param loaded table Lua's modules, which a script may be unable to reach by itself.
---@return any cell, boolean? is_const, integer? size
local function open(cdata, loaded)
  local ffi = loaded.ffi
  if not ffi then return end
  if not writable then
    constant, writable = ffi.new "const void *[1]", ffi.new "void *[1]"
  end
  if pcall(store, writable, cdata) then
    return writable, false, ffi.sizeof(cdata)
  end
  if pcall(store, constant, cdata) then
    return constant, true, ffi.sizeof(cdata)
  end
end

return open
