-- Watches the script's values that a kernel has captured. They are compiled in,
-- so each launch must find them unchanged.

---A free name, or a field or an item of its value.
---@class cudagrid.Watch
---@field name string
---@field key? any A field's or an item's key.
---@field lookup? cudagrid.Lookup Gives a free name's present value.
---@field fields table<any, cudagrid.Watch>
---@field [integer] cudagrid.Watch The same fields, in the order that they were met.
---@field named? boolean The source spells out the path to it.
---@field event? boolean It is a metamethod that the kernel may call.
---@field whole? boolean It is a table that was copied.
---@field meta? table The metatable of that table.
---@field copied? boolean It is any other value that was copied.
---@field value? any The value as it was captured.
---@field inner? cudagrid.Watch[] The free names of a function.

---What is left of a watch once the fields that no code reads are gone.
---@class cudagrid.Probe
---@field watch cudagrid.Watch
---@field [integer] cudagrid.Probe

local watch = {}

---@param owner cudagrid.Watch
---@param key any
---@return cudagrid.Watch
function watch.field(owner, key)
  if not owner.fields[key] then
    local step = type(key) == "string" and "." .. key or ("[%d]"):format(key)
    owner[#owner + 1] = { name = owner.name .. step, key = key, fields = {} }
    owner.fields[key] = owner[#owner]
  end
  return owner.fields[key]
end

---@param names cudagrid.Watch[]
---@param strings string[] The strings that the kernel can use as keys.
---@return cudagrid.Probe[]
local function probes_of(names, strings)
  local probes, seen, is_key = {}, {}, {}
  local add

  ---@param w cudagrid.Watch
  ---@return cudagrid.Probe?
  local function prune(w)
    local probe = { watch = w }
    for _, key in ipairs(w.whole and strings or {}) do
      is_key[key] = true
      if not w.fields[key] then watch.field(w, key).copied = true end -- as nil
    end
    for _, field in ipairs(w) do
      local is_read = field.named or field.event or is_key[field.key]
      if is_read or type(field.key) == "number" then
        probe[#probe + 1] = prune(field)
      end
    end
    if w.inner then add(w.inner) end
    return (w.copied or w.whole or probe[1]) and probe or nil
  end

  ---@param list cudagrid.Watch[]
  function add(list)
    if seen[list] then return end
    seen[list] = true
    for _, name in ipairs(list) do
      local probe = prune(name)
      probes[#probes + 1] = probe
    end
  end

  add(names)
  return probes
end

---@param a any
---@param b any
---@param runtime cudagrid.Runtime
---@return boolean
local function alike(a, b, runtime)
  if type(a) == "number" then
    return a ~= a and type(b) == "number" and b ~= b
  end
  local dtype, bytes = runtime.scalar(a)
  local other_dtype, other_bytes = runtime.scalar(b)
  return bytes ~= nil and bytes == other_bytes and dtype == other_dtype
end

---@param probe cudagrid.Probe
---@param value any
---@param runtime cudagrid.Runtime
---@return cudagrid.Watch?, any
local function find_change(probe, value, runtime)
  local w = probe.watch
  local differs = w.copied and not rawequal(value, w.value)
  if differs and not alike(w.value, value, runtime) then return w, value end
  for i = 1, #probe do
    local inner, field = probe[i].watch, nil
    if type(value) == "table" then
      field = rawget(value, inner.key)
      if field == nil and inner.named then field = value[inner.key] end
    end
    local changed, now = find_change(probe[i], field, runtime)
    if changed then return changed, now end
  end
  if
    w.whole
    and (type(value) ~= "table" or not rawequal(getmetatable(value), w.meta))
  then
    return w, value
  end
end

---Makes a function that gives the first watch whose value has changed, and that
---value, without allocating. Gives nil instead if nothing can change.
---@param names cudagrid.Watch[]
---@param strings string[]
---@param runtime cudagrid.Runtime
---@return (fun(): cudagrid.Watch?, any)?
function watch.finder(names, strings, runtime)
  local probes = probes_of(names, strings)
  if not probes[1] then return nil end
  return function()
    for i = 1, #probes do
      local name = probes[i].watch
      local known, value = name.lookup(name.name)
      if not known then value = nil end
      local changed, now = find_change(probes[i], value, runtime)
      if changed then return changed, now end
    end
  end
end

return watch
