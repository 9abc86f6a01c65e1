-- usage: command.lua INTERPRETER FOLDER <bin/cudagrid
-- Prints the command as it is installed: for that interpreter, and for the module in that folder.
local interpreter, folder = ...
assert(io.read("*l"):find("^#!"))
print("#!" .. interpreter)
print(("package.cpath = %q .. package.cpath"):format(folder .. "/?.so;"))
io.write(io.read("*a"))
