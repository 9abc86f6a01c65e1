-- Helpers for all specs: choosing a device, expecting errors, and building small kernels.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"

local support = {
  unpack = table.unpack or unpack,
  has_integers = math.type ~= nil,
  header = ".version 7.0\n.target sm_60\n.address_size 64\n",
  generator = require "support.generator",
  dtypes = require("support.words")(
    "bool i8 u8 i16 u16 i32 u32 i64 u64 f16 bf16 f32 f64"
  ),
  sizes = { bool = 1 },
}

for _, dtype in ipairs(support.dtypes) do
  support.sizes[dtype] = support.sizes[dtype]
    or math.floor(dtype:match("%d+") / 8)
end

function support.from_hex(hex, dtype)
  local bytes = hex:gsub("..", function(digits)
    return string.char(tonumber(digits, 16))
  end)
  return cg.from_bytes(bytes, nil, dtype)
end

function support.on_gpu()
  return cg.device().kind == "gpu"
end

-- For tests of real hardware.
function support.needs_gpu()
  lu.skipIf(not support.on_gpu(), "needs a GPU")
end

-- Calls f with another device current.
function support.using(device, f, ...)
  local previous = cg.use(device)
  local ok, result = pcall(f, ...)
  cg.use(previous)
  if not ok then error(result, 0) end
  return result
end

-- Makes a suite run on a device, if one is named, with checking mode on or off.
function support.suite(device, checking)
  local stream, was_checking
  return {
    setUp = function()
      stream, was_checking =
        cg.use(device or cg.device()), cg.checking(checking)
    end,
    tearDown = function()
      cg.use(stream)
      cg.checking(was_checking)
    end,
  }
end

-- The call must raise with these words, blame the spec, and do no harm.
function support.raises(words, f, ...)
  local ok, message = pcall(f, ...)
  lu.assertFalse(ok, "no error, but expected: " .. words)
  lu.assertStrContains(message, words)
  lu.assertStrMatches(message, "spec/[%w_/]+%.lua:%d+: .*")
  lu.assertEquals(cg.full(1, 7)[1], 7)
  return message
end

-- Gives the output of a child that must end well and leak nothing.
function support.child(code, env)
  local output, status = shell.child(code, env)
  lu.assertEquals(status, 0, output)
  lu.assertNotStrContains(output, "fake_cuda: ")
  return output
end

-- The PTX of one kernel, with registers to spare.
function support.entry(name, params, body, tuning)
  return ([[
.visible .entry %s(%s) %s
{
  .reg .pred %%p<4>; .reg .b16 %%h<4>; .reg .b32 %%r<9>; .reg .b64 %%d<9>;
  %s
  ret;
}
]]):format(name, params, tuning or "", body)
end

function support.kernel(params, body, tuning)
  local ptx = support.header .. support.entry("k", params, body, tuning)
  return cg.load_string(ptx):kernel("k")
end

function support.once(kernel)
  return kernel:with { grid = 1, block = 1 }
end

-- Builds CUDA C for this device, as "ptx", "cubin" or "fatbin".
function support.nvcc(source, format)
  shell.needs("nvcc")
  local arch = table.concat(cg.device().limits.capability)
  return shell.with_file(source, function(path)
    return shell.with_file("", function(out)
      local command = "nvcc -x cu -arch=sm_%s -%s %s -o %s"
      local log, status = shell.run(command:format(arch, format, path, out))
      lu.assertEquals(status, 0, log)
      return shell.read(out)
    end)
  end)
end

return support
