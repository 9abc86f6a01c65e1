-- cg.atomic_add on f16 and bf16.
local cg = require "cudagrid"
local harness = require "compiler.harness"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local path = package.path
package.path = "lua/?.lua;" .. path
local compiler = require "cudagrid.compiler.init"
for stage in
  ("typer.init lower.init schedule index cover widen emit.init"):gmatch("%S+")
do
  require("cudagrid.compiler." .. stage) -- The compiler asks for these only later.
end
package.path = path

local launcher = harness.launcher
local T = support.suite(nil, true)
local HALVES = { "f16", "bf16" }
local PTXAS = os.getenv("PTXAS") or "ptxas"

function T.test_threads_contend_for_neighbours()
  local kernel = cg.kernel([[function(a, olds)
    local i = cg.index()
    olds[i] = cg.atomic_add(a, 1, 1)
    cg.atomic_add(a, 2, -0.5)
    cg.atomic_add(a, 3, i % 2)
  end]])
  for _, dtype in ipairs(HALVES) do
    for first = 1, 2 do
      local whole, olds = cg.zeros(first + 2, dtype), cg.zeros(200)
      launcher(kernel, 200)(whole:slice { first, first + 2 }, olds)
      local want = first == 1 and { 200, -100, 100 } or { 0, 200, -100, 100 }
      lu.assertEquals(whole:totable(), want, dtype)
      lu.assertEquals(olds:sort():totable(), cg.range(0, 199):totable())
    end
  end
end

function T.test_in_shared_memory()
  for _, dtype in ipairs(HALVES) do
    local kernel = cg.kernel(
      ([[function(out)
        local bins, t = cg.shared(3, "%s"), cg.thread_idx.x
        if t < 3 then bins[t + 1] = 0 end
        cg.barrier()
        cg.atomic_add(bins, t %% 3 + 1, t %% 3 + 1)
        cg.barrier()
        if t < 3 then out[t + 1] = bins[t + 1] end
      end]]):format(dtype),
      { block = 96 }
    )
    local out = cg.zeros(3)
    launcher(kernel, 96)(out)
    lu.assertEquals(out:totable(), { 32, 64, 96 }, dtype)
  end
end

-- Every pair of these, with ties, subnormal numbers, overflow and NaN among the sums.
local function operands(dtype)
  local values =
    { 0, 1, -1, 3, 2 ^ -8, 2 ^ -11, 3 * 2 ^ -11, 2 ^ -24, 2 ^ -133, 0.1 }
  for _, large in ipairs { 255, 2047, 65504, 3.38e38, 1 / 0, -1 / 0, 0 / 0 } do
    values[#values + 1] = large
  end
  local left, right = {}, {}
  for _, x in ipairs(values) do
    for _, y in ipairs(values) do
      left[#left + 1], right[#right + 1] = x, y
    end
  end
  local a, b =
    cg.array(left, "f64"):astype(dtype), cg.array(right, "f64"):astype(dtype)
  return a, b, (a:astype("f64") + b:astype("f64")):astype(dtype)
end

local function assert_same(got, want)
  got, want = got:totable(), want:totable()
  for i, x in ipairs(want) do
    lu.assertTrue(got[i] == x or x ~= x and got[i] ~= got[i], "element " .. i)
  end
end

function T.test_sums_round_to_nearest()
  local kernel =
    "function(a, b) local i = cg.index() b[i] = cg.atomic_add(a, i, b[i]) end"
  for _, dtype in ipairs(HALVES) do
    local a, b, sums = operands(dtype)
    local before = a:copy()
    launcher(kernel, a)(a, b)
    assert_same(a, sums)
    assert_same(b, before)
  end
end

-- No device at hand is so old, so this gives the compiler the facts itself.
local function ptx_before_sm_70(source, dtype)
  local function name() end
  local runtime = { cg = cg, scalar = name, is_c = name }
  local definition = compiler.define(source, { unchecked = true }, runtime)
  local vector = { form = "array", dtype = dtype, rank = 1, unit = true }
  vector.alignment, vector.width = 2, 0
  return compiler.compile(definition, { vector, vector, sm = 61 }).ptx
end

local IN_TURN = [[function(a, b)
  local i = cg.thread_idx.x % #a + 1
  cg.atomic_add(a, i, b[i])
end]]

function T.test_before_sm_70_the_word_is_swapped()
  for _, dtype in ipairs(HALVES) do
    local ptx = ptx_before_sm_70(IN_TURN, dtype)
    lu.assertStrContains(ptx, ".target sm_60")
    local module = cg.load_string(ptx)
    local kernel = module:kernel(module:kernels()[1])
    local function add(a, b, count, threads)
      local function vector(array)
        return cg.struct { array, cg.i64(count), cg.i64(1) }
      end
      local place = ("\0"):rep(kernel.params[3].size)
      kernel:with { grid = 1, block = threads }(vector(a), vector(b), place)
    end
    local a, b, sums = operands(dtype)
    local padded = cg.concat { a, cg.full(1, 7, dtype) }
    add(padded, b, #a, #a)
    assert_same(padded, cg.concat { sums, cg.full(1, 7, dtype) })
    a = cg.zeros(4, dtype)
    add(a, cg.array({ 1, 2, -1 }, dtype), 3, 96)
    lu.assertEquals(a:totable(), { 32, 64, -32, 0 })
  end
end

function T.test_ptxas_takes_the_code_for_sm_60()
  shell.needs("a ptxas for sm_60", PTXAS .. " --help | grep -q sm_60")
  local shared = "function(a, b) local s = cg.shared(3, a.dtype) "
    .. "s[2] = 0 a[1] = cg.atomic_add(s, 2, b[1]) end"
  for _, dtype in ipairs(HALVES) do
    for _, source in ipairs { IN_TURN, shared } do
      local output, status = shell.with_file(
        ptx_before_sm_70(source, dtype),
        function(file)
          return shell.run(
            ("%s -arch=sm_60 %s -o /dev/null"):format(PTXAS, file)
          )
        end
      )
      lu.assertEquals({ output, status }, { "", 0 })
    end
  end
end

function T.test_other_atomics_are_refused()
  local kernel = launcher("function(a) cg.atomic_max(a, 1, 1) end", 1)
  support.raises(
    "needs elements of 32 or 64 bits, not f16",
    kernel,
    cg.zeros(1, "f16")
  )
end

return T
