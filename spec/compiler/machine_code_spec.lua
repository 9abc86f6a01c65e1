-- What ptxas makes of Lua kernels. These tests need ptxas and nvdisasm, on PATH
-- or named by PTXAS and NVDISASM; for sm_61, both must be from CUDA 12.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"

local T = {}
local PTXAS = os.getenv("PTXAS") or "ptxas"
local NVDISASM = os.getenv("NVDISASM") or "nvdisasm"

-- Each has checks, and its lanes part. Only these read the bytes of `a`.
local LOOPS = {
  "for k = 1, n[i] do s = s + a[n[k]] end",
  "local j = n[i] while j > 0 do s = s + a[j] j = n[j] end",
  "for k = 1, #n do s = s + a[n[k] + i] if s > 99 then break end end",
  "local j = i while cg.atomic_add(n, j, 1) > 0 do s = s + a[j] j = n[j] end",
}

local function ptx_of(loop, sequel, unchecked)
  local source = "function(a, n, o) local i, s = cg.index(), 0 %s %s end"
  return cg.kernel(
    source:format(loop, sequel),
    { block = 32, unchecked = unchecked }
  )
    :ptx(cg.zeros(4, "u8"), cg.zeros(4, "i32"), cg.zeros(4, "u16"))
end

-- Gives the machine code, and the number of registers.
local function assemble(ptx, sm)
  shell.needs(NVDISASM)
  shell.needs("a ptxas for sm_" .. sm, PTXAS .. " --help | grep -q sm_" .. sm)
  ptx = ptx:gsub("%.target sm_%d+", ".target sm_" .. (sm < 70 and 60 or 70))
  local output = shell.with_file(ptx, function(source)
    return shell.with_file("", function(cubin)
      local command = "%s -v -arch=sm_%d %s -o %s && %s -c %s"
      return shell.must(
        command:format(PTXAS, sm, source, cubin, NVDISASM, cubin)
      )
    end)
  end)
  return output, tonumber(output:match("Used (%d+) registers"))
end

-- At these, a lane waits for the others of its warp, or ends.
local STOPS = { SYNC = 1, BRK = 1, BSYNC = 1, WARPSYNC = 1, EXIT = 1, BRA = 1 }

-- Whether a lane can get from the loop to what follows it without waiting.
local function stays_apart(code)
  local lines, labels, open, seen = {}, {}, {}, {}
  for line in code:gmatch("[^\n]+") do
    lines[#lines + 1] = line
    labels[line:match("^(%.L[%w_]+):") or ""] = #lines
    if line:find("LDG.E.U8", 1, true) then open[#open + 1] = #lines end
  end
  lu.assertNotEquals(#open, 0, code)
  lu.assertStrContains(code, "STG.E.U16")
  while open[1] do
    local at = table.remove(open)
    local text = not seen[at] and lines[at]
    seen[at] = true
    if text then
      text = text:match("%*/[%s{]*(.*)") or ""
      local guard, name = text:match("^(@?!?U?P?%d?)%s+(%u+)")
      name = guard and guard:find("^@") and name or text:match("^%u*")
      if name == "SHFL" or name == "BAR" or text:find("STG.E.U16") then
        return true
      end
      if name == "BRA" then
        open[#open + 1] = labels[text:match("`%((.-)%)")]
      end
      if not STOPS[name] or text:find("^@") or text:find("^BRA !?U?P") then
        open[#open + 1] = at + 1
      end
    end
  end
  return false
end

local function rejoins_before(sequel, sm)
  for _, loop in ipairs(LOOPS) do
    local code, registers = assemble(ptx_of(loop, sequel), sm)
    lu.assertFalse(stays_apart(code), loop)
    -- More would keep a multiprocessor from holding all its threads.
    lu.assertTrue(registers <= 32, loop)
    -- Around a call, ptxas may reload a descriptor before each access.
    lu.assertNil(code:match("^(.-)\n%$lua_"):find("R2UR"), loop)
  end
  for _, loop in ipairs(LOOPS) do -- The same holds for the checks of a module.
    local module = cg.load_string(ptx_of(loop, sequel, true))
    local checked = module:kernel(module:kernels()[1]).ptx
    lu.assertStrContains(checked, "$$failed")
    lu.assertFalse(stays_apart((assemble(checked, sm))), loop)
  end
  -- With one ending for all its checks, the same kernel must fail this test.
  local ptx = ptx_of(LOOPS[1], sequel)
  local shared = ptx:gsub("bra %$E%d+;", ptx:match("bra %$E%d+;"))
  lu.assertTrue(stays_apart((assemble(shared, sm))))
end

function T.test_a_warp_rejoins_before_a_shuffle_on_sm_61()
  rejoins_before("o[i] = cg.shuffle_xor(s, 1)", 61)
end

function T.test_a_warp_rejoins_before_a_barrier_on_sm_61()
  rejoins_before("cg.barrier() o[i] = s", 61)
end

function T.test_a_warp_rejoins_before_more_work_on_sm_90()
  rejoins_before("o[i] = s for k = 1, #o do o[k] = o[k] + s end", 90)
end

-- ptxas takes spare registers where it sees fit, so the test is what a kernel can do
-- without. Pairs of registers are aligned, which may cost an f32 kernel one more.
function T.test_huge_angles_need_no_registers_of_their_own()
  local source = [[function(a) local s, x = cg.table(20, a[1]), a[1]
    while x < 1 do x = math.sin(x) for k = 1, #s do s[k] = cg.fma(s[k], x, k) end end
    for k = 1, #s do a[cg.thread_idx.x + k] = s[k] end end]]
  for dtype, limit in pairs { f32 = "0f48000000", f64 = "0d4270000000000000" } do
    local function ptx(registers)
      return cg.kernel(source, { unchecked = true, registers = registers })
        :ptx(cg.zeros(4, dtype))
    end
    local bare, count =
      ptx():gsub("le%.f%d+ (%%p%d+), " .. limit .. "[^;]*", "ne.u32 %1, 0, 0")
    lu.assertEquals(count, 1)
    local _, registers = assemble(bare, 90)
    local code = assemble(ptx(registers + (dtype == "f32" and 1 or 0)), 90)
    lu.assertStrContains(code, " 0 bytes stack frame, 0 bytes spill stores")
  end
end

function T.test_a_failure_is_published_last_and_after_a_fence()
  for _, body in ipairs { LOOPS[1], "o[i] = 1" } do
    local sequel = ptx_of(body, ""):match("membar%.sys;%s*(.-)%s*}")
    lu.assertStrMatches(sequel, "st%.volatile[^;]*%+60%], %%serial;%s*exit;")
  end
end

-- `make bench` holds these to 1.02 times each other's time.
function T.test_vectors_cost_nothing()
  local kernels, rows = dofile("bench/kernels.lua"), cg.zeros { 8, 3 }
  for name, third in pairs { move = rows, gravity = cg.zeros(8) } do
    local function code(suffix)
      local ptx = cg.kernel(kernels[name .. suffix]):ptx(rows, rows, third, 0.5)
      local text, list = assemble(ptx:gsub("_spelled", ""), 90), {}
      for instruction in text:gmatch("/%*%x+%*/%s+([^;]*);") do
        list[#list + 1] = instruction
      end
      lu.assertTrue(#list > 50, text)
      return list
    end
    lu.assertEquals(code(""), code("_spelled"))
  end
end

return T
