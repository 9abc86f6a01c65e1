-- Writes how a function or method is called, in the notation of Lua's manual.
local signature = {}

---@param name string
---@param form cudagrid.help.Form
---@param required integer
---@return string
local function call(name, form, required)
  local list = ""
  for i, parameter in ipairs(form) do
    local before = i <= required and (i > 1 and ", " or "")
      or (i > 1 and " [, " or "[")
    list = list .. before .. parameter.name
  end
  return ("%s(%s%s)"):format(name, list, ("]"):rep(#form - required))
end

---All its forms in one, with no results: "a:sum([axis])".
---@param member cudagrid.help.Member
---@return string
function signature.brief(member)
  local forms = member.forms
  if #forms == 0 then return member.name end
  return call(member.name, forms[#forms], forms[1].required)
end

---A line for each form: "a:sum() -> number" and "a:sum(axis) -> Array".
---@param member cudagrid.help.Member
---@return string[]
function signature.full(member)
  if #member.forms == 0 then
    return {
      member.name
        .. ": "
        .. member.type
        .. (member.optional and " | nil" or ""),
    }
  end
  local lines = {}
  for i, form in ipairs(member.forms) do
    lines[i] = call(member.name, form, form.required)
      .. (form.results ~= "" and " -> " .. form.results or "")
  end
  return lines
end

return signature
