-- cg.load_image, against the files that Pillow writes and the pixels that it reads.
local cg = require "cudagrid"
local files = require "support.files"
local lu = require "luaunit"
local shell = require "support.shell"
local support = require "support.common"

local T = support.suite(nil, true)
local raises = support.raises

-- Python runs once, and its files are kept here by name.
local samples, names

local function sample(name)
  samples = samples
    or shell.with_folder(function(folder)
      local all = {}
      names = files.python("images", "write", folder)
      for file in shell.must("ls " .. folder):gmatch("%S+") do
        all[file] = shell.read(folder .. "/" .. file)
      end
      return all
    end)
  return samples[name] or error(name)
end

local function load(data, options)
  return shell.with_file(data, function(path)
    return cg.load_image(path, options)
  end)
end

local function refuses(words, data)
  shell.with_file(data, function(path)
    local message = raises(words, cg.load_image, path)
    lu.assertStrContains(message, "cannot load " .. path .. ": ")
  end)
end

local function wanted(name)
  return shell.with_file(sample(name .. ".npy"), cg.load_array)
end

-- Gives the offset of a JPEG's first segment of a kind, and of the next segment.
local function segment(data, kind)
  local at = data:find("\255" .. string.char(kind), 1, true) - 1
  return at, at + 2 + 256 * data:byte(at + 3) + data:byte(at + 4)
end

local FRAME, SCAN = 0xC0, 0xDA

function T.test_pillow_agrees()
  local count = 0
  sample("RGB.png")
  for name in names:gmatch("%S+") do
    local a = load(sample(name))
    files.assert_same(a, wanted(name), name)
    lu.assertEquals(a.strides[a.rank], 1, name)
    count = count + 1
  end
  lu.assertEquals(count, 98)
end

function T.test_an_image_may_stay_as_it_is_stored()
  for _, ending in ipairs { ".jpg", ".png" } do
    local a = load(sample("turned-6" .. ending), { upright = false })
    files.assert_same(a, wanted("turned-1" .. ending))
  end
end

function T.test_in_a_fused_function()
  local brighter = cg.fuse(function()
    return load(sample("turned-6.jpg")) + 0.5
  end)
  files.assert_same(brighter(), wanted("turned-6.jpg") + 0.5)
end

function T.test_quirks_that_lose_nothing()
  local jpeg, png = sample("RGB-0.jpg"), sample("metadata.PNG")
  local scan, data = segment(jpeg, SCAN)
  for quirk, quirky in pairs {
    ["a video after the image"] = jpeg .. "\0\0\0\24ftypmp42",
    ["bytes between segments"] = jpeg:sub(1, scan) .. "\0\0" .. jpeg:sub(
      scan + 1
    ),
    ["zeros for a scan's range"] = files.patched(jpeg, data - 3, "\0\0\0"),
    ["an unknown JFIF"] = files.patched(jpeg, 11, "\2"),
    ["damaged EXIF"] = "\255\216\255\225\0\16Exif\0\0II*\0\255\255\255\255"
      .. jpeg:sub(3),
    ["an empty segment"] = "\255\216\255\225\0\0" .. jpeg:sub(3),
  } do
    files.assert_same(load(quirky), wanted("RGB-0.jpg"), quirk)
  end
  local damaged_profile = files.patched(png, png:find("iCCP") + 30, "???")
  files.assert_same(load(damaged_profile .. "more"), wanted("RGB.png"))
end

function T.test_a_truncated_image_is_refused()
  for _, name in ipairs { "P.png", "2-16-1-1.png", "RGB-1.jpg", "metadata.JPG" } do
    local data = sample(name)
    for length = 0, #data - 3, 29 do
      refuses("it is truncated", data:sub(1, length))
    end
  end
end

function T.test_a_damaged_image_is_refused()
  local png, jpeg = sample("3-8-0-1.png"), sample("restarts.jpg")
  for _, chunk in ipairs { "IHDR", "PLTE", "tRNS", "IDAT" } do
    refuses("it is damaged", files.patched(png, png:find(chunk) + 8, "??"))
  end
  local _, data = segment(jpeg, SCAN)
  refuses("it is damaged", jpeg:sub(1, data + 9) .. "\255\217")
  refuses("instead of RST0", (jpeg:gsub("\255\208", "\255\211")))
  refuses("precision 5", files.patched(jpeg, segment(jpeg, FRAME) + 4, "\5"))
end

function T.test_an_oversized_image_is_refused()
  local jpeg = sample("L-0.jpg")
  local size = segment(jpeg, FRAME) + 5
  refuses("16385x16385 pixels are past the limit of 2^28", sample("huge.png"))
  refuses("cannot hold 16384x16384 pixels", sample("empty.png"))
  refuses(
    "16385x16384 pixels are past the limit",
    files.patched(jpeg, size, "\64\1\64\0")
  )
  refuses("premature end", files.patched(jpeg, size, "\64\0\64\0"))
  local block = require "formats.jpeg"
  local head, scan = "\255\216" .. block.head, block.scan
  lu.assertEquals(load(head .. scan:rep(500) .. "\255\217"):max(), 128)
  refuses("more scans than the limit", head .. scan:rep(501) .. "\255\217")
end

function T.test_other_kinds_of_file_are_named()
  for name, words in pairs {
    BMP = "a BMP",
    GIF = "a GIF",
    TIFF = "a TIFF or raw",
    WEBP = "a WebP",
  } do
    refuses(
      ("it is %s image; convert it to PNG or JPEG"):format(words),
      sample(name .. ".jpg")
    )
  end
  refuses("it is a HEIC image", "\0\0\0\24ftypheic\0\0\0\0")
  refuses("it is an AVIF image", "\0\0\0\24ftypavif\0\0\0\0")
  refuses("load it with cg.load_array", sample("L.png.npy"))
  refuses("it is no PNG or JPEG file", "P6 1 1 255 abc")
  shell.with_file(sample("L.png"), function(path)
    raises("a PNG image; load it with cg.load_image", cg.load_array, path)
    raises(
      "upright must be true or false",
      cg.load_image,
      path,
      { upright = 1 }
    )
    raises("upload", cg.record, function()
      cg.load_image(path)
    end)
  end)
  raises(
    "cannot read /nowhere.png: No such file",
    cg.load_image,
    "/nowhere.png"
  )
end

function T.test_the_libjpeg_of_pillow_serves_too()
  shell.needs_unix "use for the libjpeg of Linux's Pillow"
  local code = [[
    assert(cg.info().libraries.libjpeg.path == os.getenv("CUDAGRID_JPEG"))
    io.write(cg.load_image(%q):bytes())]]
  local output = shell.with_file(sample("metadata.JPG"), function(path)
    return support.child_on_cpu(
      code:format(path),
      { CUDAGRID_JPEG = sample("libjpeg") }
    )
  end)
  lu.assertTrue(output == wanted("metadata.JPG"):bytes())
end

function T.test_each_library_is_needed_only_for_its_files()
  local code = [[
    local a, folder = cg.ones { 1, 1 }, %q
    for _, case in ipairs {
      { "npy", a.save, a, folder .. "/a.npy" },
      { "safetensors", cg.save_arrays, folder .. "/a.safetensors", { a = a } },
      { "npz", cg.save_arrays, folder .. "/a.npz", { a = a } },
      { "save_png", a.save_png, a, folder .. "/a.png" },
      { "png", cg.load_image, folder .. "/L.png" },
      { "jpeg", cg.load_image, folder .. "/L-0.jpg" },
    } do
      local ok, why = pcall((table.unpack or unpack)(case, 2))
      if not ok then print(case[1], why:match "%%S+ is needed: cannot load [%%u_]+") end
    end
    print(tostring(cg.info()):match "%%l*lib%%l*: not found")]]
  shell.with_folder(function(folder)
    for _, name in ipairs { "L.png", "L-0.jpg" } do
      shell.write(folder .. "/" .. name, sample(name))
    end
    local zlib = "zlib is needed: cannot load CUDAGRID_ZLIB\n"
    for variable, want in pairs {
      CUDAGRID_ZLIB = "npz\t"
        .. zlib
        .. "save_png\t"
        .. zlib
        .. "zlib: not found\n",
      CUDAGRID_PNG = "png\tlibpng is needed: cannot load CUDAGRID_PNG\nlibpng: not found\n",
      CUDAGRID_JPEG = "jpeg\tlibjpeg is needed: cannot load CUDAGRID_JPEG\nlibjpeg: not found\n",
    } do
      lu.assertEquals(
        support.child_on_cpu(code:format(folder), { [variable] = "/none.so" }),
        want
      )
    end
  end)
end

function T.test_a_lack_of_memory_leaks_nothing()
  local chunk = [[
    local cg, path = require "cudagrid", %q
    return function() for _ = 1, 12 do cg.load_image(path) end end]]
  shell.with_file(sample("turned-1.jpg"), function(path)
    support.starve(chunk:format(path), { CUDAGRID_DEVICE = "cpu" })
  end)
end

return T
