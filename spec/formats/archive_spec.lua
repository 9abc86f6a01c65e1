-- cg.save_arrays and cg.load_arrays, against hand-made files and against those of
-- NumPy and of the safetensors package.
local cg = require "cudagrid"
local files = require "support.files"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = {}
local raises, patched, little =
  support.raises, files.patched, files.little_endian

local KINDS = {
  ["a.safetensors"] = {},
  ["stored.npz"] = {},
  ["deflated.npz"] = { compress = true },
}
local ENTRY = "PK\1\2"

local folder

function T.setUp()
  folder = shell.new_folder() .. "/"
end

function T.tearDown()
  shell.run("rm -rf " .. shell.quote(folder))
end

local function saved(name, arrays, options)
  cg.save_arrays(folder .. name, arrays, options or KINDS[name])
  return folder .. name
end

local function load(data, options)
  return cg.load_arrays(shell.write(folder .. "file", data), options)
end

local function refuses(words, data)
  lu.assertStrContains(raises(words, load, data), folder .. "file: ")
end

local function names_of(arrays)
  local names = {}
  for name in pairs(arrays) do
    names[#names + 1] = name
  end
  table.sort(names)
  return table.concat(names, " ")
end

local function round_trip(arrays)
  for file in pairs(KINDS) do
    local loaded = cg.load_arrays(saved(file, arrays))
    lu.assertEquals(names_of(loaded), names_of(arrays))
    for name, a in pairs(loaded) do
      files.assert_same(a, arrays[name], file .. " " .. name)
      a:free()
    end
  end
end

local function safetensors(json, data)
  return little(#json, 8) .. json .. (data or "")
end

local function entry(name, dtype, shape, offsets)
  local text = '"%s":{"dtype":"%s","shape":[%s],"data_offsets":[%s]}'
  return text:format(name, dtype, shape, offsets)
end

local function object(...)
  return "{" .. table.concat({ ... }, ",") .. "}"
end

-- Loads the files that Python writes, and saves those of KINDS again for it to check.
local function agrees(format, count)
  local written, list =
    files.python("archives", "write_" .. format, folder):match("(.-)\n(.*)")
  for file in written:gmatch("%S+") do
    local arrays, metadata = cg.load_arrays(folder .. file)
    local left = count
    if KINDS[file] then
      saved(
        "out-" .. file,
        arrays,
        { compress = KINDS[file].compress, metadata = metadata }
      )
    end
    for name, want in list:gmatch("(.-)|(.-)\n") do
      lu.assertEquals(files.show(arrays[name]), want, file .. " " .. name)
      arrays[name], left = nil, left - 1
    end
    lu.assertEquals({ left, names_of(arrays) }, { 0, "" }, file)
  end
  saved("out-none.npz", {})
  files.python("archives", "check_" .. format, folder)
end

function T.test_the_safetensors_package_agrees()
  agrees("safetensors", 78)
end

function T.test_numpy_agrees()
  agrees("npz", 72)
  lu.assertEquals({ cg.load_arrays(folder .. "none.npz") }, { {}, {} })
  for name, words in pairs {
    ["mixed.npz"] = "to load the others, pass {except = {'text'}}",
    ["bzip2.npz"] = "compressed by zip's method 12",
    ["text.zip"] = "with no .npy among them; unzip it first",
    ["torch.pt"] = "a pickle from torch.save",
  } do
    raises(words, cg.load_arrays, folder .. name)
  end
  local rest =
    cg.load_arrays(folder .. "mixed.npz", { except = { "text", "other" } })
  lu.assertEquals(names_of(rest), "a")
end

function T.test_unzip_agrees()
  shell.needs("unzip")
  for _, name in ipairs { "stored.npz", "deflated.npz" } do
    shell.must("unzip -t " .. saved(name, { a = cg.ones(999), b = cg.ones(0) }))
  end
end

function T.test_the_bytes_of_safetensors()
  local arrays =
    { a = cg.array({ 7 }, "u8"), b = cg.array({ { 1, -2 } }, "bf16") }
  local json = object(
    '"__metadata__":{"j":"\\"\\u000a","k":""}',
    entry("b", "BF16", "1,2", "0,4"),
    entry("a", "U8", "1", "4,5")
  )
  lu.assertEquals(
    shell.read(
      saved("A.SafeTensors", arrays, { metadata = { k = "", j = '"\n' } })
    ),
    safetensors(json .. (" "):rep(-#json % 8), "\128\63\0\192\7")
  )
end

function T.test_views_and_pinned_arrays()
  local a = cg.range(1, 24):reshape { 2, 3, 4 }
  round_trip {
    whole = a,
    again = a,
    turned = a:permute(3, 1, 2),
    sparse = a:slice(2, { -1, 1, -2 }),
    pinned = cg.pinned(a.shape, "i64"):copy_from(a),
    elsewhere = a:to("cpu"),
  }
  round_trip {}
end

local function large_arrays()
  local a = cg.from_bytes(files.pattern(2 ^ 25 + 24), nil, "i64")
  return {
    a = a,
    chunk = a:slice { 2, 2 ^ 18 + 1 },
    none = cg.ones(0),
    one = cg.ones {},
  }
end

-- These are enough for threads, and for more than one piece on saving.
function T.test_large_arrays()
  round_trip(large_arrays())
end

-- The CPU device has no staging buffers, but the stand-in driver has. A call of it
-- that fails must raise, or else do no harm.
function T.test_large_arrays_on_several_threads()
  local code = [[
    local ok, arrays = pcall(cg.load_arrays, %q)
    if ok then ok, arrays = pcall(arrays.a.bytes, arrays.a) end
    if ok then assert(arrays == io.open(%q, "rb"):read("*a")) end
    io.write(ok and "right" or arrays:match("cannot .*"))]]
  local arrays = large_arrays()
  local want = shell.write(folder .. "bytes", arrays.a:bytes())
  local function load_on_fake(path, env)
    return support.child_on_fake(code:format(path, want), env)
  end
  for name in pairs(KINDS) do
    lu.assertEquals(load_on_fake(saved(name, arrays)), "right")
  end
  local output = load_on_fake(folder .. "a.safetensors", { FAKE_FAIL = 75 })
  lu.assertStrContains(output, "cannot upload")
end

function T.test_damage_anywhere_in_a_large_npz_is_found()
  for _, name in ipairs { "stored.npz", "deflated.npz" } do
    local data = shell.read(saved(name, large_arrays()))
    refuses("it is damaged", patched(data, math.floor(#data / 2), "????"))
  end
end

function T.test_the_same_arrays_give_the_same_file()
  local first, second, a = {}, {}, cg.ones(3)
  for i = 1, 300 do
    first["n" .. i], second["n" .. 301 - i] = a, a
  end
  for name in pairs(KINDS) do
    lu.assertTrue(
      shell.read(saved(name, first)) == shell.read(saved(name, second))
    )
  end
end

function T.test_more_members_than_plain_zip_can_count()
  local arrays, a = {}, cg.ones(0)
  for i = 1, 2 ^ 16 + 1 do
    arrays[("%d"):format(i)] = a
  end
  local path = saved("stored.npz", arrays)
  lu.assertEquals(
    names_of(cg.load_arrays(path, { only = { "1", "9999" } })),
    "1 9999"
  )
end

function T.test_in_a_fused_function_and_on_another_stream()
  local double = cg.fuse(function(x)
    return cg.load_arrays(saved("stored.npz", { y = x + 1 })).y * 2
  end)
  cg.verify(double(cg.ones(5)), 4)
  local path = folder .. "stored.npz"
  cg.verify(support.using(cg.stream(), cg.load_arrays, path).y, 2)
  raises("upload", cg.record, function()
    cg.load_arrays(path)
  end)
end

function T.test_choosing_arrays()
  local a = cg.ones(1)
  for name in pairs(KINDS) do
    local path = saved(name, { left = a, middle = a + 1, right = a + 2 })
    local some = cg.load_arrays(path, { only = { "right", "left" } })
    lu.assertEquals({ names_of(some), some.right[1] }, { "left right", 3 })
    some = cg.load_arrays(path, { except = { "left", "absent" } })
    lu.assertEquals({ names_of(some), some.middle[1] }, { "middle right", 2 })
    lu.assertEquals(cg.load_arrays(path, { only = {} }), {})
    raises(
      "no array named 'rigth'; did you mean 'right'",
      cg.load_arrays,
      path,
      { only = { "rigth" } }
    )
    raises(
      "only must be a list of names",
      cg.load_arrays,
      path,
      { only = "left" }
    )
    raises(
      "a name in 'except' must be a string",
      cg.load_arrays,
      path,
      { except = { 1 } }
    )
    raises("unknown option", cg.load_arrays, path, { names = {} })
  end
end

function T.test_spellings_of_json()
  local arrays, metadata = load(
    safetensors(
      '{ "__metadata__" : null ,\n\t"\\u00e9\\ud834\\udd1e\\/\\n\\u0000" : { "shape" : [ 3 ] , '
        .. '"later": [{"a": [-1.5e3, true, null, "]"]}, {}], "data_offsets" : [ 0 , 3 ] , '
        .. '"dtype" : "BOOL" } }\r\n',
      "\0\2\255"
    )
  )
  lu.assertEquals({ arrays["é𝄞/\n\0"]:bytes(), metadata }, { "\0\1\1", {} })
  lu.assertEquals(names_of(load(safetensors " {}")), "")
  -- The length of this header begins as a pickle does.
  lu.assertEquals(names_of(load(safetensors("{}" .. (" "):rep(638)))), "")
end

function T.test_damaged_json_is_refused()
  for json, words in pairs {
    ["{a"] = "a string is wanted at byte 9",
    ['{"a'] = "the end of a string is wanted",
    ['{"a" 1'] = "':' is wanted",
    ['{"a":1}'] = "'{' is wanted",
    ['{"\\x"'] = "an escape is wanted",
    ['{"\\u12'] = "an escape is wanted",
    ['{"\\ud834"'] = "the other half of a surrogate pair",
    ['{"a":{"shape":[-1]}}'] = "a whole number from 0 is wanted",
    ['{"a":{"shape":[1.5]}}'] = "',' or ']' is wanted",
    ['{"a":{"shape":[9223372036854775808]}}'] = "a number below 2^63",
    ['{"a":{"shape":[]}}'] = "'a' has no 'dtype'",
    ['{"a":{"dtype":"U8","dtype":"I8"}}'] = "'a' has a second 'dtype'",
    ['{"a":{"x":' .. ("["):rep(9999)] = "a value that nests less",
    ['{"__metadata__":{"a":1}}'] = "a string is wanted",
    ["{}\0"] = "the end is wanted",
  } do
    refuses(words, safetensors(json))
  end
end

function T.test_safetensors_that_contradict_themselves_are_refused()
  local a = entry("a", "I16", "2", "0,4")
  for words, json in pairs {
    ["shape 3 of i16, which takes 6 bytes, but its offsets span 4"] = entry(
      "a",
      "I16",
      "3",
      "0,4"
    ),
    ["the offsets of 'a' are no range"] = entry("a", "I16", "2", "4,0"),
    ["the offsets of 'b' are no range"] = entry("b", "I16", "2", "0,4,4"),
    ["two arrays named 'a'"] = a .. "," .. entry("a", "U8", "0", "4,4"),
    ["the arrays 'a' and 'b' overlap"] = a
      .. ","
      .. entry("b", "U8", "1", "3,4"),
    ["no array has the bytes before 'a'"] = entry("a", "I16", "1", "2,4"),
    ["too long: its arrays take 2 bytes, but 4 follow"] = entry(
      "a",
      "I16",
      "1",
      "0,2"
    ),
    ["truncated: its arrays take 9007199254740992 bytes"] = entry(
      "a",
      "U8",
      "9007199254740992",
      "0,9007199254740992"
    ),
    ["past the limit of 2^53"] = entry(
      "a",
      "U8",
      "4294967296,4294967296",
      "0,0"
    ),
    ["'a?' has more axes than the limit"] = entry(
      "a\\u001b",
      "U8",
      ("1,"):rep(8) .. 4,
      "0,4"
    ),
  } do
    refuses(words, safetensors(object(json), "1234"))
  end
  refuses(
    "header of 100000001 bytes is past the limit",
    little(1e8 + 1, 8) .. "{}"
  )
end

function T.test_a_foreign_dtype_can_be_left_out()
  local json =
    object(entry("a", "F8_E4M3", "1", "0,1"), entry("b", "U8", "1", "1,2"))
  refuses(
    "the type 'F8_E4M3', which no dtype here has",
    safetensors(json, "12")
  )
  lu.assertEquals(
    load(safetensors(json, "12"), { except = { "a" } }).b:bytes(),
    "2"
  )
end

function T.test_a_truncated_file_is_refused()
  for name in pairs(KINDS) do
    local data = shell.read(saved(name, { a = cg.ones(3), b = cg.ones(2) }))
    for length = 0, #data - 1, 3 do
      refuses("it is truncated", data:sub(1, length))
    end
  end
end

-- An entry of our own directories ends with the member's size, stored size and offset.
local function with_numbers(data, name, size, stored, offset)
  local at = data:find(name .. ".npy", data:find(ENTRY, 1, true), true)
    + #name
    + 7
  for i, n in pairs { size, stored, offset } do
    data = patched(data, at + 8 * (i - 1), little(n, 8))
  end
  return data
end

function T.test_an_npz_that_contradicts_itself_is_refused()
  local data =
    shell.read(saved("stored.npz", { a = cg.ones(3), b = cg.ones(3) }))
  local directory = data:find(ENTRY, 1, true) - 1
  refuses(
    "the arrays 'a' and 'b' overlap",
    with_numbers(data, "b", nil, nil, 0)
  )
  refuses(
    "'b' is not where its directory says",
    with_numbers(data, "b", nil, nil, 1)
  )
  refuses(
    "'b' is not where its directory says",
    with_numbers(data, "b", 999, 999)
  )
  refuses("directory is damaged", with_numbers(data, "b", nil, nil, 2 ^ 50))
  refuses("'a' cannot have 141 bytes in the 140", with_numbers(data, "a", 141))
  refuses("takes 12 bytes, but 11 follow", with_numbers(data, "a", 139, 139))
  refuses("two arrays named 'a'", (data:gsub("b%.npy", "a.npy")))
  refuses("directory is damaged", patched(data, directory + 28, "\255"))
  refuses("it is encrypted", patched(data, directory + 8, "\1"))
  refuses("its checksum is wrong", patched(data, directory - 1, "!"))
  refuses("its checksum is wrong", (data:gsub("<f4", "<i4")))
end

function T.test_a_member_inflates_to_what_is_declared_and_no_more()
  shell.needs("zip")
  -- Deflates an .npy with a header for one count of bytes, and then another count.
  local function lying(declared, real)
    cg.zeros(declared, "u8"):save(folder .. "a.npy")
    local header = shell.read(folder .. "a.npy"):sub(1, 128)
    shell.write(folder .. "a.npy", header .. ("\0"):rep(real))
    local data =
      shell.must(("cd %s && zip -q z.zip a.npy && cat z.zip"):format(folder))
    return patched(
      data,
      data:find(ENTRY, 1, true) + 23,
      little(128 + declared, 4)
    )
  end
  lu.assertEquals(load(lying(2 ^ 22, 2 ^ 22)).a.size, 2 ^ 22)
  refuses("inflates to more than the 138 bytes", lying(10, 2 ^ 22))
  refuses("inflates to more than the 128 bytes", lying(0, 1))
  refuses("inflates to less than the 1129 bytes", lying(1001, 1000))
  refuses("cannot have 4194432 bytes", lying(2 ^ 22, 1000))
  local data = shell.read(saved("deflated.npz", { a = cg.ones(3) }))
  refuses("deflated bytes end too soon", with_numbers(data, "a", nil, 20))
end

-- The file has a hole where its elements are, and so takes no room on the disk.
function T.test_arrays_that_cannot_fit_are_refused_at_once()
  local size = cg.device().limits.memory
  local function part(name, i)
    return entry(
      name,
      "U8",
      ("%d"):format(size),
      ("%d,%d"):format(i * size, (i + 1) * size)
    )
  end
  local head = safetensors(object(part("a", 0), part("b", 1)))
  local path = shell.write(folder .. "file", head)
  shell.needs(
    "sparse files",
    ("truncate -s %d %s"):format(#head + 2 * size, path)
  )
  raises("the arrays of " .. path .. " take", cg.load_arrays, path)
end

function T.test_other_kinds_of_file_are_named()
  for data, words in pairs {
    ["version https://git-lfs.github.com/spec/v1\n"] = "fetch that with 'git lfs pull'",
    ["\128\2\138\10l\252\156F"] = "a pickle, which only Python can load",
    ["<!DOCTYPE html>"] = "a web page",
    ['{"weight_map": {}}'] = "the index of a model in several files",
    ["\31\139\8\0\0\0\0\0\0\3"] = "compressed with gzip",
    ["\137HDF\r\n\26\n"] = "an HDF5 file",
    ["GGUF\3\0\0\0"] = "a GGUF file",
    ["\147NUMPY\1\0"] = "load it with cg.load_array",
    ["1,2,3\n4,5,6\n"] = "it is no .npz or .safetensors file",
  } do
    refuses(words, data)
  end
  for name in pairs(KINDS) do
    raises("load it with cg.load_arrays", cg.load_array, saved(name, {}))
  end
end

function T.test_a_refused_save_changes_nothing()
  local a, freed = cg.ones(1), cg.ones(1)
  freed:free()
  local function fails(words, name, arrays, options)
    shell.write(folder .. name, "old")
    raises(words, saved, name, arrays, options)
    lu.assertEquals(shell.read(folder .. name), "old")
    os.remove(folder .. name)
    lu.assertEquals(shell.must("ls -A " .. folder), "")
  end
  fails("a name that ends in .npz or .safetensors", "a.pt", { a = a })
  fails("a table of arrays by name, got an array", "a.npz", a)
  fails("an array's name must be a string, got 1", "a.npz", { a })
  fails("'b' must be an array, got 2", "a.npz", { a = a, b = 2 })
  fails("'b' was freed", "a.npz", { a = a, b = freed })
  fails("no bf16; save 'b' as its astype", "a.npz", { b = a:astype("bf16") })
  fails("no zero byte, got 'a?'", "a.npz", { ["a\0"] = a })
  fails("at most 65531 bytes", "a.npz", { [("a"):rep(65532)] = a })
  fails("cannot hold metadata", "a.npz", {}, { metadata = { a = "" } })
  fails("compress must be true or false", "a.npz", {}, { compress = 9 })
  fails("cannot be compressed", "a.safetensors", {}, { compress = true })
  fails("reserves the name", "a.safetensors", { __metadata__ = a })
  fails(
    "the metadata's 'step' must be a string",
    "a.safetensors",
    {},
    { metadata = { step = 1 } }
  )
  for _, bad in ipairs {
    "\233",
    "\128",
    "\192\128",
    "\237\160\128",
    "\244\144\128\128",
    "\248\136\128\128",
  } do
    fails("is not UTF-8", "a.npz", { [bad] = a })
    fails("is not UTF-8", "a.safetensors", {}, { metadata = { a = bad } })
  end
end

function T.test_a_full_disk_changes_nothing()
  local code = [[
    local cg = require "cudagrid"
    local a = cg.random(%d, { seed = 1, dtype = "u8" })
    cg.save_arrays(%q, { a = a, b = a }, { compress = %s })]]
  for name, options in pairs(KINDS) do
    for _, size in ipairs { 600, 20000 } do
      local path = shell.write(folder .. name, "old")
      local save = code:format(size, path, tostring(options.compress))
      local env = { CUDAGRID_DEVICE = "cpu", CUDAGRID_CACHE = 0 }
      local output =
        shell.run("trap '' XFSZ; ulimit -f 1; " .. shell.inline(save, env))
      lu.assertStrContains(
        output,
        "cannot write " .. path .. ": " .. shell.too_large
      )
      lu.assertEquals(shell.read(path), "old")
    end
  end
end

function T.test_errors_leave_no_file_open()
  local code = [[
    collectgarbage("stop")
    for _ = 1, 200 do
      assert(select(2, pcall(cg.load_arrays, %q, { only = { "b" } })):find("no array"))
    end]]
  local path = saved("stored.npz", { a = cg.ones(1) })
  local script = "local cg = require 'cudagrid' " .. code:format(path)
  shell.must(
    "ulimit -n 50; " .. shell.inline(script, { CUDAGRID_DEVICE = "cpu" })
  )
end

function T.test_a_lack_of_memory_leaks_nothing()
  local chunk = [[
    local cg, path = require "cudagrid", %q
    local a = cg.ones(1)
    return function()
      cg.save_arrays(path, { a = a, b = a }, { metadata = { k = "v" } })
      cg.load_arrays(path, { only = { "a" } })
    end]]
  support.starve(
    chunk:format(folder .. "a.safetensors"),
    { CUDAGRID_DEVICE = "cpu" }
  )
end

function T.test_a_path_must_not_name_another_format()
  local a, stem = cg.ones { 2, 2 }, shell.build .. "/unwritten"
  support.raises("use cg.save_arrays", a.save, a, stem .. ".NPZ")
  support.raises("use cg.save_arrays", a.save, a, stem .. ".safetensors")
  support.raises("cannot write JPEG", a.save_png, a, stem .. ".jpeg")
  shell.with_file(
    "",
    function(path) -- An .npy file under such a name still loads.
      a:save(path)
      assert(os.rename(path, path .. ".npz"))
      cg.verify(cg.load_array(path .. ".npz"), a)
      assert(os.rename(path .. ".npz", path))
    end
  )
end

return T
