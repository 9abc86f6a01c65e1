-- Writes a small file of each format into a folder, for the fuzzer to start from.
package.path = "spec/?.lua;" .. package.path
local cg = require "cudagrid"
local shell = require "support.shell"

local folder = assert(arg[1], "usage: seeds.lua FOLDER") .. "/"
cg.use("cpu")

local a = cg.array({ { 1, 2, 3 }, { 4, 5, 6 } }, "u8")
local arrays = { a = a, ["é\n"] = cg.zeros(40), none = cg.ones(0, "bool") }
a:save(folder .. "a.npy")
a:save_png(folder .. "a.png", { colormap = "gray" })
cg.save_arrays(folder .. "stored.npz", arrays)
cg.save_arrays(folder .. "deflated.npz", arrays, { compress = true })
cg.save_arrays(folder .. "a.safetensors", arrays, { metadata = { k = '"' } })

local JSON =
  '{"\\ud834\\udd1e":{"x":[{"y":-1e3},null],"dtype":"F4","shape":[],"data_offsets":[0,0]}}'
shell.write(
  folder .. "b.safetensors",
  string.char(#JSON, 0, 0, 0, 0, 0, 0, 0) .. JSON
)

local EXIF = "II*\0\8\0\0\0\1\0\18\1\3\0\1\0\0\0\6\0\0\0"
local jpeg = require "formats.jpeg"
shell.write(folder .. "exif", EXIF)
shell.write(
  folder .. "a.jpg",
  "\255\216\255\225\0\30Exif\0\0"
    .. EXIF
    .. jpeg.head
    .. jpeg.scan
    .. "\255\217"
)
