-- Gives the builder of the intermediate form, with the methods of all its files.
require "cudagrid.compiler.ir.flow"
require "cudagrid.compiler.ir.integer"
require "cudagrid.compiler.ir.logic"

return require "cudagrid.compiler.ir.builder"
