-- Leaves the host code out of a unit, since NVRTC refuses it and has no flag to skip it.
-- What stays is each declaration with one of CUDA's specifiers, and whatever that names
-- in turn. The rest becomes blanks, so every line keeps its number.
--
-- Names are matched as words, without regard to scope. So a kernel's variable may bring in
-- a host's constant of the same name, which may not compile. Such declarations are
-- *guesses*: if NVRTC finds an error in one, the next extract is made without it.
local core = require "cudagrid.core"
local declarations_of = require "cudagrid.kernel.cuda_c.declarations"
local library = require "cudagrid.kernel.cuda_c.library"

---@class cudagrid.CNeeds What the code that stays uses.
---@field words table<string, boolean>
---@field std table<string, boolean> The names that it takes from std.
---@field headers table<string, boolean> The headers that are not the user's.
---@field own table<string, boolean> Names that a source without those declares itself.

---@class cudagrid.CExtractor
---@field unit cudagrid.CUnit
---@field tokens cudagrid.CToken[]
---@field declarations cudagrid.CDeclaration[]
---@field by_name table<string, cudagrid.CDeclaration[]>
---@field on_device table<string, cudagrid.CDeclaration> Device functions, as "name" or "Class::name".
---@field awaits_body table<string, boolean> Host members, as "Class::name", whose bodies lie outside their classes.
---@field host table<string, cudagrid.CToken> Where each name of host code is declared.
---@field launches cudagrid.CDeclaration[] The instances of templates that the host launches.
---@field rejected table<any, string> The guesses that failed, each with NVRTC's words.
---@field guesses table<string, any[]> The last extract's guesses, by "file(line)".
---@field changes table<cudagrid.CToken, string> What some tokens become if they stay.
---@field all_on_device boolean The user has asked NVRTC to take plain functions too.
local Extractor = {}
Extractor.__index = Extractor

local PRELUDE = "cudagrid_prelude.h"
Extractor.PRELUDE = PRELUDE

---@param map table<string, any[]>
---@param key string
---@param value any
local function append(map, key, value)
  local list = map[key] or {}
  map[key], list[#list + 1] = list, value
end

---@param d cudagrid.CDeclaration
function Extractor:note_host(d)
  for _, name in ipairs(d.names) do
    self.host[name] = self.host[name] or self.tokens[d.first]
  end
end

---Marks the members of a class that only the host can use. Data stays, and so does the
---declaration of a virtual function, since both make up the layout.
---@param class cudagrid.CDeclaration
function Extractor:mark_members(class)
  for _, d in ipairs(class.members or {}) do
    local has, first = d.has, nil
    local member = ("%s::%s"):format(class.names[1] or "", d.names[1] or "")
    if d.kind == "device" and d.params then
      self.on_device[member] = d
    elseif d.members then
      self:mark_members(d)
    elseif d.params and not (has.constexpr or has.typedef or has.value) then
      local is_shared = d.kind == "assertion" or self.all_on_device
      first = not is_shared
        and (has.virtual and (d.body or d.last + 1) or d.first)
    elseif d.kind == "host" and has.static then
      first = d.first
    end
    if first then self:note_host(d) end
    if first and not d.body then self.awaits_body[member] = true end
    for i = first or d.last + 1, d.last do
      self.tokens[i].is_host = true
    end
    if first and first == d.body then self.changes[self.tokens[first]] = ";" end
  end
end

---Finds each "name<arguments>" that comes before a "<<<".
---@param d cudagrid.CDeclaration
function Extractor:find_launches(d)
  local tokens, open = self.tokens, {}
  for i = d.first, d.last - 1 do
    local text = tokens[i].text
    if text == "<" then open[#open + 1] = i end
    local first = text == ">" and table.remove(open)
    if first and first > d.first and tokens[i + 1].text == "<<<" then
      first = first - 1
      while first - 2 > d.first and tokens[first - 1].text == "::" do
        first = first - (tokens[first - 2].is_word and 2 or 1)
      end
      self.launches[#self.launches + 1] = {
        first = first,
        last = i,
        kind = "alias",
        names = {},
        has = {},
        namespace = d.namespace,
      }
    end
  end
end

---@param d cudagrid.CDeclaration
function Extractor:add(d)
  local name = d.names[1] or ""
  if d.kind == "host" and d.params then
    -- An explicit instance, or the body of a member, need not repeat the specifier.
    local first = self.tokens[d.first]
    local is_instance = first.text == "template"
      and self.tokens[d.first + 1].text ~= "<"
    local template = is_instance and self.on_device[name]
    if template and template.has.kernel then
      self.changes[first] = "template __global__"
    end
    -- Of two overloads, a body with no specifier is the host's.
    local member = ("%s::%s"):format(d.scope or "", name)
    if template or self.on_device[member] and not self.awaits_body[member] then
      d.kind = "device"
    end
  end
  if d.kind == "host" and self.all_on_device then d.kind = "alias" end
  if d.kind == "device" then
    self.on_device[name] = self.on_device[name] or d
  end
  if d.kind ~= "device" then self:find_launches(d) end
  if d.kind == "host" then return self:note_host(d) end
  self:mark_members(d)
  for _, each in ipairs(d.kind ~= "opener" and d.names or {}) do
    append(self.by_name, each, d)
  end
end

---@param unit cudagrid.CUnit
---@param all_on_device boolean
---@return cudagrid.CExtractor
function Extractor.new(unit, all_on_device)
  local self = setmetatable({ unit = unit, tokens = unit.tokens }, Extractor)
  self.by_name, self.on_device, self.host, self.launches = {}, {}, {}, {}
  self.rejected, self.guesses, self.changes, self.awaits_body = {}, {}, {}, {}
  self.all_on_device, self.declarations = all_on_device, declarations_of(unit)
  for _, d in ipairs(self.declarations) do
    self:add(d)
  end
  return self
end

---An assertion stays unless it is about something that does not.
---@param d cudagrid.CDeclaration
---@param words table<string, boolean>
---@return boolean
function Extractor:can_assert(d, words)
  for i = d.first + 1, d.last do
    local text = self.tokens[i].text
    local known = self.by_name[text] or self.host[text] or text == "std"
    if known and not words[text] then return false end
  end
  return true
end

---Finds the declarations that stay, and what they use.
---@param roots string[] Further words that are used.
---@return table<cudagrid.CDeclaration, boolean> kept, cudagrid.CNeeds needs
function Extractor:reach(roots)
  local kept, words, std, unqualified = {}, {}, {}, {}
  local queue, named, hidden, opens_std = {}, {}, {}, false
  local keep
  local function use(word)
    if words[word] then return end
    words[word] = true
    local macro = self.unit.macros[word]
    queue[#queue + 1] = macro and { macro.body, 1, #macro.body }
    named[#named + 1] = self.by_name[word]
    named[#named + 1] = hidden[word]
  end
  function keep(d)
    if kept[d] or self.rejected[d] then return end
    kept[d], queue[#queue + 1] = true, { self.tokens, d.first, d.last }
    local scope = d.namespace
    while scope do
      use(scope.name)
      scope = scope.outer
    end
  end
  -- A name in a namespace counts once the code is in that namespace or names it.
  local function offer(d)
    local scope = d.namespace
    while scope and words[scope.name] do
      scope = scope.outer
    end
    if scope then return append(hidden, scope.name, d) end
    keep(d)
  end
  local function read(list, first, last)
    for i = first, last do
      local token, before, scope = list[i], list[i - 1], list[i - 2]
      if token.riders and not token.is_host then
        read(token.riders, 1, #token.riders)
      end
      if token.is_word and not token.is_host then
        use(token.text)
        if before and before.text == "::" then
          local is_std = scope
            and scope.text == "std"
            and (list[i - 4] or {}).text ~= "cuda"
          if is_std then std[token.text] = true end
        elseif
          library.may_be_std(token.text, (list[i + 1] or {}).text == "<")
        then
          unqualified[token.text] = true
        end
      end
    end
  end
  local function drain()
    while queue[1] or named[1] do
      for _, d in ipairs(table.remove(named) or {}) do
        offer(d)
      end
      local run = table.remove(queue)
      if run then read(run[1], run[2], run[3]) end
    end
  end

  for _, word in ipairs(roots) do
    use(word)
  end
  for _, d in ipairs(self.declarations) do
    if d.kind == "opener" then
      for i = d.first, d.last do
        use(self.tokens[i].text)
      end
      kept[d], opens_std =
        not self.rejected[d], opens_std or d.names[1] == "std"
    elseif d.kind == "device" or d.is_frame then
      keep(d)
    end
  end
  for _, launch in ipairs(self.launches) do
    keep(launch)
  end
  drain()
  for _, d in ipairs(self.declarations) do
    if d.kind == "assertion" and self:can_assert(d, words) then offer(d) end
  end
  drain()
  for name in pairs(opens_std and unqualified or {}) do
    std[name] = std[name] or not self.by_name[name] or nil
  end
  for name in pairs(std) do
    if self.rejected[name] then std[name] = nil end
  end
  return kept, { words = words, std = std, headers = {}, own = {} }
end

---@param file cudagrid.CFile
---@param edits table<cudagrid.CToken, string>
---@return string
local function rewrite(file, edits)
  local parts, at = {}, 1
  local function edit(token)
    if not edits[token] then return end
    parts[#parts + 1] = file.text:sub(at, token.first - 1)
    parts[#parts + 1], at = edits[token], token.first + #token.text
  end
  for _, token in ipairs(file.tokens) do
    edit(token)
    for _, inner in ipairs(token.rest or {}) do
      edit(inner)
    end
  end
  parts[#parts + 1] = file.text:sub(at)
  return table.concat(parts)
end

---@param edits table<cudagrid.CToken, string>
---@param token cudagrid.CToken
local function blank(edits, token)
  edits[token] = token.text:gsub("[^\n]", " ")
  for _, rider in ipairs(token.riders or {}) do
    blank(edits, rider)
  end
end

---To leave one of these out cannot change what the rest means, as leaving out an overload
---or a specialization could.
---@param d cudagrid.CDeclaration
---@return boolean
local function is_guess(d)
  for _, member in ipairs(d.members or {}) do
    if member.kind == "device" then return false end
  end
  local is_class = d.kind == "definition" and d.members ~= nil
  return not d.is_special
    and (is_class or d.kind == "alias" or d.kind == "opener")
end

---@param d cudagrid.CDeclaration
function Extractor:note_guess(d)
  local last
  for i = d.first, d.last do
    local token = self.tokens[i]
    if token.line ~= last then
      append(self.guesses, ("%s(%d)"):format(token.file.name, token.line), d)
    end
    last = token.line
  end
end

---@param kept table<cudagrid.CDeclaration, boolean>
---@return table<cudagrid.CToken, string> edits
function Extractor:edit_code(kept)
  local edits, tokens = {}, self.tokens
  for _, d in ipairs(self.declarations) do
    for i = d.first, d.last do
      local token = tokens[i]
      if token.is_host or not kept[d] then blank(edits, token) end
      edits[token] = kept[d] and self.changes[token] or edits[token]
    end
    if kept[d] and is_guess(d) then self:note_guess(d) end
  end
  -- To name an instance makes it. It stays in its place, under the same conditions.
  for n, launch in ipairs(self.launches) do
    local first, last = tokens[launch.first], tokens[launch.last]
    if kept[launch] and edits[first] and not first.is_host then
      for i = launch.first, launch.last do
        edits[tokens[i]] = nil
      end
      edits[first] = ("inline void __cg_launch_%d() { (void)"):format(n)
        .. first.text
      edits[last] = ">; }"
      self:note_guess(launch)
    end
  end
  return edits
end

---The name under which NVRTC gets a header. src/libs/cuda_c.c says why, and undoes this.
---@param file cudagrid.CFile
---@return string
local function masked_name(file)
  if not core.on_windows then return file.name end
  return (
    file.name:gsub("[\128-\255]", function(byte)
      return ("^^%02X"):format(byte:byte())
    end)
  )
end

---Points each #include at the extract of its header, or leaves it out.
---@param edits table<cudagrid.CToken, string>
---@param needs cudagrid.CNeeds
function Extractor:edit_includes(edits, needs)
  for _, include in ipairs(self.unit.includes) do
    local rest = include.directive.rest or {}
    if include.file then
      edits[rest[2]] = (include.file.name:find('"') and "<%s>" or '"%s"'):format(
        masked_name(include.file)
      )
    elseif library.omits(include.header, needs) then
      needs.headers[include.header] = true
      if include.header ~= "assert.h" and include.header ~= "cassert" then
        blank(edits, rest[1])
        blank(edits, rest[2])
      end
    end
  end
  for name in pairs(next(needs.headers) and {} or self.by_name) do
    needs.own[name] = true
  end
end

---@param roots string[] Words that are used from outside, as by `templates`.
---@return string source, string[] header_names, string[] header_texts
function Extractor:extract(roots)
  self.guesses = {}
  local kept, needs = self:reach(roots)
  local edits = self:edit_code(kept)
  self:edit_includes(edits, needs)
  local lines, guesses = library.prelude(needs)
  for line, name in pairs(guesses) do
    append(self.guesses, ("%s(%d)"):format(PRELUDE, line), name)
  end
  local files, names, texts = self.unit.files, library.c_headers()
  names[#names + 1], texts[#texts + 1] = PRELUDE, table.concat(lines, "\n")
  for i = 2, #files do
    names[#names + 1], texts[#texts + 1] =
      masked_name(files[i]), rewrite(files[i], edits)
  end
  return rewrite(files[1], edits), names, texts
end

---Gives up the guesses in which a log finds errors.
---@param log string
---@return boolean any
function Extractor:reject(log)
  local any = false
  for line in log:gmatch("[^\n]+") do
    for _, guess in
      ipairs(self.guesses[line:match("^(.-%(%d+%)): error")] or {})
    do
      self.rejected[guess], any = self.rejected[guess] or line, true
    end
  end
  return any
end

---Says why names that a log misses were left out.
---@param log string
---@return string
function Extractor:explain(log)
  local notes, seen = {}, {}
  for line in log:gmatch("[^\n]+") do
    local name = line:match('error: identifier "(.-)" is undefined')
      or line:match('error: .* has no member "(.-)"')
    local host, guess = self.host[name], (self.by_name[name] or {})[1]
    if name and not seen[name] then
      seen[name] = true
      notes[#notes + 1] = self.rejected[guess]
        or host and ('%s(%d): note: "%s" is host code, which a kernel cannot use'):format(
          host.file.name,
          host.line,
          name
        )
        or self.rejected[name] and ("note: kernels have std::%s only from libcu++"):format(
          name
        )
        or nil
    end
  end
  return table.concat(notes, "\n")
end

return Extractor
