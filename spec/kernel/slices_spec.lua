-- Long launches in slices, and their progress.
local cg = require "cudagrid"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local raises = support.raises
local T = support.suite(nil, true)

function T.test_slices_cover_the_grid_once()
  for _, shape in ipairs { { 3001 }, { 41, 37 }, { 11, 13, 17 } } do
    local seen, a = { 0 }, cg.zeros(shape, "i32")
    local index = support.numbered(#shape, "i#", ", ")
    local kernel = cg.kernel(
      ("function(a) local %s = cg.index() cg.atomic_add(a, %s, 1) end"):format(
        index,
        index
      )
    )
    kernel:over(a, {
      block = 2,
      slice_ms = 50,
      progress = function(done)
        lu.assertTrue(done > seen[#seen])
        seen[#seen + 1] = done
      end,
    })(a)
    cg.verify(a, 1)
    lu.assertTrue(#seen > 3)
    lu.assertEquals(seen[#seen], 1)
  end
end

function T.test_a_slice_of_whole_planes_is_one_launch()
  local trace = support.child_on_fake(
    [[local a = cg.empty { 400, 9, 14 }
    cg.kernel("function(a) local i, j, k = cg.index(); a[i][j][k] = 1 end")
      :over(a, { block = 2, progress = function() io.stderr:write "slice\n" end })(a)]],
    { FAKE_TRACE = 1 }
  )
  local _, slices = trace:gsub("slice\n", "")
  local _, launches = trace:gsub("cuLaunchKernel", "")
  lu.assertTrue(slices >= 16 and launches <= slices + 2, trace)
end

function T.test_slices_stop_for_an_error()
  local kernel, a =
    cg.kernel("function(a) a[cg.index()] = 1 end"), cg.zeros(5000)
  local function sliced(progress, shape)
    return kernel:over(shape or a, { block = 1, progress = progress })
  end
  lu.assertErrorMsgContains(
    "enough",
    sliced(function()
      error("enough")
    end),
    a
  )
  lu.assertEquals({ a[1], a[5000] }, { 1, 0 })
  raises("is out of range", sliced(function() end, 5001), a)
  raises(
    "its memory was freed",
    sliced(function()
      a:free()
    end),
    a
  )
  raises("progress must be true or a function", sliced, "yes", 5)
  raises(
    "slice_ms must be a number above 0",
    kernel.over,
    kernel,
    5,
    { slice_ms = 0 }
  )
  local raw = cg.kernel("function(a) a[cg.thread_idx.x + 1] = 1 end")
  raises("cannot run in slices", raw.over, raw, 5, { block = 5, slice_ms = 1 })
end

function T.test_progress_on_stderr()
  local code = [=[
    local fill = cg.kernel [[function fill(a) a[cg.index()] = 1 end]]
    local a = cg.zeros(9000)
    fill:over(a, { block = 4, progress = true })(a)
    cg.verify(a, 1)]=]
  local rest, lines = support.child(code):gsub("fill: %d+%%\n", "")
  lu.assertEquals(rest, "")
  lu.assertTrue(lines > 1 and lines <= 11)
  shell.needs_unix "pty; windows_spec.lua tests its console"
  lu.assertStrMatches(
    shell.in_terminal(code),
    "\rfill: +%d%%[^\n]*\rfill: 100%%\n"
  )
end

return T
