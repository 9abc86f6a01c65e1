-- Random kernels with tiles, against plain Lua, as each generation of GPUs would run them.
local cg = require "cudagrid"
local gpus = require "compiler.gpus"
local random_program = require "compiler.tile_programs"
local sample = require "ops.sample"
local support = require "support.common"

local T = {}

T.test_random_programs = sample.property(120, function(r)
  local gpu = gpus[math.min(r.draw(7), #gpus)]
  local program
  repeat
    program = random_program(r, gpu.warpgroups and r.draw(4) > 1)
  until program.shared <= gpu.most_shared
  local options, stages = { block = program.block }, r.draw(12)
  if stages <= 5 and stages * program.shared <= gpu.most_shared then
    options.stages = stages
  end
  local ok, problem = pcall(function()
    local launch = cg.kernel(program.source, options):with { grid = 2 }
    gpus.as(gpu, launch, support.unpack(program.args))
    cg.verify(program.out, program.want, { rtol = 0, atol = 0 })
  end)
  local text = "%s\nfor sm_%d, with a block of %d, in:\n%s"
  assert(
    ok,
    text:format(tostring(problem), gpu.sm, program.block, program.source)
  )
end)

function T.test_compute_sanitizer_finds_nothing()
  support.sanitize("compiler/tile_property", "random_programs", 1)
end

return T
