-- a:save and cg.load_array, against hand-made files and against NumPy's.
local cg = require "cudagrid"
local files = require "support.files"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local raises = support.raises

local PIECE = 2 ^ 25

local folder, path

local function run(command)
  local output = shell.must(("cd %s && %s"):format(folder, command))
  return (output:gsub("%s+", " "):gsub(" $", ""))
end

function T.setUp()
  folder = shell.new_folder()
  path = folder .. "/a.npy"
end

function T.tearDown()
  shell.run("rm -rf " .. shell.quote(folder))
end

local function write(data)
  return shell.write(path, data)
end

local function header(text, version)
  version = version or 1
  local length = files.little_endian(#text, version == 1 and 2 or 4)
  return "\147NUMPY" .. string.char(version, 0) .. length .. text
end

local function dictionary(descr, shape, fortran)
  local text = "{'descr': '%s', 'fortran_order': %s, 'shape': (%s), }"
  return text:format(descr, fortran and "True" or "False", shape)
end

-- A header as NumPy pads it.
local function padded(descr, shape)
  local text = dictionary(descr, shape)
  return header(text .. (" "):rep(117 - #text) .. "\n")
end

local function npy(descr, shape, data, fortran)
  return header(dictionary(descr, shape, fortran) .. "\n") .. (data or "")
end

local function load(data)
  return cg.load_array(write(data))
end

local function refuses(words, data)
  local message = raises(words, cg.load_array, write(data))
  lu.assertStrContains(message, "cannot load " .. path .. ": ")
end

local function shape_of(a)
  return table.concat(a.shape, " ")
end

local function round_trip(a)
  a:save(path)
  local b = cg.load_array(path)
  files.assert_same(b, a)
  b:free()
end

function T.test_the_file_is_numpys()
  cg.array({ { 1, 2, 3 }, { 4, 5, -2 } }, "i16"):save(path)
  lu.assertEquals(
    shell.read(path),
    padded("<i2", "2, 3") .. "\1\0\2\0\3\0\4\0\5\0\254\255"
  )
  cg.array({ true, false }, "bool"):save(path)
  lu.assertStrContains(shell.read(path), dictionary("|b1", "2,"))
end

-- A shape is a Python tuple, and the elements start at a multiple of 64 bytes.
function T.test_the_header_of_every_rank()
  local shape = {}
  for rank = 0, 8 do
    local a = cg.ones(shape, "u8")
    local tuple = table.concat(shape, ", ") .. (rank == 1 and "," or "")
    a:save(path)
    lu.assertEquals(
      shell.read(path),
      padded("|u1", tuple) .. ("\1"):rep(a.size)
    )
    shape[rank + 1] = rank % 2 + 2
  end
end

function T.test_every_dtype_and_rank()
  local shapes = { {}, { 0 }, { 7 }, { 3, 0, 2 }, { 2, 1, 2, 1, 2, 1, 2, 3 } }
  for _, dtype in ipairs(support.dtypes) do
    for _, shape in ipairs(dtype == "bf16" and {} or shapes) do
      local n = 0
      round_trip(cg.from_function(shape, function()
        n = n + 1
        if dtype == "bool" then return n % 3 == 1 end
        return n
      end, dtype))
    end
  end
  round_trip(cg.empty { 0, 2 ^ 53 })
end

function T.test_views_and_pinned_arrays()
  local a = cg.from_function({ 3, 4, 5 }, function(i, j, k)
    return 100 * i + 10 * j + k
  end)
  local pinned = cg.pinned(a.shape)
  pinned:copy_from(a)
  for _, whole in ipairs { a, pinned } do
    round_trip(whole)
    round_trip(whole[2])
    round_trip(whole:permute(3, 1, 2))
    round_trip(whole:slice({ 1, 0 }))
    round_trip(whole:slice({ -1, 1, -2 }, 2, { 2, 5, 3 }))
    lu.assertEquals(
      cg.load_array(path):totable(),
      { { 322, 325 }, { 122, 125 } }
    )
  end
end

function T.test_queued_work_is_saved()
  local a = cg.zeros(1000)
  support.using(cg.stream(), a.fill, a, 3)
  a:save(path)
  cg.verify(cg.load_array(path), 3)
end

function T.test_more_than_a_piece()
  local row = PIECE / 8 + 3
  local data = files.pattern(2 * row * 8)
  local a = cg.from_bytes(data, nil, "i64")
  for _, shape in ipairs { { 2 * row }, { row, 2 }, { 1, 2, row } } do
    round_trip(a:reshape(shape))
    lu.assertTrue(shell.read(path):sub(129) == data, "other bytes")
  end
  round_trip(a:slice { -1, 1, -1 })
  round_trip(a:reshape { 2, row }:transpose())
  round_trip(a:slice { 1, PIECE / 8 })
  a:free()
  -- Big-endian elements in reverse are the reversed bytes.
  local shape = ("%d,"):format(2 * row)
  local swapped = load(npy(">i8", shape, data:reverse()))
  lu.assertTrue(swapped:slice { -1, 1, -1 }:bytes() == data, "other bytes")
  swapped:free()
end

function T.test_versions_and_spellings()
  for _, text in ipairs {
    dictionary("<u2", "2, 1"),
    dictionary("=u2", "2L, 1L"),
    dictionary("u2", " 2 , 1 , ") .. (" "):rep(60000) .. "\r\n",
    '{"shape":(2,1),"fortran_order":False,\n\t"descr":"<u2"}',
  } do
    for version = 1, 3 do
      local a = load(header(text, version) .. "\1\0\0\1")
      lu.assertEquals({ a.dtype, a:totable() }, { "u16", { { 1 }, { 256 } } })
    end
  end
end

function T.test_byte_order()
  lu.assertEquals(load(npy(">i2", "2,", "\1\2\255\254")):totable(), { 258, -2 })
  lu.assertEquals(load(npy(">f2", "1,", "\62\0"))[1], 1.5)
  lu.assertEquals(load(npy(">f4", "1,", "\63\192\0\0"))[1], 1.5)
  lu.assertEquals(load(npy(">u8", "", "\0\0\0\1\0\0\0\2")):get(), 2 ^ 32 + 2)
  lu.assertEquals(load(npy(">u1", "2,", "\1\2")):totable(), { 1, 2 })
end

function T.test_fortran_order_comes_dense()
  local a = load(npy(">i2", "2, 3", "\0\1\0\2\0\3\0\4\0\5\0\6", true))
  lu.assertEquals(a:totable(), { { 1, 3, 5 }, { 2, 4, 6 } })
  lu.assertEquals({ a.strides[1], a.strides[2] }, { 3, 1 })
  local row = load(npy("|u1", "1, 3", "\1\2\3", true))
  lu.assertEquals({ row:totable(), row.strides[1] }, { { { 1, 2, 3 } }, 3 })
  lu.assertEquals(shape_of(load(npy("<f4", "2, 0, 3", "", true))), "2 0 3")
  local view = a[1]
  a:free() -- it owns its storage
  raises("freed", view.totable, view)
end

function T.test_a_bool_is_0_or_1()
  lu.assertEquals(load(npy("|b1", "3,", "\0\2\255")):bytes(), "\0\1\1")
end

function T.test_other_elements_are_refused()
  for descr, words in pairs {
    ["|O"] = "Python objects",
    ["<c32"] = "complex numbers of a size that no dtype here has",
    ["<U3"] = "strings",
    ["|S1"] = "strings",
    ["<V2"] = "raw records",
    ["<M8[ns]"] = "dates or times",
    ["<f16"] = "floats of a size that no dtype here has",
    ["<i3"] = "elements of a kind that no dtype here has",
    ["|b2"] = "elements of a kind that no dtype here has",
    [""] = "elements of a kind that no dtype here has",
  } do
    refuses(("it holds %s ('%s')"):format(words, descr), npy(descr, "0,"))
  end
  refuses("a structured array", header "{'descr': [('x', '<i4')]}")
end

function T.test_damaged_headers_are_refused()
  for text, words in pairs {
    [""] = "'{' is wanted at byte 10",
    ["{descr"] = "a string is wanted at byte 11",
    ["{'des\0cr'"] = "the end of a string is wanted at byte 15",
    ["{'" .. ("x"):rep(99) .. "'"] = "the end of a string is wanted",
    ["{'descr' '<f4'}"] = "':' is wanted",
    ["{'descr': '<f4' 'shape': ()}"] = "',' or '}' is wanted",
    ["{'fortran_order': 0}"] = "True or False is wanted",
    ["{'shape': 3}"] = "a shape is wanted",
    ["{'shape': (-1,)}"] = "an extent from 0 is wanted",
    ["{'shape': (2.5,)}"] = "',' or ')' is wanted",
    ["{'shape': (), 'shape': ()}"] = "the key 'shape' twice",
    ["{'order': 'C'}"] = "the key 'order'",
    ["{}"] = "lacks 'descr'",
    ["{'descr': '<f4', 'shape': ()}"] = "lacks 'fortran_order'",
    ["{'descr': '<f4', 'fortran_order': True}"] = "lacks 'shape'",
    [dictionary("<f4", "0,") .. "x"] = "the end is wanted",
  } do
    refuses(words, header(text))
  end
  refuses("version 4.0", header(dictionary("<f4", "0,"), 4))
  refuses("version 1.1", "\147NUMPY\1\1\0\0")
  refuses("it is no .npy file", "1,2,3\n")
  refuses("an .npz archive", "PK\3\4")
end

function T.test_the_length_must_fit()
  local whole = npy("<i2", "2,", "\1\0\2\0")
  for length = 0, #whole - 1 do
    refuses("it is truncated", whole:sub(1, length))
  end
  refuses("shape 2 of i16 takes 4 bytes, but 3 follow", whole:sub(1, -2))
  refuses("too long for one array", whole .. "\0")
end

-- Had they been allocated first, the cause would be a lack of memory.
function T.test_oversized_files_are_refused()
  refuses("takes 72057594037927936 bytes", npy("<f8", "9007199254740992,"))
  for _, shape in ipairs {
    "9007199254740993,",
    "18446744073709551617,",
    "4294967296, 4294967296",
    "0, 4294967296, 4294967296",
  } do
    refuses("past the limit of 2^53 elements", npy("|u1", shape))
  end
  refuses("more axes than the limit of 8", npy("|u1", ("1, "):rep(9), "\0"))
  refuses("truncated within its header", "\147NUMPY\2\0\255\255\255\255{")
  local text = dictionary("<f4", "0,")
  text = text .. (" "):rep(131072 - 12 - #text)
  lu.assertEquals(load(header(text, 2)).size, 0)
  refuses("header of 131073 bytes is past the limit", header(text .. " ", 2))
end

function T.test_bad_paths()
  shell.needs_unix "FIFOs; windows_spec.lua has its own bad paths"
  local a = cg.ones(2)
  run("mkfifo pipe && ln -s loop loop")
  for name, words in pairs {
    ["."] = "it is not a regular file",
    pipe = "it is not a regular file",
    loop = "Too many levels of symbolic links",
    ["missing/a.npy"] = "No such file",
    ["pipe/a.npy"] = "Not a directory",
    [("n"):rep(300)] = "File name too long",
  } do
    local bad = folder .. "/" .. name
    raises(("cannot read %s: %s"):format(bad, words), cg.load_array, bad)
    raises(("cannot write %s: %s"):format(bad, words), a.save, a, bad)
  end
  lu.assertEquals(run("ls -A"), "loop pipe")
end

function T.test_values_that_are_no_paths()
  local a = cg.ones(2)
  raises("the path must be a string, got nil", a.save, a)
  raises("the path must be a string, got 1", cg.load_array, 1)
  raises("the path holds a zero byte", a.save, a, path .. "\0x")
  lu.assertEquals(run("ls -A"), "")
end

function T.test_a_failed_save_changes_nothing()
  local function fails(words, f, ...)
    write("old")
    f(words, ...)
    lu.assertEquals({ shell.read(path), run("ls -A") }, { "old", "a.npy" })
  end
  local a = cg.empty(2, "bf16")
  fails("NumPy has no bf16", raises, a.save, a, path)
  a = cg.ones(2)
  fails("read an array back", raises, cg.record, function()
    a:save(path)
  end)
  local stray = cg.kernel "function(a) a[cg.index() + 2] = 1 end"
  fails("index 3", raises, function()
    stray:over(1)(a)
    a:save(path)
  end)
  a:free()
  fails("freed", raises, a.save, a, path)

  -- The small one fails only when it is flushed.
  for _, size in ipairs { 2000, 1000000 } do
    fails("cannot write " .. path .. ": " .. shell.too_large, function(words)
      local code =
        "require('cudagrid').from_bytes(('x'):rep(%d), nil, 'u8'):save(%q)"
      local save =
        shell.inline(code:format(size, path), { CUDAGRID_DEVICE = "cpu" })
      lu.assertStrContains(
        shell.run("trap '' XFSZ; ulimit -f 1; " .. save),
        words
      )
    end)
  end
end

function T.test_the_mode_is_kept()
  shell.needs_unix "Unix modes"
  cg.ones(1):save(path)
  lu.assertEquals(run("stat -c %a a.npy"), run("touch b && stat -c %a b"))
  for _, mode in ipairs { "600", "666", "750" } do
    run("chmod " .. mode .. " a.npy")
    round_trip(cg.full(2, tonumber(mode)))
    lu.assertEquals(run("stat -c %a a.npy"), mode)
  end
end

function T.test_the_owner_is_kept()
  shell.needs_unix "Unix owners"
  shell.needs("the right to give files away", "chown 1:2 " .. write("old"))
  round_trip(cg.ones(2))
  lu.assertEquals(run("stat -c %u:%g a.npy"), "1:2")
end

function T.test_a_read_only_file_is_kept()
  lu.skipIf(run("id -u") == "0", "root may write any file")
  run("chmod 444 " .. write("old"))
  local a = cg.ones(2)
  raises("Permission denied", a.save, a, path)
  lu.assertEquals(shell.read(path), "old")
end

function T.test_links_are_kept()
  shell.needs_unix "Unix links"
  run([[mkdir in out && ln -s in/b a.npy && ln -s "$PWD/in/c" in/b]])
  run("ln -s '../out/é d' in/c")
  for value = 1, 2 do -- at first they lead nowhere
    cg.full(1, value):save(path)
    lu.assertEquals(cg.load_array(folder .. "/out/é d")[1], value)
    lu.assertEquals(run("find . -type l | sort"), "./a.npy ./in/b ./in/c")
    lu.assertEquals(run("find . -type f | wc -l"), "1")
  end
end

function T.test_numpy_agrees()
  local function numpy(verb)
    return files.python("npy_cases", verb, folder)
  end
  local count = 0
  for name, want in numpy("write"):gmatch("(%S+) ([^\n]*)") do
    local a = cg.load_array(folder .. "/" .. name)
    lu.assertEquals(files.show(a), want, name)
    a:save(folder .. "/" .. name .. ".out")
    count = count + 1
  end
  lu.assertEquals({ count, tonumber(numpy("check")) }, { 448, 448 })
  for name, words in pairs {
    ["object.npy"] = "Python objects",
    ["complex.npy"] = "('<c32')",
    ["structured.npy"] = "a structured array",
    ["text.npy"] = "strings",
    ["bytes.npy"] = "strings",
    ["raw.npy"] = "raw records",
    ["dates.npy"] = "dates or times",
    ["deep.npy"] = "more axes",
    ["archive.npz"] = "an .npz archive",
  } do
    raises(words, cg.load_array, folder .. "/" .. name)
  end
end

return T
