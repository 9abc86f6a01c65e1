-- Helpers for all specs: choosing a device, expecting errors, and building small kernels.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"

local support = {
  unpack = table.unpack or unpack,
  has_integers = math.type ~= nil,
  is_plain_5_1 = _VERSION == "Lua 5.1" and not rawget(_G, "jit"),
  vprintf = ".extern .func (.param .b32 r) vprintf(.param .b64 f, .param .b64 v);",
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

-- Gives the list of f(1) to f(count).
function support.list(count, f)
  local items = {}
  for i = 1, count do
    items[i] = f(i)
  end
  return items
end

-- Joins copies of a text, in each of which # stands for the copy's number.
function support.numbered(count, text, separator)
  local copies = {}
  for i = 1, count do
    copies[i] = text:gsub("#", i)
  end
  return table.concat(copies, separator)
end

-- Indexing and assignment as functions, to give to `raises`.
function support.get(object, key)
  return object[key]
end

function support.set(object, key, value)
  object[key] = value
end

local function upvalue(f, wanted)
  for i = 1, debug.getinfo(f, "u").nups do
    local name, value = debug.getupvalue(f, i)
    if name == wanted then return value end
  end
end

-- Gives one of the library's private modules.
function support.private(name)
  return upvalue(upvalue(cg.compare, "judge"), "require")(name)
end

function support.on_gpu()
  return cg.device().kind == "gpu"
end

-- For tests of real hardware.
function support.needs_gpu()
  lu.skipIf(not support.on_gpu(), "needs a GPU")
end

-- Gives the library's path.
function support.needs_nvrtc()
  local path = cg.info().libraries.nvrtc.path
  lu.skipIf(not path, "needs NVRTC")
  return path
end

function support.needs_plain_5_4()
  local is_plain = shell.build:find("lua5%.4$")
  lu.skipIf(not is_plain, "is for Lua 5.4, with no sanitizer")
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
  lu.assertStrMatches(message, "spec/[%w_/\\]+%.lua:%d+: .*")
  lu.assertEquals(cg.full(1, 7)[1], 7)
  return message
end

-- The same, for an error that may come as late as the next wait.
function support.raises_late(words, f, ...)
  return support.raises(words, function(...)
    f(...)
    cg.sync()
  end, ...)
end

-- Gives the output of a child that must end well and leak nothing.
function support.child(code, env, seconds)
  local output, status = shell.child(code, env, seconds)
  lu.assertEquals(status, 0, output .. "\nfrom:\n" .. code)
  lu.assertNotStrContains(output, "fake_cuda: ")
  return output
end

-- Runs a sample of a spec's random cases under compute-sanitizer. The pattern picks `count` tests.
function support.sanitize(spec, pattern, count)
  support.needs_gpu()
  shell.needs "compute-sanitizer"
  for _, tool in ipairs { "memcheck", "racecheck" } do
    local command = "SHARE=1/7 compute-sanitizer --tool %s --error-exitcode 1 "
      .. "--target-processes all %s/lua spec/run.lua %s %s %s"
    local output =
      shell.must(command:format(tool, shell.build, shell.build, pattern, spec))
    lu.assertStrContains(output, count .. " passed, 0 failed")
  end
end

function support.child_on_fake(code, env)
  return support.child(code, shell.fake(env))
end

function support.child_on_cpu(code, env)
  env = env or {}
  env.CUDAGRID_DEVICE = "cpu"
  return support.child(code, env)
end

-- In a child, runs the function that a chunk returns with each Lua allocation
-- failing in turn.
function support.starve(chunk, env)
  local code = [[
    local budget = 0
    while not require("host").run(%q, budget) do budget = budget + 1 end
    assert(budget > 20)]]
  lu.assertEquals(support.child(code:format(chunk), env), "")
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

-- The PTX of a module with some declarations, and then the kernel "k".
function support.ptx(before, params, body, tuning)
  return support.header .. before .. support.entry("k", params, body, tuning)
end

function support.kernel(params, body, tuning)
  return cg.load_string(support.ptx("", params, body, tuning)):kernel("k")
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
      shell.must(command:format(arch, format, path, out))
      return shell.read(out)
    end)
  end)
end

return support
