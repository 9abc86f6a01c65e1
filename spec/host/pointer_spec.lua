-- Raw pointers: read_into, write_from, address and cg.wrap.
local cg = require "cudagrid"
local lu = require "luaunit"
local slow = require "support.slow"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, false)

local function needs_ffi()
  lu.skipIf(not rawget(_G, "jit"), "needs LuaJIT")
  return require "ffi"
end

-- Gives light userdata for some system memory, and the array that shows it.
local function buffer(count, dtype)
  local array = support.using("cpu", cg.zeros, count, dtype)
  return array:address(), array
end

local function settle()
  for _ = 1, 2 do
    collectgarbage()
    cg.sync()
  end
  collectgarbage()
end

function T.test_any_view_of_any_dtype_goes_both_ways()
  for _, dtype in ipairs { "bool", "u8", "f16", "f32", "i64", "c128" } do
    local a = (cg.range(1, 24) % 5):astype(dtype):reshape { 4, 6 }
    for _, view in ipairs {
      a,
      a:transpose(),
      a:slice({ 4, 1, -2 }, { 2, 4 }),
      a[2]:slice { 3, 3 },
    } do
      local bytes = view:bytes()
      local pointer, shown = buffer(#bytes + 3, "u8")
      view:read_into(pointer, #bytes + 3)
      lu.assertEquals(shown:bytes(), bytes .. "\0\0\0")
      lu.assertIs(view:write_from(("\0"):rep(#bytes)), view)
      lu.assertEquals(cg.count_nonzero(view), 0)
      lu.assertEquals(view:write_from(pointer, #bytes):bytes(), bytes)
    end
  end
end

function T.test_large_arrays_and_empty_ones()
  local count = 2 ^ 22 + 3
  local a, pointer, shown = cg.range(1, count, 1, "i32"), buffer(count, "i32")
  a:read_into(pointer)
  lu.assertEquals({ shown[1], shown[count] }, { 1, count })
  lu.assertTrue(cg.zeros(count, "i32"):write_from(pointer):bytes() == a:bytes())
  local nothing = cg.zeros { 0, 3 }
  nothing:write_from(""):read_into(nothing:address(), 0)
  lu.assertEquals(cg.wrap(nothing:address(), { 3, 0 }).size, 0)
end

function T.test_a_read_waits_for_the_work_before_it()
  local a, pointer, shown = cg.zeros(4), buffer(4)
  support.using(cg.stream(), slow.fill, a, 7)
  a:read_into(pointer)
  lu.assertEquals(shown:totable(), { 7, 7, 7, 7 })
end

function T.test_sizes_are_checked()
  local a, pointer, shown = cg.ones { 2, 3 }, buffer(5)
  raises(
    "shape 2x3 of f32 takes 24 bytes, but the count is 20",
    a.read_into,
    a,
    pointer,
    20
  )
  raises("takes 24 bytes, but the buffer has 20", a.read_into, a, pointer)
  raises(
    "count of bytes is 24, but the buffer has only 20",
    a.read_into,
    a,
    pointer,
    24
  )
  raises(
    "the buffer has only 12",
    a.read_into,
    a,
    shown:slice({ 3, 5 }):address(),
    24
  )
  raises(
    "takes 24 bytes, but the buffer has 23",
    a.write_from,
    a,
    ("x"):rep(23)
  )
  raises(
    "takes 24 bytes, but the buffer has 25",
    a.write_from,
    a,
    ("x"):rep(25)
  )
  raises(
    "takes 24 bytes, but the count is 25",
    a.write_from,
    a,
    ("x"):rep(25),
    25
  )
  raises("the buffer has only 3", a.write_from, a, "abc", 24)
  raises("the count of bytes must be", a.read_into, a, pointer, -1)
  raises(
    "shape 7 of f32 takes 28 bytes, but the buffer has 24",
    cg.wrap,
    a:address(),
    7
  )
  lu.assertEquals({ a:sum(), shown:totable() }, { 6, { 0, 0, 0, 0, 0 } })
  lu.assertEquals(a:write_from(("\0"):rep(24) .. "more", 24):sum(), 0)
end

function T.test_what_is_no_pointer_is_refused()
  local a, null = cg.ones(2), cg.zeros(0):address()
  for _, bad in ipairs { 4096, "12345678", {}, a, io.stdout } do
    raises(
      "the buffer must be light userdata, or cdata",
      a.read_into,
      a,
      bad,
      8
    )
    raises("the memory must be light userdata, or cdata", cg.wrap, bad, 2)
  end
  raises("the data must be a string, light userdata", a.write_from, a, { 1, 2 })
  raises("the pointer is null", a.read_into, a, null, 8)
  raises("the pointer is null", a.write_from, a, null, 8)
  raises("does not tell how many bytes it has", a.read_into, a, null)
  raises("is null, or not aligned", cg.wrap, null, 2)
  raises(
    "not aligned for f32",
    cg.wrap,
    cg.ones(9, "u8"):slice({ 2, 9 }):address(),
    2
  )
  raises("the options are: dtype owner", cg.wrap, a:address(), 2, { own = a })
  local wide = a:broadcast_to { 2, 2 }
  raises("read-only", wide.write_from, wide, ("\0"):rep(16))
  a:free()
  for _, method in ipairs { "read_into", "write_from", "address" } do
    raises("freed", a[method], a)
  end
end

function T.test_memory_of_the_wrong_kind_is_refused()
  support.needs_gpu()
  local a, b, pointer, shown = cg.ones(4), cg.ones(4), buffer(4)
  local words = "is in the memory of gpu:0, and not in system memory"
  raises(words, a.read_into, a, b:address(), 16)
  raises(words, a.write_from, a, b:address(), 16)
  raises(words, shown.read_into, shown, b:address(), 16)
  lu.assertErrorMsgContains(
    words,
    support.using,
    "cpu",
    cg.wrap,
    b:address(),
    4
  )
  raises("can reach; copy ordinary memory with write_from", cg.wrap, pointer, 4)
end

function T.test_a_pinned_array_is_a_buffer_and_can_be_wrapped()
  local pinned = cg.pinned(3)
  cg.array({ 1, 2, 3 }):read_into(pinned:address())
  lu.assertEquals(cg.wrap(pinned:address(), 3, { owner = pinned }):sum(), 6)
end

function T.test_a_wrapped_array_is_the_same_memory_in_order()
  local a = cg.zeros(6)
  local tail = cg.wrap(a:slice({ 3, 6 }):address(), { 2, 2 }, { owner = a })
  support.using(cg.stream(), slow.fill, a, 2)
  cg.kernel(function(m)
    local i, j = cg.index()
    m[i][j] = m[i][j] * (10 * i + j)
  end):over(tail)(tail)
  lu.assertEquals(a:totable(), { 2, 2, 22, 24, 42, 44 })
  lu.assertEquals(cg.wrap(a:address(), 1, "u32")[1], 0x40000000)
  tail:free()
  lu.assertEquals(a:sum(), 136)
end

function T.test_the_owner_lives_as_long_as_anything_uses_the_memory()
  local owners = setmetatable({}, { __mode = "v" })
  local function wrapped()
    local owner = { cg.ones(4) }
    owners[1] = owner
    return cg.wrap(owner[1]:address(), 4, { owner = owner })
  end
  local total, held = cg.zeros(4), {}
  for _, hold in ipairs {
    function(w)
      return w
    end,
    function(w)
      return w:slice { 2, 3 }
    end,
    function(w)
      return w:pointer()
    end,
    function(w)
      return (cg.record(function()
        total:copy_from(w)
      end))
    end,
  } do
    coroutine.wrap(
      function() -- Its stack goes with it, and leaves no stale reference.
        held[1] = hold(wrapped())
      end
    )()
    settle()
    lu.assertNotNil(held[1] and owners[1])
    held[1] = nil
    settle()
    lu.assertNil(owners[1])
  end
  local w = wrapped()
  w:free()
  settle()
  lu.assertNil(owners[1])
end

function T.test_the_owner_outlasts_queued_work()
  support.needs_gpu()
  local hold, release = slow.gate()
  local owners, out = setmetatable({}, { __mode = "v" }), cg.zeros(4)
  coroutine.wrap(function()
    owners[1] = { cg.full(4, 5) }
    local w = cg.wrap(owners[1][1]:address(), 4, { owner = owners[1] })
    hold()
    out:copy_from(w)
  end)()
  for _ = 1, 3 do
    collectgarbage()
    cg.empty(1)
  end
  local was_kept = owners[1] ~= nil
  release()
  lu.assertTrue(was_kept)
  lu.assertEquals(out:sum(), 20)
  settle()
  lu.assertNil(owners[1])
end

function T.test_a_refused_wrap_keeps_no_owner()
  local owners = setmetatable({}, { __mode = "v" })
  coroutine.wrap(function()
    local owner = {}
    owners[1] = owner
    lu.assertFalse(
      (pcall(cg.wrap, cg.zeros(0):address(), 1, { owner = owner }))
    )
  end)()
  collectgarbage()
  lu.assertNil(owners[1])
end

function T.test_in_a_fused_function_each_comes_in_its_turn()
  local a, pointer, shown = cg.ones(2), buffer(2)
  local sum = cg.fuse(function()
    local old = a * 3
    a:write_from(cg.full(2, 10):bytes())
    local doubled = a * 2
    doubled:read_into(pointer)
    local last = doubled + 1
    return old + cg.wrap(last:address(), 2, { owner = last })
  end)()
  lu.assertEquals({ sum[2], shown[2] }, { 24, 20 })
  cg.record(function()
    lu.assertErrorMsgContains("inside cg.record", a.read_into, a, pointer)
    lu.assertErrorMsgContains("inside cg.record", a.write_from, a, pointer)
    lu.assertErrorMsgContains("inside cg.record", a.address, a)
  end)
end

function T.test_work_on_the_buffer_itself_comes_first()
  local function double_and_clear(a, address)
    local twice = support.using(cg.stream(), function()
      slow.fill(a, 1)
      return a * 2
    end)
    cg.pinned(4):fill(0):read_into(address)
    return twice
  end
  local function add_and_send(a, address)
    cg.add(a, 5, { out = a })
    return cg.pinned(4):write_from(address)
  end
  for _, run in ipairs { assert, cg.fuse } do
    local a = cg.pinned(4)
    local address = a:address()
    lu.assertEquals(run(double_and_clear)(a, address):sum(), 8)
    lu.assertEquals(run(add_and_send)(a, address):sum(), 20)
    support.using("cpu", function()
      local pointer, owner = buffer(1)
      local w = cg.wrap(pointer, 1, { owner = owner })
      lu.assertEquals(
        run(function()
          local sum = cg.zeros(1)
          for i = 1, 3 do
            cg.full(1, i):read_into(pointer)
            sum = sum + w
          end
          return sum
        end)()[1],
        6
      )
    end)
  end
end

function T.test_wrapping_an_arrays_address_holds_its_memory()
  settle()
  local used, a = cg.device():memory().used, cg.full(1e6, 3)
  local w = cg.wrap(a:address(), 1e6)
  a:free()
  settle()
  cg.zeros(1e6):free()
  lu.assertEquals({ w:min(), w:max() }, { 3, 3 })
  w:free()
  settle()
  lu.assertEquals(cg.device():memory().used, used)
  local left_open =
    "w = cg.wrap(cg.ones(9):address(), 9) print(w:fill(2):sum() == 18)"
  lu.assertEquals(
    support.child("collectgarbage 'stop' " .. left_open),
    "true\n"
  )
end

function T.test_running_out_of_memory_leaks_nothing()
  support.starve [[
    local cg = require "cudagrid"
    local a = cg.ones(4)
    return function()
      for _ = 1, 5 do
        cg.wrap(a:address(), 4, { owner = a }):write_from(a:bytes())
        cg.event():pollfd()
      end
    end]]
end

function T.test_cdata_of_each_kind()
  local ffi = needs_ffi()
  local a = cg.array { 1, 2 }
  local outer = ffi.new "struct { float first, pair[2], three[3]; }"
  local array, struct = ffi.new "float[2]", ffi.new "struct { float x, y; }"
  local sized = ffi.new("float[?]", 3)
  a:read_into(array)
  a:read_into(struct)
  a:read_into(outer.three)
  a:read_into(outer.pair)
  a:read_into(sized + 1, 8)
  lu.assertEquals(
    { array[1], struct.y, outer.three[1], outer.pair[1], sized[0], sized[2] },
    { 2, 2, 2, 2, 0, 2 }
  )
  lu.assertEquals(cg.zeros(3):write_from(sized):totable(), { 0, 1, 2 })
  local large = cg.ones(4)
  for _, small in ipairs { array, struct, sized, outer.three, outer.pair } do
    raises("takes 16 bytes, but the buffer has", large.read_into, large, small)
    raises("but the buffer has only", large.read_into, large, small, 16)
    raises("takes 16 bytes, but the buffer has", cg.wrap, small, 4)
  end
  raises("does not tell how many bytes", a.read_into, a, sized + 0)
  raises("the pointer is null", a.read_into, a, ffi.new "float *", 8)
  for _, number in ipairs { ffi.new("int64_t", 4096), ffi.new("complex", 1, 2) } do
    raises("got a cdata", a.read_into, a, number, 8)
  end
end

function T.test_cdata_whose_size_is_open_takes_a_count()
  local ffi = needs_ffi()
  local a, memory = cg.array { 1, 2 }, ffi.new "float[3]"
  local varying = ffi.new("struct { int n; float data[?]; }", 2)
  for _, open in ipairs {
    varying.data,
    ffi.cast("struct { int n; float data[0]; } *", memory).data,
    ffi.cast("float (*)[1]", memory),
    ffi.cast("float *const", memory),
  } do
    raises("does not tell how many bytes", a.read_into, a, open)
    a:read_into(open, 8)
    lu.assertEquals(ffi.cast("float *", open)[1], 2)
  end
  lu.assertEquals(varying.n, 0)
end

function T.test_wrapped_cdata_has_the_dtype_of_its_elements()
  local ffi = needs_ffi()
  support.using("cpu", function()
    for c, dtype in pairs {
      bool = "bool",
      int8_t = "i8",
      uint8_t = "u8",
      int16_t = "i16",
      uint16_t = "u16",
      int = "i32",
      uint32_t = "u32",
      int64_t = "i64",
      size_t = "u64",
      float = "f32",
      ["const double"] = "f64",
      ["complex float"] = "c64",
      ["complex double"] = "c128",
      ["struct { float x; }"] = "f32",
    } do
      local memory = ffi.new(c .. "[?][2]", 64)
      local row = memory[0] + 0
      lu.assertEquals(
        { cg.wrap(row, 0).dtype, cg.wrap(memory, 0).dtype },
        { dtype, dtype }
      )
    end
    lu.assertEquals(cg.wrap(ffi.new("double[2]", 1, 2), 2):totable(), { 1, 2 })
    lu.assertEquals(
      cg.wrap(ffi.new("double[2]", 1, 2), 4, "u32")[2],
      0x3FF00000
    )
  end)
end

function T.test_what_is_const_is_not_written()
  local ffi = needs_ffi()
  local memory = ffi.new("float[2]", 3, 4)
  local constant, a = ffi.cast("const float *", memory), cg.zeros(2)
  raises("the buffer is const", a.read_into, a, constant, 8)
  lu.assertEquals(a:write_from(constant, 8):sum(), 7)
  local w = support.using("cpu", cg.wrap, constant, 2, { owner = memory })
  raises("read-only", w.fill, w, 0)
  lu.assertEquals(w:totable(), { 3, 4 })
end

function T.test_a_frame_makes_no_garbage()
  local ffi = needs_ffi()
  local a, frame = cg.ones({ 9, 16, 4 }, "u8"), ffi.new "uint8_t[576]"
  local pointer = frame + 0
  local function frames()
    local before = collectgarbage("count")
    for _ = 1, 100 do
      a:read_into(frame)
      a:write_from(pointer, 576)
    end
    return collectgarbage("count") - before
  end
  require("jit").off(frames)
  collectgarbage("stop")
  frames()
  local garbage = frames()
  collectgarbage("restart")
  lu.assertEquals(garbage, 0)
end

-- LuaJIT finalizes all cdata before any userdata, and so before cudagrid can wait.
function T.test_closing_the_state_touches_no_memory_that_a_finalizer_has_freed()
  needs_ffi()
  local output = support.child_on_cpu [[
    local ffi = require "ffi"
    local memory = ffi.gc(ffi.new "float[4]", function(m) print(m[3]) end)
    local w = cg.wrap(memory, 4)
    memory = nil
    collectgarbage()
    w:fill(2)
    cg.mul(w, w, { out = w })]]
  lu.assertEquals(output, "4\n")
end

return T
