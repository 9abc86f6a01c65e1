-- Captures the code behind complex values. Only a signature shows that a kernel meets such
-- values, so the typer asks for this code, and no kernel captures it for itself. All
-- kernels thus share one class, as they must to pass values to each other.
local classes = require "cudagrid.compiler.classes"
local new_captor = require "cudagrid.compiler.resolver"

local captor, token
local captured = {}

---@param runtime cudagrid.Runtime
---@param name string "class", or the name of a function in kernel/library/analytic.lua.
---@return cudagrid.Syntax
local function capture(runtime, name)
  if captured[name] then return captured[name] end
  local library = assert(runtime.complex).library
  captor = captor or new_captor({}, runtime)
  token = token or captor:helper(library "new", "cg.complex").at
  captor.joins = true -- This takes every member of the class.
  local syntax = name == "class"
      and classes.capture(captor, runtime.complex.class, "cg.complex", token)
    or { op = "helper", at = token, func = captor:helper(library(name), name) }
  classes.finish(captor, {})
  captured[name] = syntax
  return syntax
end

return capture
