-- Prints the seconds that the first call of one of the programs takes.
package.path = "bench/?.lua;" .. package.path
local cg = require "cudagrid"

for _, program in ipairs(require "programs") do
  if program[1] == arg[1] then
    -- Random arrays would compile a kernel, and so warm the compiler up.
    cg.random = function(shape, options)
      return cg.ones(shape, options.dtype)
    end
    local arguments = program[3]()
    cg.sync()
    local start = cg.clock()
    cg.fuse(program[2])((table.unpack or unpack)(arguments))
    cg.sync()
    print(cg.clock() - start)
  end
end
