-- What the specs of files share: Python's side of a test, and comparing arrays by their bits.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local files = {}

-- Runs a script of spec/formats/, and gives its output. If the script lacks a
-- module, the test is skipped, unless $PYTHON names an interpreter that should have it.
function files.python(script, verb, path)
  local command = "%s -W ignore spec/formats/%s.py %s %s"
  local output, status =
    shell.run(command:format(shell.python, script, verb, shell.quote(path)))
  local lacking = output:match("No module named '(%S+)'")
    or status == 127 and "Python"
  lu.skipIf(lacking and not os.getenv("PYTHON"), "needs " .. tostring(lacking))
  lu.assertEquals(status, 0, output)
  return output
end

local function hex(byte)
  return ("%02x"):format(byte:byte())
end

-- Gives an array as those scripts print one: its dtype, bytes and shape.
function files.show(a)
  local words =
    { a.dtype, ":" .. a:bytes():gsub(".", hex), support.unpack(a.shape) }
  return table.concat(words, " ")
end

-- Compares arrays by their bits. A failure does not print the elements, which may be megabytes.
function files.assert_same(got, want, name)
  lu.assertEquals(
    { got.dtype, tostring(got.shape), got.device },
    { want.dtype, tostring(want.shape), cg.device() },
    name
  )
  lu.assertTrue(
    got:bytes() == want:bytes(),
    (name or "it") .. " has other elements"
  )
end

-- Gives a string of random bytes that repeat. The period is a prime, so that a piece out of place shows.
function files.pattern(bytes)
  local random, list = support.generator(1), {}
  for i = 1, 1021 do
    list[i] = string.char(random(256) - 1)
  end
  return table.concat(list):rep(math.ceil(bytes / 1021)):sub(1, bytes)
end

function files.little_endian(n, size)
  local bytes = {}
  for i = 1, size do
    bytes[i] = string.char(math.floor(n / 256 ^ (i - 1)) % 256)
  end
  return table.concat(bytes)
end

-- Replaces bytes of a string, from an offset that counts from 0.
function files.patched(data, offset, bytes)
  return data:sub(1, offset) .. bytes .. data:sub(offset + #bytes + 1)
end

return files
