-- Captures classes. A class refers to itself, and most of its methods are of no use to
-- a given kernel. So a class is captured once however often it is met, and gets only
-- the members that the kernel can name. typer/class.lua gives them their meaning.
local errors = require "cudagrid.compiler.errors"
local watch = require "cudagrid.compiler.watch"

local refuse = errors.refuse

local classes = {}

---A metatable, or a table that has metamethods or is the __index of a class.
---@class cudagrid.CapturedClass
---@field name string
---@field identity table Is the same for each capture of the table.
---@field items { key: cudagrid.Syntax, value: cudagrid.Syntax }[] Its members, as in a constructor.
---@field names? string The names of all its members, for hints.
---@field meta? cudagrid.Syntax

---What a captor knows of a class until it has all the members.
---@class cudagrid.OpenClass
---@field value table
---@field class cudagrid.CapturedClass
---@field keys string[]
---@field at cudagrid.Token
---@field watch cudagrid.Watch
---@field unnamed? boolean It has been met only as the metatable of another table.

---Whether a table is captured as a class rather than copied.
---@param free cudagrid.Free
---@return boolean
function classes.is_class(free)
  local marked = free.is_class
  for key in next, free.value do
    if type(key) ~= "string" then return false end
    marked = marked or key:sub(1, 2) == "__"
  end
  return marked or false
end

---Captures a class, but leaves its members to `finish`.
---@param captor cudagrid.Captor
---@param value table
---@param name string
---@param at cudagrid.Token
---@param unnamed? boolean
---@return cudagrid.Syntax
function classes.capture(captor, value, name, at, unnamed)
  local own, open = rawget(value, "__name"), captor.classes[value]
  name = type(own) == "string" and errors.plain(own) or name
  if not open then
    local keys = {}
    for key in next, value do
      if type(key) ~= "string" then
        refuse(at, "'%s' is a class, so its keys must all be names", name)
      end
      keys[#keys + 1] = key
    end
    table.sort(keys)
    local class = { name = name, identity = captor:identity(value), items = {} }
    class.names = table.concat(keys, " ")
    local root = { name = name, fields = {} }
    open = { value = value, class = class, keys = keys, at = at, watch = root }
    open.unnamed = unnamed
    function root.lookup()
      return true, value
    end
    captor.classes[value], captor.classes[#captor.classes + 1] = open, open
    class.meta = classes.metatable_of(
      captor,
      { name = name, value = value, watch = root },
      at
    )
  elseif open.unnamed and not unnamed then
    open.class.name, open.watch.name, open.unnamed = name, name, false
  end
  return { op = "class", at = at, class = open.class }
end

---@param captor cudagrid.Captor
---@param meta? table
---@param owner string The name of the table that has it.
---@param at cudagrid.Token
---@return cudagrid.Syntax?
function classes.metatable(captor, meta, owner, at)
  local is_plain = captor.runtime.is_plain
  if not meta or is_plain and is_plain(meta) then return nil end
  if rawequal(meta, (captor.runtime.complex or {}).class) then
    return { op = "builtin", at = at, name = "complex class" }
  end
  return classes.capture(
    captor,
    meta,
    ("getmetatable(%s)"):format(owner),
    at,
    true
  )
end

---Captures and watches the metatable, if any, of a table that is captured whole.
---@param captor cudagrid.Captor
---@param free cudagrid.Free
---@param at cudagrid.Token
---@return cudagrid.Syntax?
function classes.metatable_of(captor, free, at)
  local meta = getmetatable(free.value)
  -- This changes nothing, and fails only if __metatable hides the real metatable.
  if not pcall(setmetatable, free.value, meta) then
    refuse(
      at,
      "'%s' has a metatable that __metatable hides; name its fields one by one",
      free.name
    )
  end
  free.watch.whole, free.watch.value, free.watch.meta = true, {}, meta
  return classes.metatable(captor, meta, free.name, at)
end

---Captures one member of a class. If it cannot be, it is refused where it is used.
---@param captor cudagrid.Captor
---@param open cudagrid.OpenClass
---@param key string
local function add_member(captor, open, key)
  local value, field = rawget(open.value, key), watch.field(open.watch, key)
  field.event, field.copied = captor.events[key] ~= nil, value == nil
  if value == nil then return end
  local free = { name = errors.plain(field.name), value = value, watch = field }
  free.is_class = key == "__index" or key == "__newindex"
  local ok, member = pcall(captor.snapshot, captor, free, open.at)
  if not (ok or errors.is_refusal(member)) then error(member, 0) end
  table.insert(open.class.items, {
    key = { op = "string", at = open.at, value = key },
    value = ok and member
      or { op = "unusable", at = open.at, refusal = member },
  })
end

---@param captor cudagrid.Captor
---@param open cudagrid.OpenClass
---@return boolean added
local function add_members(captor, open)
  local before = #open.watch
  for _, key in ipairs(captor.joins and open.keys or {}) do
    captor:note_string(key)
  end
  for _, keys in ipairs { captor.events, captor.strings } do
    for _, key in ipairs(keys) do
      if not open.watch.fields[key] then add_member(captor, open, key) end
    end
  end
  return #open.watch > before
end

---Captures the members that the kernel can name. One may name others, so this goes
---on until there are no more. Gives all that each launch must watch.
---@param captor cudagrid.Captor
---@param names cudagrid.Watch[] The kernel's free names.
---@return cudagrid.Watch[]
function classes.finish(captor, names)
  repeat
    local added = false
    for _, open in ipairs(captor.classes) do
      added = add_members(captor, open) or added
    end
  until not added
  local watched = {}
  for i, name in ipairs(names) do
    watched[i] = name
  end
  for _, open in ipairs(captor.classes) do
    -- cudagrid's own classes, whose __name says so, never change.
    local is_own = tostring(rawget(open.value, "__name")):find("^cg%.")
    if not is_own then watched[#watched + 1] = open.watch end
  end
  return watched
end

return classes
