-- seeds.lua FOLDER writes a module for each line of forms.lua, for the fuzzer.
package.path = "spec/?.lua;" .. package.path
local program = require "cpu.isa.program"
local shell = require "support.shell"

for _, family in ipairs(require "cpu.isa.forms") do
  for i, form in ipairs(family) do
    local ptx = program.module { program.new(form.texts[#form.texts]) }
    shell.write(("%s/%s%d.ptx"):format(arg[1], family.name, i), ptx)
  end
end
