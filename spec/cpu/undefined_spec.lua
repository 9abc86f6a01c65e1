-- In checking mode, the CPU device reports an undefined value if it is used.
local cg = require "cudagrid"
local lane = require "support.lane"
local lu = require "luaunit"
local support = require "support.common"

local T = support.suite("cpu", true)
local ABSENT, UNSET = "which took no part", "from memory that nothing wrote"

-- Runs a body on 16 lanes. Lane i - 1 has x = i, and lanes from 16 are absent.
local function run(body, dtype)
  local o = cg.zeros(16, dtype)
  local source =
    "function(o) local i = cg.index() local x = cg.cast(i, o.dtype)\n%s end"
  cg.kernel(source:format(body), { block = 16 }):over(o)(o)
  return o:totable()
end

local function folding(step)
  return ("for _, d in ipairs { 8, 4, 2, 1 } do %s end "):format(step)
end

local SUM = folding "x = x + cg.shuffle_down(x, d)"
local SHARED_SUM = SUM
  .. "local s = cg.shared(16, o.dtype) s[i] = x cg.barrier() "

function T.test_the_whole_message()
  local message = lane.raises(
    ABSENT,
    "shfl.sync.idx.b32 %r1, %t, 20, 31, -1;\nadd.u32 %v, %r1, 1;",
    { block = 16 }
  )
  lu.assertEquals(
    message:match("%d: (.*)"),
    [[
'k' used an undefined value: it was shuffled from lane 20, which took no part,
  at [string]:9
    9 | shfl.sync.idx.b32 %r1, %t, 20, 31, -1;
  and used
  at [string]:11, block (0, 0, 0), thread (0, 0, 0)
   11 | st.u32 [%out], %v;]]
  )
end

function T.test_uses_of_an_absent_lane()
  for _, dtype in ipairs { "f32", "f64", "i32", "i64" } do
    for _, body in ipairs {
      "o[i] = cg.shuffle(x, 16)",
      "o[i] = cg.shuffle_xor(x, 16) + 1",
      SUM .. "if i == 2 then o[1] = x end",
      SUM .. "o[i] = cg.shuffle(x, 1)",
      "if i == 1 then return end o[i] = cg.shuffle_up(x, 1)",
      "if cg.shuffle(x, 31) > 0 then o[i] = 1 end",
      "o[i] = cg.shuffle(x, 31) > 0 and 1 or 2",
      "cg.atomic_add(o, 1, cg.shuffle(x, 31))",
      "local y, n = cg.shuffle(x, 31), 0 while y > n do n = n + 1 end o[i] = n",
      "o[cg.i32(cg.shuffle(x, 31)) + 1] = 1",
      "print(cg.shuffle(x, 31))",
      "assert(cg.shuffle(x, 31) == 0)",
      "o[i] = cg.popcount(cg.ballot(cg.shuffle_down(x, 1) > 0))",
      "o[i] = cg.cast(math.sin(cg.shuffle(x, 31)), o.dtype)",
      SHARED_SUM .. "o[i] = s[2]",
    } do
      local ok, why = pcall(run, body, dtype)
      lu.assertFalse(ok, body)
      lu.assertStrContains(why, ABSENT)
    end
  end
end

function T.test_an_absent_lane_that_is_ignored()
  local keep = "if i == 1 then o[1] = x end"
  for _, dtype in ipairs { "f32", "f64", "i32", "i64" } do
    for body, want in pairs {
      [SUM .. keep] = 136,
      [SUM .. "o[i] = cg.shuffle(x, 0)"] = 136,
      [SUM .. "o[i] = i == 1 and x or 0"] = 136,
      [SUM .. "x = cg.cast(math.sin(x) + x / 2, o.dtype) - x % 2 " .. keep] = 67,
      [SHARED_SUM .. "o[i] = s[1]"] = 136,
      [folding "x = math.max(x, cg.shuffle_down(x, d))" .. keep] = 16,
      [folding "local y = cg.shuffle_down(x, d) if y > x then x = y end" .. keep] = 16,
      [folding "local y = cg.shuffle_down(x, d) if i+d < 17 then x = x+y end" .. "o[i] = x"] = 136,
      ["local y = cg.shuffle_down(x, 1) if i < 16 and y > 0 then o[i] = y end"] = 2,
      ["local y = cg.shuffle(x, 31) y = x o[i] = y"] = 1,
      ["o[i] = cg.shuffle_up(x, 1)"] = 1,
    } do
      lu.assertEquals(math.floor(run(body, dtype)[1]), want, body)
    end
  end
end

function T.test_a_lane_that_the_mask_leaves_out()
  local half = "and.b32 %r1, %t, 16; shl.b32 %r1, 0xFFFF, %r1;"
  lane.raises(ABSENT, half .. "shfl.sync.bfly.b32 %v, %t, 16, 31, %r1;")
  lu.assertEquals(
    lane.run(half .. "shfl.sync.bfly.b32 %v, %t, 8, 31, %r1;")[1],
    8
  )
end

function T.test_a_defined_zero_decides_a_product()
  local shuffle = "shfl.sync.idx.b32 %r1, %t, 31, 31, -1; mov.u32 %r2, 0;"
  for _, drop in ipairs {
    "and.b32 %v, %r1, %r2;",
    "mad.lo.u32 %v, %r2, %r1, %t;",
  } do
    lu.assertEquals(lane.run(shuffle .. drop, { block = 16 })[1], 0)
  end
  lane.raises(ABSENT, shuffle .. "mul.f32 %v, %r1, %r2;", { block = 16 })
end

function T.test_cuda_c_with_calls_and_structs()
  local source = [[
    struct Best { float value; int index; };
    __noinline__ __device__ Best better(Best a, Best b) {
      if (b.value > a.value) return b;
      return a;
    }
    extern "C" __global__ void argmax(const float *x, int *out, int reader) {
      Best best = {x[threadIdx.x], (int)threadIdx.x};
      for (int d = 8; d > 0; d /= 2)
        best = better(best, {__shfl_down_sync(0xFFFF, best.value, d),
                             __shfl_down_sync(0xFFFF, best.index, d)});
      if (threadIdx.x == reader) *out = best.index;
    }]]
  for _, format in ipairs { "ptx", "ptx -G" } do
    local argmax = cg.load_string(support.nvcc(source, format)):kernel("argmax")
    local launch = argmax:with { grid = 1, block = 16 }
    local x, out = cg.range(1, 16, 1, "f32") * 5 % 17, cg.zeros(1, "i32")
    launch(x, out, 0)
    lu.assertEquals(out[1], 9)
    support.raises(ABSENT, launch, x, out, 1)
  end
end

function T.test_an_unset_value_that_is_selected()
  local load =
    ".shared .u32 s; ld.shared.u32 %r5, [s]; setp.eq.u32 %q1, %t, 40;"
  for _, use in ipairs {
    "selp.u32 %v, %r5, 0, %q1;",
    "setp.eq.u32 %q2, %r5, 1; and.pred %q3, %q2, %q1; @%q3 mov.u32 %v, 1;",
  } do
    lu.assertEquals(#lane.run(load .. use), 32)
    lane.raises(UNSET, load .. use, { block = 64 })
  end
end

function T.test_the_unset_part_of_a_vector()
  local p = cg.empty(2, "i32")
  p[1] = 5
  local load, options = "ld.v2.u32 {%r1, %r2}, [%p];", { p = p, block = 1 }
  lu.assertEquals(lane.run(load .. "add.u32 %v, %r1, 1;", options), { 6 })
  lane.raises(UNSET, load .. "add.u32 %v, %r2, %r1;", options)
  -- A copy takes a struct's padding along.
  lu.assertEquals(#lane.run(load .. "mov.u32 %v, %r2;", options), 1)
end

function T.test_none_of_this_is_looked_for_otherwise()
  cg.checking(false)
  lu.assertEquals(run("o[i] = cg.shuffle(x, 16)")[1], 0)
end

return T
