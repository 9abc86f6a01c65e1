-- The intermediate form: builder.lua, with the methods of the other files.
require "cudagrid.compiler.ir.flow"
require "cudagrid.compiler.ir.integer"
require "cudagrid.compiler.ir.logic"

return require "cudagrid.compiler.ir.builder"
